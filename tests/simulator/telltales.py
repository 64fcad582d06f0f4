"""What a job's logs can and cannot tell any reader, judged from the simulation and never from a verdict."""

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
