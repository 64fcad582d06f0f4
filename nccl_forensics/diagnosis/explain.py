"""The page for each cause."""

from pathlib import Path

from ..reading import InputError

_PAGES = Path(__file__).with_name("pages")
_FIRST = ("uneven_dataset", "rank0_only_barrier", "evaluate_exception")


def causes() -> dict[str, str]:
    """Each cause's id and its one-line meaning."""
    names = [*_FIRST, *sorted(path.stem for path in _PAGES.glob("*.md") if path.stem not in _FIRST)]
    return {name: meaning(name) for name in names}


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
