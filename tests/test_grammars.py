"""Every rule against the samples that stand above it, both ways."""

import re

import pytest

from nccl_forensics.parsing import grammar
from nccl_forensics.parsing.budget import Budget
from nccl_forensics.parsing.lines import LineReader
from nccl_forensics.parsing.mapping import EVENTS, NO_EVENT
from nccl_forensics.parsing.shapes import messages, parse_unanchored, searcher


def samples_by_rule():
    found = {}
    for family in grammar.family_names():
        samples = []
        for line in (grammar.GRAMMARS / f"{family}.lark").read_text().split("\n"):
            if line.startswith("// > "):
                samples.append(line[5:].encode())
            elif rule := re.match(r"([a-z]\w*):", line):
                found[family, rule[1]], samples = samples, []
    return found


SAMPLES = samples_by_rule()
ANCHORED = {
    key: samples for key, samples in SAMPLES.items() if key[0] not in (*grammar.SEARCHED_FAMILIES, "unanchored")
}


def rules_in(line):
    found, floor = [], 0
    for at, anchor in messages().literals.matches(line):
        if at >= floor and (match := messages().match(line, at, anchor, floor, Budget(), False)):
            start, plan = match
            found.append(plan.rule)
            floor = floor if plan.rule in ("relevant", "unread") else start + plan.end
    return found


@pytest.mark.parametrize(("family", "rule"), SAMPLES)
def test_each_rule_reads_its_samples(family, rule):
    assert SAMPLES[family, rule], "a rule needs a sample"
    for sample in SAMPLES[family, rule]:
        if family in grammar.SEARCHED_FAMILIES:
            assert rule in [found.rule for found in searcher(family).search(sample)], sample
        elif family == "unanchored":
            assert parse_unanchored(rule, sample) is not None, sample
        else:
            assert rule in rules_in(sample), sample
            reader = LineReader("f", Budget())
            assert rule in NO_EVENT or (reader.read_remains if family == "remains" else reader.read)(sample, 1), sample


def test_no_sample_is_also_taken_for_a_fault_of_another_kind():
    faults = {rule for rule, (event, _) in EVENTS.items() if event.__name__ == "Fault"}
    for (_, rule), samples in ANCHORED.items():
        for sample in samples:
            assert faults.intersection(rules_in(sample)) <= {rule}, sample


def test_rules_and_mappings_match_one_to_one():
    assert sorted(rule for _, rule in ANCHORED) == sorted([*EVENTS, *NO_EVENT])


def test_no_terminal_repeats_without_bound():
    for family in grammar.family_names():
        for terminal in grammar.family(family).lark.terminals:
            pattern = re.sub(r"\\.|\[(?:\\.|[^\]])*\]", "x", terminal.pattern.to_regexp())
            assert not re.search(r"[*+]\??\)[*+]", pattern), terminal


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("[rank9]:[E517 12:37:45.205892340 ProcessGroupNCCL.cpp:616] [Rank 1] ", {"rank": 9, "group_rank": 1}),
        ("  3: [default2]:[rank26]: ", {"task": 3, "role": "default", "local_rank": 2, "rank": 26}),
        ("[rank0]:[rank8]: ", {"role": "rank", "local_rank": 0, "rank": 8}),
        ("gpu07: [1,3]<stderr>:", {"host": "gpu07", "mpi_rank": 3}),
        ("[1,mpirank:11,algo-2]<stdout>:", {"host": "algo-2", "mpi_rank": 11}),
        ("trainer-1  | (Worker pid=41, ip=10.0.0.7) ", {"host": "10.0.0.7", "pid": 41}),
        ("[pod/job-worker-1/pytorch] 2025-03-01T10:15:42.117000000Z ", {"host": "job-worker-1"}),
        ("[PG 0 (default_pg) Rank 1] ", {"group": "0", "group_desc": "default_pg", "group_rank": 1}),
        (
            "[PG ID 2 PG GUID 5(mesh_tp) Rank 1] ",
            {"group": "5", "group_id": 2, "group_desc": "mesh_tp", "group_rank": 1},
        ),
        ("gpu07:41:41 [3] NCCL INFO torn[rank6]:[E ProcessGroupNCCL.cpp:563] ", {"rank": 6}),
        ("RuntimeWarning: step 3: ", {}),
    ],
)
def test_prefixes_give_identities_as_printed(prefix, expected):
    ((event, _),) = LineReader("f", Budget()).read(f"{prefix}Some NCCL operations have failed".encode(), 1)
    assert {name: value for name, value in event.speaker._asdict().items() if value is not None} == expected
