"""Reads what a sentence says about where ranks are, and checks it against the simulation.

A claim is a subject, a verb of waiting or of absence, and a call or a number: "ranks 0-2, 5 wait in a barrier at
collective #12". Guesses at a cause ("rank 2 probably ran out") and counts of unnamed ranks are no claims.
"""

import re
from typing import NamedTuple

from tests.simulator.messages import seq_num, watched
from tests.simulator.programs import BUCKETS

RANKS = r"\branks? (?P<ranks>\d+(?:-\d+)?(?:(?:, and |, | and )\d+(?:-\d+)?)*)"
SUBJECT = re.compile(rf"{RANKS}|\b(?P<every>every rank|all ranks)\b|\b(?:it|they)(?= is | are | wait)", re.I)
WAITS = re.compile(
    r" (?:still )?(?:wait(?:s|ed)?|timed out|(?:is|are|was|were)(?: stuck| waiting)?)(?: \d+ \w+)? (?=in |at )"
)
ABSENT = re.compile(r" never (?:reached|entered|joined|made) ")
CLAUSE_END = re.compile(r";|: | while |, (?:where|which|and|so|but) | for | that ")
NUMBER = r"(?:collective |call )?#([\d,]*\d)"
NAMES = {
    "barrier": "barrier",
    "all-reduce": "all_reduce",
    "all-gather": "all_gather",
    "reduce-scatter": "reduce_scatter",
    "broadcast": "broadcast",
    "send": "send",
    "receive": "recv",
}


class Claim(NamedTuple):
    rank: int
    waits: bool  # if not, the rank is said never to have got there
    place: str  # the words for the call
    number: int | None


def claims_in(text, world):
    for sentence in re.split(r"(?<=\.) (?=[A-Z])", text):
        first = []  # the ranks that "it" and "they" stand for
        subjects = list(SUBJECT.finditer(sentence))
        for subject, following in zip(subjects, [*subjects[1:], None], strict=False):
            ranks = _ranks(subject["ranks"]) if subject["ranks"] else range(world) if subject["every"] else first
            first = first or ranks
            rest = sentence[subject.end() : following and following.start()]
            if verb := WAITS.match(rest) or ABSENT.match(rest):
                place = CLAUSE_END.split(rest[verb.end() :])[0]
                # "At collective #12 rank 0 is in ... while rank 1 is in ..." gives both the number.
                number = re.search(NUMBER, place) or re.search(rf"(?i)(?:^|: )at {NUMBER}", sentence[: subject.start()])
                if number or any(word in place for word in NAMES):
                    number = number and int(number[1].replace(",", ""))
                    yield from (Claim(rank, verb.re is WAITS, place, number) for rank in ranks)


def _ranks(text):
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return [rank for low, high in spans for rank in range(int(low), int(high or low) + 1)]


def holds(claim, job, whole):
    """From whole logs a rank waits in the first pending call of a group. An excerpt may show only a later one."""
    if claim.rank not in job.pending:
        return False
    pending = job.pending[claim.rank]
    if not claim.waits:
        return claim.number is None or not (pending and _fits(claim, pending[0], job.spec))
    return any(_fits(claim, work, job.spec) for work in (_heads(pending, job.spec) if whole else pending))


def _heads(pending, spec):
    return {(work.call.group, watched(spec, work)): work for work in reversed(pending)}.values()


def _fits(claim, work, spec):
    call, place = work.call, claim.place
    word = re.search(rf"\b({'|'.join(NAMES)})\b", place)
    size = re.search(r"of ([\d,]+) elements", place)
    site = re.search(r"\((\w+\.py):(\d+)\)", place)
    return all(
        (
            claim.number in (None, seq_num(spec, work)),
            not word or NAMES[word[1]] in call.name,
            not size or int(size[1].replace(",", "")) in (call.numel, call.numel_out),
            "one-element" not in place or call.numel == 1,
            "gradient-sized" not in place or call.numel >= min(BUCKETS),
            "buffer" not in place or any(function == "_sync_buffers" for function, _, _ in call.frames),
            not site or any(file.endswith(site[1]) and line == int(site[2]) for _, file, line in call.frames),
        )
    )
