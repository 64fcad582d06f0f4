"""Joining the lines of multi-line records. This is the only state machine in the parsing stage."""

import functools
import re

from msgspec import Struct
from msgspec.structs import replace

from ..events import (
    NOBODY,
    Desync,
    Echo,
    Event,
    Exit,
    Fault,
    Frame,
    Launches,
    Origin,
    Piece,
    SharedFrames,
    Speaker,
    Stack,
    StuckWork,
)
from .bars import part_at_bars
from .budget import Budget
from .lines import Record
from .openings import broke_off
from .prefixes import overlay, read_lead
from .shapes import DIGITS, parse_unanchored
from .tracebacks import MAX_FRAMES

_PATIENCE = 120
"""How many lines of other streams an open record outlasts."""
_MAX_OPEN = 4096
_FROM_A_LIVE_PROCESS = re.compile(r"what\(\):|\.(?:cpp|py):\d+\] |slurmstepd|srun: ")
_QUOTE_GAP = 8
"""A launcher's quote is over once this many lines have passed with no part of a traceback."""
_CONTINUATION_LINES = 4
_ENDS_A_TIMEOUT = re.compile(r"timing out|to complete")
_HAVE_SEQUELS = {Exit, Launches, StuckWork}
_ERRORS_OF_SEVERAL_LINES = {"nccl_error", "gloo_error"}
_UNDERLINE = re.compile(rb"[\^~ ]*")


class _Open(Struct):
    """A stack that is still being read. `kind` is the Stack's, and `style` says whose layout it has."""

    kind: str
    style: str
    origin: Origin
    speaker: Speaker
    prefix: bytes
    last_line: int
    frames: list[Frame] = []
    taken: tuple[Frame, ...] = ()
    whole: bool = True
    wanted: bool = True
    chained: bool = False
    wants_source: bool = False
    signal: str | None = None

    def close(self) -> Stack:
        frames = self.frames[-MAX_FRAMES:] if self.style == "traceback" else self.frames[:MAX_FRAMES][::-1]
        return Stack(
            self.origin, self.speaker, self.kind, _shared(tuple(frames)), self.signal, "", self.whole, self.chained
        )


@functools.lru_cache(4096)
def _shared(frames: tuple[Frame, ...]) -> SharedFrames:
    return SharedFrames(frames)


class Assembler:
    def __init__(self, file: str, budget: Budget) -> None:
        self._file, self._budget = file, budget
        self._open: dict[tuple[object, ...], list[_Open]] = {}
        self._prefixes: dict[bytes, None] = {}
        self._newest: _Open | None = None
        self._out: list[Event] = []
        self._summary: dict[tuple[object, ...], dict[str, object]] = {}
        self._heir: dict[tuple[object, ...], Speaker] = {}
        """Whose traceback comes next on a stream, when a launcher quotes it."""
        self._quoted_at = 0
        self._pending: dict[tuple[object, ...], tuple[str, int, str | None]] = {}
        """A line that colours the record after it, with its number."""
        self._continued: Event | None = None
        self._cohort: Launches | None = None
        """A row of `ncclras` for several ranks, which it lists in the next lines if they are few."""
        self._begun: Event | None = None
        self.is_open = False

    def feed(self, line: bytes, number: int, records: list[Record]) -> list[Event] | None:
        """The events that this line completes, or None if the line is ordinary output."""
        self._out = out = []
        if self._heir:
            self._watch_quote(number)
        claimed = self.is_open and _may_continue(records) and self._continue(line, number, bool(records))
        for event, start in records:
            if type(event) is Piece:
                if not claimed or event.kind != "bare_exception":
                    self._piece(event, line, start, number)
                continue
            if event.speaker.rank is None and event.speaker.pid is None and not _is_unread(event):
                event = self._attribute(event, number)
            out.append(event)
            if type(event) in _HAVE_SEQUELS or (type(event) is Echo and event.kind in _ERRORS_OF_SEVERAL_LINES):
                self._expect_sequel(event, number)
        if out and type(last := out[-1]) is Stack and last.origin.line == number and broke_off(last):
            out.append(Echo(last.origin, last.speaker, "unread"))
        if self.is_open and number % 32 == 0:
            self._close_stale(number)
        return out if records or claimed or out else None

    def finish(self) -> list[Event]:
        self._out = []
        self._close_stale(None)
        return self._out

    def awaits_the_end_of_a_timeout(self, number: int) -> bool:
        """Whether the line before this one began a timeout, and was wrapped before its last words."""
        last = self._begun
        return bool(last and last.origin.line == number - 1 and not _ENDS_A_TIMEOUT.search(last.origin.text))

    def take_frames(self, frames: tuple[Frame, ...], lines: int) -> None:
        """Give the traceback that was just opened all its frames, which fill this many lines."""
        assert self._newest
        self._newest.frames += frames
        self._newest.taken = frames
        self._newest.last_line += lines
        self._newest.wants_source = bool(frames) and not frames[-1].source

    def _attribute(self, event: Event, number: int) -> Event:
        """Only the first line of a C++ message has a prefix, and a launcher's quotes have none."""
        speaker, last = event.speaker, self._continued
        reach = 3 * _CONTINUATION_LINES if isinstance(event, Desync) else _CONTINUATION_LINES
        if last and isinstance(event, (Fault, Echo, Desync)) and number - (last.origin.line or 0) <= reach:
            if speaker.group_rank is None and speaker[1:6] == last.speaker[1:6]:
                return replace(event, speaker=last.speaker)
        elif self._heir and _FROM_A_LIVE_PROCESS.search(event.origin.text):
            self._heir.pop(speaker.stream, None)  # the quote is over, and another node's workers write on
        elif self._heir and (heir := self._heir.get(speaker.stream)) and not isinstance(event, Exit):
            return replace(event, speaker=overlay(speaker, heir))
        return event

    def _expect_sequel(self, event: Event, number: int) -> None:
        """The next lines may belong to this one."""
        if type(event) is Echo and event.kind == "gloo_error":
            self._begun = event
        elif type(event) is Launches:
            self._cohort = event if event.comm_rank is None else None
        elif type(event) is Exit:
            self._expect_quote(event, number)
        else:
            self._continued = self._begun = event

    def _watch_quote(self, number: int) -> None:
        if not self._open.keys().isdisjoint(self._heir):
            self._quoted_at = number
        elif number - self._quoted_at > _QUOTE_GAP:
            self._heir.clear()

    def _expect_quote(self, exit: Exit, number: int) -> None:
        self._heir.pop(exit.speaker.stream, None)
        if exit.launcher == "spawn" and exit.exit_code == 1:
            self._heir[exit.speaker.stream] = Speaker(local_rank=exit.local_rank, role="spawn")
            self._quoted_at = number

    def _piece(self, piece: Piece, line: bytes, start: int, number: int) -> None:
        kind = piece.kind
        if kind == "traceback":
            self._begin("exception", "traceback", piece, line[:start], number)
        elif kind in ("frame", "faulthandler_frame"):
            self._frame(piece, line[:start], number)
        elif kind == "bare_exception":
            self._bare_exception(piece, line, start, number)
        elif kind in ("chained", "survivable", "fatal_signal", "ras_missing"):
            self._announcement(piece, number)
        elif kind == "ras_member":
            self._ras_member(piece, number)
        elif kind in ("faulthandler_thread", "collective_stack", "py_spy"):
            self._begin_listing(piece, line[:start], number)
        else:
            self._summary_field(piece)

    def _frame(self, piece: Piece, prefix: bytes, number: int) -> None:
        in_traceback = piece.kind == "frame"
        kind, style = ("exception", "traceback") if in_traceback else ("sample", "faulthandler")
        stacks = self._open.get(piece.speaker.stream)
        if stacks and stacks[-1].style == style:
            stack = stacks[-1]
        else:
            stack = self._begin(kind, style, piece, prefix, number)
            stack.whole = False
        stack.frames.append(Frame(piece.file or "", piece.line_number or 0, piece.function or "<module>"))
        stack.last_line, stack.wants_source = number, in_traceback

    def _announcement(self, piece: Piece, number: int) -> None:
        self._pending[piece.speaker.stream] = piece.kind, number, piece.signal
        if piece.kind == "fatal_signal":
            self._out.append(Stack(piece.origin, piece.speaker, "crash", exception=piece.signal))

    def _begin_listing(self, piece: Piece, prefix: bytes, number: int) -> None:
        """A stack whose innermost frame comes first."""
        if piece.kind == "faulthandler_thread":
            stack = self._begin("sample", "faulthandler", piece, prefix, number)
            if self._follows(piece.speaker.stream, "fatal_signal", number, 400):
                stack.kind, stack.signal = "crash", self._pending[piece.speaker.stream][2]
        elif piece.kind == "collective_stack":
            # The frames that follow carry the line's wrappers, but not the rank.
            wrapped = replace(piece, speaker=read_lead(prefix, self._budget)[0].wrappers)
            prefix = prefix[: prefix.rfind(b"[rank")] if piece.speaker.rank is not None else b""
            self._begin("collective", "collective", wrapped, prefix, number).speaker = piece.speaker
        else:
            stack = self._begin("sample", "py_spy", piece, prefix, number)
            stack.speaker, stack.wanted = piece.speaker._replace(pid=piece.pid), False

    def _ras_member(self, piece: Piece, number: int) -> None:
        origin, speaker, cohort = piece.origin, piece.speaker, self._cohort
        if cohort and number - (cohort.origin.line or 0) <= cohort.members:
            self._out.append(Launches(origin, speaker, cohort.count, 1, piece.rank, piece.pid, piece.host))
        elif self._follows(speaker.stream, "ras_missing", number, 12):
            self._out.append(Fault(origin, speaker, "unreachable", host=piece.host, pid=piece.pid))

    def _follows(self, stream: tuple[object, ...], kind: str, number: int, within: int) -> bool:
        pending = self._pending.get(stream)
        return bool(pending and pending[0] == kind and number - pending[1] <= within)

    def _begin(self, kind: str, style: str, piece: Piece, prefix: bytes, number: int) -> _Open:
        stream = piece.speaker.stream
        if b"\r" in prefix or len(prefix) > 200:
            prefix = prefix[prefix.rfind(b"[rank") :] if piece.speaker.rank is not None else b""
        speaker = overlay(piece.speaker, self._heir[stream]) if stream in self._heir else piece.speaker
        stack = _Open(kind, style, piece.origin, speaker, prefix.rstrip(), number)
        if stream in self._pending:
            stack.wanted = not self._follows(stream, "survivable", number, 2)
            stack.chained = self._follows(stream, "chained", number, 4 + 4 * len(self._open))
            if kind == "exception":
                del self._pending[stream]
        stacks = self._open.setdefault(stream, [])
        if stacks and style == stacks[-1].style == "traceback" and piece.speaker.rank is None:
            # Processes without prefixes interleave. The newest traceback gets the lines until its exception.
            stacks[-1].whole = stack.whole = False
        elif stacks:
            self._emit(stacks.pop())
        stacks.append(stack)
        self._prefixes[stack.prefix.translate(DIGITS)] = None
        self._newest, self.is_open = stack, True
        if len(self._open) > _MAX_OPEN or len(stacks) > _MAX_OPEN:
            self._close_stale(None)
            return self._begin(kind, style, piece, prefix, number)
        return stack

    def _continue(self, line: bytes, number: int, has_records: bool) -> bool:
        """Offer a line to the open record of its stream."""
        line = part_at_bars(line, self._budget)[-1] if b"/" in line else line
        if not (found := self._stream_of(line)):
            return False
        stream, rest = found
        stack = self._open[stream][-1]
        if stack.style == "traceback":
            stack.wants_source &= not has_records
            return self._continue_traceback(stack, stream, line, rest, number)
        if self._continue_listing(stack, rest.strip(), line, number):
            stack.last_line = number
            return True
        if stack.frames or number - stack.last_line > _CONTINUATION_LINES:
            self._end(stream)
        return False

    def _stream_of(self, line: bytes) -> tuple[tuple[object, ...], bytes] | None:
        """The open stream that this line belongs to, and the line without its prefixes."""
        if len(self._open) == 1:
            ((stream, stacks),) = self._open.items()
            if stacks[-1].prefix and line.startswith(stacks[-1].prefix + b" "):
                return stream, line[len(stacks[-1].prefix) :]
        shape = line[:256].translate(DIGITS)
        prefix = max(filter(shape.startswith, self._prefixes), key=len, default=None)
        if prefix is not None:
            # `[rank1]:` reads as a tee's prefix with text straight after it, and as torch's before a header.
            for end in (len(prefix) + 1, len(prefix)):
                stream = read_lead(line[:end], self._budget)[0].speaker.stream if prefix else NOBODY.stream
                if stream in self._open:
                    return stream, line[len(prefix) :]
        # A header glued to other output has a prefix that its frames lack.
        lead, _ = read_lead(line[:100], self._budget)
        return (lead.speaker.stream, line[lead.end :]) if lead.speaker.stream in self._open else None

    def _continue_traceback(
        self, stack: _Open, stream: tuple[object, ...], line: bytes, rest: bytes, number: int
    ) -> bool:
        text = rest.strip()
        head = text.partition(b":")[0]
        if stack.frames and len(head) <= 120 and (name := _exception_name(head)):
            self._end(stream, _exception(self._file, line, number, stack.origin.clock, name, text[len(head) :]))
            return True
        if text.startswith((b"File ", b"Cell ")) and (fields := parse_unanchored("notebook_frame", text)):
            function = fields.get("function", "<module>").rpartition(".")[2]
            stack.frames.append(Frame(fields.get("file", "<cell>"), int(fields["line_number"]), function))
        elif stack.wants_source and text and not _UNDERLINE.fullmatch(text):
            stack.frames[-1] = stack.frames[-1]._replace(source=text[:200].decode(errors="replace"))
            stack.taken = ()
        elif not rest.startswith(b"  ") and not _UNDERLINE.fullmatch(text):
            return False
        stack.wants_source, stack.last_line = False, number
        return True

    def _continue_listing(self, stack: _Open, text: bytes, line: bytes, number: int) -> bool:
        if stack.style == "faulthandler":
            return False
        if stack.style == "py_spy" and parse_unanchored("py_spy_thread", text) is not None:
            if stack.frames:
                self._emit(stack)
            stack.frames, stack.wanted = [], True
            stack.origin = Origin(self._file, number, line[:200].decode(errors="replace"))
            return True
        if fields := parse_unanchored(f"{stack.style}_frame", text):
            stack.frames.append(Frame(fields["file"], int(fields["line_number"]), fields["function"]))
            return True
        # py-spy mixes in native frames and local variables, all indented.
        return stack.style == "py_spy" and (not text or b"    " in line)

    def _bare_exception(self, piece: Piece, line: bytes, start: int, number: int) -> None:
        lead, _ = read_lead(line[:start], self._budget)
        fields = parse_unanchored("exception", line[start : start + 120])
        if fields and not line[lead.end : start].strip(b" `"):
            after = line[start + len(fields["exception"]) :]
            origin, name, message = _exception(self._file, line, number, piece.origin.clock, fields["exception"], after)
            speaker = overlay(piece.speaker, self._heir.get(piece.speaker.stream, NOBODY))
            self._out.append(Stack(origin, speaker, "exception", (), name, message, whole=False))

    def _summary_field(self, piece: Piece) -> None:
        stream = piece.speaker.stream
        self._heir.pop(stream, None)
        fields = self._summary.setdefault(stream, {})
        if piece.kind == "summary_root_cause":
            fields["root_cause"] = True
        elif piece.kind == "summary_host":
            fields["host"] = piece.host
        elif piece.kind == "summary_rank":
            fields.update(rank=piece.rank, local_rank=piece.local_rank)
        else:
            exit = Exit(piece.origin, piece.speaker, "summary", piece.exit_code, pid=piece.pid, **fields)  # type: ignore[arg-type]
            self._out.append(exit)
            self._heir[stream] = Speaker(rank=exit.rank, role="summary")
            self._quoted_at = piece.origin.line or 0
            del self._summary[stream]

    def _emit(self, stack: _Open) -> None:
        if stack.wanted and stack.frames:
            self._out.append(stack.close())

    def _end(self, stream: tuple[object, ...], exception: tuple[Origin, str, str] | None = None) -> None:
        stack = self._open[stream].pop()
        if exception and stack.wanted:
            origin, name, message = exception
            frames = (
                stack.taken if len(stack.taken) == len(stack.frames) else _shared(tuple(stack.frames[-MAX_FRAMES:]))
            )
            self._out.append(
                Stack(origin, stack.speaker, "exception", frames, name, message, stack.whole, stack.chained)
            )
        else:
            self._emit(stack)
        if not self._open[stream]:
            del self._open[stream]
        if not self._open:
            self._prefixes.clear()
            self.is_open = False

    def _close_stale(self, number: int | None) -> None:
        patience = _PATIENCE + 4 * len(self._open)
        for stream, stacks in list(self._open.items()):
            while stacks and (number is None or number - stacks[-1].last_line > patience):
                self._end(stream)


def _may_continue(records: list[Record]) -> bool:
    """A line that starts with a frame or a header is dealt with as that."""
    return not records or type(first := records[0][0]) is not Piece or first.kind == "bare_exception"


def _is_unread(event: Event) -> bool:
    return type(event) is Echo and event.kind == "unread"


@functools.lru_cache(4096)
def _exception_name(text: bytes) -> str | None:
    """`text`, if all of it is the name of an exception."""
    fields = parse_unanchored("exception", text) if text.lstrip(b"_")[:1].isalpha() else None
    return fields["exception"] if fields and len(fields["exception"]) == len(text) else None


def _exception(
    file: str, line: bytes, number: int, clock: int | None, name: str, after: bytes
) -> tuple[Origin, str, str]:
    text = line[:480].decode("utf-8", "replace")
    message = after[1:300].strip().decode("utf-8", "replace")
    return Origin(file, number, text, clock, max(0, text.find(name))), name, message
