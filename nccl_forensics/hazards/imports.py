"""Which of the user's files an import stands for."""

import functools
import os
import re
from collections import defaultdict

from .files import SourceFile

_IMPORT = re.compile(r"^[ \t]*(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_NAMES = re.compile(r"(?:^|[(,])\s*([\w.*]+)")


class Imports:
    def __init__(self, files: list[SourceFile]) -> None:
        self._by_stem: dict[str, list[tuple[str, SourceFile]]] = defaultdict(list)
        for file in files:
            if not file.pasted:
                path = os.path.abspath(file.name).removesuffix(".py").removesuffix(os.sep + "__init__")
                self._by_stem[os.path.basename(path)].append((path, file))
        self._found = functools.cache(self._find)
        self._is_package = functools.cache(_is_package)

    def find(self, name: str, importer: SourceFile) -> tuple[SourceFile, list[str]] | None:
        """The module that the start of a dotted name stands for, and the rest of the name."""
        return self._found(name, os.path.dirname(importer.name))

    def of(self, file: SourceFile) -> list[SourceFile]:
        """The user's files that its import lines name."""
        names = [
            f"{module}{'.' * (not module.endswith('.'))}{name}" if module else name
            for module, listed in _IMPORT.findall(file.text)
            for name in _NAMES.findall(listed)
        ]
        return list(dict.fromkeys(found[0] for name in names if (found := self.find(name, file))))

    def _find(self, name: str, folder: str) -> tuple[SourceFile, list[str]] | None:
        level = len(name) - len(name.lstrip("."))
        parts, folder = [part for part in name[level:].split(".") if part], os.path.abspath(folder)
        for count in range(len(parts), -1 if level else 0, -1):
            if file := self._file(parts[:count], level, folder):
                return file, parts[count:]
        return None

    def _file(self, parts: list[str], level: int, folder: str) -> SourceFile | None:
        beside = os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1), *parts))
        tail = os.sep + os.sep.join(parts)
        # Inside a package, `import logging` does not mean the package's own logging.py.
        fitting = [
            (len(set(path.split(os.sep)) & set(beside.split(os.sep))) + (path == beside), file)
            for path, file in self._by_stem.get(os.path.basename(beside), [])
            if (path == beside and (level or not self._is_package(folder)))
            or (not level and path.endswith(tail) and self._is_a_root(path.removesuffix(tail), folder))
        ]
        return max(fitting, key=lambda each: each[0])[1] if fitting else None

    def _is_a_root(self, root: str, importers: str) -> bool:
        """A folder that the importer lies in may be on the path, as may one beside those, such as src/."""
        return not self._is_package(root) and (importers + os.sep).startswith(os.path.dirname(root) + os.sep)


def _is_package(folder: str) -> bool:
    marker = os.path.join(folder, "__init__.py")
    return os.path.isfile(marker) and os.path.getsize(marker) > 0
