"""The table that every hang is weighed by. docs/causes.md shows it.

A story is one way for a job to hang. Its points are doublings of its odds: +2 makes it four times as likely, and -6
all but rules it out. A story's score for a suspect is the points of one row of `PLACES` and of each clue in `CLUES`.
The points are set by judgement and checked on real runs, never fitted to simulated ones.
"""

from enum import Enum
from typing import NamedTuple

from ...timeline.facts import AFTER_THE_LOOP, IN_A_STEP
from ...timeline.facts import Place as P
from ..findings import Cause
from .clues import Clue as C

UNLISTED = -7
"""For a pair of places that no row of a story lists."""


class Story(Enum):
    """Each value completes "the culprit"."""

    UNEVEN = "ran out of batches first"
    BARRIER = "is rank 0, and entered a barrier alone"
    EVALUATION = "left evaluation after an error"
    EXTRA = "made a call that the others do not"
    SKIPPED = "passed over a call that the others make"
    GRAPH = "took another path through the model"
    SHAPE = "passed a tensor of another size or type"
    SLOW = "was busy or stuck outside collectives"
    EXIT = "finished while others needed it"
    SETUP = "is no rank: data never could flow"
    LINK = "is no rank: a link stalled"
    STALLED = "stopped, and the logs do not show why"


UNEVEN, BARRIER, EVALUATION, EXTRA, SKIPPED, GRAPH, SHAPE, SLOW, EXIT, SETUP, LINK, STALLED = Story
CAUSES = {
    UNEVEN: Cause.UNEVEN_DATASET,
    BARRIER: Cause.RANK0_ONLY_BARRIER,
    EVALUATION: Cause.EVALUATE_EXCEPTION,
    EXTRA: Cause.CONDITIONAL_COLLECTIVE,
    SKIPPED: Cause.CONDITIONAL_COLLECTIVE,
    GRAPH: Cause.DIVERGENT_GRAPH,
    SHAPE: Cause.SHAPE_MISMATCH,
    SLOW: Cause.SLOW_RANK,
    EXIT: Cause.EARLY_EXIT,
    SETUP: Cause.TRANSPORT_SETUP,
    LINK: Cause.NETWORK_FAULT,
    STALLED: Cause.UNDETERMINED,
}

_SAVE = frozenset({P.SAVE_BARRIER, P.SAVE_CALL})
_EVALUATING = frozenset({P.EVALUATION, P.EVALUATION_PASS})
_BARRIERS = frozenset({P.BARRIER, P.SAVE_BARRIER, P.EVALUATION_BARRIER})
_NO_WORD = frozenset({P.SILENT, P.UNSEEN})
_CALLS = IN_A_STEP | AFTER_THE_LOOP | {P.OTHER_CALL, P.SOME_CALL}
_ANY = frozenset(P)
GROUPS = {
    "anywhere": _ANY, "any call": _CALLS, "after the loop": AFTER_THE_LOOP, "in a step": IN_A_STEP,
    "any barrier": _BARRIERS, "evaluating": _EVALUATING, "save": _SAVE,
}  # fmt: skip
"""Names for the docs."""


class Row(NamedTuple):
    culprit: frozenset[P] | set[P]
    others: frozenset[P] | set[P]
    points: int
    reason: str


# fmt: off
PLACES: dict[Story, list[Row]] = {
    UNEVEN: [
        Row({P.NEW_PASS}, _CALLS - {P.NEW_PASS}, 5, "it began another pass over its data"),
        Row({P.EPOCH_END}, IN_A_STEP | {P.SOME_CALL}, 4, "every rank runs that hook, once its loop ends"),
        Row(_SAVE, IN_A_STEP, 1, "a save often follows the loop"),
        Row(AFTER_THE_LOOP, IN_A_STEP, 3, "it is past the loop, and they are in it"),
        Row({P.OTHER_CALL}, IN_A_STEP, 0, "any call may follow the loop"),
        Row(AFTER_THE_LOOP, _EVALUATING, 1, "evaluation's shards are uneven too"),
        Row(IN_A_STEP, _EVALUATING, 2, "it has finished evaluating, and trains again"),
        Row(AFTER_THE_LOOP, {P.METRIC}, 0, "their reduction may be one of every step"),
        Row(AFTER_THE_LOOP, {P.SOME_CALL}, 1, "their call may be a step's"),
        Row({P.SOME_CALL}, IN_A_STEP | _EVALUATING, 0, "its call may follow the loop"),
        Row({P.SOME_CALL}, {P.METRIC, P.SOME_CALL}, -1, "their reduction may be one of every step"),
        Row(IN_A_STEP, IN_A_STEP, -3, "it began the next epoch, with another call"),
        Row(IN_A_STEP, {P.METRIC}, -4, "under Join it mirrors a backward pass"),
        Row(AFTER_THE_LOOP, {P.UNSEEN}, -2, "the others may still be in the loop"),
        Row(AFTER_THE_LOOP | {P.SOME_CALL}, {P.SILENT}, -5, "the others may wait in another group"),
        Row({P.LEFT}, IN_A_STEP, 3, "nothing follows its loop"),
        Row({P.LEFT}, _EVALUATING | {P.METRIC, P.SOME_CALL}, 1, "their call may be one of every step"),
        Row({P.LEFT}, _CALLS, -2, "it would have made the calls after the loop"),
        Row(_NO_WORD, _EVALUATING, 1, "evaluation's shards are uneven more often than training's"),
        Row(_NO_WORD | {P.BUSY}, IN_A_STEP | _EVALUATING, -2, "it usually shows up in a later call"),
        Row(_NO_WORD, {P.METRIC, P.SOME_CALL}, -3, "it usually shows up in a later call"),
    ],
    BARRIER: [
        Row({P.SAVE_BARRIER}, _ANY, 4, "a save is what rank 0 most often does alone"),
        Row(_BARRIERS, {P.LEFT}, 3, "the others never came to it"),
        Row(_BARRIERS, _CALLS - _BARRIERS, 1, "the others have gone on"),
        Row(_BARRIERS, _NO_WORD | {P.BUSY}, -1, "the others may have gone on"),
        Row({P.SOME_CALL}, _CALLS - _BARRIERS, -2, "its call may be a barrier"),
        Row({P.METRIC}, IN_A_STEP, -3, "its barrier paired with their reduction, and left it one call behind"),
        Row({P.METRIC, P.EVALUATION}, _NO_WORD | {P.LEFT}, -4, "its barriers paired with their reductions"),
        Row({P.UNSEEN}, _CALLS - _BARRIERS, -4, "its own report may be missing"),
    ],
    EVALUATION: [
        Row(IN_A_STEP | {P.NEW_PASS}, _EVALUATING | {P.EVALUATION_BARRIER}, 3, "it trains again, and they evaluate"),
        Row(AFTER_THE_LOOP - _EVALUATING, _EVALUATING, 1, "it has left evaluation, and they have not"),
        Row({P.LEFT}, _EVALUATING | {P.EVALUATION_BARRIER}, 3, "it ended without evaluation's call"),
        Row(_NO_WORD | {P.SOME_CALL, P.OTHER_CALL}, _EVALUATING, -2, "it may have gone on"),
        Row(_CALLS | {P.LEFT}, {P.METRIC}, -1, "their reduction may be evaluation's"),
        Row(AFTER_THE_LOOP | IN_A_STEP, {P.SOME_CALL}, -3, "their call may be evaluation's"),
        Row(_ANY, _CALLS, -5, "it takes its own word"),
    ],
    EXTRA: [
        Row({P.SAVE_CALL}, _ANY - {P.SAVE_CALL}, 3, "a sharded save gathers from every rank"),
        Row({P.EVALUATION_PASS}, _ANY - _EVALUATING, 2, "the wrapper communicates, in evaluation too"),
        Row({P.OTHER_CALL}, _CALLS, 2, "no loop is usually followed by such a call"),
        Row({P.METRIC, P.EVALUATION, P.EPOCH_END, P.STEP_CALL}, _CALLS | {P.LEFT}, 0, "a value is reduced for a log"),
        Row({P.SHARD}, _BARRIERS | {P.LEFT, P.SILENT}, -1, "it gathers parameters alone"),
        Row(_BARRIERS, _CALLS | {P.LEFT}, -2, "a barrier under some other test"),
        Row({P.SOME_CALL}, _CALLS, -1, "its call may be any"),
        Row(_EVALUATING, _NO_WORD, -2, "rank 0 often evaluates alone"),
        Row(_CALLS - {P.STEP}, _NO_WORD | {P.BUSY}, -3, "the others may never make it"),
        Row(_CALLS, _CALLS, -3, "an earlier call put it out of step"),
    ],
    SKIPPED: [
        Row(IN_A_STEP, IN_A_STEP, 0, "it is a step ahead"),
        Row(IN_A_STEP, {P.METRIC, P.OTHER_CALL}, -1, "it passed over their call"),
        Row(AFTER_THE_LOOP, IN_A_STEP, -1, "it comes to the end of the loop a call short"),
        Row(_CALLS, _CALLS, -2, "it is a call ahead"),
        Row(_NO_WORD | {P.LEFT, P.BUSY}, _CALLS, -3, "it usually shows up in a later call"),
    ],
    GRAPH: [
        Row({P.SHARD}, {P.SHARD}, 4, "each module has its own gather"),
        Row({P.MODEL_CALL}, IN_A_STEP, 3, "only its forward pass makes that call"),
        Row(IN_A_STEP, {P.MODEL_CALL}, 3, "only their forward pass makes that call"),
        Row({P.STEP}, {P.STEP}, 1, "its buckets fill in another order"),
        Row({P.OTHER_CALL, P.STEP_CALL}, {P.STEP}, -3, "its backward pass ended with a bucket unreduced"),
        Row({P.SOME_CALL, P.UNSEEN}, IN_A_STEP, -3, "its call may be another module's"),
    ],
    SHAPE: [
        Row({P.STEP, P.SHARD}, _CALLS, -4, "buckets and shards do not vary with the batch"),
        Row(_CALLS, {P.STEP, P.SHARD}, -4, "buckets and shards do not vary with the batch"),
        Row({P.SOME_CALL}, _CALLS - _BARRIERS, -2, "its call may be the same one"),
        Row(_CALLS - _BARRIERS, {P.SOME_CALL}, -2, "their call may be the same one"),
        Row(_CALLS - _BARRIERS, _CALLS - _BARRIERS, -1, "the program sizes that tensor"),
    ],
    SLOW: [
        Row({P.BUSY}, _CALLS, 3, "it lives, and has nothing pending"),
        Row({P.SILENT}, _CALLS, 1, "a rank in any collective would have timed out too"),
        Row({P.UNSEEN}, _CALLS, -2, "it may as well wait elsewhere"),
    ],
    EXIT: [
        Row({P.LEFT}, _CALLS, 2, "it ended cleanly"),
        Row(_NO_WORD, _CALLS, -4, "nothing shows that it ended"),
    ],
    SETUP: [
        Row(_ANY, _ANY, -10, "only the first collectives fail so"),
    ],
    LINK: [
        Row(_ANY, _ANY, -9, "without an error of NCCL's, a stalled GPU looks the same"),
    ],
    STALLED: [
        Row({P.UNSEEN}, _CALLS, 0, "the logs show too little"),
        Row({P.SILENT, P.BUSY}, _CALLS, -1, "a GPU or a link may have stalled"),
        Row(_CALLS, _CALLS, -6, "it takes a sign that the calls agree"),
    ],
}
"""The first row that fits counts. Where a side may be at several places, their odds are averaged."""

CLUES: dict[C, dict[Story, int]] = {
    C.RANK0: {BARRIER: 2, EXTRA: 2, SLOW: 1, EXIT: 1, UNEVEN: -1},
    C.NOT_RANK0: {BARRIER: -9, EXTRA: -1},
    C.FEW: {EVALUATION: 1, EXTRA: 1, SKIPPED: 1, GRAPH: 1, SHAPE: 1},
    C.MANY: {UNEVEN: -1, EVALUATION: -3, EXTRA: -3, SKIPPED: -3, GRAPH: -3, SHAPE: -3, SLOW: -3, EXIT: -2, STALLED: -1},
    C.VERY_MANY: {EVALUATION: -1, EXTRA: -2, SKIPPED: -1, GRAPH: -1, SHAPE: -1, SLOW: -1, EXIT: -1},

    C.DIFFERENT_CALLS: {SLOW: -6, SETUP: -4, STALLED: -3},
    C.SAME_SITE: {SHAPE: 6, UNEVEN: -3, EXTRA: -2},
    C.SAME_OP: {SHAPE: 2, GRAPH: 1, EXTRA: -1},
    C.ONE_DIMENSION: {SHAPE: 4},
    C.OTHER_CALL: {SHAPE: -6},
    C.OTHER_SIZE: {SHAPE: 2},
    C.MANY_SIZES: {SHAPE: 5},
    C.SIZES_ALIKE: {SHAPE: 7},
    C.NEXT_LINE: {UNEVEN: 2},
    C.FURTHER: {UNEVEN: 1, BARRIER: 1},
    C.EARLIER: {UNEVEN: -1},
    C.BEHIND: {STALLED: 12, LINK: 12, SETUP: 5},
    C.AHEAD: {UNEVEN: -3, BARRIER: -3, EVALUATION: -3, SKIPPED: -3, GRAPH: -3, SLOW: -6},
    C.OUT_OF_STEP: {EXTRA: 1, STALLED: 5},
    C.IN_CYCLE: {EXTRA: 8},
    C.NONE_MISSING: {STALLED: 12, LINK: 12, SETUP: 11},
    C.ALL_WAIT: {STALLED: 9},
    C.START_UP_BROADCAST: {SETUP: 5},
    C.FIRST_CALLS: {SETUP: 7, SLOW: 1, BARRIER: -1, STALLED: -2, UNEVEN: -4, EVALUATION: -4},
    C.IN_EVERY_STEP: {UNEVEN: -4, BARRIER: -4, EXTRA: -3},
    C.OTHERS_RAN_AHEAD: {UNEVEN: 12},
    C.REPORTING: {EXTRA: 2},
    C.TRAINERS_CALL: {BARRIER: -3, EXTRA: -3, SHAPE: -2},
    C.OTHERS_IN_TRAINERS_CALL: {SKIPPED: -1, SHAPE: -2},
    C.REPEATS: {UNEVEN: -8, EXTRA: -2},
    C.OTHERS_REPEAT: {UNEVEN: 7, EVALUATION: 3},
    C.NEW_PATH: {EXTRA: 3, BARRIER: 3, EVALUATION: 4, UNEVEN: -2},

    C.AT_START: {UNEVEN: -1, EVALUATION: 1},
    C.IN_MID_LOOP: {UNEVEN: -3},
    C.IN_LAST_STEPS: {SKIPPED: -1, SLOW: -5, STALLED: -2},
    C.AT_END: {UNEVEN: 1, BARRIER: 1},
    C.OTHERS_AT_START: {UNEVEN: -3},
    C.OTHERS_IN_MID_LOOP: {UNEVEN: -1, SLOW: 1},
    C.OTHERS_NEAR_END: {UNEVEN: 2},
    C.OTHERS_IN_LAST_STEPS: {UNEVEN: 3},
    C.OTHERS_AT_END: {UNEVEN: 2},
    C.OTHERS_STUCK_IN_LAST_STEP: {UNEVEN: 3},
    C.LATER_EPOCH: {UNEVEN: -1},
    C.ROUND_STEP: {BARRIER: 2, EXTRA: 1, SLOW: 1},
    C.AFTER_TRAINING: {BARRIER: 3, EXTRA: 2},
    C.FINISHED_FIRST: {UNEVEN: 4, EXIT: 4, BARRIER: -3, EXTRA: -3},
    C.FEWER_STEPS: {UNEVEN: 5},
    C.NO_FEWER_STEPS: {UNEVEN: -2},
    C.COUNTS_DIFFER: {UNEVEN: 5},

    C.SAVING: {BARRIER: 4, EXTRA: 2, SLOW: 2},
    C.SAVED: {BARRIER: 3, EXTRA: 1, STALLED: -1},
    C.EVALUATING: {UNEVEN: 1, EXTRA: 1, SLOW: 3},
    C.SCORED: {BARRIER: 2, EXTRA: 1, UNEVEN: -2},
    C.LOADING: {SLOW: 1},
    C.WORKING: {SLOW: 3},
    C.DONE: {UNEVEN: 2},
    C.FINISHED: {UNEVEN: 2, EXIT: 2},
    C.EXITING: {EXIT: 4},
    C.WENT_ON: {UNEVEN: 6},
    C.SKIPPED: {SKIPPED: 8, UNEVEN: -3},
    C.STOPPED_EARLY: {SKIPPED: 7, EXIT: 7, UNEVEN: -2},
    C.EVALUATION_FAILED: {EVALUATION: 10},
    C.CAUGHT_AN_ERROR: {EVALUATION: 6, SKIPPED: 2},
    C.OTHERS_EVALUATING: {EVALUATION: 2, UNEVEN: 1},
    C.EVALUATION_ABANDONED: {EVALUATION: 9},
    C.OTHERS_SWALLOWED_A_TIMEOUT: {EVALUATION: 10, SKIPPED: 3},
    C.TRAINS_AGAIN: {UNEVEN: 7, EVALUATION: 2},
    C.OTHERS_TRAIN_AGAIN: {UNEVEN: -5},
    C.OTHERS_SAVING: {UNEVEN: -4, SKIPPED: -2},
    C.OTHERS_TOOK_A_DETOUR: {UNEVEN: -2, BARRIER: -2, EXTRA: -2},

    C.REPORTED_ABSENT: {SLOW: 1},
    C.ALIVE: {SLOW: 1, EXIT: -4},
    C.AT_WORK: {SLOW: 4, EXIT: -4},
    C.PEER_LOST: {SLOW: -5, EXIT: 2, UNEVEN: 2, BARRIER: 1, STALLED: 1},
    C.A_CLEAN_EXIT: {EXIT: 2, UNEVEN: 1, SLOW: -2},
    C.MODULE_ORDER: {GRAPH: 5},

    C.LOADER_ENDED: {UNEVEN: 14},
    C.LOADERS_EVEN: {UNEVEN: -8},
    C.STILL_IN_THE_LOOP: {UNEVEN: -8, SKIPPED: -3, EVALUATION: -2},
    C.LEFT_THE_LOOP: {UNEVEN: 4, EVALUATION: 4, SKIPPED: 4, EXIT: 4},
    C.CAME_THROUGH: {EVALUATION: 1, SKIPPED: 1},
    C.CALLS_SHORT: {SKIPPED: 8},
    C.OWN_LOOP: {EXTRA: 5},
    C.USUAL_CALL_MISSED: {SKIPPED: 6},
    C.GRADIENTS_MISSED: {GRAPH: 5, SKIPPED: 4},
    C.UNUSUAL_CALL: {EXTRA: 3, BARRIER: 3},
    C.CALLED_EXIT: {EXIT: 5},
    C.CUT_EVALUATION_SHORT: {EVALUATION: 14},
    C.CUT_A_STEP_SHORT: {SKIPPED: 14},

    C.GUARDED_BARRIER: {BARRIER: 10},
    C.GUARDED_CALL: {EXTRA: 11},
    C.GUARDED_MODULE: {GRAPH: 10},
    C.KEPT_OUT: {SKIPPED: 11},
    C.BARRIER_FITS: {BARRIER: 6},
    C.CALL_FITS: {EXTRA: 5},
    C.UNGUARDED: {BARRIER: -5, EXTRA: -2},
    C.EVALUATION_SWALLOWS: {EVALUATION: 8},
    C.STEP_SWALLOWS: {SKIPPED: 4},
    C.LOCAL_EXIT: {SKIPPED: 7, EXIT: 5},
    C.UNEVEN_LOOP: {UNEVEN: 7},
    C.OWN_TEST: {EXTRA: 8},
    C.HANDLER_FITS: {EVALUATION: 8},
    C.EXIT_FITS: {SKIPPED: 5, EXIT: 4},
    C.UNEVEN_FITS: {UNEVEN: 5},
    C.MODULE_FITS: {GRAPH: 6},
    C.MAY_BE_EVEN: {UNEVEN: -5},
    C.EVEN_LOOP: {UNEVEN: -5},
    C.JOINED: {UNEVEN: 8},
}
# fmt: on
