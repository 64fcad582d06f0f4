"""A program that passes the job's output on and copies it: `python tee.py COPY WITNESS FROM:TO...`.

It is a process of its own, so that the job can still write when the wrapper has been killed. It tells the wrapper of
each signal that it gets, through the descriptor WITNESS. A byte on its standard input ends the copy.
"""

import contextlib
import os
import queue
import select
import signal
import sys
import threading

PASSED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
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
        with contextlib.suppress(queue.Full):
            self._chunks.put_nowait(chunk)

    def _write(self, path: str) -> None:
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
            while chunk := self._chunks.get():
                file.write(chunk)

    def close(self) -> None:
        self.add(b"")
        self._writer.join(_PATIENCE_S)


def _pass_on(source: int, target: int, copy: _Copy) -> None:
    """Once the target is closed so is the source, and the job learns of it as it would have."""
    with contextlib.suppress(OSError):  # a terminal's far end gives an error in place of an end
        while chunk := os.read(source, _CHUNK_BYTES):
            copy.add(chunk)
            while chunk:
                select.select([], [target], [])
                with contextlib.suppress(BlockingIOError):
                    chunk = chunk[os.write(target, chunk) :]
    os.close(source)


def _close_on_request(copy: _Copy) -> None:
    if os.read(0, 1):
        copy.close()


def main(path: str, witness: str, *routes: str) -> None:
    for number in PASSED_SIGNALS:
        signal.signal(number, lambda number, frame: None)
    os.set_blocking(int(witness), False)
    signal.set_wakeup_fd(int(witness), warn_on_full_buffer=False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_SIGNALS)
    copy = _Copy(path)
    threading.Thread(target=_close_on_request, args=(copy,), daemon=True).start()
    streams = [threading.Thread(target=_pass_on, args=(*map(int, route.split(":")), copy)) for route in routes]
    for stream in streams:
        stream.start()
    for stream in streams:
        stream.join()
    copy.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
