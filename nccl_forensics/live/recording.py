"""The folder of one run of a job. Its wrappers and ranks speak to one another only through markers in it."""

import contextlib
import os
import re
import socket
import time
from datetime import datetime
from pathlib import Path

import psutil

_STATE = ".nccl-forensics"
_NAME = re.compile(r"recording_(\d+)")
_HEARTBEAT_S, _LIVE_S = 10, 60


def default_folder() -> Path:
    """The nodes of a Slurm step agree on it, and two jobs never do."""
    job, step = os.environ.get("SLURM_JOB_ID", ""), os.environ.get("SLURM_STEP_ID", "")
    is_one_of_many = job.isdecimal() and step.isdecimal() and os.environ.get("SLURM_NTASKS", "1") != "1"
    name = f"slurm-{job}.{step}" if is_one_of_many else f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"
    return Path("nccl-forensics-runs", name)


class Recording:
    def __init__(self, parent: Path) -> None:
        """Joins the run that other nodes have begun here, or begins the next. Raises OSError."""
        parent.mkdir(parents=True, exist_ok=True)
        self._name, self._beaten = f"{socket.gethostname()}_{os.getpid()}", 0.0
        newest = max((int(match[1]) for name in os.listdir(parent) if (match := _NAME.fullmatch(name))), default=0)
        self.folder = parent / f"recording_{newest:03}"
        if not (newest and self._is_under_way()):
            self.folder = parent / f"recording_{newest + 1:03}"
        for name in ("waiting", "wrappers"):
            self._marker(name).mkdir(parents=True, exist_ok=True)
        self.beat()

    @property
    def output_copy(self) -> Path:
        return self.folder / f"output_{self._name}.log"

    def note_the_end(self, status: int) -> None:
        """A rank cannot tell with what status it exits."""
        outcome = f"failed with status {status}" if status else "succeeded"
        with contextlib.suppress(OSError):
            (self.folder / f"status_{self._name}.log").write_text(f"nccl-forensics run: the job {outcome}\n")

    def _marker(self, *names: str) -> Path:
        return self.folder.joinpath(_STATE, *names)

    def _is_under_way(self) -> bool:
        """Another node may have made the folder this moment, and not yet have signed in."""
        is_new = not any(self.folder.glob("output_*")) and time.time() - self.folder.stat().st_mtime < _HEARTBEAT_S
        # The wrappers of a stalled run may have been killed just now, and its stall would be taken for ours.
        is_over = self.has("stopped") or self.has("reported") or self.is_stalled()
        return not is_over and (is_new or self.has_other_wrappers())

    def beat(self) -> None:
        if time.monotonic() - self._beaten > _HEARTBEAT_S:
            self._beaten = time.monotonic()
            with contextlib.suppress(OSError):
                self._marker("wrappers", self._name).touch()

    def leave(self) -> None:
        self.release(f"wrappers/{self._name}")

    def has_other_wrappers(self) -> bool:
        with contextlib.suppress(OSError):
            return any(each.name != self._name and _lives(each) for each in self._marker("wrappers").iterdir())
        return False

    def is_stalled(self) -> bool:
        with contextlib.suppress(OSError), os.scandir(self._marker("waiting")) as waiting:
            return any(each.name.isdecimal() for each in waiting)
        return False

    def has(self, marker: str) -> bool:
        return os.path.exists(self._marker(marker))

    def claim(self, marker: str) -> bool:
        """True for one wrapper of all."""
        with contextlib.suppress(OSError):
            self._marker(marker).touch(exist_ok=False)
            return True
        return False

    def release(self, marker: str) -> None:
        with contextlib.suppress(OSError):
            self._marker(marker).unlink()


def _lives(wrapper: Path) -> bool:
    host, _, pid = wrapper.name.rpartition("_")
    if host == socket.gethostname() and pid.isdecimal() and not psutil.pid_exists(int(pid)):
        return False
    with contextlib.suppress(OSError):
        return time.time() - wrapper.stat().st_mtime < _LIVE_S
    return False
