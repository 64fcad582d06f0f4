"""Rotated files, copies, and archives that are cut or oddly named."""

import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import zipfile
import zlib

import pytest
import zstandard

from nccl_forensics import analyze
from nccl_forensics.parsing import digest_input
from nccl_forensics.reading import copies, find_inputs, limits
from tests import lines
from tests.test_clusters import as_tar

ERROR = lines.traceback(2, "KeyError: 3", (31, "train")).encode()
WAITS = lines.timeouts([0, 1, 3]).encode()
NOISE = "".join(f"{random.Random(n).random()}\n" for n in range(30_000)).encode()
SPLIT = ERROR.index(b"line 31")
ROTATED = {"job.log.2.gz": gzip.compress(ERROR[:SPLIT]), "job.log.1": ERROR[SPLIT:], "job.log": WAITS}


def as_zip(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name, (2026, 3, 4, 12, 0, 0)), content)
    return data.getvalue()


PLACES = {
    "": lambda files: files,
    "LOGS.ZIP/": lambda files: {"LOGS.ZIP": as_zip(files)},
    "LOGS.TAR.GZ/": lambda files: {"LOGS.TAR.GZ": gzip.compress(as_tar(files))},
}


def digests(logs):
    return [digest for item in find_inputs([str(logs)])[0] for digest in digest_input(item)]


def names(logs):
    return sorted(os.path.relpath(digest.file, logs) for digest in digests(logs) if not digest.skipped)


@pytest.mark.parametrize("place", PLACES)
def test_rotated_files_are_one_stream_and_evidence_cites_the_part(place, folder):
    logs = folder(PLACES[place](ROTATED))
    report = analyze(logs)
    assert names(logs) == [f"{place}job.log"]
    assert (report.verdict.culprit_ranks, report.verdict.location.line) == ([2], 31)
    cited = [(os.path.relpath(quote.file, logs), quote.line) for quote in report.verdict.evidence]
    assert cited[:2] == [(f"{place}job.log.1", 3), (f"{place}job.log", 1)]
    assert "do_it()" in report.to_html()


@pytest.mark.parametrize(
    "older",
    [
        [f"a.log.{number}" for number in range(11, 0, -1)],
        ["a.log-20260303", "a.log-20260304"],
        ["a.log.20260304-101500"],
    ],
)
def test_the_order_of_rotated_files(older, folder):
    (item,), _ = find_inputs([str(folder({name: name for name in [*older, "a.log"]}))])
    assert [os.path.basename(part.name) for part in item.older] == older


@pytest.mark.parametrize(
    "files",
    ["trace_rank trace_rank.1", "log log.0 log.1 log.2", "log.1 log.2", "job.out job.out.4107", "job.out job.out.7"],
)
def test_other_numbers_are_no_rotation(files, folder):
    assert names(folder({name: name for name in files.split()})) == files.split()


def test_a_dump_is_never_part_of_a_stream(folder):
    assert len(find_inputs([str(folder({"trace": b"\x80\x02}a", "trace.1": b"\x80\x02}b"}))])[0]) == 2


def test_a_damaged_part_costs_only_itself(folder):
    (digest,) = digests(folder({"job.log.1.gz": gzip.compress(NOISE)[:9000], "job.log": ERROR}))
    assert digest.cut_short.startswith("job.log.1.gz: ")
    assert digest.events[-1].origin.place == (digest.file, 6)


def test_the_time_of_writing_is_the_newest_parts_or_the_members(folder):
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("a.log")
        member.mtime = 5000
        archive.addfile(member)
    logs = folder({"a.tar": tar.getvalue(), "b.zip": as_zip({"b.log": WAITS}), **ROTATED})
    os.utime(logs / "job.log", (7000, 7000))
    in_tar, in_zip, rotated = (digest.modified for digest in digests(logs))
    assert (in_tar, rotated) == (5000, 7000)
    assert in_zip == pytest.approx(1_772_625_600, abs=14 * 3600)  # a zip has no time zone


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("copy", ["copy of job.log", "job (1).log", "old/job.log", "job.log.1", "job.log.gz"])
def test_a_copy_counts_once_and_is_listed(copy, place, folder):
    logs = folder(PLACES[place]({copy: gzip.compress(WAITS) if copy.endswith("gz") else WAITS, "job.log": WAITS}))
    coverage = analyze(logs).to_dict()["coverage"]
    assert coverage["skipped"] == [{"file": f"{logs}/{place}{copy}", "reason": f"a copy of {logs}/{place}job.log"}]
    assert coverage["bytes_read"] == len(WAITS)


@pytest.mark.parametrize(
    "files",
    [
        "rank0.log rank1.log",
        "attempt_0/0/stdout.log attempt_0/1/stdout.log",
        "job-bx7kq.log job-zt2wn.log",
        "job-master-0.log job-worker-0.log",
    ],
)
def test_equal_files_of_different_ranks_are_no_copies(files, folder):
    assert names(folder(dict.fromkeys(files.split(), WAITS))) == files.split()
    assert names(folder({f"backup/{name}": WAITS for name in files.split()})) == files.split()


def test_only_files_that_start_alike_are_read_twice(folder, monkeypatch):
    compared, checksum = [], copies._checksum
    monkeypatch.setattr(copies, "_checksum", lambda item: compared.append(item.name[-1]) or checksum(item))
    assert names(folder({"a": NOISE + b"a", "b": NOISE + b"b", "c": b"c" + NOISE, "d": NOISE})) == list("abcd")
    assert compared == ["a", "b"]


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("zst", zstandard.compress), ("GZ", gzip.compress), ("xz", lzma.compress), ("bz2", bz2.compress)],
)
def test_every_frame_is_read_and_a_cut_is_noted(suffix, pack, folder):
    whole = pack(b"starting\n") + pack(ERROR)
    cut, complete = digests(folder({f"a.{suffix}": whole + pack(NOISE)[:40], f"b.{suffix}": whole}))
    assert [each.events[-1].exception for each in (cut, complete)] == ["KeyError", "KeyError"]
    assert (bool(cut.cut_short), complete.cut_short, complete.size) == (True, None, len(ERROR) + 9)


@pytest.mark.parametrize("kept", [300, 50_000, 900_000])
def test_a_cut_gzip_gives_every_byte_before_the_cut(kept, folder):
    packed = gzip.compress(NOISE * 4)[:kept]
    (digest,) = digests(folder({"job.log.gz": packed}))
    assert digest.size == len(zlib.decompressobj(31).decompress(packed))
    assert "ended before" in digest.cut_short


@pytest.mark.parametrize("held", [limits.MAX_HELD_BYTES, 10])
@pytest.mark.parametrize("name", ["a.tar", "a.tgz"])
def test_a_tar_cut_inside_a_member(name, held, folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", held)
    tar = as_tar({"waits.log": WAITS, "error.log": ERROR + NOISE})
    tar = tar[: tar.index(ERROR) + len(ERROR) + 3]
    whole, cut = digests(folder({name: tar if name == "a.tar" else gzip.compress(tar)[:-8]}))
    assert (whole.size, whole.cut_short) == (len(WAITS), None)
    assert (cut.size, cut.cut_short) == (len(ERROR) + 3, "the archive ends inside this file")


def test_a_tar_cut_between_members(folder):
    tar = as_tar({"waits.log": WAITS, "error.log": ERROR})
    logs = folder({"a.tar": tar[: tar.index(b"error.log") + 20]})
    coverage = analyze(logs).to_dict()["coverage"]
    assert coverage["bytes_read"] == len(WAITS)
    assert coverage["cut_short"] == [
        {"file": f"{logs}/a.tar", "reason": "the archive is cut, and files may be missing"}
    ]


def test_a_bad_member_does_not_cost_the_next(folder):
    logs = folder({"a.tar": as_tar({"broken.zip": b"PK", "job.log": ERROR})})
    assert names(logs) == ["a.tar/job.log"]
