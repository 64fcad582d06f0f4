"""The ways in which evidence is lost between a job and the person who reads its logs."""

import re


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


DAMAGE = {"files dropped": drop_files, "tails cut": cut_tails, "lines folded": fold_lines}
