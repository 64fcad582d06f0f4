import json

import pytest

from nccl_forensics import cli

FAULTY = "import torch.distributed as dist\nif dist.get_rank() == 0:{}\n    dist.barrier(){}\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(FAULTY.format("", ""))
    return tmp_path


def test_a_hazard_is_one_line_and_exit_status_1(folder, capsys):
    assert cli.run(["check", "."]) == 1
    assert (
        capsys.readouterr().out
        == "train.py:3:5: NF101 only rank 0 reaches dist.barrier(), which needs every rank (guard at line 2)\n"
    )


def test_json_and_a_file_that_does_not_parse(folder, capsys):
    (folder / "broken.py").write_text("x = 1\ndef f(:\n")
    assert cli.run(["check", ".", "--format", "json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["schema_version"] == 1
    assert [(each["file"], each["line"], each["code"]) for each in report["hazards"]] == [("train.py", 3, "NF101")]
    assert [(each["file"], each["line"]) for each in report["unread"]] == [("broken.py", 2)]
    assert cli.run(["check", "broken.py"]) == 0
    assert "broken.py:2:7: not checked" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("on_guard", "on_call", "status"),
    [
        ("  # nccl-forensics: ignore", "", 0),
        ("", "  # nccl-forensics: ignore[NF101]", 0),
        ("", "  # nccl-forensics: ignore[NF201]", 1),
    ],
)
def test_ignore_comments(folder, on_guard, on_call, status):
    (folder / "train.py").write_text(FAULTY.format(on_guard, on_call))
    assert cli.run(["check", "train.py"]) == status


@pytest.mark.parametrize("arguments", [[], ["missing.py"], ["empty"]])
def test_bad_usage(folder, capsys, arguments):
    (folder / "empty").mkdir()
    assert cli.run(["check", *arguments]) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_the_source_is_never_run_and_environments_are_passed_over(folder):
    (folder / "env").mkdir()
    (folder / "env/pyvenv.cfg").touch()
    (folder / "train.py").rename(folder / "env/library.py")
    (folder / "job.py").write_text("open('ran', 'w')\n")
    assert cli.run(["check", "."]) == 0
    assert not (folder / "ran").exists()
