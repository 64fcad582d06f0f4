"""Lines as PyTorch and its launcher print them, for building small logs."""

C10D = "/venv/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py"
BARRIER = [(C10D, 4100, "barrier")]
ALL_REDUCE = [(C10D, 2500, "all_reduce")]
BACKWARD = [("/venv/lib/python3.12/site-packages/torch/_tensor.py", 600, "backward")]
GLOO_TIMEOUT = "RuntimeError: [/src/gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 9000ms for recv operation to complete"
GLOO_CLOSED = "RuntimeError: [/src/gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:4189"


def head(rank, time="10:40:00"):
    return f"[rank{rank}]:[E304 {time}.123456789 ProcessGroupNCCL.cpp:629] "


def timeout(
    rank,
    seq=40,
    op="ALLREDUCE",
    numel=500_000,
    enqueued=None,
    group="0(default_pg)",
    number=None,
    time="10:40:00",
    ms=600_000,
):
    number = rank if number is None else number
    return (
        f"{head(rank, time)}[Rank {number}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={seq}, OpType={op}, "
        f"NumelIn={numel}, NumelOut={numel}, Timeout(ms)={ms}) ran for {ms + 11 + rank} milliseconds before timing out.\n"
        f"{head(rank, time)}[PG ID {int(not group.startswith('0'))} PG GUID {group} Rank {number}]  failure detected by watchdog at work sequence id: {seq} "
        f"PG status: last enqueued work: {enqueued or seq}, last completed work: {seq - 1}\n"
    )


def timeouts(ranks, **details):
    return "".join(timeout(rank, **details) for rank in ranks)


def dump_signal(rank, enqueued, completed, source="rank 0"):
    return (
        f"{head(rank)}[PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a dump signal due to a collective timeout from  {source} and we will "
        f"try our best to dump the debug info. Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}.This is most likely\n"
    )


def traceback(rank, error, *frames, inner=()):
    """`frames` are (line, function) in train.py, below <module>."""
    lines = ["Traceback (most recent call last):"]
    for file, line, function in [
        ("/work/train.py", 90, "<module>"),
        *(("/work/train.py", *frame) for frame in frames),
        *inner,
    ]:
        lines += [f'  File "{file}", line {line}, in {function}', "    do_it()"]
    return "".join(("" if rank is None else f"[rank{rank}]: ") + f"{line}\n" for line in [*lines, error])


def ending(codes, host="gpu07", first_rank=0, time="10:41:02"):
    """torchrun's last words for one node. `codes` are by local rank, and the first that is not -15 is the root cause."""
    log = f"0304 {time}.100000 {900 + first_rank} torch/distributed/elastic/multiprocessing/api.py:897]"
    root = next(local for local, code in enumerate(codes) if code != -15)
    pid = 1000 + first_rank
    text = "".join(
        f"W{log} Sending process {pid + local} closing signal SIGTERM\n"
        for local, code in enumerate(codes)
        if code == -15
    )
    text += f"E{log} failed (exitcode: {codes[root]}) local_rank: {root} (pid: {pid + root}) of binary: python\n"
    for local in sorted(range(len(codes)), key=lambda local: local == root):
        text += "Root Cause (first observed failure):\n" * (local == root)
        text += f"[1]:\n  host      : {host}\n  rank      : {first_rank + local} (local_rank: {local})\n  exitcode  : {codes[local]} (pid: {pid + local})\n"
    return text


def nccl(rank, text, host="gpu07", level="INFO"):
    place = "net.cc:9 " * (level == "WARN")
    return f"{host}:{1000 + rank}:{2000 + rank} [{rank % 8}] {place}NCCL {level} {text}\n"


def init(rank, world, host="gpu07"):
    comm = f"comm 0x5a{rank:02x}0 rank {rank} nranks {world} cudaDev {rank % 8} nvmlDev {rank % 8} busId {0x1B + rank % 8:x}000"
    return nccl(rank, f"ncclCommInitRank {comm} commId 0x77e1 - Init COMPLETE", host)


def coll(rank, world, count=96, host="gpu07"):
    return nccl(
        rank,
        f"AllReduce: opCount 0 sendbuff 0x7f10 recvbuff 0x7f10 count {count} datatype 7 op 0 root 0 comm 0x5a{rank:02x}0 [nranks={world}] stream 0x5b20",
        host,
    )


def fingerprint(seq, op, shape=None, dtype="Float"):
    tensors = (
        ""
        if shape is None
        else f", TensorShape={shape}, TensorDtypes={dtype}, TensorDeviceTypes=TensorOptions(dtype=float (default))"
    )
    return f"CollectiveFingerPrint(SequenceNumber={seq}{'' if shape is None else ', '}OpType={op}{tensors})"


def mismatch(rank, own, peer_rank, peer):
    return f"RuntimeError: Detected mismatch between collectives on ranks. Rank {rank} is running collective: {own}, but Rank {peer_rank} is running collective: {peer}."


def steps(count, first=1, minute=20):
    return "".join(f"2026-03-04 10:{minute}:{step:02d} step {step} loss 1.5\n" for step in range(first, first + count))
