"""Time and memory on large simulated jobs: `python -m tests.bench [WORKLOAD...] [--mb N] [--ranks N]`.

Times are CPU seconds of whole processes, with `--jobs 1`. The exit status is 1 if a run names the wrong rank.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.records import BACKWARD, BARRIER, at, loader, recording
from tests.simulator import Spec, simulate

SEARCHED_FOR = (
    "Watchdog caught", "last enqueued", "dump signal", "NCCL INFO", "NCCL WARN", "Traceback (most", "exitcode",
    "closing signal", "CUDA error", "what():",
)  # fmt: skip


def write_padded(job, folder, megabytes, is_filler):
    """Simulating a day of training would take a day. Each log instead repeats its own healthy steps, in place."""
    for name, records in job.records.items():
        chosen = [index for index, record in enumerate(records) if is_filler(record)]
        lines = [f"{record.text}\n".encode() for record in records]
        filler = b"".join(lines[index] for index in chosen)
        with (folder / name).open("wb") as file:
            file.writelines(lines[: chosen[-1] + 1])
            file.writelines(itertools.repeat(filler, megabytes * 10**6 // len(job.records) // len(filler)))
            file.writelines(lines[chosen[-1] + 1 :])


def chatter(folder, options):
    """Ordinary training output from 64 ranks, and a hang at its end."""
    job = simulate(Spec(fault="slow_rank", rank=37, world=64, step=400, steps=500, files="node"))
    write_padded(job, folder, options.mb, lambda record: " loss " in record.text)
    return job.culprits


def coll(folder, options):
    """A line for every collective of 16 ranks."""
    spec = Spec(
        fault="slow_rank", rank=11, world=16, step=300, steps=400, layout="fsdp", files="node", nccl_debug="COLL"
    )
    job = simulate(spec)
    # Only calls that every rank made are repeated, so that the ranks' counts still differ as they did.
    common = {f"opCount {number:x} " for number in range(1, 1 + 9 * 200)}
    write_padded(
        job,
        folder,
        options.mb,
        lambda record: record.text[record.text.find("opCount") :].partition("sendbuff")[0] in common,
    )
    return job.culprits


def storm(folder, options):
    """Every rank but one times out, in a log for each node."""
    spec = Spec(
        fault="slow_rank", rank=options.ranks * 2 // 3, world=options.ranks, step=1, files="node", progress="rank0"
    )
    job = simulate(spec)
    job.write(folder)
    return job.culprits


def dumps(folder, options):
    """A full flight recorder from each rank, and no log."""
    spec = Spec(
        fault="slow_rank",
        rank=options.dumps * 2 // 3,
        world=options.dumps,
        layout="fsdp",
        step=225,
        steps=300,
        progress="none",
        dumps=True,
    )
    job = simulate(spec)
    for name in job.files.keys() - job.records.keys():
        (folder / name).write_bytes(job.files[name])
    return job.culprits


def recorded(folder, options):
    """A record of `run` from each rank, of which one has run out of batches."""
    ranks = [at(BACKWARD, loader(9))] * options.ranks
    ranks[-7] = at(BARRIER, loader(8, spent=True))
    (folder / "attempt_0").mkdir()
    for name, text in recording(*ranks, name="attempt_0", backend="nccl").items():
        (folder / name).write_text(text)
    return [options.ranks - 7]


WORKLOADS = {workload.__name__: workload for workload in (chatter, coll, storm, dumps, recorded)}


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def usage_of(*command):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        output = child.stdout.read()
        _, status, spent = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command[0]} ended with status {child.returncode}:\n{output[-2000:].decode(errors='replace')}")
    return Usage(
        spent.ru_utime + spent.ru_stime, spent.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output
    )


def typical(runs, *command):
    usages = [usage_of(*command) for _ in range(runs)]
    seconds = statistics.median(usage.seconds for usage in usages)
    return Usage(seconds, max(usage.megabytes for usage in usages), usages[-1].output)


def yardstick(name, folder, runs, ours):
    if name == "recorded":
        return ""
    tool = "torchfrtrace" if name == "dumps" else "rg"
    if not shutil.which(tool):
        return f"{tool} is not on PATH"
    if name == "dumps":
        theirs = usage_of(tool, str(folder), "--prefix", "comm_lib_trace_rank_")
        return f"{theirs.seconds / ours.seconds:.1f}x faster than {tool} ({theirs.seconds:.1f} s, {theirs.megabytes:,.0f} MB)"
    patterns = [f"--regexp={text}" for text in SEARCHED_FOR]
    theirs = typical(runs, tool, "--threads=1", "--text", "--count", "--fixed-strings", *patterns, str(folder))
    return f"{ours.seconds / theirs.seconds:.1f}x {tool} ({theirs.seconds:.2f} s)"


def measure(name, options):
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        # A child's peak memory starts from its parent's, so the simulation gets a process of its own.
        with multiprocessing.Pool(1) as pool:
            culprits = pool.apply(WORKLOADS[name], (folder, options))
        sizes = [file.stat().st_size for file in folder.rglob("*") if file.is_file()]
        ours = typical(
            options.runs, sys.executable, "-m", "nccl_forensics", "analyze", path, "--format=json", "--jobs=1"
        )
        named = json.loads(ours.output)["verdict"]["culprit_ranks"]
        cells = (
            name,
            f"{sum(sizes) / 1e6:,.0f} MB in {len(sizes):,} files",
            f"{ours.seconds:.2f} s",
            yardstick(name, folder, options.runs, ours),
            f"{ours.megabytes:,.0f} MB",
            "right" if named == culprits else f"WRONG: {named[:8]} for {culprits}",
        )
    print("| " + " | ".join(cells) + " |", flush=True)
    return named == culprits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--mb", type=int, default=200, help="the size of chatter and coll")
    parser.add_argument("--ranks", type=int, default=16_384, help="in the storm")
    parser.add_argument("--dumps", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=3, help="the median is reported")
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    print("| Workload | Input | CPU time | Beside | Peak memory | Rank |\n|---|---|--:|---|--:|---|")
    right = [measure(name, options) for name in options.workloads or WORKLOADS]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
