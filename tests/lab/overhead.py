"""What `nccl-forensics run` adds to a step: python -m tests.lab.overhead [--python JOB_PYTHON]. Use a quiet machine.

A pair is the same two-rank job launched twice, once watched. The two take short turns, so that a drift in the machine's
speed falls on both, and the one whose turn it is not is suspended with its wrapper. Two launches of one job differ a
little for good, so the uncertainty is taken over pairs and not over turns.
"""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.lab.runs import free_port

PROGRAM = Path(__file__).with_name("watched") / "paced.py"
WARM_UP_STEPS = 30


class Job:
    def __init__(self, prefix, python):
        torchrun = [python, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
        self._process = psutil.Popen(
            [*prefix, *torchrun, f"--master_port={free_port()}", PROGRAM, "turns"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._suspended = []
        self.seconds = self.recorder_s = self.wrapper_s = 0.0

    def _resume(self):
        for process in self._suspended:
            process.resume()

    def take_steps(self, count):
        self._resume()
        print(count, file=self._process.stdin, flush=True)
        cost = json.loads(self._process.stdout.readline())
        self._suspended = [self._process, *self._process.children(recursive=True)]
        for process in self._suspended:
            process.suspend()
        return cost

    def take_a_turn(self, steps):
        before = sum(self._process.cpu_times()[:2])
        cost = self.take_steps(steps)
        self.wrapper_s += sum(self._process.cpu_times()[:2]) - before
        self.seconds += cost["seconds"]
        self.recorder_s += math.nan if cost["recorder_s"] is None else cost["recorder_s"]

    def close(self):
        self._resume()
        self._process.stdin.close()
        self._process.wait()


def measure_a_pair(number, options):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as jobs:
        run = [sys.executable, "-m", "nccl_forensics", "run", "--output", folder, "--"]
        pair = [jobs.enter_context(contextlib.closing(Job(prefix, options.python))) for prefix in ([], run)]
        for job in pair:
            job.take_steps(WARM_UP_STEPS)
        for turn in range(options.turns):
            for job in reversed(pair) if (number + turn) % 2 else pair:
                job.take_a_turn(options.steps)
    return pair


def summary(shares):
    return f"{statistics.mean(shares):+.3%} ± {statistics.stdev(shares) / math.sqrt(len(shares)):.3%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=os.environ.get("LAB_PYTHON", sys.executable), help="the job's Python")
    parser.add_argument("--pairs", type=int, default=10, help="at least 2")
    parser.add_argument("--turns", type=int, default=8, help="of each job in a pair")
    parser.add_argument("--steps", type=int, default=60, help="in a turn")
    options = parser.parse_args()
    if options.pairs < 2:
        parser.error("an uncertainty needs two pairs")
    pairs = []
    for number in range(options.pairs):
        pairs.append(measure_a_pair(number, options))
        plain_ms, watched_ms = (1000 * job.seconds / options.turns / options.steps for job in pairs[-1])
        print(f"pair {number + 1}: {plain_ms:.2f} ms a step, and {watched_ms:.2f} ms watched", flush=True)
    print(f"Mean ± standard error over {options.pairs} pairs")
    print("step time, watched against plain:", summary([job.seconds / plain.seconds - 1 for plain, job in pairs]))
    print("a rank's recorder thread, of one core:", summary([job.recorder_s / job.seconds for _, job in pairs]))
    print("the wrapper, of one core:", summary([job.wrapper_s / job.seconds for _, job in pairs]))


if __name__ == "__main__":
    main()
