"""Standard input, standard output and the terminal."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator

from ..events.text import shareable
from ..reading import Input, InputError, Skipped, find_inputs

_END_OF_PASTE = b"\x04"
_WORTH_A_BAR = 32 * 2**20


def gather_inputs(paths: list[str] | None, read_twice: bool = False) -> tuple[list[Input], list[Skipped]]:
    inputs, skipped = find_inputs(path for path in paths or () if path != "-")
    if not paths or "-" in paths:
        if sys.stdin is None:
            raise InputError("standard input is closed; name a file or folder")
        content = _paste() if sys.stdin.isatty() else sys.stdin.buffer.read() if read_twice else sys.stdin.buffer
        inputs.append(Input("<stdin>", content=content))
    return inputs, skipped


def _paste() -> bytes:
    if sys.platform == "win32":
        print("Paste the log, then press Ctrl-Z and Enter.", file=sys.stderr)
        return sys.stdin.buffer.read()
    import termios

    descriptor = sys.stdin.fileno()
    saved, raw = termios.tcgetattr(descriptor), termios.tcgetattr(descriptor)
    # A terminal that edits lines cuts each at 4,096 bytes.
    raw[3] &= ~(termios.ICANON | termios.ECHO)
    raw[6][termios.VMIN], raw[6][termios.VTIME] = 1, 0
    pasted = bytearray()
    try:
        termios.tcsetattr(descriptor, termios.TCSANOW, raw)
        print("Paste the log, then press Ctrl-D.", file=sys.stderr)
        lines = 0
        while chunk := os.read(descriptor, 65536):
            text, ended, _ = chunk.partition(_END_OF_PASTE)
            pasted += text
            lines += text.count(b"\n")
            print(f"\r{lines:,} lines, {len(pasted):,} bytes", end="", file=sys.stderr, flush=True)
            if ended:
                break
    finally:
        termios.tcsetattr(descriptor, termios.TCSADRAIN, saved)
        print("\n", file=sys.stderr)
    return bytes(pasted)


def width() -> int:
    return shutil.get_terminal_size().columns


def show(lines: Iterable[tuple[str, str]]) -> None:
    if not sys.stdout.isatty() and not os.environ.get("FORCE_COLOR"):
        sys.stdout.write("".join(f"{text}\n" for text, _ in lines))
        return
    from rich.console import Console
    from rich.text import Text

    # As Text, because rich would take "[rank0]" for markup.
    Console(soft_wrap=True).print(Text("\n").join(Text(text, style) for text, style in lines))


@contextlib.contextmanager
def progress_bar(label: str, total: int, worthwhile: bool) -> Iterator[Callable[[int], None]]:
    if not (worthwhile and sys.stderr and sys.stderr.isatty()):
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=total)
        yield lambda amount: progress.advance(task, amount)


def reading_bar(inputs: list[Input]) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    total = sum(item.size for item in inputs)
    return progress_bar("Reading", total, total > _WORTH_A_BAR)


def warn(message: str, help: str | None = None) -> None:
    print(f"nccl-forensics: {shareable(message)}", file=sys.stderr)
    if help:
        print(help, file=sys.stderr)
