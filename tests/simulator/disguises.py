"""The ways in which the same output reaches its reader looking different. None of them loses or adds a fact."""

import bz2
import gzip
import lzma

import zstandard

from tests.simulator.messages import wall_clock


def _each_line(job, change):
    files = dict(job.files)
    for name, records in job.records.items():
        lines, unfinished = [], ""
        for record in records:
            *finished, unfinished = (unfinished + record.written).split("\n")
            lines += [change(line, record.moment) for line in finished]
        if unfinished:
            lines.append(change(unfinished, records[-1].moment))
        files[name] = "".join(lines).encode()
    return files


def rename(job, draw):
    """New names in a new order. A rank in a name is evidence, and so is being named like a file that holds timeouts."""
    names = draw.sample(sorted(job.files), len(job.files))
    return {
        f"{index:03}_{name if 'rank' in name else 'output.txt'}": job.files[name] for index, name in enumerate(names)
    }


def interleave(job, draw):
    """Writers race: what different processes wrote in one second comes in any order, each process's own in order."""
    files = dict(job.files)
    for name, records in job.records.items():
        delays = {writer: draw.random() for writer in dict.fromkeys((record.node, record.rank) for record in records)}
        # A launcher speaks of a process only once it is dead, so it keeps its place.
        stretch, keys = 0, []
        for record in records:
            stretch += record.rank is None
            keys.append((stretch, int(record.moment), delays[record.node, record.rank]))
            stretch += record.rank is None
        order = sorted(range(len(records)), key=keys.__getitem__)
        files[name] = "".join(records[index].written for index in order).encode()
    return files


def wrap(job, draw):
    """A log collector's prefix, which says nothing of the rank."""
    form = draw.choice(("%Y-%m-%dT%H:%M:%S.123456789Z stderr F ", "%Y-%m-%dT%H:%M:%S.123456789Z ", "trainer-1  | "))
    return _each_line(job, lambda line, moment: f"{wall_clock(moment, form)}{line}\n")


def crlf(job, draw):
    return _each_line(job, lambda line, _: f"{line}\r\n")


def colour(job, draw):
    return _each_line(job, lambda line, _: f"\x1b[{draw.choice(('31', '1;33', '2'))}m{line}\x1b[0m\n")


def compress(job, draw):
    packers = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstandard.compress}
    suffix = draw.choice(sorted(packers))
    return {name + suffix: packers[suffix](content) for name, content in job.files.items()}


def _can_repeat(record):
    """A second COLL line would be a second call, and a second traceback without a rank a second process.

    A bar goes through no handler.
    """
    return record.rank is not None and "opCount" not in record.text and not record.text.startswith(("Traceback", "\r"))


def repeat(job, draw):
    """Two handlers on one stream print messages twice."""
    files = dict(job.files)
    for name, records in job.records.items():
        copies = (record.written * (1 + (_can_repeat(record) and draw.random() < 0.5)) for record in records)
        files[name] = "".join(copies).encode()
    return files


DISGUISES = (rename, interleave, wrap, crlf, colour, compress, repeat)
