"""Run lab jobs and keep their logs, with neutral paths and host names.

python -m tests.lab.capture OUTPUT [--parallel N] [NAME...]
"""

import argparse
import pickle
import socket
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.runs import JOBS, RUNS, run_to_end


def neutral(value, folder):
    if isinstance(value, dict):
        return {key: neutral(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(neutral(item, folder) for item in value)
    if not isinstance(value, str):
        return value
    for private, public in {
        str(JOBS): "/workspace/lab",
        str(folder): "/workspace/run",
        sysconfig.get_path("stdlib"): "/usr/lib/python3",
        sys.prefix: "/opt/venv",
        socket.getfqdn(): "node01",
        socket.gethostname(): "node01",
    }.items():
        value = value.replace(private, public)
    return sys.intern(value)


def capture(run, output):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        status = run_to_end(run.command, folder, run.env)
        (output / run.name).mkdir(parents=True)
        for path in (folder / "logs").iterdir():
            target = output / run.name / neutral(path.name, folder)
            if path.name.startswith("trace_rank_"):
                target.write_bytes(pickle.dumps(neutral(pickle.loads(path.read_bytes()), folder), protocol=2))
            else:
                target.write_bytes(neutral(path.read_bytes().decode(), folder).encode())
    print(f"{run.name}: exit status {status}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--parallel", type=int, default=1)
    args = parser.parse_intermixed_args()
    chosen = [run for run in RUNS if run.name in args.names or not args.names]
    with ThreadPoolExecutor(args.parallel) as pool:
        list(pool.map(lambda run: capture(run, args.output), chosen))
