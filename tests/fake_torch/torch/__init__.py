"""A stand-in for torch, with the private names that the recorder reads. Its collectives really block, on named pipes.

FAKE_BACKEND is `gloo`, `nccl`, or `old` for a release without a flight recorder.
"""

# The real one loads these before torch.distributed, and the recorder counts on that.
import logging  # noqa: F401
import threading  # noqa: F401

from . import _C, distributed, utils, version  # noqa: F401
