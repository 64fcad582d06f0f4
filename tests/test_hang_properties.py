"""What must hold of the diagnosis of a hang, through the public interface.

The jobs are the same on every run, and a failure lists its seeds: `python -m tests.accuracy --show SEED` prints one.
`HANG_JOBS=10 pytest tests/test_hang_properties.py` tries ten times as many.
"""

import itertools
import os
import random
from functools import cache

import pytest

from tests.accuracy import damaged, first_three, report_of
from tests.simulator import Spec, random_spec, simulate
from tests.simulator.claims import claims_in, holds
from tests.simulator.damage import EXCERPTS, MISSING_FIELDS
from tests.simulator.telltales import cause_is_stated, cause_is_suggested

SCALE = int(os.environ.get("HANG_JOBS", "1"))
PARTIAL = [*EXCERPTS, *MISSING_FIELDS]
# In these no rank says what went wrong, so the diagnosis rests on who waits where.
HANGS = (
    "uneven_dataset",
    "rank0_barrier",
    "evaluation_swallowed",
    "extra_collective",
    "skipped_collective",
    "divergent_graph",
    "shape_mismatch",
    "slow_rank",
    "early_exit",
    "link_stall",
)


@cache
def job_of(seed):
    return simulate(random_spec(seed))


@cache
def report_on(seed, damage=None):
    job = job_of(seed)
    return report_of(damaged(job, damage)[1] if damage else job.files).to_dict()


def jobs(count, drawn=lambda spec: spec.fault in HANGS, shown=lambda job: True):
    """The first jobs of at most 16 ranks whose spec and outcome suit. Larger ones only take longer."""
    specs = (spec for spec in map(random_spec, range(20_000 * SCALE)) if spec.world <= 16 and drawn(spec))
    found = list(itertools.islice(filter(shown, (job_of(spec.seed) for spec in specs)), count * SCALE))
    assert len(found) == count * SCALE
    return found


def assert_none(failures):
    assert not failures, "\n".join([f"{len(failures)} failures", *failures])


def innocents(job, report):
    return sorted(set(report["verdict"]["culprit_ranks"]) - set(job.culprits))


def described(job, report):
    verdict = report["verdict"]
    said = f"{verdict['cause']} {verdict['culprit_ranks']} at {verdict['confidence']}"
    return f"seed {job.spec.seed}: {job.cause} {job.culprits} was told {said}"


@pytest.mark.parametrize(
    "fault",
    ["uneven_dataset", "rank0_barrier", "evaluation_swallowed", "evaluation_raised", "exception", "crash", "none"],
)
def test_a_cause_that_the_logs_state_comes_first(fault):
    found = jobs(6, lambda spec: spec.fault == fault, cause_is_stated)
    reports = [(job, report_on(job.spec.seed)) for job in found]
    assert_none([described(job, report) for job, report in reports if report["verdict"]["cause"] != job.cause])


@pytest.mark.parametrize(
    "fault", [fault for fault in HANGS if fault not in ("evaluation_swallowed", "divergent_graph")]
)
def test_a_cause_that_the_logs_suggest_is_among_the_first_three(fault):
    found = jobs(6, lambda spec: spec.fault == fault, cause_is_suggested)
    reports = [(job, report_on(job.spec.seed)) for job in found]
    assert_none([described(job, report) for job, report in reports if job.cause not in first_three(report)])


@pytest.mark.parametrize("damage", PARTIAL)
def test_an_excerpt_or_a_missing_field_creates_no_innocent_culprit(damage):
    reports = [(job, report_on(job.spec.seed, damage)) for job in jobs(60)]
    assert_none([described(job, report) for job, report in reports if innocents(job, report)])


@pytest.mark.parametrize("damage", [None, *PARTIAL])
def test_a_sentence_is_true_of_each_rank_that_it_names(damage):
    checked, failures = 0, []
    # An excerpt may give only a rank's number in a subgroup, with nothing to show that there are subgroups.
    for job in jobs(60, lambda spec: spec.fault in HANGS and not (damage and spec.layout == "3d")):
        verdict = report_on(job.spec.seed, damage)["verdict"]
        for text in (verdict["summary"], *(evidence["note"] for evidence in verdict["evidence"])):
            claims = list(claims_in(text, job.spec.world))
            checked += bool(claims)
            if wrong := sorted({claim.rank for claim in claims if not holds(claim, job, whole=not damage)}):
                failures.append(f"seed {job.spec.seed}: untrue of ranks {wrong}: {text}")
    assert checked >= 30, "the reports' wording has left the forms that tests/simulator/claims.py reads"
    assert_none(failures)


@pytest.mark.parametrize(
    ("sentence", "untrue_of"),
    [
        ("ranks 0-1, 3 wait in a gradient-sized all-reduce at collective #14", []),
        ("ranks 0-3 wait in a gradient-sized all-reduce", [2]),
        ("Ranks 0 and 1 waited 10 min in an all-reduce at collective #15.", [0, 1]),
        ("Rank 2 ran out: at collective #14 it is in a barrier while rank 3 is in a broadcast.", [3]),
        ("Rank 2 ran out: at collective #9 it is in a barrier in main (train.py:142).", [2]),
        ("rank 2 waits in a barrier in main (train.py:154)", [2]),
        ("Rank 1 never reached an all-reduce at collective #14, where rank 0 waited 10 min.", [1]),
        ("Every rank waits in an all-reduce of 263,169 elements, so none is missing.", [2]),
    ],
)
def test_an_untrue_sentence_is_caught(sentence, untrue_of):
    job = simulate(Spec(fault="uneven_dataset", rank=2))
    claims = list(claims_in(sentence, 4))
    assert claims
    assert [claim.rank for claim in claims if not holds(claim, job, whole=True)] == untrue_of


def test_more_files_of_a_job_never_spoil_a_right_answer():
    failures = []
    for job in jobs(40, shown=lambda job: len(job.files) > 2):
        draw = random.Random(job.spec.seed)
        names = draw.sample(sorted(job.files), len(job.files))
        counts = sorted(draw.sample(range(1, len(names)), 2))
        reports = [report_of({name: job.files[name] for name in names[:count]}).to_dict() for count in counts]
        steps = zip([*counts, len(names)], [*reports, report_on(job.spec.seed)], strict=True)
        for (few, before), (many, after) in itertools.combinations(steps, 2):
            right_rank = before["verdict"]["culprit_ranks"] and not innocents(job, before)
            lost_cause = (before["verdict"]["cause"], after["verdict"]["cause"]) == (job.cause, "undetermined")
            if lost_cause or (right_rank and innocents(job, after)):
                failures.append(f"{described(job, after)} once {names[few:many]} joined {names[:few]}")
    assert_none(failures)


@pytest.mark.parametrize("killed", ["time_limit", "sigterm"])
def test_a_kill_after_a_long_silence_does_not_explain_a_hang(killed):
    found = jobs(15, lambda spec: spec.fault in HANGS and spec.killed == killed, lambda job: job.was_killed)
    failures = []
    for job in found:
        report = report_on(job.spec.seed)
        if report["verdict"]["cause"] in ("external_kill", "no_failure") and report["verdict"]["confidence"] == "high":
            failures.append(described(job, report))
    assert_none(failures)
