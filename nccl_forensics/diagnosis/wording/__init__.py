"""Every sentence of a diagnosis is made here, from the facts and the decision."""

from typing import TYPE_CHECKING

from ...timeline import Attempt
from ..errors import Ending, Failure
from ..findings import Finding
from ..hangs import Hang
from . import endings, failures, hangs
from .advice import Advice, advise, on_the_timeout
from .alternatives import Alternative, alternative
from .evidence import Account, Evidence, GuiltyCode, Location

if TYPE_CHECKING:
    from ...hazards import Program

__all__ = [
    "Account", "Advice", "Alternative", "Evidence", "GuiltyCode", "Location", "advise", "alternative", "tell",
]  # fmt: skip


def tell(attempt: Attempt, finding: Finding, ending: Ending | None, program: "Program | None") -> Account:
    account = _from_the_logs(attempt, finding)
    if isinstance(finding, Hang) and ending and not ending.follows_a_timeout:
        account.evidence += endings.evidence_of_the_end(ending)
    if program:
        from .source import add_source

        add_source(account, attempt, finding, program)
    elif isinstance(finding, Hang):
        account.notes += hangs.on_missing_source(finding)
    account.notes += on_the_timeout(attempt, finding)
    return account


def _from_the_logs(attempt: Attempt, finding: Finding) -> Account:
    if isinstance(finding, Hang):
        return hangs.tell(finding)
    if isinstance(finding, Failure):
        return failures.tell(attempt, finding)
    assert isinstance(finding, Ending)
    account = endings.tell(attempt, finding)
    account.evidence += [quote for rival in finding.rivals for quote in _from_the_logs(*rival).evidence[:1]]
    return account
