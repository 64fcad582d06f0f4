"""The clues that the table knows."""

from collections.abc import Sequence
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from ....events import Event
from ....timeline import Process
from ....timeline.facts.records import Loops

if TYPE_CHECKING:
    from .source import Fit


class Clue(Enum):
    """Each value says what was seen, of "it", the suspect, against "the others"."""

    RANK0 = "it is rank 0"
    NOT_RANK0 = "it is not rank 0 alone"
    FEW = "it is the smaller side"
    MANY = "it is the larger side"
    VERY_MANY = "it is at least three times the other side"

    DIFFERENT_CALLS = "the ranks are in different calls"
    SAME_SITE = "both sides are at one line of the program"
    SAME_OP = "both sides call one operation, and no stack says from where"
    ONE_DIMENSION = "the tensors' shapes differ in one dimension only"
    OTHER_CALL = "the operations or call sites differ"
    OTHER_SIZE = "it received another size than it expected"
    MANY_SIZES = "one operation is called with three or more sizes"
    SIZES_ALIKE = "a message was only a little larger than expected"
    NEXT_LINE = "its call directly follows that of the others"
    FURTHER = "its call is further down the same function"
    EARLIER = "its call is further up the same function"
    BEHIND = "it never finished a call that the others did"
    AHEAD = "it finished a call that the others never did"
    OUT_OF_STEP = "the sides stand in unlike calls, further apart than data could have carried them"
    IN_CYCLE = "it made the call that fewest of its group did, in a cycle of waits"
    NONE_MISSING = "every rank is in the call of one SeqNum"
    ALL_WAIT = "every rank waits alike, and no SeqNum and size show that it is one call"
    START_UP_BROADCAST = "the job hung in a broadcast among its first collectives, as when DDP hands out the parameters"
    FIRST_CALLS = "the job hung in its first collectives"
    IN_EVERY_STEP = "its call is one that every step makes"
    OTHERS_RAN_AHEAD = "the others kept making calls, as they do under Join"
    REPORTING = "its call is in a function that logs or reports"
    TRAINERS_CALL = "a trainer's own loop made its call, as it does on every rank"
    OTHERS_IN_TRAINERS_CALL = "a trainer's own loop made the others' call"
    REPEATS = "its call repeats the last few that all ranks made, and the others' does not"
    OTHERS_REPEAT = "it is in a step, and the others' call repeats the last few that all ranks made"
    NEW_PATH = "its previous call came from a place that no rank had used"

    AT_START = "its output stops at the start of a later epoch"
    IN_MID_LOOP = "its output stops in the middle of an epoch"
    IN_LAST_STEPS = "its output stops within a step or two of a loop's end"
    AT_END = "its output shows the end of an epoch"
    OTHERS_AT_START = "the others have begun another epoch"
    OTHERS_IN_MID_LOOP = "the others stopped in the middle of an epoch"
    OTHERS_NEAR_END = "the others stopped just short of the end of an epoch"
    OTHERS_IN_LAST_STEPS = "the others stopped within a step or two of a loop's end"
    OTHERS_AT_END = "the others' output ends an epoch, and their GPUs are still in a step"
    OTHERS_STUCK_IN_LAST_STEP = "the others announced evaluation, and their GPUs are still in a step"
    LATER_EPOCH = "it is past the loop, and an earlier epoch had gone well"
    ROUND_STEP = "the job stopped at a round step"
    AFTER_TRAINING = "training had finished"
    FINISHED_FIRST = "training had finished for some rank, and the others are in a step"
    FEWER_STEPS = "its loop is shorter than the others'"
    NO_FEWER_STEPS = "its loop is no shorter than the others'"
    COUNTS_DIFFER = "the ranks' loops differ in length"

    SAVING = "it had begun to save"
    SAVED = "it had just saved"
    EVALUATING = "it had begun to evaluate"
    SCORED = "it had just finished an evaluation"
    LOADING = "its stack is in a data loader"
    WORKING = "it had begun long work of its own"
    DONE = "it had said that a loop was done"
    FINISHED = "it had said that it was finished"
    EXITING = "it had said that it was exiting"
    WENT_ON = "it is not rank 0, and alone announced what follows a loop"
    SKIPPED = "it skipped a step"
    STOPPED_EARLY = "it stopped early"
    EVALUATION_FAILED = "it caught an error in evaluation"
    CAUGHT_AN_ERROR = "it caught an error outside the training step"
    OTHERS_EVALUATING = "the others had begun to evaluate"
    EVALUATION_ABANDONED = "an evaluation never ended, and its ranks are training again"
    OTHERS_SWALLOWED_A_TIMEOUT = "the others had timed out before, in a block whose errors are swallowed"
    TRAINS_AGAIN = "it is in a step, and the job's output stops in mid-evaluation"
    OTHERS_TRAIN_AGAIN = "the others are in a step, and the job's output stops in mid-evaluation"
    OTHERS_SAVING = "the others had begun to save"
    OTHERS_TOOK_A_DETOUR = "the others report an error or a skipped step of their own"

    REPORTED_ABSENT = "a report names it as missing"
    ALIVE = "it was alive when the others gave up"
    AT_WORK = "it was seen at work while the others waited"
    PEER_LOST = "the waiters lost a connection, and did not time out"
    A_CLEAN_EXIT = "the launcher saw a worker end without an error"
    MODULE_ORDER = "ZeRO-3 met another module than in earlier steps"

    LOADER_ENDED = "its loader was spent after fewer batches than the others' have given"
    LOADERS_EVEN = "its loader was no shorter than the others'"
    STILL_IN_THE_LOOP = "it is in a loop over batches that the others have left"
    LEFT_THE_LOOP = "it left a loop before its loader was spent, and the others are in it"
    CAME_THROUGH = "it is through a loop of as many batches as that which the others are in"
    CALLS_SHORT = "it is through such a loop, and the others are in a backward pass"
    OWN_LOOP = "it is rank 0, and alone began a loop over batches in the midst of another"
    USUAL_CALL_MISSED = "in one batch, it is in the backward pass and the others in a call that the last steps made"
    GRADIENTS_MISSED = "it makes the call of every step again, without the gradients that lie between"
    UNUSUAL_CALL = "in one batch, the others are in the backward pass and it in a call that the last steps did not make"
    CALLED_EXIT = "it called sys.exit()"
    CUT_EVALUATION_SHORT = "it alone caught an error in the evaluation where the others wait"
    CUT_A_STEP_SHORT = "it alone caught an error in the part of a step where the others wait"

    GUARDED_BARRIER = "its stack passes a barrier under a rank test"
    GUARDED_CALL = "its stack passes a collective under a rank test"
    GUARDED_MODULE = "its stack passes a module under a rank test"
    KEPT_OUT = "the others wait under a rank test that keeps it out"
    BARRIER_FITS = "the source has a barrier under a rank test that fits"
    CALL_FITS = "the source has a collective under a rank test that fits"
    UNGUARDED = "the source shows that no rank test guards its call"
    EVALUATION_SWALLOWS = "the others wait inside an evaluation whose errors a handler swallows"
    STEP_SWALLOWS = "the others wait inside a block whose errors a handler swallows"
    LOCAL_EXIT = "the others wait in a call that a rank may pass over by its own test"
    UNEVEN_LOOP = "the others wait inside a loop whose length each rank decides"
    OWN_TEST = "its stack passes a collective under a test of its own data or clock"
    HANDLER_FITS = "the source has an evaluation whose errors a handler swallows"
    EXIT_FITS = "the source has a collective that a rank may pass over by its own test"
    UNEVEN_FITS = "the source has a loop with a collective, whose length each rank decides"
    MODULE_FITS = "the source has a forward pass that skips parameters by a rank's own data"
    MAY_BE_EVEN = "shares differ by an item at most, and another sure hazard fits"
    EVEN_LOOP = "the others wait in a loop that every rank runs equally often"
    JOINED = "the source evaluates under Join"


class Seen(NamedTuple):
    clue: Clue
    event: Event | None = None
    speakers: Sequence[Process] = ()
    """Of the suspect's ranks, those that said it themselves."""
    fit: "Fit | None" = None
    loops: Sequence[Loops] = ()
