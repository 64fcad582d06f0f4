"""Every sample's verdict, as its README's table gives it, and its whole report."""

import json
import os
import re

import jsonschema
import pytest

import nccl_forensics
from nccl_forensics.diagnosis.wording.explain import causes
from tests.conftest import ROOT, SAMPLES

TABLE = re.findall(r"^\| `(\w+)` \| `(\w+)` \| ([\d, ]*|none) \|", (SAMPLES / "README.md").read_text(), re.MULTILINE)
SCHEMA = json.loads((ROOT / "docs" / "report.schema.json").read_text())


def test_the_table_lists_every_sample_and_every_cause():
    assert sorted(name for name, _, _ in TABLE) == sorted(path.name for path in SAMPLES.iterdir() if path.is_dir())
    assert {cause for _, cause, _ in TABLE} == set(causes())


@pytest.mark.parametrize(("name", "cause", "culprits"), TABLE, ids=[row[0] for row in TABLE])
def test_sample(name, cause, culprits, monkeypatch):
    monkeypatch.chdir(ROOT)
    report = nccl_forensics.analyze(f"sample_logs/{name}")
    assert (report.verdict.cause, report.verdict.culprit_ranks) == (
        cause,
        [int(n) for n in re.findall(r"\d+", culprits)],
    )
    jsonschema.validate(report.to_dict(), SCHEMA)
    assert report.verdict.evidence
    for quote in report.verdict.evidence:
        if quote.line is not None:
            line = (ROOT / quote.file).read_bytes().split(b"\n")[quote.line - 1].decode()
            assert all(word in line for word in quote.text.split())
    golden = ROOT / "tests" / "golden" / f"{name}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(str(report))
    assert str(report) == golden.read_text()
    assert max(map(len, str(report).split("\n"))) <= 80
