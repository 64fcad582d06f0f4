"""Accuracy on the recorded runs of tests/lab/field, as Markdown: `python -m tests.field`.

It prints totals alone, so that the held-out runs stay unread.
"""

import json
from pathlib import Path
from typing import NamedTuple

import nccl_forensics
from tests.accuracy import first_three

FIELD = Path(__file__).parent / "lab" / "field"
MAIN_CAUSES = ("uneven_dataset", "rank0_only_barrier", "evaluate_exception")


class Run(NamedTuple):
    label: dict
    report: dict

    @classmethod
    def of(cls, folder):
        return cls(json.loads((folder / "expect.json").read_text()), nccl_forensics.analyze(folder / "logs").to_dict())

    @property
    def verdict(self):
        return self.report["verdict"]

    @property
    def is_accepted(self):
        return self.verdict["cause"] in self.label["accept"]

    @property
    def is_true(self):
        return self.verdict["cause"] == self.label["true_cause"]

    @property
    def blames_the_innocent(self):
        named, culprits = set(self.verdict["culprit_ranks"]), self.label["culprits"]
        return bool(named & set(self.label["innocent"]) if culprits is None else named - set(culprits))


def runs_in(name):
    return [Run.of(label.parent) for label in sorted((FIELD / name).glob("*/expect.json"))]


def figures(runs):
    """Each is a list with a truth value for each run that it applies to."""
    faulty = [run for run in runs if run.label["true_cause"] != "no_failure"]
    return {
        "cause accepted": [run.is_accepted for run in runs],
        "true cause first": [run.is_true for run in faulty],
        "true cause in three": [run.label["true_cause"] in first_three(run.report) for run in faulty],
        "the three main causes": [run.is_true for run in runs if run.label["true_cause"] in MAIN_CAUSES],
        "exactly the labelled ranks": [
            run.verdict["culprit_ranks"] == run.label["culprits"] for run in runs if run.label["culprits"]
        ],
        "an innocent rank named": [run.blames_the_innocent for run in runs],
        "wrong at `high`": [
            run.blames_the_innocent or not run.is_accepted for run in runs if run.verdict["confidence"] == "high"
        ],
    }


def main():
    held_out, learning = (figures(runs_in(name)) for name in ("held_out", "learning"))
    print("| Figure | Held out | Learning |\n|---|--:|--:|")
    for name in held_out:
        print(
            f"| {name} | "
            + " | ".join(f"{sum(each[name])} of {len(each[name])}" for each in (held_out, learning))
            + " |"
        )


if __name__ == "__main__":
    main()
