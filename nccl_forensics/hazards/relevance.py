"""Which functions may come to a collective, by the names in their text. The rest need not even be parsed."""

import re
from collections import Counter, defaultdict

from .files import SourceFile
from .library import collectives, names, objects

_HEADER = re.compile(r"^([ \t]*)(?:async )?(def|class) (\w+)", re.MULTILINE)
_CALLED = re.compile(r"\b\w+(?=\()|(?<=\.)(?:should_\w+|log_dir)\b|\bsync_dist\b")
_ON_THE_CLASS = {"__init__", "__call__", "__enter__", "__exit__", "__iter__"}
_TOO_COMMON = {
    "save", "load", "log", "log_dict", "info", "debug", "warning", "step", "test", "train", "compute", "gather",
    "reduce", "scatter", "state_dict", "generate", "report",
}  # fmt: skip
_TELLING = re.compile(r"distributed|deepspeed|accelerat|lightning|fabric|torchmetrics|[tT]rainer|FSDP|fully_shard|DDP")
_MOST_NAMESAKES = 3
"""A name that more functions have says nothing of which is called."""
_SMALL_BYTES = 2**18
"""A program below this is followed whole."""


def _library_names() -> set[str]:
    tables = (*collectives.FUNCTIONS.values(), *collectives.METHODS.values(), *collectives.PROPERTIES.values())
    called = {name for table in (*tables, collectives.ANY_OBJECT) for name in table}
    wrappers = {name for makers in objects.MAKERS.values() for name, maker in makers.items() if maker.wraps} | {
        "DDP",
        "FSDP",
    }
    return called | collectives.SWITCHES | objects.JOINS | {"backward", "sync_dist", "prepare"} | wrappers


class Relevance:
    def __init__(self, files: list[SourceFile]) -> None:
        self._is_small = sum(len(file.text) for file in files) < _SMALL_BYTES
        self._functions: dict[SourceFile, set[str]] = defaultdict(set)
        if not self._is_small:
            self._spread({file: _calls_by_function(file.text) for file in files})

    def _spread(self, calls: dict[SourceFile, dict[str, set[str]]]) -> None:
        namesakes = Counter(name for functions in calls.values() for name in functions)
        callers: dict[str, list[tuple[SourceFile, str]]] = defaultdict(list)
        for file, functions in calls.items():
            for function, called in functions.items():
                for name in called:
                    callers[name].append((file, function))
        pending = [each for name in callers for each in callers[name] if _communicates(name, each[0])]
        pending += [
            (file, hook) for file in calls for hook in calls[file].keys() & (objects.STEP_HOOKS | objects.LOADER_HOOKS)
        ]
        while pending:
            file, function = pending.pop()
            if function not in self._functions[file]:
                self._functions[file].add(function)
                is_telling = namesakes[function] <= _MOST_NAMESAKES and function not in _TOO_COMMON
                pending += [each for each in callers[function] if is_telling or each[0] is file]

    def has_any(self, file: SourceFile) -> bool:
        return self._is_small or bool(self._functions.get(file))

    def may_communicate(self, file: SourceFile, function: str) -> bool:
        return self._is_small or function in self._functions[file]


_LIBRARY_NAMES = _library_names()


def _communicates(name: str, file: SourceFile) -> bool:
    if name in _TOO_COMMON:
        return name in ("gather", "reduce", "scatter", "save", "compute") and file.mentions(_TELLING)
    return name in _LIBRARY_NAMES or bool(names.SOUNDS_COLLECTIVE.search(name))


def _calls_by_function(text: str) -> dict[str, set[str]]:
    """The lines after a function count as its own, up to the next header."""
    calls: dict[str, set[str]] = defaultdict(set)
    head, *pieces = _HEADER.split(text)
    calls["<module>"].update(_CALLED.findall(head))
    open_headers: list[tuple[int, str]] = []
    for indent, name, body in zip(pieces[::4], pieces[2::4], pieces[3::4], strict=True):
        open_headers = [*((depth, each) for depth, each in open_headers if depth < len(indent)), (len(indent), name)]
        called = _CALLED.findall(body)
        calls[name].update(called)
        if len(open_headers) > 1 and (name in _ON_THE_CLASS or len(open_headers) > 2 or open_headers[0][1].islower()):
            calls[open_headers[-2][1]].update(called)
    return calls
