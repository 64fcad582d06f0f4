"""Accuracy on simulated jobs, as Markdown: `python -m tests.accuracy [JOBS] [--first SEED]`.

Each job is analysed whole, and again after one kind of damage. The exit status is 1 if an innocent rank was named.
"""

import argparse
import random
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import nccl_forensics
from tests.simulator import Spec, random_spec, simulate
from tests.simulator.damage import DAMAGE
from tests.simulator.job import write_files


class Trial(NamedTuple):
    spec: Spec
    damage: str | None
    cause: str
    culprits: list[int]
    said_cause: str
    said_culprits: list[int]
    confidence: str

    @property
    def blames_the_innocent(self):
        return not set(self.said_culprits) <= set(self.culprits)


def verdict_of(files):
    with tempfile.TemporaryDirectory() as folder:
        # The batch script's own output, so that there is something to read even if no rank printed a line.
        return nccl_forensics.analyze(write_files({"batch.out": b"+ module load cuda\n", **files}, folder)).verdict


def damaged(job):
    draw = random.Random(f"damage {job.spec.seed}")
    kind = draw.choice([kind for kind in DAMAGE if kind != "files dropped" or len(job.files) > 1])
    return kind, DAMAGE[kind](job, draw)


def trials_of(seed):
    job = simulate(random_spec(seed))
    trials = []
    for damage, files in ((None, job.files), damaged(job)):
        verdict = verdict_of(files)
        said = verdict.cause, verdict.culprit_ranks, verdict.confidence
        trials.append(Trial(job.spec, damage, job.cause, job.culprits, *said))
    return trials


def evidence_of(spec):
    if spec.dumps and spec.records:
        return "4. dumps (2.4 on)"
    if spec.records:
        return "3. dump signals and stacks (2.11 on)"
    return "2. ranks and counters (2.4, 2.6)" if spec.since("2.4") else "1. bare timeouts (1.13, 2.1)"


def share(hits):
    return f"{sum(hits) / len(hits):.0%}" if hits else "-"


def row(label, trials):
    guilty = [trial for trial in trials if trial.culprits]
    sure = [trial for trial in trials if trial.confidence == "high"]
    cells = [
        label,
        f"{len(trials):,}",
        share([trial.said_culprits == trial.culprits for trial in guilty]),
        share([trial.said_cause == trial.cause for trial in trials]),
        share([trial.said_cause == "undetermined" for trial in trials]),
        f"{sum(trial.said_cause != trial.cause for trial in sure):,} of {len(sure):,}",
        sum(trial.blames_the_innocent for trial in trials),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def table(heading, trials, label_of):
    rows = defaultdict(list)
    for trial in trials:
        rows[label_of(trial)].append(trial)
    head = f"| {heading} | Jobs | Culprits named | Cause right | Undetermined | Wrong at `high` | False blames |"
    body = [row(label, rows[label]) for label in sorted(rows)]
    return "\n".join([head, "|---|" + "--:|" * 6, *body, row("**all**", trials)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int, nargs="?", default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        pairs = list(pool.map(trials_of, range(options.first, options.first + options.jobs), chunksize=20))
    whole, broken = zip(*pairs, strict=True)
    tables = [
        table("Whole logs, by cause", whole, lambda trial: f"`{trial.cause}`"),
        table("Whole logs, by evidence", whole, lambda trial: evidence_of(trial.spec)),
        table("Whole logs, by layout", whole, lambda trial: trial.spec.layout),
        table("Damaged logs", broken, lambda trial: trial.damage),
    ]
    print("\n\n".join(tables))
    blames = [trial for trial in whole + broken if trial.blames_the_innocent]
    for trial in blames:
        where = f"seed {trial.spec.seed}, {trial.damage or 'whole'}"
        print(f"{where}: named {trial.said_culprits}, but the culprits are {trial.culprits}", file=sys.stderr)
    return 1 if blames else 0


if __name__ == "__main__":
    sys.exit(main())
