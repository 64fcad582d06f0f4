"""The account of a hang: what probably happened, then how the ranks stood."""

import os
import shlex

from ...events import Origin, Stack
from ...timeline import site_of
from ...timeline.facts import Cohort, Place
from ..findings import Cause, Confidence
from ..hangs import Clue, Ground, Hang, Pattern, Seen, Story
from .evidence import Account, Evidence, Location, cite, locate, own_line
from .phrases import frame_in_words, place, verb, who
from .records import recorded_deed
from .standoffs import cite_sides, situation

__all__ = ["cite_sides", "on_missing_source", "tell"]

_CLUES_CITED = 2
_HEDGES = {Confidence.HIGH: "", Confidence.MEDIUM: " probably", Confidence.LOW: " perhaps"}
_IN_THE_CODE = (Cause.UNEVEN_DATASET, Cause.RANK0_ONLY_BARRIER, Cause.EVALUATE_EXCEPTION, Cause.CONDITIONAL_COLLECTIVE)
_DEEDS = {
    Story.UNEVEN: "ran out of batches first",
    Story.BARRIER: "entered a barrier{place} that the others never call",
    Story.EVALUATION: "left evaluation early, after an error that was caught",
    Story.EXTRA: "made a call{place} that the others do not",
    Story.SKIPPED: "passed over a collective that the others make",
    Story.GRAPH: "took another path through the model",
    Story.SHAPE: "passed a tensor of another size or type{place}",
    Story.SLOW: "busy or stuck outside collectives",
    Story.LINK: "lost its link",
    Story.EXIT: "finished while still needed",
}
_BY_CLUE = {
    (Story.SKIPPED, Clue.SKIPPED): "skipped a step without the others",
    (Story.SKIPPED, Clue.STOPPED_EARLY): "stopped early without the others",
    (Story.EXIT, Clue.STOPPED_EARLY): "stopped early and left without the others",
    (Story.SLOW, Clue.SAVING): "still saving",
    (Story.SLOW, Clue.EVALUATING): "still evaluating",
    (Story.SLOW, Clue.LOADING): "still loading data",
    (Story.SLOW, Clue.WORKING): "still at long work of its own",
}
_NOTES = {
    Clue.AT_END: "the loop over batches had ended",
    Clue.OTHERS_NEAR_END: "the last step that is shown, late in an epoch",
    Clue.OTHERS_IN_MID_LOOP: "the last step that is shown, in the middle of an epoch",
    Clue.ROUND_STEP: "the job stopped at a round step, where periodic work is done",
    Clue.AFTER_TRAINING: "training had finished",
    Clue.OTHERS_IN_LAST_STEPS: "the last step that is shown, just short of the loop's end",
    Clue.OTHERS_AT_END: "the CPU had come to the epoch's end, while a step's gradients were still stuck",
    Clue.OTHERS_STUCK_IN_LAST_STEP: "the CPU had gone on to evaluate, while a step's gradients were still stuck",
    Clue.EVALUATION_ABANDONED: "this evaluation never ended",
    Clue.TRAINS_AGAIN: "evaluation was under way, so a rank that is in a step has left it",
    Clue.A_CLEAN_EXIT: "a worker ended without an error",
    Clue.FINISHED_FIRST: "training had finished for one process, while others were in a step",
    Clue.WENT_ON: "{who} alone had gone on from its loop",
    Clue.CAUGHT_AN_ERROR: "{who} caught this error, and went on",
    Clue.FEWER_STEPS: "{who} has fewer steps than the others",
    Clue.COUNTS_DIFFER: "the ranks' loops differ in length",
    Clue.SAVING: "{who} had begun to save",
    Clue.SAVED: "{who} had just saved",
    Clue.EVALUATING: "{who} had begun to evaluate",
    Clue.SCORED: "an evaluation had just finished",
    Clue.WORKING: "{who} had begun this, and does not say that it ended",
    Clue.DONE: "{who} had come to the end of a loop",
    Clue.FINISHED: "{who} had finished",
    Clue.SKIPPED: "{who} decided this alone",
    Clue.STOPPED_EARLY: "{who} decided this alone",
    Clue.EVALUATION_FAILED: "{who} caught this error in evaluation, and went on",
    Clue.OTHERS_RAN_AHEAD: "this rank kept looping, far past the stuck call",
    Clue.LOADER_ENDED: "the loader of {who} had no more batches",
    Clue.LEFT_THE_LOOP: "{who} left this loop before its end",
    Clue.CALLS_SHORT: "{who} had as many batches as the others, and so made fewer calls in them",
    Clue.CUT_EVALUATION_SHORT: "{who} caught this error, and went on",
    Clue.CUT_A_STEP_SHORT: "{who} caught this error, and went on",
    Clue.CALLED_EXIT: "{who} ended here",
    Clue.ALIVE: "{suspect} was still alive",
    Clue.MODULE_ORDER: "ZeRO-3 met another module than in earlier steps",
}
_STALLS = {
    Pattern.TOGETHER: ", so none is missing; a link or a GPU may have stalled",
    Pattern.STAGGERED: "; a GPU or a link may have stalled",
}
_STRAY_CALLS = (Story.BARRIER, Story.EXTRA, Story.SHAPE, Story.GRAPH)


def tell(hang: Hang) -> Account:
    evidence = [*cite_sides(hang.standoff), *_cite_absent(hang)]
    quoted = {(each.file, each.line, each.text) for each in evidence if each.line}
    evidence += [each for each in _cite_clues(hang) if (each.file, each.line, each.text) not in quoted]
    return Account(_summary(hang), evidence, _location(hang))


def _summary(hang: Hang) -> str:
    story, stood, hedge = hang.hypothesis.story, situation(hang.standoff), _HEDGES[hang.confidence]
    if story is Story.STALLED:
        return stood + _why_open(hang)
    if story is Story.SETUP:
        return f"the job hung at its very start, so the GPUs{hedge} cannot exchange data: {stood}"
    if hang.ground is Ground.RECORD and (told := recorded_deed(hang)):
        return f"{told}: {stood}"
    subject = who(hang.culprits) if hang.culprits else "rank 0" if story is Story.BARRIER else "some rank"
    if story is Story.SLOW and hang.suspects and hang.odd.is_named and not hang.odd.is_at({Place.UNSEEN}):
        return f"{who(hang.suspects)} may have been {_deed(hang)}: {stood}"  # `stood` names it anyway
    if story is Story.SLOW:
        subject += f" {verb(hang.culprits, 'was', 'were')}"
    return f"{subject}{hedge} {_deed(hang)}: {stood}"


def _deed(hang: Hang) -> str:
    story, clues = hang.hypothesis.story, hang.hypothesis.clues
    failed = clues.get(Clue.EVALUATION_FAILED)
    if story is Story.EVALUATION and failed and isinstance(failed.event, Stack):
        return f"caught {(failed.event.exception or '').rpartition('.')[2]} in evaluation, and left it early"
    deed = next((_BY_CLUE[story, clue] for clue in clues if (story, clue) in _BY_CLUE), _DEEDS[story])
    # A stray barrier may have paired with a reduction, and left its rank to hang in a later call.
    call = hang.odd.call if _stands_out(hang) else None
    return deed.format(place=place(call) if call and (story is not Story.BARRIER or call.is_barrier) else "")


def _stands_out(hang: Hang) -> bool:
    return bool(hang.culprits or hang.suspects)


def _why_open(hang: Hang) -> str:
    if hang.outcome == "unfinished":
        return "; every sample shows the same, which fits a very long step as well as a hang"
    if hang.kind == "heartbeat":
        return "; the watchdog was itself blocked"
    if hang.standoff.pattern is Pattern.TOGETHER and hang.kind is None:
        return ", and the log does not show which was late"
    return _STALLS.get(hang.standoff.pattern, "")


def _cite_absent(hang: Hang) -> list[Evidence]:
    """What an absent rank was doing."""
    side = hang.rest if hang.odd.call else hang.odd
    if side.call or not side.processes:
        return []
    first = side.processes[0]
    if first.left and side.is_at({Place.LEFT}):
        return [cite(first.left, f"{who([first])} ended without an error")]
    if first.sample and first.sample.frames:
        frames = site_of(first.sample.frames).user_frames or first.sample.frames
        return [
            cite(first.sample, f"{who([first])} is outside any collective,{frame_in_words(frames)}{own_line(frames)}")
        ]
    return []


def _cite_clues(hang: Hang) -> list[Evidence]:
    """Those that did most for the story."""
    hypothesis = hang.hypothesis
    telling = [seen for clue, seen in hypothesis.clues.items() if clue in _NOTES and hypothesis.points(clue) > 0]
    telling.sort(key=lambda seen: -hypothesis.points(seen.clue))
    by_line: dict[Origin, Evidence] = {}
    for seen in telling:
        if seen.event:
            by_line.setdefault(seen.event.origin, cite(seen.event, _note(seen, hang.odd)))
    return [*by_line.values()][:_CLUES_CITED]


def _note(seen: Seen, odd: Cohort) -> str:
    return _NOTES[seen.clue].format(
        who=who(list(seen.speakers[:1])) if seen.speakers else "one process", suspect=who(odd.processes[:1])
    )


def _location(hang: Hang) -> Location | None:
    """The line at fault where a stack shows it, or else where the culprit stood."""
    hypothesis = hang.hypothesis
    stacks = (seen.event for seen in hypothesis.clues.values() if hypothesis.points(seen.clue) > 0)
    if stack := next((event for event in stacks if isinstance(event, Stack)), None):
        return locate(site_of(stack.frames).user_frames)
    if hypothesis.story is Story.UNEVEN and (ended := hypothesis.clues.get(Clue.LOADER_ENDED)):
        return locate(ended.loops[0].mine.frames)
    if hypothesis.story is Story.SHAPE and hang.rest.call and hang.rest.call.frames:
        return locate(hang.rest.call.site.user_frames)
    is_at_fault = hang.culprits or (hypothesis.story in _STRAY_CALLS and hang.suspects)
    return locate(hang.odd.call.site.user_frames) if hang.odd.call and is_at_fault else None


def on_missing_source(hang: Hang) -> list[str]:
    if (folder := _folder_of_the_code(hang)) is not None:
        return [f"the training code is here, and may show the line to edit: add --source {shlex.quote(folder)}"]
    is_open = hang.confidence is not Confidence.HIGH and hang.cause in _IN_THE_CODE
    return ["the training code would probably settle the cause: add --source PATH"] * is_open


def _folder_of_the_code(hang: Hang) -> str | None:
    """That of the outermost frame, which is the script's, if its file is on this machine."""
    calls = (side.call for side in hang.standoff.sides if side.call)
    files = (frame.file for call in calls for frame in call.site.user_frames[:1])
    script = next((file for file in files if not file.startswith(("//", "\\")) and os.path.isfile(file)), None)
    return script and os.path.dirname(os.path.abspath(script))
