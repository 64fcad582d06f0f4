"""Each short cut must give what the long way gives."""

import inspect
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import pytest

import nccl_forensics
from nccl_forensics.cli import analysis, commands
from nccl_forensics.parsing import literals
from nccl_forensics.parsing.dumps import read_dump, read_pickled_dump
from nccl_forensics.parsing.pickles import Pickle
from tests.lines import init, timeouts
from tests.simulator import Spec, simulate


@pytest.mark.parametrize(
    "words",
    [
        "",
        "- a b",
        "a --format json b --jobs=2",
        "--format=html --output report.html a",
        "--world-size 16 --ranks-per-node=8 --attempt 0 --attempt 1 a",
        "--output --jobs a",
        "--attempt -1",
    ],
)
def test_options_read_plainly_are_those_that_typer_reads(words, monkeypatch):
    signature, seen = inspect.signature(analysis.report), []

    def spy(*arguments, **options):
        bound = signature.bind(*arguments, **options)
        bound.apply_defaults()
        seen.append(bound.arguments)
        return 0

    monkeypatch.setattr(commands, "report", spy)
    commands.dispatch(["analyze", *words.split()])
    spy(**analysis.read_plainly(words.split()))
    assert seen[0] == seen[1]


@pytest.mark.parametrize("words", ["-h", "--format yaml", "--jobs", "--jobs two", "--job 2", "-- -a", "--source a"])
def test_anything_else_is_left_to_typer(words):
    assert analysis.read_plainly(words.split()) is None


def test_threads_can_read_at_once():
    log = "step done\n" * 300_000 + timeouts([0, 1, 3])
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: nccl_forensics.analyze_text(log).to_dict(), range(8)))
    assert reports[0]["waiting_rank_ranges"] == [[0, 1], [3, 3]]
    assert all(report == reports[0] for report in reports)


def test_a_damaged_search_database_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setattr(literals, "cache_file", lambda name: tmp_path / name)
    literals.Literals([b"SeqNum", b"Op"])
    (cache,) = tmp_path.iterdir()
    whole = cache.read_bytes()
    cache.write_bytes(whole[:-9])
    assert literals.Literals([b"SeqNum", b"Op"]).matches(b"(SeqNum=4, OpType") == [(1, 0), (11, 1)]
    assert cache.read_bytes() == whole


def test_a_communicators_start_is_kept_only_if_it_never_completes():
    starts = "".join(init(rank, 3).replace("COMPLETE", "START") for rank in range(3))
    report = nccl_forensics.analyze_text(starts + init(0, 3) + init(2, 3))
    assert list(report.events.line) == [2, 4, 5]
    assert report.to_dict()["coverage"]["events_omitted"] == 2


LONG_RINGS = {
    "one group": ({"layout": "fsdp"}, True),
    "three kinds of group, and sends": ({"layout": "3d", "world": 8}, None),
    "a CPU far ahead": ({"layout": "fsdp", "fault": "link_stall", "step": 20, "log_every": 70}, False),
    "no status, before 2.5": ({"layout": "fsdp", "torch": "2.4"}, False),
    "a ring that has wrapped": ({"layout": "fsdp", "ring": 400}, True),
}


@pytest.mark.parametrize("written_by", [bytes, pickletools.optimize], ids=["python", "torch"])
@pytest.mark.parametrize("kind", LONG_RINGS)
def test_a_dump_read_from_its_tail_is_the_dump_read_whole(kind, written_by, monkeypatch):
    details, from_tail = LONG_RINGS[kind]
    job = simulate(Spec(**{"fault": "slow_rank", "rank": 1, "step": 60, "steps": 70, "dumps": True, **details}))
    loads, load = [], Pickle.load
    monkeypatch.setattr(Pickle, "load", lambda self: loads.append(self) or load(self))
    names = job.files.keys() - job.records.keys()
    for name in names:
        data = written_by(job.files[name])
        assert read_pickled_dump(name, data) == read_dump(name, pickle.loads(data))
    assert names
    assert from_tail in (None, not loads)
