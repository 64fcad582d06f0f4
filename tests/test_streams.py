"""The command with its standard streams closed or full."""

import subprocess
import sys

import pytest

from tests.conftest import SAMPLES

LOG = SAMPLES / "nccl_slow_rank"


def shell(arguments, redirection):
    words = [sys.executable, "-m", "nccl_forensics", *map(str, arguments)]
    return subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *words], capture_output=True, text=True)


@pytest.mark.parametrize("arguments", [["analyze", LOG], ["events", LOG], ["triage", LOG], ["explain"], ["--help"]])
def test_a_closed_standard_output_gets_no_traceback(arguments):
    run = shell(arguments, ">&-")
    assert (run.returncode, run.stderr) == (0, "")


def test_a_report_goes_to_its_file_though_both_streams_are_closed(tmp_path):
    assert shell(["analyze", LOG, "--output", tmp_path / "report"], ">&- 2>&-").returncode == 0
    assert "slow_rank" in (tmp_path / "report").read_text()


def test_a_full_disk_is_one_line():
    run = shell(["analyze", LOG], ">/dev/full")
    assert (run.returncode, run.stderr) == (2, "nccl-forensics: output: No space left on device\n")
