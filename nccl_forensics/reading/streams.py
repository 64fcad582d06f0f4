"""Opening one file through its compression, and keeping what precedes any damage."""

import codecs
import contextlib
import importlib
import io
import itertools
import os
import sys
from collections.abc import Iterator
from typing import IO

import webencodings

from . import remote
from .model import Input

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS = {
    ".gz": "gzip", ".tgz": "gzip", ".bz2": "bz2", ".tbz2": "bz2", ".xz": "lzma", ".txz": "lzma",
    ".zst": _ZSTD, ".zstd": _ZSTD, ".tzst": _ZSTD,
}  # fmt: skip


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def plain_name(name: str) -> str:
    """The name without its compression's suffix."""
    return name.rpartition(".")[0] if suffix_of(name) in _DECOMPRESSORS else name


@contextlib.contextmanager
def opened(item: Input) -> Iterator[IO[bytes]]:
    if item.content is not None:
        yield io.BytesIO(item.content) if isinstance(item.content, bytes) else item.content
    elif "://" in item.name:
        with remote.open_file(item.name) as stream:
            yield stream
    else:
        with open(os.path.join(item.base, item.name), "rb") as stream:
            yield stream


def decompressed(name: str, stream: IO[bytes]) -> IO[bytes]:
    if library := _DECOMPRESSORS.get(suffix_of(name)):
        stream = importlib.import_module(library).open(stream, "rb")
    return stream


def start_of(item: Input, size: int) -> bytes:
    """Empty if it cannot be read. Why not is reported when the file's turn comes."""
    with contextlib.suppress(Exception), opened(item) as stream:
        return Salvage(decompressed(item.name, stream)).read(size)
    return b""


class Salvage(io.RawIOBase):
    """Ends where its stream fails. A plain `read` that meets a cut drops all that it had gathered."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._read = getattr(stream, "read1", stream.read)
        self.damage: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        pieces = []
        try:
            while size and not self.damage and (piece := self._read(size)):
                pieces.append(piece)
                size -= len(piece)
        except Exception as error:  # each archive and compression library has errors of its own
            self.damage = error
        return b"".join(pieces)


def as_utf8(head: bytes, rest: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Text is UTF-8 unless a byte order mark says otherwise. UTF-8 is passed on undecoded, which is far faster."""
    text, encoding = webencodings.iter_decode(itertools.chain([head[:8], head[8:]], rest), "utf-8")
    if encoding.name == "utf-8":
        return head.removeprefix(codecs.BOM_UTF8), rest
    return "".join(itertools.islice(text, 2)).encode(), map(str.encode, text)
