"""Every Python of the job runs this as it starts, whatever its version. So the syntax here is the oldest."""

import importlib
import os
import sys


def _start():  # type: ignore[no-untyped-def]
    here = os.path.dirname(os.path.abspath(__file__))
    try:  # noqa: SIM105
        importlib.import_module("nccl_forensics_recorder").install()
    except Exception:
        pass  # the job runs on without a recorder
    # This file hides the environment's own, which `site` would have imported.
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()  # type: ignore[no-untyped-call]
