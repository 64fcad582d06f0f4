from pathlib import Path

import pytest

from nccl_forensics import cli

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_logs"


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and gives its status, output and errors."""

    def run(*arguments):
        status = cli.run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def folder(tmp_path):
    """Writes files, given by name, into a folder and returns it."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / "logs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "logs"

    return write
