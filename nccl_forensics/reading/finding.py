"""Finding the files that paths and URLs name."""

import os
from collections.abc import Callable, Iterable, Iterator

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
_NEVER_LOGS = (".git", "__pycache__", ".nccl-forensics")
_UNWANTED = {suffix: reason for reason, suffixes in _NOT_LOGS.items() for suffix in suffixes.split()}


def find_inputs(
    paths: Iterable[str], base: str = "", refusal_of_link: Callable[[str], str | None] = lambda link: None
) -> tuple[list[Input], list[Skipped]]:
    """A link in a folder is followed unless `refusal_of_link` gives a reason."""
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
            found = _walk(path, base, set(), refusal_of_link)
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


def _walk(
    folder: str, base: str, visited: set[str], refusal_of_link: Callable[[str], str | None]
) -> Iterator[Input | Skipped]:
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
            if entry.is_symlink() and (reason := refusal_of_link(entry.path)):
                yield Skipped(path, reason)
            elif not entry.is_dir():
                yield _file(entry, path, base)
            elif path.count(os.sep) > limits.MAX_FOLDER_DEPTH:
                raise InputError(f"{folder}: folders nest more than {limits.MAX_FOLDER_DEPTH} deep, which is the limit")
            elif entry.name not in _NEVER_LOGS:
                yield from _walk(path, base, visited, refusal_of_link)
        except OSError as error:
            yield Skipped(path, error.strerror or "unreadable")


def _file(entry: "os.DirEntry[str]", path: str, base: str) -> Input | Skipped:
    if reason := unwanted(entry.name):
        return Skipped(path, reason)
    return Input(path, entry.stat().st_size, base=base) if entry.is_file() else Skipped(path, "not a regular file")


def unwanted(name: str) -> str | None:
    return _UNWANTED.get(suffix_of(name))


def arrange(files: list[Input]) -> tuple[list[Input], list[Skipped]]:
    """Each log once and whole, and the copies that were set aside."""
    originals, copies = without_copies(files)
    return join_rotated(originals), copies
