"""Loading a pickle that may be damaged or hostile, whole or without its older records."""

import io
import itertools
import pickle
import pickletools
import re
import sys
from typing import Any

# The opcodes that make up nearly all of a dump, with their arguments. A memo index here is below a million.
_OPCODE = rb"(?:h.|r..[\0-\x0f]\0|[]()eaNt\x85-\x89]|K.|q.|M..|J....|j....|\x8a\x08........|G........)"
_REPEAT = b"*+" if sys.version_info >= (3, 11) else b"{0,999}"
# Each turn of a repeat costs more than an opcode, so most turns take eight.
_OPCODES = b"(?:%s)%s%s%s" % (_OPCODE * 8, _REPEAT, _OPCODE, _REPEAT)
_USUAL = re.compile(_OPCODES, re.DOTALL)
_RECORD = re.compile(rb"\}" + _OPCODE * 24 + _OPCODES + b"u", re.DOTALL)
"""A dictionary that is larger than a stack frame, and holds no other and no string that has not been seen before."""


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and a dump holds only plain data")


class Pickle:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._records: list[tuple[int, int]] = []
        stream = io.BytesIO(data)
        for opcode, argument, _ in pickletools.genops(stream):
            # The unpickler sizes a table by the highest index that it is given, so one wrong byte can cost gigabytes.
            if opcode.name.endswith("PUT") and (argument or 0) > len(data):
                raise pickle.UnpicklingError("it is corrupt")
            at = usual.end() if (usual := _USUAL.match(data, stream.tell())) else stream.tell()
            # Only a list's items follow a mark or one another. A dictionary's values have their keys between them.
            in_a_list = data[at - 1 : at] in (b"(", b"u")
            while in_a_list and (record := _RECORD.match(data, at)):
                _, at = span = record.span()
                self._records.append(span)
            stream.seek(at)

    def load(self) -> Any:
        return _load(self._data)

    def load_newest(self, count: int) -> tuple[Any, int] | None:
        """The document with only the last `count` of its plain records, and how many were left out.

        None if there is none to leave out, or if what remains depends on them.
        """
        # Later protocols have frames and unnumbered memo entries, which a cut would upset. Torch writes none.
        if not (older := self._records[:-count]) or not self._data.startswith(b"\x80\x02"):
            return None
        gaps = itertools.pairwise([(0, 0), *older, (len(self._data), 0)])
        try:
            return _load(b"".join(self._data[start:end] for (_, start), (end, _) in gaps if start < end)), len(older)
        except pickle.UnpicklingError:
            return None


def _load(data: bytes) -> Any:
    # From a stream that cannot peek, the unpickler reads each opcode with a call of its own, four times slower.
    return _DataOnly(io.BufferedReader(io.BytesIO(data), 2**16)).load()
