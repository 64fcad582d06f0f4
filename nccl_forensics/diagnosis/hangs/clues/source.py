"""The clues that the user's source gives on one suspect: each hazard that the log bears out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ....hazards import (
    GUARDED_BARRIER,
    GUARDED_COLLECTIVE,
    JOINED_EVALUATION,
    LOCAL_EXIT,
    SWALLOWED,
    UNEVEN_LOOP,
    UNUSED_PARAMETERS,
    Hazard,
    Program,
    Reach,
    SourceFile,
)
from ....timeline import Attempt, Call
from ....timeline.facts import IN_A_STEP, Cohort, Place
from ..standoff import Pattern, Standoff
from ..suspects import Suspect
from .kinds import Clue, Seen
from .source_sites import SourceSites, could_be


class Fit(NamedTuple):
    file: SourceFile
    hazard: Hazard
    reach: Reach | None = None
    """The hazard's collective that the log points to."""


class SourceClues:
    def __init__(self, attempt: Attempt, standoff: Standoff, program: Program) -> None:
        self.sites, self.pattern = SourceSites(attempt, program), standoff.pattern
        self._readers: dict[str, Callable[[Fit, Cohort, Cohort], Seen | None]] = {
            GUARDED_BARRIER: self._guarded,
            GUARDED_COLLECTIVE: self._guarded,
            SWALLOWED: self._swallowed,
            LOCAL_EXIT: self._left_alone,
            UNEVEN_LOOP: self._ran_out,
            JOINED_EVALUATION: self._joined,
            UNUSED_PARAMETERS: self._other_path,
        }

    def on(self, suspect: Suspect) -> list[Seen]:
        """Of two hazards that give one clue, the surer comes last, and so counts."""
        odd, rest, _ = suspect
        if self.pattern is Pattern.TOGETHER and rest.call and rest.call.is_identified:
            return []
        found = (
            self._readers[hazard.code](Fit(file, hazard), odd, rest) for file, hazard in reversed(self.sites.hazards)
        )
        clues = list(filter(None, found))
        if not any(seen.clue in (Clue.UNEVEN_LOOP, Clue.UNEVEN_FITS) for seen in clues):
            clues += [Seen(Clue.EVEN_LOOP)] * self.sites.is_in_an_even_loop(rest.call)
        clues += [Seen(Clue.MAY_BE_EVEN)] * _has_a_likelier_hazard(clues)
        return clues if any(map(_is_a_guard, clues)) else [*clues, *self._unguarded(odd)]

    def _reach(self, fit: Fit, cohort: Cohort) -> Reach | None:
        return self.sites.reach_of(cohort.call, fit.file, fit.hazard)

    def _guarded(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        mine, theirs = self._reach(fit, odd), self._reach(fit, rest)
        if fit.hazard.selection is None:
            return _by_its_own_test(fit, mine, theirs)
        if mine and not theirs:
            return self._let_in(fit._replace(reach=mine), odd, rest)
        if theirs and not mine:
            return self._kept_out(fit._replace(reach=theirs), odd)
        return None if mine else self._drifted(fit, odd, rest)

    def _let_in(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        """The suspect's stack passes through the guard."""
        hazard, admitted = fit.hazard, _admitted(fit.hazard, odd)
        assert hazard.selection and fit.reach
        if False in admitted or fit.reach.in_subgroup or not _picks_few(hazard):
            return None
        # A rank that the guard lets in, and that is not there, is late for some other reason.
        if _admitted(hazard, rest) == {True} or not (hazard.sure or self.pattern is Pattern.APART or odd.is_rank0):
            return None
        if fit.file.guessed:
            return Seen(_fitting_clue(fit), fit=fit)
        return Seen(_guarded_clue(fit), None, odd.processes if admitted == {True} else (), fit)

    def _kept_out(self, fit: Fit, odd: Cohort) -> Seen | None:
        """The others' stacks pass through a guard that lets in all but the suspect."""
        assert fit.reach
        if _picks_few(fit.hazard) or fit.reach.in_subgroup or _admitted(fit.hazard, odd) != {False}:
            return None
        return Seen(Clue.KEPT_OUT, fit=fit) if fit.hazard.sure or self.pattern is Pattern.APART else None

    def _drifted(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        """No stack shows the guard. Collectives pair by order, so a stray one can pass and hang a later one."""
        hazard = fit.hazard
        if not _may_stray(hazard) or _admitted(hazard, odd) - {None} != {True} or True in _admitted(hazard, rest):
            return None
        if (reach := next((each for each in hazard.reaches if _may_have_made(odd, each, fit)), None)) is None:
            return None
        fit = fit._replace(reach=reach)
        is_sure = hazard.sure and not fit.file.guessed and odd.call and self.sites.is_on_a_stack(fit.file, hazard)
        return Seen(_fitting_clue(fit), None, odd.processes if is_sure else (), fit)

    def _swallowed(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        hazard = fit.hazard
        if self._reach(fit, odd):
            return None
        reach = self._reach(fit, rest) or (rest.call and _skipped_without_stacks(hazard, odd, rest.call))
        in_evaluation = hazard.in_evaluation or bool(reach and rest.is_at({Place.EVALUATION}))
        # A rank with fewer batches leaves the block early too, while the others are in a pass through the model.
        if reach and not reach.is_model_pass:
            return Seen(
                Clue.EVALUATION_SWALLOWS if in_evaluation else Clue.STEP_SWALLOWS, fit=fit._replace(reach=reach)
            )
        return Seen(Clue.HANDLER_FITS if in_evaluation else Clue.EXIT_FITS, fit=fit) if hazard.sure else None

    def _left_alone(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        """The others wait in a collective that a `break` or `continue` passes over."""
        reach = self._reach(fit, rest)
        is_the_one_left_in_it = not reach and self._reach(fit, odd)
        if not fit.hazard.sure or is_the_one_left_in_it or self._is_kept_from(fit, odd):
            return None
        return Seen(Clue.LOCAL_EXIT if reach else Clue.EXIT_FITS, fit=fit._replace(reach=reach))

    def _is_kept_from(self, fit: Fit, odd: Cohort) -> bool:
        return fit.hazard.selection is not None and _admitted(fit.hazard, odd) == {False}

    def _ran_out(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        """The others wait inside a loop over batches that the suspect has left."""
        reach = None if self._reach(fit, odd) else self._reach(fit, rest)
        if fit.hazard.sure:
            return Seen(Clue.UNEVEN_LOOP if reach else Clue.UNEVEN_FITS, fit=fit._replace(reach=reach))
        return reach and Seen(Clue.UNEVEN_FITS, fit=fit._replace(reach=reach))

    def _other_path(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        return (
            Seen(Clue.GUARDED_MODULE if fit.hazard.selection else Clue.MODULE_FITS, fit=fit)
            if fit.hazard.sure
            else None
        )

    def _joined(self, fit: Fit, odd: Cohort, rest: Cohort) -> Seen | None:
        """A rank that has run out mirrors gradient buckets, while the rest count who is left with one element."""
        counts = rest.call is not None and (rest.call.op, rest.call.numel) == ("ALLREDUCE", 1)
        return Seen(Clue.JOINED, fit=fit) if counts and _trains_without_a_stack(odd) else None

    def _unguarded(self, odd: Cohort) -> Iterator[Seen]:
        if odd.call and self.sites.rules_out_a_guard(odd.call):
            yield Seen(Clue.UNGUARDED)


def _by_its_own_test(fit: Fit, mine: Reach | None, theirs: Reach | None) -> Seen | None:
    """Each rank decides by its own data or clock, so either side may be the one inside."""
    if bool(mine) == bool(theirs):
        return Seen(Clue.EXIT_FITS, fit=fit) if fit.hazard.sure and not mine else None
    return Seen(Clue.OWN_TEST if mine else Clue.LOCAL_EXIT, fit=fit._replace(reach=mine or theirs))


def _has_a_likelier_hazard(clues: list[Seen]) -> bool:
    """One item more gives a batch more only now and then, and often the ranks divide the whole."""
    loops = [seen.fit.hazard for seen in clues if seen.fit and seen.fit.hazard.code == UNEVEN_LOOP]
    rivals = (seen.fit.hazard for seen in clues if seen.fit and seen.fit.reach and seen.fit.hazard.code != UNEVEN_LOOP)
    return bool(loops) and all(each.is_of_plain_shares for each in loops) and any(each.sure for each in rivals)


def _is_a_guard(seen: Seen) -> bool:
    return seen.fit is not None and seen.fit.hazard.selection is not None


def _admitted(hazard: Hazard, cohort: Cohort) -> set[bool | None]:
    assert hazard.selection
    return {hazard.selection.admits(process.rank, process.local_rank) for process in cohort.processes}


def _picks_few(hazard: Hazard) -> bool:
    assert hazard.selection
    return hazard.selection.is_minority or hazard.selection.numbering == "unknown"


def _may_stray(hazard: Hazard) -> bool:
    assert hazard.selection
    # Such as a save call that gathers only under FSDP or ZeRO.
    may_communicate = hazard.selection.sure and not any(reach.sure or reach.conditional for reach in hazard.reaches)
    return hazard.selection.is_minority and (hazard.sure or may_communicate)


def _may_have_made(odd: Cohort, reach: Reach, fit: Fit) -> bool:
    if reach.in_subgroup or not (reach.sure or fit.file.guessed or not fit.hazard.sure):
        return False
    if odd.call is None:
        return odd.is_at({Place.UNSEEN, Place.SILENT, Place.SOME_CALL}) and fit.hazard.sure
    # Under NCCL a barrier is a one-element all-reduce, and pairs with a metric's without complaint.
    return could_be(odd.call, reach) or ((odd.call.op, odd.call.numel, reach.op) == ("ALLREDUCE", 1, "BARRIER"))


def _is_rank0s_barrier(fit: Fit) -> bool:
    assert fit.hazard.selection and fit.reach
    return fit.hazard.selection.is_rank0 and fit.reach.op == "BARRIER"


def _guarded_clue(fit: Fit) -> Clue:
    if fit.hazard.place.function == "forward":
        return Clue.GUARDED_MODULE
    return Clue.GUARDED_BARRIER if _is_rank0s_barrier(fit) else Clue.GUARDED_CALL


def _fitting_clue(fit: Fit) -> Clue:
    return Clue.BARRIER_FITS if _is_rank0s_barrier(fit) else Clue.CALL_FITS


def _trains_without_a_stack(cohort: Cohort) -> bool:
    return cohort.call is not None and not cohort.call.site.user_frames and cohort.is_at(IN_A_STEP)


def _skipped_without_stacks(hazard: Hazard, odd: Cohort, awaited: Call) -> Reach | None:
    fitting = (reach for reach in hazard.reaches if could_be(awaited, reach))
    return next(fitting, None) if hazard.sure and _trains_without_a_stack(odd) and not awaited.frames else None
