"""What the records of `run` show a culprit to have done."""

from ...events import Stack
from ...timeline import site_of
from ...timeline.facts.records import least_length
from ..hangs import Clue, Hang, Seen
from .phrases import frame_in_words, place, verb, who


def recorded_deed(hang: Hang) -> str | None:
    clues = {clue: seen for clue, seen in hang.hypothesis.clues.items() if hang.hypothesis.points(clue) > 0}
    if ended := clues.get(Clue.LOADER_ENDED):
        return _ran_out(hang, ended)
    caught = clues.get(Clue.CUT_EVALUATION_SHORT) or clues.get(Clue.CUT_A_STEP_SHORT)
    if caught is None or not isinstance(caught.event, Stack) or hang.rest.call is None:
        return None
    skipped = f"skipped the collective{place(hang.rest.call)}"
    if len(hang.culprits) > 1:  # their errors may differ
        return f"{who(hang.culprits)} caught errors and {skipped}"
    raised = frame_in_words(site_of(caught.event.frames).user_frames)
    return f"{who(hang.culprits)} caught {caught.event.exception}{raised} and {skipped}"


def _ran_out(hang: Hang, seen: Seen) -> str:
    counts, theirs = sorted({each.mine.batches for each in seen.loops}), seen.loops[0].theirs
    batches = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,}"
    witness = next(process for process in hang.rest.processes if process.record)
    more = f"gave {theirs.batches:,}" if theirs.batches > counts[-1] else f"holds {least_length(theirs):,}"
    return (
        f"the {verb(hang.culprits, 'loader', 'loaders')} of {who(hang.culprits)} ended after {batches} "
        f"batch{'es' * (counts != [1])}, where that of {who([witness])} {more}"
    )
