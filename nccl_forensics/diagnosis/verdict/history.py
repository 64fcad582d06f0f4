"""What led up to a failure: the job's last step and save, the launcher's own verdict, and earlier attempts."""

import re
from collections import Counter

from ...events import Event, Progress, from_clock, precedes
from ...timeline import Attempt
from ..findings import Cause, Finding
from ..ranking import Ranking
from ..wording.evidence import cite
from ..wording.phrases import who
from .model import Before

_OF_THE_MODEL = re.compile(r"(?i)checkpoint|ckpt|snapshot|model|weights|\bstate|\.(?:pth?|bin|safetensors)\b")
"""Programs also save logs, plots and settings, from which no job can resume."""


def before(attempt: Attempt) -> Before:
    waits = (wait for process in attempt.ranks.values() for wait in process.waits)
    began = min((wait.began for wait in waits if wait.began is not None), default=None)
    checkpoint = _last_save(attempt)
    return Before(
        None if began is None else f"{from_clock(began):%d %b %H:%M:%S}",
        _last_step(attempt),
        cite(checkpoint, "the last mention of a checkpoint") if checkpoint else None,
    )


def _last_save(attempt: Attempt) -> Event | None:
    saved = (line for line in reversed(attempt.progress) if line.activity == "saved")
    return next((line for line in saved if _OF_THE_MODEL.search(line.origin.text)), None) or attempt.notices.get(
        "checkpoint"
    )


def _last_step(attempt: Attempt) -> str | None:
    failure = _first_failure(attempt)
    lines = filter(_shows_training, reversed(attempt.progress))
    return next((_step_in_words(line) for line in lines if not (failure and precedes(failure, line))), None)


def _first_failure(attempt: Attempt) -> Event | None:
    caught = {id(stack) for process in attempt.processes for stack in process.caught}
    return next((event for event in attempt.events if event.is_failure and id(event) not in caught), None)


def _shows_training(line: Progress) -> bool:
    return (line.step, line.epoch) != (None, None) and line.activity in (None, "scored", "done")


def _step_in_words(line: Progress) -> str:
    epoch = [f"epoch {line.epoch}"] * (line.epoch is not None)
    step = [f"step {line.step}" + (f" of {line.total}" if line.total else "")] * (line.step is not None)
    return ", ".join(epoch + step)


def on_root_cause(ranking: Ranking) -> list[str]:
    attempt, culprits = ranking.attempt, set(ranking.lead.culprits)
    named = {exit.rank for exit in attempt.exits if exit.root_cause}
    victims = [p for rank, p in attempt.ranks.items() if rank in named and p.waits and p not in culprits]
    if not victims or not culprits:
        return []
    return [f'torchrun\'s "Root Cause" names {who(victims)}, which only waited']


def on_repeats(rankings: list[Ranking], chosen: Ranking) -> list[str]:
    """`rankings` are those of the chosen attempt's job."""
    failed, last = [each for each in rankings if each.lead.outcome == "failed"], rankings[-1]
    notes = _on_retrying(failed, chosen) if len(failed) > 1 and _is_of_the_code(chosen.lead) else []
    if last is not chosen and last.lead.outcome == "completed":
        notes.append(f"the job recovered: attempt {last.attempt.number} ran to its end")
    return [*notes, *_on_hosts(failed)]


def _is_of_the_code(lead: Finding) -> bool:
    return lead.cause not in (Cause.EXTERNAL_KILL, Cause.UNDETERMINED) and not lead.bad_hosts


def _on_retrying(failed: list[Ranking], chosen: Ranking) -> list[str]:
    step = _last_step(chosen.attempt)
    count = sum(each.lead.cause is chosen.lead.cause and _last_step(each.attempt) == step for each in failed)
    note = f"{count} attempts failed in this way at {step}, so stop retrying: a restart will not help"
    return [note] if count > 1 and step else []


def _on_hosts(failed: list[Ranking]) -> list[str]:
    hosts = Counter(host for ranking in failed for host in ranking.lead.bad_hosts)
    return [f"{host} failed in {count} attempts, so drain it" for host, count in hosts.items() if count > 1]
