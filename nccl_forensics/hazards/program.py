"""A program's hazards."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from .files import SourceFile, read_files
from .findings import without_echoes, without_pairs
from .flow import Results, follow
from .imports import Imports
from .model import GUARDED_BARRIER, GUARDED_COLLECTIVE, LOCAL_EXIT, EvenLoop, Hazard, Unread
from .pastes import read_paste
from .relevance import Relevance

_MAX_REACHED_BYTES = 2**19
_MAX_FILES = 200
_IGNORE = re.compile(r"#.*nccl-forensics: *ignore(?:\[([^\]]*)\])?")


class Analysis:
    """Of some of a program's files, and of whatever those call."""

    def __init__(self, program: "Program", files: list[SourceFile]) -> None:
        self.hazards: list[tuple[SourceFile, Hazard]] = []
        """The doubtful ones too, which a log may confirm."""
        self.even_loops: list[EvenLoop] = []
        relevance = Relevance(files)
        written = [file for file in files if not file.pasted and relevance.has_any(file)]
        self._add(
            follow(written, program.imports, relevance.may_communicate), {each.name: each for each in program.files}
        )
        for paste in (file for file in files if file.pasted):
            self._add(follow([paste], program.imports, lambda file, function: True), {paste.name: paste})

    def _add(self, results: Results, by_name: dict[str, SourceFile]) -> None:
        self.even_loops += results.even_loops
        by_file: dict[str, dict[object, Hazard]] = defaultdict(dict)
        for hazard in sorted(results.hazards, key=lambda each: not each.sure):
            by_file[hazard.place.file].setdefault(
                (hazard.code, hazard.place.line, hazard.guard_line, hazard.began_in), hazard
            )
        for name in sorted(by_file.keys() & by_name.keys()):
            # The two readings of a paste differ in their `if`s.
            found = [each for each in by_file[name].values() if each.selection or not by_name[name].guessed]
            self.hazards += [
                (by_name[name], each)
                for each in without_echoes(without_pairs(sorted(found, key=lambda each: each.place)))
            ]


class Program:
    def __init__(self, files: list[SourceFile]) -> None:
        self.files = files
        self.imports = Imports(files)
        self.analysis_of = functools.cache(self._analysis_of)

    def __bool__(self) -> bool:
        """False if a paste turned out to hold no Python."""
        return bool(self.files)

    @functools.cached_property
    def hazards(self) -> list[tuple[SourceFile, Hazard]]:
        return Analysis(self, self.files).hazards

    def _analysis_of(self, files: tuple[SourceFile, ...]) -> Analysis:
        """Of what these files reach, and of any pasted code."""
        written = (
            self._reached_from(files) if files else [file for file in self.files if not file.pasted and self._is_small]
        )
        return Analysis(self, [*written, *(file for file in self.files if file.pasted)])

    def _reached_from(self, files: Iterable[SourceFile]) -> list[SourceFile]:
        """These and what they import, nearest first, as far as can be read at once."""
        found, size = list(dict.fromkeys(files)), 0
        for count, file in enumerate(found):
            if (size := size + len(file.text)) > _MAX_REACHED_BYTES and count:
                return found[:count]
            found += [each for each in self.imports.of(file) if each not in found]
        return found

    @functools.cached_property
    def _is_small(self) -> bool:
        """Whether it can be followed whole, where no stack says which part ran."""
        return len(self.files) <= _MAX_FILES and sum(len(file.text) for file in self.files) <= _MAX_REACHED_BYTES

    def listed(self, possible: bool = False) -> list[Hazard]:
        """Less those with an ignore comment, and one to a line."""
        found: dict[tuple[str, int], Hazard] = {}
        for file, hazard in sorted(self.hazards, key=lambda each: not each[1].sure):
            if (hazard.sure or possible) and not file.guessed and not _is_ignored(file, hazard):
                found.setdefault((file.name, hazard.place.line), hazard)
        return sorted(found.values(), key=lambda hazard: hazard.place)

    @property
    def unread(self) -> list[Unread]:
        """Of the files that have been looked at."""
        return [file.unread for file in self.files if file.unread and not file.pasted]


def load_program(paths: list[str], pasted: Iterable[tuple[str, list[tuple[int, str]]]]) -> Program:
    """`pasted` holds a log's name and those of its numbered lines among which there may be Python."""
    return Program([*read_files(paths), *(file for name, lines in pasted for file in read_paste(name, lines))])


def _is_ignored(file: SourceFile, hazard: Hazard) -> bool:
    lines, codes = [hazard.place.line, hazard.guard_line], [hazard.code]
    if hazard.code == LOCAL_EXIT and hazard.selection:  # it is also a collective under a rank test
        lines += [reach.chain[0].line for reach in hazard.reaches[:1] if reach.chain[0].file == file.name]
        codes += [GUARDED_BARRIER, GUARDED_COLLECTIVE]
    comments = filter(None, (_IGNORE.search(file.lines.get(line, "")) for line in lines))
    return any(comment[1] is None or code in comment[1] for comment in comments for code in codes)
