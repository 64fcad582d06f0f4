"""Finding files, and opening them in place through compression and archives."""

import importlib
import io
import os
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from . import limits, remote
from .limits import InputError

_DECOMPRESSORS = {
    ".gz": "gzip", ".tgz": "gzip", ".bz2": "bz2", ".tbz2": "bz2", ".xz": "lzma", ".txz": "lzma",
    ".zst": "zstandard", ".zstd": "zstandard",
}  # fmt: skip
_NOT_LOGS = {
    "a checkpoint or data file": ".pt .pth .ckpt .safetensors .bin .distcp .npy .npz .arrow .parquet .h5 .onnx",
    "still being written": ".partial",
    "source code": ".py .pyc .sh .sbatch",
}
_UNWANTED = {suffix: reason for reason, suffixes in _NOT_LOGS.items() for suffix in suffixes.split()}


class Input(NamedTuple):
    """One unit of work: a file or archive to open, or text already in hand."""

    name: str
    size: int = 0
    content: bytes | IO[bytes] | None = None
    base: str = ""
    """What a relative name starts from, for a worker with another current folder."""


class Source(NamedTuple):
    """One open log or dump."""

    name: str
    stream: IO[bytes]
    max_bytes: int = limits.MAX_EXPANDED_BYTES
    modified: float | None = None


class Skipped(NamedTuple):
    file: str
    reason: str


def find_inputs(paths: Iterable[str], base: str = "") -> tuple[list[Input], list[Skipped]]:
    inputs: dict[str, Input] = {}
    skipped: list[Skipped] = []
    folders: dict[str, str] = {}
    for path in paths:
        found: Iterable[Input | Skipped]
        if "://" in path:
            found = (
                Skipped(url, why) if (why := _unwanted(url)) else Input(url, size)
                for url, size in remote.list_files(path)
            )
        elif not path or not os.path.exists(local := os.path.join(base, path)):
            raise InputError(f"{path}: no such file or folder")
        elif os.path.isdir(local):
            found = _walk(path, base, set())
        else:
            # A pipe that the user names, as in <(kubectl logs ...), has a writer. One lying in a folder would block.
            found = [Input(path, os.path.getsize(local), base=base)]
        for item in found:
            if isinstance(item, Skipped):
                skipped.append(item)
            else:
                inputs.setdefault(_real_path(os.path.join(base, item.name), folders), item)
            _check_count(len(inputs) + len(skipped))
    return list(inputs.values()), skipped


def _real_path(path: str, folders: dict[str, str]) -> str:
    """Resolves each folder once, because a network file system answers slowly for every part of a path."""
    folder, name = os.path.split(path)
    if os.path.islink(path):
        return os.path.realpath(path)
    if folder not in folders:
        folders[folder] = os.path.join(os.path.realpath(folder), "")
    return folders[folder] + name


def _check_count(files: int) -> None:
    if files > limits.MAX_FILES:
        raise InputError(f"more than {limits.MAX_FILES:,} files, which is the limit; name one job's folder")


def _walk(folder: str, base: str, visited: set[str]) -> Iterator[Input | Skipped]:
    if (real := os.path.realpath(os.path.join(base, folder))) in visited:
        return
    visited.add(real)
    try:
        entries = sorted(os.scandir(real), key=lambda entry: entry.name)
    except OSError as error:
        yield Skipped(folder, error.strerror or "unreadable")
        return
    for entry in entries:
        path = os.path.join(folder, entry.name)
        try:
            if entry.is_dir():
                if path.count(os.sep) > limits.MAX_FOLDER_DEPTH:
                    raise InputError(
                        f"{folder}: folders nest more than {limits.MAX_FOLDER_DEPTH} deep, which is the limit"
                    )
                if entry.name not in (".git", "__pycache__"):
                    yield from _walk(path, base, visited)
            elif reason := _unwanted(entry.name):
                yield Skipped(path, reason)
            elif entry.is_file():
                yield Input(path, entry.stat().st_size, base=base)
            else:
                yield Skipped(path, "not a regular file")
        except OSError as error:
            yield Skipped(path, error.strerror or "unreadable")


def _unwanted(name: str) -> str | None:
    return _UNWANTED.get(os.path.splitext(name)[1])


def open_input(item: Input) -> Iterator[Source | Skipped]:
    """Each source is valid until the next is asked for. Damage raises whatever its library raises."""
    if item.content is not None:
        yield Source(item.name, io.BytesIO(item.content) if isinstance(item.content, bytes) else item.content)
        return
    max_bytes = limits.MAX_EXPANDED_BYTES
    if item.size:
        max_bytes = min(max_bytes, max(2**30, item.size * limits.MAX_EXPANSION_RATIO))
    with (
        remote.open_file(item.name) if "://" in item.name else open(os.path.join(item.base, item.name), "rb") as stream
    ):
        modified = None if "://" in item.name else os.fstat(stream.fileno()).st_mtime
        for count, source in enumerate(_unpack(Source(item.name, stream, max_bytes, modified), depth=0), 1):
            _check_count(count)
            yield source


def _unpack(source: Source, depth: int) -> Iterator[Source | Skipped]:
    stem, suffix = os.path.splitext(source.name)
    if library := _DECOMPRESSORS.get(suffix):
        source = source._replace(stream=importlib.import_module(library).open(source.stream, "rb"))
    is_tar = stem.endswith(".tar") or suffix in (".tar", ".tgz", ".tbz2", ".txz")
    if not is_tar and suffix != ".zip":
        yield source
        return
    if depth == limits.MAX_ARCHIVE_NESTING:
        raise InputError(f"{source.name}: archives nest more than {depth} deep, which is the limit")
    if not is_tar and depth:
        # A zip's index is at its end, and a member of another archive cannot seek there.
        source = source._replace(stream=io.BytesIO(source.stream.read(limits.MAX_DOCUMENT_BYTES)))
    for member, stream in (_tar_members if is_tar else _zip_members)(source.stream):
        name = f"{source.name}/{member.removeprefix('./')}"
        if reason := _unwanted(member):
            yield Skipped(name, reason)
        else:
            yield from _unpack(Source(name, stream, source.max_bytes), depth + 1)


def _tar_members(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile

    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content


def _zip_members(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    import zipfile

    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as content:
                    yield member.filename, content
