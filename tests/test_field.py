"""The recorded runs that the table was checked on. The held-out runs are measured by `make field`, and never tested."""

import pytest

from tests.field import FIELD, Run, figures, runs_in

LEARNING = sorted(label.parent for label in (FIELD / "learning").glob("*/expect.json"))


@pytest.mark.parametrize("folder", LEARNING, ids=lambda folder: folder.name)
def test_no_innocent_is_named_and_high_is_right(folder):
    run = Run.of(folder)
    assert not run.blames_the_innocent
    assert run.is_accepted or run.verdict["confidence"] != "high"


def test_the_figures_do_not_slip():
    """A simpler rule may lose a run or two."""
    shares = {name: sum(hits) / len(hits) for name, hits in figures(runs_in("learning")).items()}
    assert shares["cause accepted"] >= 0.9
    assert shares["the three main causes"] >= 0.7
    assert shares["exactly the labelled ranks"] >= 0.67
