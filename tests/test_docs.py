"""The README's commands and the manual's snippets do what they say."""

import re

import pytest

import nccl_forensics
from nccl_forensics.diagnosis.wording.explain import causes
from tests import table_page
from tests.conftest import ROOT
from tests.recipes import run_shell

README = (ROOT / "README.md").read_text()


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "line", [line for block in blocks(README, "sh") for line in block.split("\n") if line.startswith("nccl-")]
)
def test_readme_command(line, tmp_path):
    for name in ("sample_logs", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    run = run_shell(line, tmp_path)
    assert run.returncode == 0, run.stderr


def test_the_readme_shows_the_real_report(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert blocks(README, "text")[0] == str(nccl_forensics.analyze("sample_logs/nccl_uneven_dataset"))


def test_the_python_snippets(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for snippet in blocks(README + (ROOT / "docs" / "reference.md").read_text(), "python"):
        exec(snippet, {})
    assert capsys.readouterr().out == "uneven_dataset [2]\n"


def test_the_manual_keeps_up_with_the_code():
    assert (
        re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "causes.md").read_text(), re.MULTILINE)[:3] == list(causes())[:3]
    )
    assert all(f"| `{cause}` |" in (ROOT / "docs" / "causes.md").read_text() for cause in causes())


def test_the_manual_shows_the_real_table():
    assert table_page.PAGE.read_text() == table_page.page()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_the_files_that_the_guide_to_extending_names_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs" / "extending.md").read_text())
    assert paths
    assert [path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "nccl_forensics"))] == []
