"""What a job's logs can and cannot tell any reader, judged from the simulation and never from a verdict."""

import re

SPEAKS_FOR_ITSELF = ("evaluation_raised", "exception", "ecc_error", "crash")
IN_ANOTHER_CALL = ("uneven_dataset", "shape_mismatch")


def singled_out(job):
    """Whether the whole logs leave no doubt about the culprit. Other jobs may be decidable too."""
    spec = job.spec
    if len(job.culprits) != 1:
        return False
    if spec.fault in SPEAKS_FOR_ITSELF:
        # A launcher gives the global rank of a crash, and from 2.3 a traceback bears it.
        return spec.fault == "crash" or spec.since("2.4")
    if spec.dumps and spec.records and spec.fault == "slow_rank":
        return len(job.files) - len(job.records) == spec.world
    innocent = [job.timed_out.get(rank) for rank in range(spec.world) if rank not in job.culprits]
    if spec.layout == "3d" or len(innocent) < 3 or None in innocent or not spec.since("2.4"):
        return False
    # Every other rank reports one call, and the culprit reports a different one or shows that it has none pending.
    calls = {(work.collectives, work.call.on_the_wire) for work in innocent}
    own = job.timed_out.get(job.culprits[0])
    if spec.fault == "slow_rank":
        return len(calls) == 1 and spec.records
    return (
        spec.fault in IN_ANOTHER_CALL
        and len(calls) == 1
        and own is not None
        and own.call.numel != innocent[0].call.numel
    )


def hides_a_report(job, files):
    """A rank's own file was cut between two lines, before its timeout. That is the file of a rank that never waited."""
    logs = {name: files[name] for name in job.records if name in files}
    if any(log[-1:] not in (b"", b"\n") and b"Watchdog caught" in log for log in logs.values()):
        return False  # a report that breaks off inside a line shows that files were cut
    return any(b"Watchdog caught" not in logs.get(f"rank{rank}.log", b"Watchdog caught") for rank in job.timed_out)


def cause_is_stated(job):
    """Whether the whole logs show the cause itself, so that no other can come first."""
    spec = job.spec
    if spec.fault == "none":
        return spec.progress != "none"
    if spec.fault == "evaluation_swallowed":
        return spec.logs_swallowed and bool(job.timed_out)
    if spec.fault == "uneven_dataset":
        return _totals_differ(job) and bool(job.timed_out)
    if spec.fault == "rank0_barrier":
        own = job.timed_out.get(0)
        in_save = own is not None and any(function == "save_checkpoint" for function, _, _ in own.call.frames)
        return in_save and spec.records and spec.since("2.6") and _odd_call_out(job)
    return spec.fault in SPEAKS_FOR_ITSELF


def cause_is_suggested(job):
    """Whether the whole logs show the mark of the cause, though a few others leave the same."""
    spec = job.spec
    if spec.fault == "link_stall":
        calls = {(work.collectives, work.call.on_the_wire) for work in job.timed_out.values()}
        return spec.layout != "3d" and spec.since("2.1") and len(job.timed_out) == spec.world and len(calls) == 1
    if spec.fault == "early_exit":
        return spec.layout != "3d" and spec.progress == "all" and spec.tagged and bool(job.timed_out)
    if spec.fault in ("extra_collective", "skipped_collective", "rank0_barrier"):
        return _odd_call_out(job)
    return singled_out(job)


def _totals_differ(job):
    """Bars of one loop, with two totals."""
    logs = b"".join(job.files[name] for name in job.records)
    bars = set(re.findall(rb"\r(Epoch \d+|Evaluating): [^\r\n]*?\| \d+/(\d+) ", logs))
    return len(bars) > len({label for label, _ in bars})


def _odd_call_out(job):
    """Every rank reports its timeout with sizes: the culprit in one call, and at least two others all in another."""
    spec = job.spec
    if spec.layout == "3d" or spec.world < 3 or len(job.timed_out) < spec.world or not spec.since("2.1"):
        return False
    calls = {rank: work.call.on_the_wire for rank, work in job.timed_out.items()}
    own = calls.pop(job.culprits[0])
    return len(set(calls.values())) == 1 and own not in calls.values()
