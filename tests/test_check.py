import json

import pytest

from nccl_forensics import cli

FAULTY = "import torch.distributed as dist\nif dist.get_rank() == 0:{}\n    dist.barrier(){}\n"
POSSIBLE = (
    "from accelerate import Accelerator\nhub = Accelerator()\nif hub.is_main_process:\n    hub.save_state(path)\n"
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(FAULTY.format("", ""))
    return tmp_path


def test_a_hazard_is_one_line_and_exit_status_1(folder, capsys):
    assert cli.run(["check", "."]) == 1
    finding, *path = capsys.readouterr().out.splitlines()
    assert finding == "train.py:3:5: NF101 only rank 0 reaches dist.barrier(), which needs every rank (guard at line 2)"
    assert [line.partition(": ")[0] for line in path] == ["    train.py:2", "    train.py:3"]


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


def hazards(command, *arguments):
    return json.loads(command("check", "--format", "json", *arguments)[1])["hazards"]


def test_the_path_leads_from_the_varying_value_to_the_collective(folder, command):
    (folder / "tools.py").write_text(
        "import time, torch.distributed as dist\ndef late():\n    return time.time() > 500\ndef meet():\n    dist.barrier()\n"
    )
    (folder / "train.py").write_text("from tools import late, meet\nsaves = late()\nif saves:\n    meet()\n")
    (hazard,) = hazards(command, ".")
    places = [f"{step['file']}:{step['line']}" for step in hazard["path"]]
    assert places == ["tools.py:3", "train.py:2", "train.py:3", "train.py:4", "tools.py:5"]
    shown = command("check", ".")[1].splitlines()[1:]
    assert [line.strip().partition(": ")[0] for line in shown] == places
    assert "clock" in shown[0]
    assert "barrier()" in shown[-1]


def test_what_is_only_possible_is_shown_on_request(folder, command):
    (folder / "save.py").write_text(POSSIBLE)
    assert [(each["file"], each["sure"]) for each in hazards(command, ".")] == [("train.py", True)]
    assert {each["file"]: each["sure"] for each in hazards(command, ".", "--possible")} == {
        "train.py": True,
        "save.py": False,
    }
    status, output, errors = command("check", "save.py")
    assert (status, "NF1" in output) == (0, False)
    assert "--possible" in output + errors
    assert command("check", "save.py", "--possible")[1].startswith("save.py:4:5: NF101 possibly")


def test_an_all_clear_says_what_was_read(folder, command):
    (folder / "train.py").write_text("import torch.distributed as dist\ndist.barrier()\n")
    (folder / "other.py").write_text("x = 1\n")
    status, output, errors = command("check", ".")
    assert status == 0
    (line,) = (output + errors).splitlines()
    assert "2 files" in line
    assert hazards(command, ".") == []


def notebook(*cells, kind="code"):
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": kind, "source": cell} for cell in cells]}, indent=1)


@pytest.mark.parametrize(
    "cells",
    [
        [FAULTY.format("", "")],
        [FAULTY.format("", "").splitlines(keepends=True)],
        ["import torch.distributed as dist", "me = dist.get_rank()", "if me == 0:\n    dist.barrier()"],
        ["%load_ext autoreload\n!pip install torch\nnames = !ls", FAULTY.format("", "")],
        ["%%bash\nfor i in 1 2; do echo $i; done", FAULTY.format("", "")],
        ["torch.save?\n!pip install \\\n    torch", FAULTY.format("", "")],
        ["odd = (a\n       % b)", FAULTY.format("", "")],
        ["def unfinished(", FAULTY.format("", "")],
        ["%%time\n" + FAULTY.format("", "")],
        ["%%writefile job.py\n" + FAULTY.format("", "")],
    ],
    ids=[
        "text",
        "lines",
        "three cells",
        "magics",
        "shell cell",
        "help",
        "operator",
        "broken cell",
        "timed cell",
        "written cell",
    ],
)
def test_notebooks_are_read(folder, command, cells):
    (folder / "train.py").unlink()
    (folder / "job.ipynb").write_text(notebook(*cells))
    assert [(each["file"], each["code"]) for each in hazards(command, ".")] == [("job.ipynb", "NF101")]


@pytest.mark.parametrize(
    "text",
    [notebook(FAULTY.format("", ""), kind="markdown"), notebook(FAULTY.format("", "  # nccl-forensics: ignore"))],
    ids=["prose", "ignored"],
)
def test_quiet_notebooks(folder, command, text):
    (folder / "job.ipynb").write_text(text)
    assert command("check", "job.ipynb")[0] == 0


def test_a_notebooks_cells_are_named(folder, command):
    (folder / "job.ipynb").write_text(notebook("def unfinished(", FAULTY.format("", "")))
    _, out, err = command("check", "job.ipynb")
    assert "NF101 in cell 2, only rank 0" in out
    assert "not checked: cell 1 is not valid Python" in err


@pytest.mark.parametrize(
    "text",
    ["", "{", "[]", "null", '{"cells": 3}', '{"cells": [3]}', notebook(None), notebook([1]), "[" * 100_000],
    ids=["empty", "cut", "list", "null", "no cells", "no cell", "no source", "no text", "deep"],
)
def test_a_broken_notebook_is_named_and_hides_no_other_file(folder, command, text):
    (folder / "job.ipynb").write_text(text)
    report = json.loads(command("check", ".", "--format", "json")[1])
    assert [each["file"] for each in report["hazards"]] == ["train.py"]
    assert [each["file"] for each in report["unread"]] == ["job.ipynb"]


@pytest.mark.parametrize("code", ["NF102", "NF301"])
def test_a_break_under_a_rank_test_is_ignored_by_either_of_its_codes(folder, code):
    text = "import torch.distributed as dist\nfor x in items:\n    if dist.get_rank() == 0:{}\n        break\n    dist.all_reduce(x)\n"
    (folder / "train.py").write_text(text.format(""))
    assert cli.run(["check", "train.py"]) == 1
    (folder / "train.py").write_text(text.format(f"  # nccl-forensics: ignore[{code}]"))
    assert cli.run(["check", "train.py"]) == 0


def test_a_broken_notebook_alone_is_an_error(folder, capsys):
    (folder / "cut.ipynb").write_text('{"cells": [')
    assert cli.run(["check", "cut.ipynb"]) == 2
    assert "cut.ipynb" in capsys.readouterr().err
