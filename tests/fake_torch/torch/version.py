import os

BACKEND = os.environ.get("FAKE_BACKEND", "gloo")
__version__ = "1.13.1" if BACKEND == "old" else "2.10.0"
