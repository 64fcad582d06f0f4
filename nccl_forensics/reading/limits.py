"""The limits that the docs state. Each is far above real use."""

MAX_RANKS = 2_000_000
MAX_FILES = 1_000_000
MAX_EXPANDED_BYTES = 200 * 2**30
MAX_EXPANSION_RATIO = 50_000
"""Checked past 1 GiB, so that a small file that unpacks without end is refused within seconds."""
MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_HELD_BYTES = 32 * 2**20
"""Of an archive's members at a time. Copies and rotated files are found among those that are held together."""
MAX_ARCHIVE_NESTING = 3
MAX_FOLDER_DEPTH = 200
LONGEST_LINE = 2**20
"""A longer one is read in pieces."""


class InputError(Exception):
    """The input cannot be analysed. The message is one line, meant for the user."""

    help: str | None = None
    """Further lines, where the remedy needs them."""


def check_count(files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"more than {MAX_FILES:,} files, which is the limit; name one job's folder")
