"""Finding the files that paths and URLs name."""

import os
from collections.abc import Iterable, Iterator

from . import limits, remote
from .copies import without_copies
from .limits import InputError
from .model import Input, Skipped
from .rotation import join_rotated
from .streams import suffix_of

_NOT_LOGS = {
    "a checkpoint or data file": ".pt .pth .ckpt .safetensors .bin .distcp .npy .npz .arrow .parquet .h5 .onnx",
    "still being written": ".partial",
    "source code": ".py .pyc .sh .sbatch",
}
_UNWANTED = {suffix: reason for reason, suffixes in _NOT_LOGS.items() for suffix in suffixes.split()}


def find_inputs(paths: Iterable[str], base: str = "") -> tuple[list[Input], list[Skipped]]:
    inputs: dict[str, Input] = {}
    skipped: list[Skipped] = []
    folders: dict[str, str] = {}
    for path in paths:
        found: Iterable[Input | Skipped]
        if "://" in path:
            found = (
                Skipped(url, why) if (why := unwanted(url)) else Input(url, size)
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
            limits.check_count(len(inputs) + len(skipped))
    logs, copies = arrange(list(inputs.values()))
    return logs, skipped + copies


def _real_path(path: str, folders: dict[str, str]) -> str:
    """Resolves each folder once, because a network file system answers slowly for every part of a path."""
    folder, name = os.path.split(path)
    if os.path.islink(path):
        return os.path.realpath(path)
    if folder not in folders:
        folders[folder] = os.path.join(os.path.realpath(folder), "")
    return folders[folder] + name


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
                if entry.name not in (".git", "__pycache__", ".nccl-forensics"):
                    yield from _walk(path, base, visited)
            elif reason := unwanted(entry.name):
                yield Skipped(path, reason)
            elif entry.is_file():
                yield Input(path, entry.stat().st_size, base=base)
            else:
                yield Skipped(path, "not a regular file")
        except OSError as error:
            yield Skipped(path, error.strerror or "unreadable")


def unwanted(name: str) -> str | None:
    return _UNWANTED.get(suffix_of(name))


def arrange(files: list[Input]) -> tuple[list[Input], list[Skipped]]:
    """Each log once and whole, and the copies that were set aside."""
    originals, copies = without_copies(files)
    return join_rotated(originals), copies
