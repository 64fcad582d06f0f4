"""Tables of plain text, laid out by rich."""

from collections.abc import Iterator, Sequence

Line = tuple[str, str]
"""Text and its style."""
_MARGIN = 2
_UNLIMITED = 2**16


def table_lines(
    rows: Sequence[Sequence[str]], styles: Sequence[str], width: int = _UNLIMITED, wraps: int = -1
) -> Iterator[Line]:
    """Each row has one style. Only the column `wraps` gives way where the table is too wide."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(no_wrap=index != wraps, overflow="fold") for index in range(len(rows[0])))
    table = Table(*columns, box=None, show_header=False, padding=(0, 0, 0, _MARGIN))
    for row, style in zip(rows, styles, strict=True):
        table.add_row(*map(Text, row), style=style)  # as Text, because rich would take "[rank0]" for markup
    for line in Console(width=width, height=1, legacy_windows=False).render_lines(table, pad=False):
        yield "".join(segment.text for segment in line).rstrip(), str(line[0].style or "")
