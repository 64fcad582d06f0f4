"""The ways in which evidence is lost between a job and the person who reads its logs."""

import re

PASTE = "paste.txt"
TIMEOUT = "Watchdog caught"
ALARM = re.compile(f"{TIMEOUT}|Error|exitcode|SIGTERM|CANCELLED")
# What older releases do not print.
FIELDS = (
    rb"NumelIn=\d+, NumelOut=\d+, ",
    rb"SeqNum=\d+, ",
    rb"\[rank\d+\]: ?",
    rb"(?<=\[[EWF])\d{3,4} [\d:.]+",
    rb"PG ID \d+ PG GUID \S+ |PG GUID \S+ |PG \d+ \(\w+\) ",
    rb"(?:\[rank\d+\]:)?\[E[^\r\n]*last completed[^\r\n]*\n",
)


def drop_files(job, draw):
    """Some nodes' logs and dumps were never collected."""
    names = sorted(job.files)
    kept = draw.sample(names, draw.randint(1, max(1, len(names) - 1))) if names else []
    if len(names) > 2 and draw.random() < 0.5:
        kept = draw.sample(names, len(names) - 1)
    return {name: job.files[name] for name in sorted(kept)}


def cut_tails(job, draw):
    """Some files were copied while still being written, and end at any line or any byte."""
    files = dict(job.files)
    for name in draw.sample(sorted(files), draw.randint(min(1, len(files)), len(files))):
        end = draw.randint(0, len(files[name]))
        if name in job.records and draw.random() < 0.5:
            end = files[name].rfind(b"\n", 0, end) + 1
        files[name] = files[name][:end]
    return files


def fold_lines(job, draw):
    """As Ray does it: lines that differ only in words with digits, within five seconds, become the first and the last."""
    files = dict(job.files)
    for name, records in job.records.items():
        lines, windows = [], {}  # pattern -> when it was first seen, and its repeats

        def close(pattern, lines=lines, windows=windows):
            _, repeats = windows.pop(pattern)
            if repeats:
                lines.append(repeats[-1] + (f" [repeated {len(repeats)}x across cluster]" if len(repeats) > 1 else ""))

        for record in records:
            for pattern in [pattern for pattern, (opened, _) in windows.items() if record.moment - opened > 5]:
                close(pattern)
            for line in record.text.split("\n"):
                pattern = " ".join(word for word in line.split() if not re.search(r"\d", word))
                if record.rank is None or not pattern:
                    lines.append(line)
                elif pattern in windows:
                    windows[pattern][1].append(line)
                else:
                    windows[pattern] = record.moment, []
                    lines.append(line)
        for pattern in list(windows):
            close(pattern)
        files[name] = "".join(f"{line}\n" for line in lines).encode()
    return files


def _on_screen(log):
    """The lines that a terminal shows: a bar overwrites the one before it."""
    return [line.rpartition("\r")[2] for line in log.decode().removesuffix("\n").split("\n")]


def _pasted(lines):
    return {PASTE: "".join(f"{line}\n" for line in lines).encode()}


def paste_window(job, draw):
    """Three to fifteen consecutive lines of one log, around an error if there is one."""
    logs = [_on_screen(job.files[name]) for name in sorted(job.records)] or [["+ torchrun train.py"]]
    lines = draw.choice([log for log in logs if any(map(ALARM.search, log))] or logs)
    alarms = [index for index, line in enumerate(lines) if ALARM.search(line)] or [len(lines) - 1]
    length = draw.randint(3, 15)
    first = draw.choice((alarms[0], draw.choice(alarms))) - draw.randrange(length)
    first = max(0, min(first, len(lines) - length))
    return _pasted(lines[first : first + length])


def paste_timeouts(job, draw):
    """The timeout lines of some ranks, at times after the last lines that came before the first of them."""
    records = sorted((record for log in job.records.values() for record in log), key=lambda record: record.moment)
    reports = {}
    for record in records:
        if TIMEOUT in record.text:
            reports.setdefault(record.rank, record)
    if not reports:
        return paste_window(job, draw)
    kept = draw.sample(sorted(reports), draw.randint(1, min(12, max(1, len(reports) - 1))))
    chosen = [record for rank, record in reports.items() if rank in kept]
    log = next(log for log in job.records.values() if chosen[0] in log)
    first = next(index for index, record in enumerate(log) if TIMEOUT in record.text)
    before = _on_screen("".join(record.written for record in log[:first]).encode()) if first else []
    context = max(3 - len(chosen), draw.choice((0, 0, 3)))
    return _pasted(before[max(0, len(before) - context) :] + [record.text for record in chosen])


def _each_log(job, change):
    return {name: change(content) if name in job.records else content for name, content in job.files.items()}


def drop_fields(job, draw):
    """One or two fields are missing from every line."""
    fields = re.compile(b"|".join(draw.sample(FIELDS, draw.randint(1, 2))))
    return _each_log(job, lambda log: fields.sub(b"", log))


def cut_timeouts(job, draw):
    """Some ranks' timeout lines, or all, end after one of their fields, as in a narrow pager."""
    field = draw.choice((rb"SeqNum=\d+", rb"OpType=\w+", rb"NumelIn=\d+", rb"Timeout\(ms\)=\d+\)"))
    line = re.compile(rb"(Rank (\d+)\] %b[^\n]*?%b,?)[^\n]*" % (TIMEOUT.encode(), field))
    share = draw.choice((0.3, 1))
    ranks = {rank for rank in range(job.spec.world) if draw.random() < share}
    return _each_log(job, lambda log: line.sub(lambda match: match[1 if int(match[2]) in ranks else 0], log))


LOST_OUTPUT = {"files dropped": drop_files, "tails cut": cut_tails, "lines folded": fold_lines}
EXCERPTS = {"window pasted": paste_window, "some timeouts pasted": paste_timeouts}
MISSING_FIELDS = {"fields dropped": drop_fields, "timeouts cut": cut_timeouts}
DAMAGE = LOST_OUTPUT | EXCERPTS | MISSING_FIELDS
