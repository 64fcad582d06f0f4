"""Loading the grammars, running Lark, and deriving from the rules where to run it."""

import contextlib
import functools
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lark
from lark.lark import PostLex

_PACKAGE = Path(__file__).parent.parent
GRAMMARS = _PACKAGE / "grammars"
if not GRAMMARS.is_dir():  # a checkout or an editable install
    GRAMMARS = _PACKAGE.parent / "grammars"

SEARCHED_FAMILIES = ("prefixes", "progress")
"""Short texts are searched for these rules. Every other family but `unanchored` is found by its anchors."""
_GOOD_ANCHOR = 10
_LONGEST_ANCHOR = 24
_GAP = r"[ \t]*"
_SPECIFIC_DIGIT = re.compile(r"\d")
_NOT_SPECIFIC = re.compile(r"\{[\d,]+\}|0-9|0x")


class Parse(NamedTuple):
    """The longest start of a text that a rule accepts, as spans."""

    end: int
    fields: tuple[tuple[str, int, int], ...]
    boundaries: tuple[int, ...]


class Anchored(NamedTuple):
    """A literal that a rule's matches contain, and a pattern for what the rule puts before it."""

    anchor: str
    head: str | None
    family: str
    rule: str
    mask: str
    """The characters that cannot change how the rule parses: "hex", "digits" or "none"."""


class _UntilJunk(PostLex):
    """Ends the input at the first text that the parser has no use for."""

    always_accept = ("JUNK",)

    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        for token in stream:
            if token.type == "JUNK":
                return
            yield token


class Family:
    def __init__(self, name: str) -> None:
        self.name = name
        text = _source("shared") + _source(name)
        self.rules: list[str] = re.findall(r"^([a-z]\w*):", text, re.MULTILINE)
        self._fields = set(re.findall(r"^([A-Z]\w*)(?:\.\d)?:", text, re.MULTILINE))
        cache = cache_file(f"{name}.pickle")
        self.lark = lark.Lark(
            text + "\nJUNK.-9: /.+/s\n",
            parser="lalr",
            start=self.rules,
            postlex=_UntilJunk(),
            cache=str(cache) if cache else False,
        )

    def parse(self, rule: str, data: bytes) -> Parse | None:
        # Latin-1 keeps one character to a byte, so the spans fit the bytes.
        text = data.decode("latin-1")
        while text:
            parser = self.lark.parse_interactive(text, rule)
            tokens: list[Any] = []
            could_end = 0
            try:
                for token in parser.iter_parse():
                    # A token is yielded before it is fed, so the choices are those that follow the previous one.
                    if tokens and "$END" in parser.choices():  # type: ignore[no-untyped-call]
                        could_end = tokens[-1].end_pos
                    tokens.append(token)
                parser.feed_eof()  # type: ignore[no-untyped-call]
            except lark.UnexpectedInput:
                # The text may have broken off inside an optional part.
                text = text[:could_end]
                continue
            fields = tuple((t.type.lower(), t.start_pos, t.end_pos) for t in tokens if t.type in self._fields)
            return Parse(tokens[-1].end_pos, fields, tuple(t.end_pos for t in tokens))
        return None

    def _expansions(self, rule: str) -> list[list[Any]]:
        return [list(each.expansion) for each in self.lark.rules if each.origin.name == rule]

    def _pattern(self, symbols: list[Any]) -> str:
        return _GAP.join(f"(?:{self.lark.get_terminal(symbol.name).pattern.to_regexp()})" for symbol in symbols)

    def _mask(self, rule: str) -> str:
        symbols = [symbol for expansion in self._expansions(rule) for symbol in expansion]
        for symbol in symbols:
            if not symbol.is_term:
                symbols += {inner for expansion in self._expansions(symbol.name) for inner in expansion} - {*symbols}
        patterns = self._pattern([symbol for symbol in symbols if symbol.is_term])
        if _SPECIFIC_DIGIT.search(_NOT_SPECIFIC.sub("", patterns)):
            return "none"
        return "hex" if "0x" in patterns else "digits"

    def anchored(self, rule: str) -> list[Anchored]:
        """Each alternative is anchored at its first long literal, or else its longest, before any sub-rule."""
        heads: dict[str, set[str]] = {}
        for expansion in self._expansions(rule):
            literals = {}
            for index, symbol in enumerate(expansion):
                if not symbol.is_term:
                    break
                if (pattern := self.lark.get_terminal(symbol.name).pattern).type == "str":
                    literals[index] = pattern.value
            index = max(literals, key=lambda index: min(len(literals[index]), _GOOD_ANCHOR))
            heads.setdefault(literals[index][:_LONGEST_ANCHOR], set()).add(self._pattern(expansion[:index]))
        return [
            Anchored(anchor, "|".join(sorted(each)) or None, self.name, rule, self._mask(rule))
            for anchor, each in heads.items()
        ]

    def locator(self) -> str:
        """A pattern, with a named group to a rule, that matches wherever some rule could start."""
        groups = []
        for rule in self.rules:
            expansions = self._expansions(rule)
            shortest = [e for e in expansions if not any(e != other == e[: len(other)] for other in expansions)]
            groups.append(f"(?P<{rule}>{'|'.join(map(self._pattern, shortest))})")
        return "|".join(groups)


@functools.cache
def family(name: str) -> Family:
    return Family(name)


def family_names() -> list[str]:
    return sorted(path.stem for path in GRAMMARS.glob("*.lark") if path.stem != "shared")


def anchors() -> list[Anchored]:
    return [Anchored(*row) for row in _derived()["anchors"]]


def samples(name: str) -> list[str]:
    """The example lines that stand above a family's rules."""
    return re.findall(r"^// > (.*)", _source(name), re.MULTILINE)


def locator(name: str) -> re.Pattern[bytes]:
    return re.compile(_derived()[name].encode())


@functools.cache
def _derived() -> Any:
    """Kept on disk, so that a run builds parsers only for the families that its log contains."""
    cache = cache_file("derived.json")
    if cache:
        with contextlib.suppress(OSError, ValueError):
            return json.loads(cache.read_text())
    families = [family(name) for name in family_names() if name not in (*SEARCHED_FAMILIES, "unanchored")]
    derived: dict[str, Any] = {name: family(name).locator() for name in SEARCHED_FAMILIES}
    derived["anchors"] = [row for each in families for rule in each.rules for row in each.anchored(rule)]
    if cache:
        with contextlib.suppress(OSError):
            cache.write_text(json.dumps(derived))
    return derived


@functools.cache
def _source(name: str) -> str:
    return (GRAMMARS / f"{name}.lark").read_text(encoding="utf-8")


@functools.cache
def _cache_folder() -> Path | None:
    # Lark unpickles its cache, so it must be the user's own and never the shared temporary folder.
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    sources = "".join(map(_source, ["shared", *family_names()])).encode() + Path(__file__).read_bytes()
    folder = Path(home, "nccl-forensics", f"{zlib.crc32(sources):08x}")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder


def cache_file(name: str) -> Path | None:
    folder = _cache_folder()
    return folder / name if folder else None
