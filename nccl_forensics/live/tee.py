"""A program that passes the job's output on and copies it: `python tee.py COPY ANSWERS FROM:TO...`.

It is a process of its own, so that the job can still write when the wrapper has been killed or suspended. It starts
with all signals blocked, so one that is pending in it went to more than the wrapper. Each byte on its standard input
is a request, which it answers through the descriptor ANSWERS.
"""

import contextlib
import os
import queue
import select
import signal
import sys
import threading

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
PASSED_SIGNALS = (*ENDING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU)
TELL_SIGNALS, END_THE_COPY, DRAIN = b"s", b"e", b"d"
_CHUNK_BYTES = 2**16
_QUEUED_CHUNKS = 4096
_PATIENCE_S = 2


class _Copy:
    """Written by a thread, so that a slow disk never holds the job up. What does not fit is lost from the copy only."""

    def __init__(self, path: str) -> None:
        self._chunks: queue.Queue[bytes] = queue.Queue(_QUEUED_CHUNKS)
        self._writer = threading.Thread(target=self._write, args=(path,), daemon=True)
        self._writer.start()

    def add(self, chunk: bytes) -> None:
        if self._writer.is_alive():
            with contextlib.suppress(queue.Full):
                self._chunks.put_nowait(chunk)

    def _write(self, path: str) -> None:
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
            while chunk := self._chunks.get():
                with contextlib.suppress(OSError):  # the disk may have room again later
                    file.write(chunk)

    def close(self) -> None:
        self.add(b"")
        self._writer.join(_PATIENCE_S)


def _pass_on(source: int, target: int, copy: _Copy) -> None:
    """Once the target is closed so is the source, and the job learns of it as it would have."""
    with contextlib.suppress(OSError):  # a terminal's far end gives an error in place of an end
        while chunk := os.read(source, _CHUNK_BYTES):
            copy.add(chunk)
            _write(target, chunk)
    os.close(source)


def _write(target: int, chunk: bytes) -> None:
    while chunk:
        try:
            chunk = chunk[os.write(target, chunk) :]
        except BlockingIOError:
            select.select([], [target], [])
        except ConnectionError:
            raise
        except OSError:
            return  # a full disk must not reach the job as SIGPIPE


def _drain(streams: dict[int, threading.Thread], copy: _Copy) -> None:
    """A slow reader is waited for, but not a process that the job left behind, which may write for ever."""
    for source, stream in streams.items():
        stream.join(_PATIENCE_S / len(streams))
        writers = select.poll()
        writers.register(source, select.POLLHUP)
        if any(events & select.POLLHUP for _, events in writers.poll(0)):
            stream.join()
    if not any(stream.is_alive() for stream in streams.values()):
        copy.close()


def main(path: str, answers: str, *routes: str) -> None:
    copy = _Copy(path)
    ends = [tuple(map(int, route.split(":"))) for route in routes]
    streams = {source: threading.Thread(target=_pass_on, args=(source, target, copy)) for source, target in ends}
    for stream in streams.values():
        stream.start()
    while request := os.read(0, 1):
        seen = []
        if request == TELL_SIGNALS:
            seen = [signal.sigwait([number]) for number in signal.sigpending() if number in PASSED_SIGNALS]
        elif request == END_THE_COPY:
            copy.close()
        else:
            _drain(streams, copy)
        with contextlib.suppress(OSError):
            os.write(int(answers), bytes([0, *seen]))
    for stream in streams.values():
        stream.join()
    copy.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
