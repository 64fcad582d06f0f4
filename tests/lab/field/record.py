"""Run field programs on CPU and keep each one's console output as logs/console.log.

python -m tests.lab.field.record CASE_FOLDER...

Use an interpreter that has the programs' libraries. A case's expect.json gives `command`, a list that is run in a
copy of src/. With `"stop": {"after_s": 60, "signal": "SIGTERM"}` the job gets that signal once it has printed
something and then been silent for that long.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from tests.lab.runs import free_port

# torchrun's workers have sessions of their own, so it must live to end them, which can take it 30 s.
GRACE_S = 45


def environment(port):
    # How Python buffers and where it imports from shape the log, so the caller's settings stay out.
    inherited = {name: value for name, value in os.environ.items() if name not in {"PYTHONUNBUFFERED", "PYTHONPATH"}}
    return inherited | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        # torchrun reads its flags from these.
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": port,
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
    }


def with_port(command, port):
    """`accelerate launch` takes its port from a flag alone."""
    if "accelerate" not in command:
        return command
    flags = command.index("launch") + 1
    return [*command[:flags], "--main_process_ip=127.0.0.1", f"--main_process_port={port}", *command[flags:]]


def silence_s(console):
    written = console.stat()
    return time.time() - written.st_mtime if written.st_size else 0


def signal_group(job, number):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(job.pid, number)


def watch(job, console, stop, limit_s):
    """The job's exit status, or None if it ran past the limit."""
    deadline = time.monotonic() + limit_s
    while job.poll() is None and time.monotonic() < deadline:
        if stop and silence_s(console) >= stop["after_s"]:
            signal_group(job, signal.Signals[stop["signal"]])
            stop = None
        time.sleep(0.5)
    return job.poll()


def end(job):
    signal_group(job, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.wait(GRACE_S)
    signal_group(job, signal.SIGKILL)
    job.wait()


def run(expect, folder, console, limit_s):
    port = str(free_port())
    with console.open("ab") as output:
        job = subprocess.Popen(
            with_port(expect["command"], port),
            cwd=folder,
            env=environment(port),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        return watch(job, console, expect.get("stop"), limit_s)
    finally:
        end(job)


def neutral(text, scratch):
    for private, public in {
        str(scratch): "/workspace",
        sysconfig.get_path("stdlib"): f"/usr/lib/python{sysconfig.get_python_version()}",
        sys.prefix: "/opt/venv",
    }.items():
        text = text.replace(private, public)
    for host in (socket.getfqdn(), socket.gethostname()):
        text = re.sub(rf"\b{re.escape(host)}\b", "node01", text)
    return text


def record(case, limit_s):
    expect = json.loads((case / "expect.json").read_text())
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(case / "src", Path(scratch, case.name))
        console = Path(scratch, "console.log")
        status = run(expect, folder, console, limit_s)
        # Read as bytes to keep the carriage returns of progress bars.
        text = neutral(console.read_bytes().decode(errors="replace"), scratch)
    (case / "logs").mkdir(exist_ok=True)
    (case / "logs" / "console.log").write_bytes(text.encode())
    ending = "ran past the limit" if status is None else f"exit status {status}"
    print(f"{case.name}: {ending} after {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE_FOLDER")
    parser.add_argument("--limit", type=float, default=400, help="seconds after which a job is ended")
    args = parser.parse_args()
    # A shell starts background commands with SIGINT ignored, and the jobs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for case in args.cases:
        record(case.resolve(), args.limit)
