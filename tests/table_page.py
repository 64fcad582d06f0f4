"""The part of docs/causes.md that shows the grounds and the table. `python -m tests.table_page` writes it again."""

from nccl_forensics.diagnosis.hangs import Ground
from nccl_forensics.diagnosis.hangs.table import CAUSES, CLUES, GROUPS, PLACES
from tests.conftest import ROOT

PAGE = ROOT / "docs" / "causes.md"
MARK = "<!-- The rest is written by `make golden`. -->\n"


def points(number):
    return f"{number:+d}" if number else "0"


def places(members):
    """By the largest named sets that cover them, or by one set less a few places."""
    left, names = set(members), []
    for name, group in sorted(GROUPS.items(), key=lambda each: -len(each[1])):
        lacking = group - left
        if group <= left or (len(group) > 5 and len(lacking) <= 3 and not names):
            names.append(f"*{name}*" + (f" but {places(lacking)}" if lacking else ""))
            left -= group
    return "; ".join([*names, *([", ".join(sorted(place.value for place in left))] if left else [])])


def table(heads, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows]) + "\n"


def sections():
    yield "### Grounds\n\nThe culprit:\n\n" + "".join(f"- {ground.value}\n" for ground in Ground)
    stories = [[story.name.lower(), story.value, f"`{cause.value}`"] for story, cause in CAUSES.items()]
    yield "### Stories\n\n" + table(["Story", "The culprit", "Cause"], stories)
    sets = [(name, group) for name, group in GROUPS.items() if not name.startswith("any") or name == "any barrier"]
    yield "### Places\n\n" + "".join(
        f"- *{name}*: {', '.join(sorted(p.value for p in group))}\n" for name, group in sets
    )
    rows = [
        [story.name.lower(), places(row.culprit), places(row.others), points(row.points), row.reason]
        for story, rows in PLACES.items()
        for row in rows
    ]
    yield table(["Story", "The suspect's place", "The others' place", "Points", "Because"], rows)
    clues = [
        [clue.value, ", ".join(f"{story.name.lower()} {points(each)}" for story, each in weights.items())]
        for clue, weights in CLUES.items()
    ]
    yield '### Clues\n\n"It" is the suspect.\n\n' + table(["Clue", "Points"], clues)


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(sections())


if __name__ == "__main__":
    PAGE.write_text(page())
