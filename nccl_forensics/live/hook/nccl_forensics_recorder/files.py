"""The files of one process. The folder may be full or gone, and then nothing is written."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from typing import Any

STATE = ".nccl-forensics"
"""The folder of markers, which holds no evidence."""


class Folder:
    def __init__(self, recording: str) -> None:
        self.recording, self.host = recording, socket.gethostname()

    def marker(self, *names: str) -> str:
        return os.path.join(self.recording, STATE, *names)

    def has(self, marker: str) -> bool:
        return os.path.exists(self.marker(marker))

    def of_the_attempt(self, name: str) -> str:
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        folder = os.path.join(self.recording, f"attempt_{restarts if restarts.isdigit() else 0}")
        with contextlib.suppress(OSError):
            os.mkdir(folder)
        return os.path.join(folder, name)

    def of_a_worker(self, pid: int) -> str:
        return self.marker(f"worker_{self.host}_{pid}")


def write(path: str, document: Any) -> None:
    """Others read the folder meanwhile, and pass over this suffix."""
    try:
        with open(path + ".partial", "w", encoding="utf-8") as file:
            file.write(json.dumps(document, default=str))
        os.replace(path + ".partial", path)
    except OSError:
        remove(path + ".partial")


def read(path: str) -> Any:
    with contextlib.suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
        return json.load(file)
    return None


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
