"""The members of tar and zip archives, in one pass."""

import contextlib
import io
import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import IO, cast

from . import limits
from .model import Input, Skipped, Source, reason_for
from .streams import Salvage, plain_name, suffix_of

_PACKED_TARS = (".tgz", ".tbz2", ".txz", ".tzst")


def is_archive(name: str) -> bool:
    return _is_zip(name) or suffix_of(plain_name(name)) == ".tar" or name.lower().endswith(_PACKED_TARS)


def _is_zip(name: str) -> bool:
    return suffix_of(name) == ".zip"


def members(archive: Source, nested: bool) -> Iterator[Input | Skipped]:
    """Each member's content is a stream that is valid until the next is asked for."""
    if not _is_zip(archive.name):
        return _tar_members(archive.name, archive.stream)
    # A zip's index is at its end, and a member of another archive cannot seek there.
    stream = io.BytesIO(Salvage(archive.stream).read(limits.MAX_DOCUMENT_BYTES)) if nested else archive.stream
    return _zip_members(archive.name, stream)


def in_memory(member: Input) -> Input:
    """The member, valid for good. Damage is raised again when reading gets that far."""
    stream = Salvage(cast(IO[bytes], member.content))
    data = stream.read(member.size + 1)
    return member._replace(content=cast(IO[bytes], _Damaged(data, stream.damage)) if stream.damage else data)


class _Damaged(io.RawIOBase):
    def __init__(self, data: bytes, damage: Exception) -> None:
        self._data, self._damage = io.BytesIO(data), damage

    def read(self, size: int = -1) -> bytes:
        if data := self._data.read(size):
            return data
        raise self._damage


class _TarMember(io.RawIOBase):
    """`tarfile`'s own reader gives nothing of a read that the archive's end cuts short."""

    def __init__(self, archive: IO[bytes], size: int) -> None:
        self._archive, self._left = archive, size
        self.is_cut = False

    def read(self, size: int = -1) -> bytes:
        wanted = self._left if size < 0 else min(size, self._left)
        data = self._archive.read(wanted)
        if wanted and not data:
            self.is_cut = True
            raise EOFError("the archive ends inside this file")
        self._left -= len(data)
        return data


def _tar_members(name: str, stream: IO[bytes]) -> Iterator[Input]:
    import tarfile

    with tarfile.open(fileobj=cast(IO[bytes], Salvage(stream)), mode="r|") as archive:
        tape = cast(IO[bytes], archive.fileobj)
        for member in filter(tarfile.TarInfo.isfile, archive):
            reader = _TarMember(tape, member.size)
            content = archive.extractfile(member) if member.issparse() else cast(IO[bytes], reader)
            yield Input(f"{name}/{member.name.removeprefix('./')}", member.size, content, modified=member.mtime)
            if reader.is_cut:
                return
        # `tarfile` takes a missing header for the end, where a whole archive has a block of zeros.
        if tape.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("the archive is cut, and files may be missing")


def _zip_members(name: str, stream: IO[bytes]) -> Iterator[Input | Skipped]:
    import zipfile

    with zipfile.ZipFile(stream) as archive:
        for member in itertools.filterfalse(zipfile.ZipInfo.is_dir, archive.infolist()):
            path, modified = f"{name}/{member.filename.removeprefix('./')}", None
            with contextlib.suppress(ValueError):  # some writers leave the date zero
                modified = datetime(*member.date_time).timestamp()
            try:
                content = archive.open(member)
            except (RuntimeError, zipfile.BadZipFile) as error:  # encrypted, or packed by an unknown method
                yield Skipped(path, reason_for(error))
                continue
            with content:
                yield Input(path, member.file_size, content, modified=modified)
