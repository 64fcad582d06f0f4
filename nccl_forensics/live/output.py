"""The job's standard output and error, which lead through `tee`."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import termios
import tty
from pathlib import Path

from . import tee


class Output:
    def __init__(self, copy: Path) -> None:
        """Raises OSError."""
        _open_the_standard_streams()
        # Two streams to one place keep their order only if they are one.
        targets = [1] if os.path.sameopenfile(1, 2) else [1, 2]
        channels = {target: _channel(target) for target in targets}
        self.stdout, self.stderr = channels[1][1], channels[targets[-1]][1]
        self._terminals = {target: os.dup(ends[0]) for target, ends in channels.items() if os.isatty(target)}
        self.follow_the_window()
        self._answers, told = os.pipe()
        sources = [source for source, _ in channels.values()]
        routes = [f"{source}:{target}" for target, (source, _) in channels.items()]
        command = [sys.executable, "-I", "-S", tee.__file__, str(copy), str(told), *routes]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._tee = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=(told, *sources), bufsize=0)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for descriptor in (told, *sources):
            os.close(descriptor)

    def hand_over(self) -> None:
        """The job has its ends now."""
        for descriptor in {self.stdout, self.stderr}:
            os.close(descriptor)

    def follow_the_window(self) -> None:
        for target, terminal in self._terminals.items():
            with contextlib.suppress(OSError):
                fcntl.ioctl(terminal, termios.TIOCSWINSZ, fcntl.ioctl(target, termios.TIOCGWINSZ, bytes(8)))

    def signals_seen(self) -> bytes:
        """Those that were sent to the whole process group, as by Ctrl-C or a scheduler."""
        return self._ask(tee.TELL_SIGNALS)

    def end_the_copy(self) -> None:
        self._ask(tee.END_THE_COPY)

    def drain(self) -> None:
        self._ask(tee.DRAIN)

    def _ask(self, request: bytes) -> bytes:
        with contextlib.suppress(OSError):
            assert self._tee.stdin
            self._tee.stdin.write(request)
            return os.read(self._answers, 256)
        return b""


def _open_the_standard_streams() -> None:
    """One of our pipes would take the number of a closed one."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    for descriptor in range(3):
        os.set_inheritable(descriptor, True)


def _channel(target: int) -> tuple[int, int]:
    """A job draws its bars, and writes line by line, only to a terminal."""
    if not os.isatty(target):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)  # the real terminal turns line ends, and must do so only once
    return ours, theirs
