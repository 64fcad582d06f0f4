"""Loading a pickle that may be damaged or hostile."""

import io
import pickle
import re
import sys
from typing import Any

# The opcodes that make up nearly all of a dump, with their arguments. A memo index here is below a million.
_USUAL_OPCODES = re.compile(
    rb"(?:(?:h.h.h.|h.h.|h.|K.|q.|M..|J....|j....|r..[\0-\x0f]\0|\x8a\x08.{8})[]()e}auNst\x85-\x89\x94]*)"
    + (b"*+" if sys.version_info >= (3, 11) else b"{0,999}"),
    re.DOTALL,
)


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and a dump holds only plain data")


def load_pickle(data: bytes) -> Any:
    _check_memo(data)
    # From a stream that cannot peek, the unpickler reads each opcode with a call of its own, four times slower.
    return _DataOnly(io.BufferedReader(io.BytesIO(data), 2**16)).load()


def _check_memo(data: bytes) -> None:
    """The unpickler sizes a table by the highest index that it is given, so one wrong byte can cost gigabytes."""
    import pickletools

    stream = io.BytesIO(data)
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name.endswith("PUT") and (argument or 0) > len(data):
            raise pickle.UnpicklingError("it is corrupt")
        if usual := _USUAL_OPCODES.match(data, stream.tell()):
            stream.seek(usual.end())
