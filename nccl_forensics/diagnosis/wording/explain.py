"""The page for each cause."""

from pathlib import Path

from ...reading import InputError
from ..findings import Cause

_PAGES = Path(__file__).with_name("pages")


def causes() -> dict[str, str]:
    """Each cause's id and its one-line meaning."""
    return {cause.value: meaning(cause.value) for cause in Cause}


def meaning(cause: str) -> str:
    line = (_PAGES / f"{cause}.md").read_text(encoding="utf-8").split("\n")[2]
    return line[0].lower() + line[1:].removesuffix(".")


def page(cause: str) -> str:
    known = causes()
    if (name := cause.lower().replace("-", "_")) not in known:
        import difflib

        close = difflib.get_close_matches(name, known, n=1, cutoff=0.4)
        hint = f"did you mean {close[0]}?" if close else "`nccl-forensics explain` lists them"
        raise InputError(f"no cause is called {cause!r}; {hint}")
    return (_PAGES / f"{name}.md").read_text(encoding="utf-8")
