"""The recorder in each rank. It runs in the job's Python, 3.7 or later, and uses only the standard library.

It never imports torch, and wraps nothing on the path of a collective. Whatever fails in it is dropped in silence.

watcher, rank    the thread, and what it writes when
groups           what torch tells of the groups and their calls
loaders, errors  count batches, and note exceptions
stacks, last_stacks, files   Python stacks, those of faulthandler, and the folder
"""

from __future__ import annotations

import contextlib
import os
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every Python
if TYPE_CHECKING:
    from typing import Any


class _OnTorch:
    """An import hook that finds nothing. Most Pythons of a job never import torch, and so get no thread."""

    def __init__(self, folder: str, stall_s: float) -> None:
        self._settings: tuple[str, float] | None = (folder, stall_s)
        self._loaders: Any = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        with contextlib.suppress(Exception):
            if name == "torch.distributed.distributed_c10d" and self._settings:
                settings, self._settings = self._settings, None
                from .watcher import start

                self._loaders = start(*settings)
            # torch goes on to import much else after it has defined its loaders.
            if self._loaders:
                self._loaders.install()


def install() -> None:
    # DeepSpeed passes names that begin with NCCL on to its other nodes.
    folder, stall_s = os.environ["NCCL_FORENSICS_RECORDING"], float(os.environ["NCCL_FORENSICS_STALL"])
    sys.meta_path.insert(0, _OnTorch(folder, stall_s))
