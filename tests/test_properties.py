"""What must hold for every simulated job.

The examples are the same on every run. `PROPERTY_EXAMPLES=5000 pytest tests/test_properties.py` draws new ones.
"""

import io
import os
import pickle
import random
import re
import tempfile

import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

import nccl_forensics
from nccl_forensics.events import Progress
from nccl_forensics.parsing.scanner import Scanner
from nccl_forensics.reading import Source, read_blocks
from tests.accuracy import verdict_of
from tests.simulator import FAULTS, Spec, random_spec, simulate
from tests.simulator.damage import EXCERPTS, LOST_OUTPUT
from tests.simulator.disguises import DISGUISES
from tests.simulator.job import write_files
from tests.simulator.telltales import hides_a_report, singled_out

LONG_RUN = int(os.environ.get("PROPERTY_EXAMPLES", "0"))
SEEDS = st.integers(0, 2**32)
DRAWS = SEEDS.map(random.Random)


def examples(count):
    return settings(
        max_examples=LONG_RUN or count,
        derandomize=not LONG_RUN,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # a smaller seed is no simpler a job
        suppress_health_check=list(HealthCheck),
    )


def specs(**fixed):
    return SEEDS.map(lambda seed: random_spec(seed, **fixed))


def small_specs(**fixed):
    return specs(world=4, layout="ddp", **fixed) | specs(world=4, layout="3d", tensor=2, pipeline=1, **fixed)


def test_the_simulator_pairs_a_barrier_with_a_scalar_all_reduce():
    job = simulate(Spec(fault="skipped_collective", rank=1, step=5))
    stuck = {rank: (work.call.name, work.call.numel) for rank, work in job.timed_out.items()}
    # Rank 1's barrier met the others' loss, and its metric their barrier, so it is a call ahead in the program.
    assert stuck == {0: ("all_reduce", 1), 1: ("all_reduce", 263_169), 2: ("all_reduce", 1), 3: ("all_reduce", 1)}


@pytest.mark.parametrize("fault", FAULTS)
def test_every_simulated_fault_ends_its_job(fault):
    for layout in ("ddp", "fsdp", "3d"):
        job = simulate(Spec(fault=fault, rank=5, world=8, layout=layout))
        assert len(job.exit_codes) == 8
        assert any(job.exit_codes.values()) == (fault != "none")


@examples(100)
@given(specs())
def test_a_fault_at_any_point_of_the_loop_fails_the_job(spec):
    job = simulate(spec)
    finished = len(job.exit_codes) == spec.world and not any(job.exit_codes.values())
    assert finished == (spec.fault == "none")


def test_each_rank_draws_a_bar_with_its_own_total():
    files = simulate(Spec(fault="uneven_dataset", rank=2, step=5, bars="all", files="rank", step_seconds=2)).files
    assert b"\rEpoch 0: 100%" in files["rank2.log"] and b"| 5/5 [00:10<00:00,  2.0" in files["rank2.log"]
    # The bar of a rank that waits is still open, so its timeout begins in mid-line.
    assert re.search(rb"\| 5/6 \[[^]]*s/it\] *\[rank0\]:\[E", files["rank0.log"])


def test_a_lone_barrier_after_training_lets_the_other_ranks_finish():
    job = simulate(Spec(fault="rank0_barrier", saves="end"))
    assert job.exit_codes == {0: -6, 1: 0, 2: 0, 3: 0}


@pytest.mark.parametrize("excerpt", EXCERPTS)
@examples(20)
@given(specs(fault="slow_rank", progress="all", killed=""), DRAWS)
def test_an_excerpt_is_a_few_lines_of_the_logs(excerpt, spec, draw):
    job = simulate(spec)
    (paste,) = EXCERPTS[excerpt](job, draw).values()
    assert 1 <= len(paste.splitlines()) <= 15
    assert all(any(line in log for log in job.files.values()) for line in paste.splitlines())


@examples(150)
@given(specs())
def test_no_innocent_rank_is_named(spec):
    job = simulate(spec)
    assert set(verdict_of(job.files).culprit_ranks) <= set(job.culprits)


@pytest.mark.parametrize("damage", LOST_OUTPUT)
@examples(50)
@given(specs(), DRAWS)
def test_no_innocent_rank_is_named_from_damaged_logs(damage, spec, draw):
    job = simulate(spec)
    files = LOST_OUTPUT[damage](job, draw)
    assume(not hides_a_report(job, files))
    assert set(verdict_of(files).culprit_ranks) <= set(job.culprits)


@examples(80)
@given(specs())
def test_a_culprit_that_the_logs_single_out_is_named(spec):
    job = simulate(spec)
    assume(singled_out(job))
    assert verdict_of(job.files).culprit_ranks == job.culprits


@pytest.mark.parametrize("disguise", DISGUISES, ids=lambda disguise: disguise.__name__)
@examples(15)
@given(specs(), DRAWS)
def test_the_look_of_the_logs_changes_nothing(disguise, spec, draw):
    job = simulate(spec)
    plain, disguised = verdict_of(job.files), verdict_of(disguise(job, draw))
    for field in ("outcome", "cause", "culprit_ranks", "suspect_ranks", "action"):
        assert getattr(disguised, field) == getattr(plain, field), field


def events_of(log, block_bytes, reuse_shapes):
    scanner = Scanner("job.log", everything=True, reuse_shapes=reuse_shapes)
    events = [
        event for each in scanner.scan(read_blocks(Source("job.log", io.BytesIO(log)), block_bytes)) for event in each
    ]
    # Ordinary output is read in a bounded look-back, so its events are no part of the promise.
    return [event for event in events if not isinstance(event, Progress)], scanner.not_understood


@examples(25)
@given(small_specs(files="shared"), st.integers(1, 4096))
def test_the_fast_path_agrees_with_lark_at_any_block_boundary(spec, block_bytes):
    log = simulate(spec).files.get("job.log", b"")
    by_lark = events_of(log, len(log) + 1, reuse_shapes=False)
    assert by_lark[0] or spec.fault == "none"
    assert by_lark[1] == 0
    assert events_of(log, block_bytes, reuse_shapes=True) == by_lark


def survives(files):
    """A report in every form, or the one error that the interface promises."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            report = nccl_forensics.analyze(write_files(files, folder))
        except nccl_forensics.InputError as error:
            return bool(str(error))
        return bool(str(report)) and report.to_dict()["verdict"]["cause"] == report.verdict.cause


@examples(100)
@given(st.binary(max_size=300) | st.text(max_size=300).map(str.encode))
def test_no_input_raises(content):
    assert survives({"job.log": content})


NUMBERS = (b"0", b"-1", b"7", b"4097", b"18446744073709551615", b"9" * 40, b"")


def mutate_line(line, other, draw):
    at = draw.randint(0, len(line))
    digits = [index for index, byte in enumerate(line) if 48 <= byte <= 57] or [0]
    digit = draw.choice(digits)
    return draw.choice(
        (
            b"",
            other,
            line[:at],
            line[at:],
            line[:at] + other,
            line[:at] + b"\n" + line[at:],
            line[:at] + draw.randbytes(2) + line[at + 1 :],
            line[:digit] + draw.choice(NUMBERS) + line[digit + 1 :],
            line[:digit] + draw.choice(NUMBERS) + line[digit:].lstrip(b"0123456789"),
        )
    )


@examples(80)
@given(small_specs(), DRAWS, st.sampled_from((0.02, 0.1, 0.5)))
def test_no_mutated_log_raises(spec, draw, rate):
    job = simulate(spec)
    files = dict(job.files)
    for name in job.records:
        lines = files[name].split(b"\n")
        files[name] = b"\n".join(
            mutate_line(line, draw.choice(lines), draw) if draw.random() < rate else line for line in lines
        )
    assert survives(files)


VALUES = (
    None,
    -1,
    0,
    1,
    2**64,
    1e300,
    float("nan"),
    True,
    "",
    "0",
    "[7, 1, 99]",
    "nccl:send 0->9",
    [],
    [[]],
    [[-3]],
    {},
)


def mutate_value(value, draw, rate):
    if draw.random() < rate:
        return draw.choice(VALUES)
    if isinstance(value, dict):
        return {key: mutate_value(each, draw, rate) for key, each in value.items() if draw.random() >= rate}
    if isinstance(value, list | tuple):
        return type(value)(mutate_value(each, draw, rate) for each in value)
    return value


def mutate_bytes(dump, draw):
    at = draw.randrange(len(dump))
    return dump[:at] + bytes([draw.choice((*b"rp", draw.randrange(256)))]) + dump[at + 1 :]


@examples(80)
@given(small_specs(dumps=True, torch="2.11"), DRAWS, st.sampled_from((None, 0.001, 0.01)))
def test_no_mutated_dump_raises(spec, draw, rate):
    job = simulate(spec)
    files = dict(job.files)
    for name in sorted(files.keys() - job.records.keys()):
        dump = files[name]
        files[name] = (
            pickle.dumps(mutate_value(pickle.loads(dump), draw, rate), 2) if rate else mutate_bytes(dump, draw)
        )
    assert survives(files)
