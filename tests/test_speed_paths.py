"""Each short cut must give what the long way gives."""

import io
import json
import os
import pickle
import pickletools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import nccl_forensics
from nccl_forensics.events import Frame
from nccl_forensics.parsing import literals, scanner
from nccl_forensics.parsing.dumps import read_dump, read_pickled_dump
from nccl_forensics.parsing.pickles import Pickle
from nccl_forensics.parsing.scanner import Scanner
from nccl_forensics.reading import Source, read_blocks
from tests.lines import init, timeout, timeouts, traceback
from tests.simulator import Spec, simulate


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


def test_an_old_send_that_never_left_its_first_state_is_not_pending():
    """Its name is new to the pickle, so it is loaded, and the calls that settle it are not."""
    job = simulate(Spec(fault="slow_rank", rank=1, step=60, steps=70, dumps=True, layout="fsdp"))
    document = pickle.loads(job.files["comm_lib_trace_rank_0"])
    document["entries"][30] |= {"profiling_name": "nccl:send 0->2", "state": "scheduled", "is_p2p": True}
    dump = read_pickled_dump("trace_0", pickle.dumps(document, 2))
    assert dump == read_dump("trace_0", document)
    assert "send" not in {entry.op for entry in dump.entries}


STAMP = "2026-03-04T10:00:00.123456789Z stderr"
IN_TWO_PARTS = {
    "CRI": lambda line: f"{STAMP} P {line[:90]}\n{STAMP} F {line[90:]}",
    "docker": lambda line: "".join(json.dumps({"log": part}) + "\n" for part in (line[:90], line[90:])),
}


@pytest.mark.parametrize("envelope", IN_TWO_PARTS)
@pytest.mark.parametrize("block_bytes", [1, 200, 333, 4096])
def test_a_line_in_parts_survives_any_block_boundary(envelope, block_bytes):
    log = "".join(map(IN_TWO_PARTS[envelope], timeouts(range(4)).splitlines(keepends=True))).encode()
    events = [
        event
        for each in Scanner("job.log").scan(read_blocks(Source("job.log", io.BytesIO(log)), block_bytes))
        for event in each
    ]
    assert [event.speaker.rank for event in events] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert [event.origin.line for event in events] == list(range(1, 9))


def test_the_last_megabyte_is_parsed_when_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(scanner, "PARSES_PER_FILE", 0)
    filler = "ordinary output\n"
    log = filler * 200_000 + timeouts([0, 1, 3]).replace("[Rank", " " * 7 + "[Rank") + filler * 60_000
    assert nccl_forensics.analyze_text(log).to_dict()["waiting_rank_ranges"] == [[0, 1], [3, 3]]


def test_syslogs_line_ends_are_undone_in_a_long_log():
    log = ("ordinary output\n" * 9000 + traceback(1, "KeyError: 3", (5, "train"))).replace("\n", "#015\n")
    assert nccl_forensics.analyze_text(log).verdict.summary == "Rank 1 raised KeyError: 3."


def cpp_stack(address, inside=""):
    frames = (f"frame #{n}: <unknown function> + 0x9c ({address + n:#x} in /lib/libc10.so)" for n in range(3))
    return "Exception raised from checkTimeout (most recent call first):\n" + f"{inside}\n".join(frames) + "\n\n"


def test_lines_keep_their_numbers_after_cpp_stacks_that_were_passed_over():
    log = "".join(timeout(rank).splitlines(keepends=True)[0] + cpp_stack(0x7F00A0 + 16 * rank) for rank in range(4))
    assert list(nccl_forensics.analyze_text(log).events.line) == [1, 7, 13, 19]


def test_a_message_glued_to_a_known_cpp_stack_is_read():
    glued = timeout(3).splitlines()[0]
    log = "".join(timeout(rank) + cpp_stack(0x7F00A0, glued * (rank == 2)) for rank in range(3))
    assert nccl_forensics.analyze_text(log).to_dict()["waiting_rank_ranges"] == [[0, 3]]


def test_shared_frames_from_another_process_hash_as_a_tuple_does_here():
    program = (
        "import pickle, sys; from nccl_forensics.events import Frame, SharedFrames;"
        "pickle.dump(SharedFrames([Frame('train.py', 5, 'main')]), sys.stdout.buffer)"
    )
    sent = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "random"})
    assert pickle.loads(sent) in {(Frame("train.py", 5, "main"),)}
