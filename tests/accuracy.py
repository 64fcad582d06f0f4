"""Accuracy on simulated jobs, as Markdown: `python -m tests.accuracy [JOBS] [--first SEED]`.

Each job is analysed whole, and again after one kind of damage. The exit status is 1 if an innocent rank was named.
`--show SEED` prints one job's truth, logs and report; add `--damage` for its damaged logs, or `--damage KIND`.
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
from tests.simulator.damage import DAMAGE, PASTE
from tests.simulator.job import write_files


class Trial(NamedTuple):
    spec: Spec
    damage: str | None
    cause: str
    culprits: list[int]
    said_cause: str
    said_culprits: list[int]
    confidence: str
    first_three: list[str]

    @property
    def blames_the_innocent(self):
        return not set(self.said_culprits) <= set(self.culprits)


def report_of(files):
    # The batch script's own output, so that there is something to read even if no rank printed a line.
    batch = {} if PASTE in files else {"batch.out": b"+ module load cuda\n"}
    with tempfile.TemporaryDirectory() as folder:
        return nccl_forensics.analyze(write_files(batch | files, folder))


def verdict_of(files):
    return report_of(files).verdict


def first_three(report):
    """The likeliest causes in a report's dictionary. `undetermined` is no cause, and takes no place."""
    causes = [report["verdict"]["cause"], *(alternative["cause"] for alternative in report["alternatives"])]
    return [cause for cause in dict.fromkeys(causes) if cause != "undetermined"][:3]


def damaged(job, kind=None):
    """The same job and kind always give the same files."""
    kinds = [each for each in DAMAGE if each != "files dropped" or len(job.files) > 1]
    kind = kind or random.Random(f"damage {job.spec.seed}").choice(kinds)
    return kind, DAMAGE[kind](job, random.Random(f"{kind} {job.spec.seed}"))


def trials_of(seed):
    job = simulate(random_spec(seed))
    trials = []
    for damage, files in ((None, job.files), damaged(job)):
        report = report_of(files).to_dict()
        said = (report["verdict"][key] for key in ("cause", "culprit_ranks", "confidence"))
        trials.append(Trial(job.spec, damage, job.cause, job.culprits, *said, first_three(report)))
    return trials


def show(seed, damage, folder):
    job = simulate(random_spec(seed))
    kind, files = (None, job.files) if damage is None else damaged(job, damage)
    print(f"{job.spec}\ncause {job.cause}, culprits {job.culprits}, {kind or 'whole'}")
    for name, content in files.items():
        is_dump = name in job.files and name not in job.records
        text = f"a dump of {len(content):,} bytes" if is_dump else content.decode(errors="replace")
        print(f"\n==> {name} <==", text.replace("\r", "\\r"), sep="\n")
    print(report_of(files))
    if folder:
        write_files(files, folder)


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
        share([trial.cause in trial.first_three for trial in trials]),
        share([trial.said_cause == "undetermined" for trial in trials]),
        f"{sum(trial.said_cause != trial.cause for trial in sure):,} of {len(sure):,}",
        sum(trial.blames_the_innocent for trial in trials),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def table(heading, trials, label_of):
    rows = defaultdict(list)
    for trial in trials:
        rows[label_of(trial)].append(trial)
    columns = "Jobs | Culprits named | Cause first | Cause in three | Undetermined | Wrong at `high` | False blames"
    head = f"| {heading} | {columns} |"
    body = [row(label, rows[label]) for label in sorted(rows)]
    return "\n".join([head, "|---|" + "--:|" * 7, *body, row("**all**", trials)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int, nargs="?", default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one job instead")
    parser.add_argument("--damage", nargs="?", const="", choices=["", *DAMAGE], metavar="KIND", help=", ".join(DAMAGE))
    parser.add_argument("--into", metavar="FOLDER", help="also write the files of the job shown")
    options = parser.parse_args()
    if options.show is not None:
        show(options.show, options.damage, options.into)
        return 0
    with ProcessPoolExecutor() as pool:
        pairs = list(pool.map(trials_of, range(options.first, options.first + options.jobs), chunksize=20))
    whole, broken = zip(*pairs, strict=True)
    tables = [
        table("Whole logs, by cause", whole, lambda trial: f"`{trial.cause}`"),
        table("Whole logs, by evidence", whole, lambda trial: evidence_of(trial.spec)),
        table("Whole logs, by layout", whole, lambda trial: trial.spec.layout),
        table("Damaged logs, by cause", broken, lambda trial: f"`{trial.cause}`"),
        table("Damaged logs, by damage", broken, lambda trial: trial.damage),
    ]
    print("\n\n".join(tables))
    blames = [trial for trial in whole + broken if trial.blames_the_innocent]
    for trial in blames:
        where = f"seed {trial.spec.seed}, {trial.damage or 'whole'}, {trial.spec.fault}"
        print(f"{where}: named {trial.said_culprits}, but the culprits are {trial.culprits}", file=sys.stderr)
    return 1 if blames else 0


if __name__ == "__main__":
    sys.exit(main())
