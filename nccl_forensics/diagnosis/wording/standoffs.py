"""How the ranks stood, in words. Each clause is true of every rank that it names."""

from ...events import Absentees, Dump, DumpSignal, Event
from ...timeline import Call, Process
from ...timeline.facts import Cohort, Place, largest_cohort
from ..hangs import Pattern, Standoff, Witness
from .evidence import Evidence, cite, cite_call
from .phrases import at_number, call_in_words, duration, group_in_words, place, verb, who

_SIDES_TOLD = 3
_ABSENCES = {
    Place.LEFT: ("had ended", "had ended"),
    Place.BUSY: ("never reached it", "never reached it"),
    Place.SILENT: ("never reached it", "never reached it"),
    Place.UNSEEN: ("has no report here", "have no report here"),
}
_TESTIMONIES = {
    Witness.UNANSWERED: "{} never answered",
    Witness.CLOCKS: "{} was still at work after the others' time had run out",
    Witness.BAR: "the bar of {} ran while the others waited",
    Witness.TALLY: "the last call of {}, which made fewer than the others",
    Witness.LAUNCHES: "{} of this communicator launched the fewest operations",
}


def situation(standoff: Standoff) -> str:
    first = standoff.sides[0]
    if first.call is None:
        return "the job's output stops, and no rank says that it waits"
    if standoff.pattern is Pattern.APART:
        return _apart(standoff, first.call)
    if standoff.pattern is Pattern.STAGGERED:
        return _staggered(standoff, first.call)
    if standoff.pattern is Pattern.CYCLE:
        group = f" of {group_in_words(standoff.group)}" if standoff.group else ""
        return f"groups wait for one another in a cycle, and {_is_in(first)}{group}, whose other members are held up"
    if standoff.pattern is Pattern.TOGETHER:
        return f"every rank waits in {_common_words(first)}{at_number(first.call)}"
    return _absent(standoff, first.call)


def _is_in(cohort: Cohort) -> str:
    return f"{who(cohort.processes)} {verb(cohort.processes, 'is', 'are')} in {_common_words(cohort)}"


def _common_words(cohort: Cohort) -> str:
    """A cohort's ranks may be in calls that differ, and then only what they share is said."""
    assert cohort.call
    if len(_in_the_very_call(cohort)) == len(cohort):
        return call_in_words(cohort.call)
    if all(call.is_barrier for call in cohort.calls):
        return "a barrier"
    in_step = all(call.site.phases & {"backward", "buffer_sync"} for call in cohort.calls)
    if in_step:
        return "a training step"
    ops = {call.op for call in cohort.calls}
    return call_in_words(Call(cohort.call.event, op=ops.pop())) if len(ops) == 1 else "a collective"


def _in_the_very_call(cohort: Cohort) -> list[Process]:
    call = cohort.call
    return [
        process for process, own in zip(cohort.processes, cohort.calls, strict=False) if call and _agrees(own, call)
    ]


def _agrees(own: Call, call: Call) -> bool:
    """Under one SeqNum a rank's call is the same as far as its line goes. Without one, it takes the same stack."""
    if (own.group, own.seq_num) != (call.group, call.seq_num):
        return False
    if own.frames or own.seq_num is None:
        return own.frames == call.frames and (own.op, own.numel) == (call.op, call.numel)
    return own.op in (None, call.op) and own.numel in (None, call.numel)


def _apart(standoff: Standoff, call: Call) -> str:
    sides = [side for side in standoff.sides[:_SIDES_TOLD] if side.call][::-1]
    sound_alike = len(set(map(_common_words, sides))) < len(sides)
    *few, most = [_is_in(side) + ((_size(side) or _line(side)) if sound_alike else "") for side in sides]
    if not few:
        return f"{most}{place(call)}{at_number(call)}, and some peer is in a call that the log does not show"
    numbers = {(side.call.group, side.call.seq_num) for side in standoff.sides if side.call}
    return f"{at_number(call) if len(numbers) == 1 else ''} {', '.join(few)} while {most}".lstrip()


def _size(cohort: Cohort) -> str:
    sizes = {call.numel for call in cohort.calls}
    return f" ({size:,} elements)" if len(sizes) == 1 and (size := sizes.pop()) else ""


def _line(cohort: Cohort) -> str:
    places = set(map(place, cohort.calls))
    return places.pop() if len(places) == 1 else ""


def _staggered(standoff: Standoff, call: Call) -> str:
    behind, ahead = _in_the_very_call(standoff.sides[0]), standoff.sides[1]
    stuck = f"{who(behind)} entered {call_in_words(call)}{at_number(call)} and never finished it"
    further = (
        f" and went on to {call_in_words(ahead.call)}{at_number(ahead.call).replace(' collective', '')}"
        if len(_in_the_very_call(ahead)) == len(ahead) and ahead.call
        else ""
    )
    return f"{stuck}, though {who(ahead.processes)} did{further}"


def _absent(standoff: Standoff, call: Call) -> str:
    waiting, absent = standoff.sides[0], standoff.sides[1]
    if not waiting.processes:
        return f"{who(absent.processes)} launched fewer operations than the rest"
    if standoff.evidence.lost_a_peer:
        waited = f"{who(waiting.processes)} lost a peer{_on_host(standoff)} in {_common_words(waiting)}"
    else:
        time = f" {duration(call.timeout_ms / 1000)}" if call.timeout_ms else ""
        waited = f"{who(waiting.processes)} waited{time} in {_common_words(waiting)}{at_number(call)}"
    if (others := _elsewhere(standoff)) and others.call:
        waited += f", {who(others.processes)} in {_common_words(others)}{at_number(others.call)}"
    return f"{waited}, and {_absence(standoff, absent)}"


def _elsewhere(standoff: Standoff) -> Cohort | None:
    """The waiters that are on no side, at another number of the same group."""
    if standoff.pattern is not Pattern.ABSENT or not (call := standoff.call) or call.seq_num is None:
        return None
    on_a_side = {process for side in standoff.sides for process in side.processes}
    others = (each for each in standoff.waiters if each not in on_a_side and each.wait.group == call.group)
    at_other_numbers = [each for each in others if each.wait.seq_num not in (None, call.seq_num)]
    return largest_cohort(at_other_numbers) if at_other_numbers else None


def _on_host(standoff: Standoff) -> str:
    peer = next((echo.peer for each in standoff.waiters if (echo := each.echo("closed"))), None)
    if not peer or peer.startswith(("127.", "::1")):
        return ""
    return f" on {standoff.evidence.attempt.hosts_by_address.get(peer, peer)}"


def _absence(standoff: Standoff, absent: Cohort) -> str:
    if not absent.processes and Place.LEFT in absent.places:
        return "the launcher found no other worker left to stop"
    is_unheard = not standoff.testimony and absent.is_at({Place.UNSEEN, Place.SILENT})
    if is_unheard and not standoff.few_absent:
        return "the log does not show what the other ranks did"
    if is_unheard and (absent.is_at({Place.SILENT}) or all(process.counters for process in absent.processes)):
        return f"{who(absent.processes)} printed no {'error' if standoff.evidence.lost_a_peer else 'timeout'}"
    if any(process.waits for process in absent.processes):
        return f"{who(absent.processes)} came too late"
    awaited = _members(standoff, absent.processes)
    return f"{who(awaited)} {verb(awaited, *_ABSENCES[_least_sure(absent)])}"


def _members(standoff: Standoff, absent: list[Process]) -> list[Process]:
    """Those that this call needs. The others hold up other groups."""
    members = standoff.group.members if standoff.group else None
    return [process for process in absent if members is None or process.rank in members] or absent


def _least_sure(absent: Cohort) -> Place:
    return next(each for each in reversed(_ABSENCES) if each in absent.places)


def cite_sides(standoff: Standoff) -> list[Evidence]:
    """The smallest side first."""
    if standoff.pattern is Pattern.CYCLE:
        return [_cite_cohort(link.cohort, f" of {group_in_words(link.group)}") for link in standoff.links[:_SIDES_TOLD]]
    sides = [side for side in (*standoff.sides[:4], _elsewhere(standoff)) if side and side.call and side.processes]
    quotes = list(map(_cite_cohort, reversed(sides) if standoff.pattern is Pattern.APART else sides))
    return [*quotes, *_cite_testimony(standoff)]


def _cite_cohort(cohort: Cohort, remark: str = "") -> Evidence:
    assert cohort.call
    if cohort.call.op is None and (abort := cohort.processes[0].echo("size_differs", "garbage_size")):
        return cite(abort, f"{who(cohort.processes[:1])} received another size than it expected")
    return cite_call(_in_the_very_call(cohort), cohort.call, remark)


def _cite_testimony(standoff: Standoff) -> list[Evidence]:
    if (word := standoff.testimony) is None:
        return []
    absent, event = word.absent.processes, word.event
    if word.witness is Witness.COUNTERS:
        return [_cite_idle(standoff, _members(standoff, absent), event)]
    if word.witness is Witness.REPORT:
        source = "this report" if isinstance(event, Absentees) else "the desync report"
        return [cite(event, f"{source} names {who(absent)}")]
    return [
        cite(event, _TESTIMONIES[word.witness].format(who(absent[:1] if word.witness is Witness.TALLY else absent)))
    ]


def _cite_idle(standoff: Standoff, idle: list[Process], event: Event) -> Evidence:
    note = f"{who(idle)} never made that call, and {verb(idle, 'has', 'have')} nothing pending"
    group = standoff.group.name if standoff.group else ""
    counters = next((each for process in idle if (each := process.counters.get(group)) and each.event is event), None)
    if isinstance(event, Dump):
        return cite(
            event,
            note,
            f"group {group}: " + (f"last enqueued #{counters.enqueued}" if counters else "no pending entry"),
        )
    return cite(
        event, f"{note}: last enqueued {counters.enqueued}" if counters and isinstance(event, DumpSignal) else note
    )
