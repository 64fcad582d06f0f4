"""The folders that the tools may read. Every file is judged by where it really is, before anything opens it."""

import os
from pathlib import Path

from ..hazards.files import read_files
from ..reading import Input, InputError, Skipped, find_inputs
from ..reading.archives import is_archive

_LEADS_OUT = "a link that leads out of the served folders, or nowhere"


class Folders:
    def __init__(self, folders: list[str]) -> None:
        for folder in folders:
            if not os.path.isdir(folder):
                raise InputError(f"{folder}: no such folder")
        self.roots = [Path(os.path.realpath(folder)) for folder in folders]

    def __str__(self) -> str:
        return ", ".join(map(str, self.roots))

    def holds(self, path: str, must_exist: bool = True) -> bool:
        try:
            # Unless it is strict, `realpath` takes a part that it cannot look at for no link.
            real = Path(os.path.realpath(path, strict=must_exist))
        except (OSError, ValueError):
            return False
        return any(real.is_relative_to(root) for root in self.roots)

    def require(self, path: str) -> None:
        if "://" in path:
            raise InputError(f"{path}: URLs are not read; copy the files under {self}")
        # This comes first, so that the answer does not tell what exists outside.
        if not self.holds(path, must_exist=False):
            raise InputError(f"{path}: outside the served folders, which are {self}")
        if not os.path.exists(path) or not self.holds(path):
            raise InputError(f"{path}: no such file or folder; a relative path starts from {self.roots[0]}")
        if not os.path.isdir(path) and not os.path.isfile(path):  # a pipe would hold the server up for ever
            raise InputError(f"{path}: not a regular file")

    def logs(self, paths: list[str]) -> tuple[list[Input], list[Skipped]]:
        for path in paths:
            self.require(path)
        return find_inputs(paths, refusal_of_link=lambda link: None if self.holds(link) else _LEADS_OUT)

    def holder_of(self, file: str) -> Input:
        """The file itself, or the archive of which evidence names a member."""
        ends = (index for index, character in enumerate(file) if character == "/")
        archives = (file[:end] for end in ends if is_archive(file[:end]) and self.holds(file[:end]))
        path = file if "://" in file else next(filter(os.path.isfile, archives), file)
        self.require(path)
        if os.path.isdir(path):
            raise InputError(f"{path}: a folder; name a file, as the evidence does")
        return Input(path, os.path.getsize(path))

    def sources(self, paths: list[str]) -> tuple[list[str], list[Skipped]]:
        """Paths under which all source may be read, and the files that were left out."""
        admitted: list[str] = []
        skipped: list[Skipped] = []
        for path in paths:
            self.require(path)
            inside = {file.name: self.holds(file.name) for file in read_files([path])}  # which only lists them
            # A folder stays whole where it can, because a patch's paths start from it.
            admitted += [path] if all(inside.values()) else [name for name in inside if inside[name]]
            skipped += [Skipped(name, _LEADS_OUT) for name in inside if not inside[name]]
        if skipped and not admitted:
            raise InputError(f"nothing to read: {skipped[0].file} ({_LEADS_OUT})")
        return admitted, skipped
