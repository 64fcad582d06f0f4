"""Whatever a picture says that a rank did, the simulated rank did."""

import pytest

from nccl_forensics.reports import drawings
from tests.accuracy import report_of
from tests.simulator import random_spec, simulate

JOBS = 60


def marks_of(chart, row):
    marks = [span.mark for span in row.spans for _ in range(span.columns)]
    columns = zip(chart.columns, marks, strict=True)
    return {number: mark for (first, last), mark in columns for number in range(first, last + 1)}


def is_true(marks, history, group):
    calls = {work.collectives: work for work in history if work.call.group is group and work.call.peer is None}
    truth = {number: "#" if work.completed is not None else "X." for number, work in calls.items()}
    return all(mark in truth.get(number, "-") + "?" for number, mark in marks.items())


def untruths(job, picture):
    chart = drawings.chart(picture)
    if chart.is_assumed and job.spec.layout == "3d":  # the page says that this picture may mix groups
        return
    for row in chart.rows:
        for rank in row.cohort.ranks:
            groups = {str(work.call.group.guid): work.call.group for work in job.history[rank]}
            # Old releases do not say which group a line is of.
            candidates = groups.values() if picture.name == "?" else [groups.get(picture.name)]
            if not any(is_true(marks_of(chart, row), job.history[rank], group) for group in candidates):
                yield f"seed {job.spec.seed}, {picture.title}, rank {rank}: {chart.columns} {row.spans}"


@pytest.mark.parametrize("fixed", [{}, {"layout": "3d", "dumps": True}], ids=["any", "3d with dumps"])
def test_every_mark_is_true(fixed):
    jobs = [simulate(random_spec(seed, **fixed)) for seed in range(JOBS)]
    pictures = [(job, picture) for job in jobs for picture in report_of(job.files)._diagnosis.groups]
    assert sum(bool(drawings.chart(picture).columns) for _, picture in pictures) > JOBS / 2
    assert [each for job, picture in pictures for each in untruths(job, picture)] == []
