"""The causes that did not lead: what speaks against each, and the one check that would tell it apart."""

from dataclasses import dataclass

from ...timeline import Attempt
from ..errors import Ending, Failure
from ..findings import Cause, Finding
from ..hangs import Clue, Hang, Story
from .explain import meaning
from .remedies import Remedies

_AGAINST = {
    Clue.MANY: "most ranks would have to be at fault",
    Clue.DIFFERENT_CALLS: "the ranks are in different calls",
    Clue.SAME_SITE: "all ranks are at one line of the program",
    Clue.OTHER_CALL: "the ranks are at different calls, and not at one",
    Clue.IN_EVERY_STEP: "that call is one of every step",
    Clue.IN_MID_LOOP: "the job stopped in the middle of an epoch",
    Clue.OTHERS_IN_MID_LOOP: "the job stopped in the middle of an epoch",
    Clue.OTHERS_AT_START: "the next epoch had begun",
    Clue.LATER_EPOCH: "an earlier epoch had gone well",
    Clue.SCORED: "an evaluation had just finished",
    Clue.NO_FEWER_STEPS: "the ranks' loops are of one length",
    Clue.FIRST_CALLS: "the job hung in its first collectives",
    Clue.ALIVE: "that rank was still alive",
    Clue.AT_WORK: "that rank was still at work",
    Clue.PEER_LOST: "the waiting ranks lost a connection, and did not time out",
    Clue.LOADERS_EVEN: "the ranks' loaders are of one length",
    Clue.EVEN_LOOP: "the source shows that every rank runs that loop equally often",
    Clue.UNGUARDED: "the source shows that no rank test guards this call",
}


@dataclass(frozen=True)
class Alternative:
    cause: str
    meaning: str
    against: list[str]
    check: str


def alternative(attempt: Attempt, finding: Finding) -> Alternative:
    check = Remedies(attempt, finding).check(finding.cause)
    return Alternative(finding.cause.value, meaning(finding.cause.value), _against(finding), check)


def _against(finding: Finding) -> list[str]:
    if isinstance(finding, Hang):
        return _against_a_hang(finding)
    if isinstance(finding, Failure):
        return ["its error may only follow from the first"]
    too_late = isinstance(finding, Ending) and finding.cause is Cause.EXTERNAL_KILL
    return ["the job had already failed or stalled"] * too_late


def _against_a_hang(hang: Hang) -> list[str]:
    hypothesis = hang.hypothesis
    clues = sorted((clue for clue in hypothesis.clues if hypothesis.points(clue) < 0), key=hypothesis.points)
    unprinted = hypothesis.story is Story.EVALUATION and Clue.EVALUATION_FAILED not in hypothesis.clues
    return [*dict.fromkeys(_AGAINST[clue] for clue in clues if clue in _AGAINST), *["no error was printed"] * unprinted]
