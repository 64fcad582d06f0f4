"""What ProcessGroupNCCL and NCCL print, in the words of each release."""

import time

OP_TYPES = {
    "all_reduce": "ALLREDUCE",
    "all_reduce_barrier": "ALLREDUCE",
    "all_gather": "ALLGATHER",
    "_all_gather_base": "_ALLGATHER_BASE",
}
NCCL_NAMES = {
    "all_reduce_barrier": "AllReduce",
    "_all_gather_base": "AllGather",
    "_reduce_scatter_base": "ReduceScatter",
}
SOURCE_LINES = {"1.13": 821, "2.1": 475, "2.4": 607, "2.6": 629, "2.11": 689, "2.14": 731}
SOURCE = "/pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp"


def wall_clock(moment, form):
    return time.strftime(form, time.gmtime(moment))


def seq_num(spec, work):
    return work.transfers if work.call.peer is not None and spec.since("2.6") else work.collectives


def watched(spec, work):
    return (work.call.peer is None or spec.since("2.4")) and not (work.call.connects and work.completed is None)


def counters(spec, process, group):
    """The last work enqueued and completed in a group, or -1."""
    enqueued = -1
    for work in reversed(process.history):
        if work.call.group is group and watched(spec, work):
            enqueued = seq_num(spec, work) if enqueued < 0 else enqueued
            if work.completed is not None:
                return enqueued, seq_num(spec, work)
    return enqueued, -1


class Voice:
    """The messages of one process."""

    def __init__(self, spec, process):
        self.spec, self.process, self.rank = spec, process, process.rank
        self.first_group = None

    def glog(self, moment, text, level="E"):
        source = f"ProcessGroupNCCL.cpp:{SOURCE_LINES[self.spec.torch]}]"
        if not self.spec.since("2.4"):
            return f"[{level} {source} {text}"
        # The fraction comes from the monotonic clock, whose offset is the host's own.
        fraction = int((moment + self.rank // self.spec.per_node * 0.377 + 0.61) % 1 * 1e9)
        return (
            f"[rank{self.rank}]:[{level}{wall_clock(moment, '%m%d %H:%M:%S').lstrip('0')}.{fraction:09} {source} {text}"
        )

    def python(self, text):
        return "\n".join(f"[rank{self.rank}]: {line}" for line in text.split("\n")) if self.spec.since("2.4") else text

    def _guid(self, group):
        return f"{group.guid}({group.desc})"

    def about_work(self, group):
        if self.spec.since("2.14"):
            return f"[PG GUID {self._guid(group)} Rank {group.index(self.rank)}]"
        # The prefix is cached on first use, so a second group's line bears the first group's rank.
        self.first_group = self.first_group or group
        return f"[Rank {(self.first_group if self.spec.since('2.4') else group).index(self.rank)}]"

    def about_group(self, group):
        rank = group.index(self.rank)
        if self.spec.since("2.6"):
            return f"[PG ID {group.local_id} PG GUID {self._guid(group)} Rank {rank}]"
        return f"[PG {group.guid} ({group.desc}) Rank {rank}]" if self.spec.since("2.4") else f"[Rank {rank}]"

    def descriptor(self, work):
        call = work.call
        sizes = f"NumelIn={call.numel}, NumelOut={call.numel_out}, " if self.spec.since("2.1") else ""
        op = OP_TYPES.get(call.name, call.name.upper())
        return (
            f"WorkNCCL(SeqNum={seq_num(self.spec, work)}, OpType={op}, {sizes}Timeout(ms)={self.spec.timeout * 1000})"
        )

    def timeout(self, moment, work):
        return (
            f"{self.about_work(work.call.group)} Watchdog caught collective operation timeout: {self.descriptor(work)} "
            f"ran for {int((moment - work.created) * 1000)} milliseconds before timing out."
        )

    def remote_error(self, peer):
        return (
            "NCCL error: remote process exited or there was a network error, NCCL version 2.21.5\n"
            "ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.\n"
            f"Last error:\nsocketProgress: Connection closed by remote peer {self.spec.host(peer)}<{40000 + peer % 9973}>"
        )

    def async_error(self, work, error):
        return f"{self.about_work(work.call.group)} Collective {self.descriptor(work)} raised the following async exception: {error}"

    def status(self, work):
        """The lines that follow a failed work."""
        spec, group, number = self.spec, work.call.group, seq_num(self.spec, work)
        enqueued, completed = counters(spec, self.process, group)
        prefix = self.about_group(group)
        if spec.since("2.6"):
            started = "last started work: -1 (), " if spec.since("2.14") else ""
            yield (
                f"{prefix}  failure detected by watchdog at work sequence id: {number} PG status: "
                f"last enqueued work: {enqueued}, {started}last completed work: {completed}"
            )
            if spec.records and work.call.frames:
                frames = (f"#{n} {name} from {file}:{line}\n" for n, (name, file, line) in enumerate(work.call.frames))
                yield "Stack trace of the failed collective: \n" + "".join(frames)
            else:
                yield (
                    "Stack trace of the failed collective not found, potentially because FlightRecorder is disabled. "
                    "You can enable it by setting TORCH_NCCL_TRACE_BUFFER_SIZE to a non-zero value."
                )
            if spec.since("2.11"):
                yield f"{prefix} First PG on this rank to signal dumping."
        elif spec.since("2.4"):
            yield (
                f"{prefix} Exception (either an error or timeout) detected by watchdog at work: {number}, "
                f"last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
            )

    def dump_signal(self, world, sender):
        """Only the default group's monitor listens, so the counters are that group's wherever the hang is."""
        prefix, own = self.about_group(world), sender == self.rank
        state = "Last enqueued NCCL work: {}, last completed NCCL work: {}.".format(
            *counters(self.spec, self.process, world)
        )
        if not self.spec.since("2.6"):
            heard = "a dump signal from this local rank" if own else f"a global dump signal from rank {sender},"
            yield f"{prefix} Received {heard} and will start to dump the debug info. {state}"
            yield f"{prefix} ProcessGroupNCCL preparing to dump debug info."
            return
        if not own:
            yield f"{prefix} Observed flight recorder dump signal from another rank via TCPStore."
        yield (
            f"{prefix} Received a dump signal due to a collective timeout from {'this local rank' if own else f' rank {sender}'} "
            f"and we will try our best to dump the debug info. {state}This is most likely caused by incorrect usages of "
            "collectives, e.g., wrong sizes used across ranks, the order of collectives is not same for all ranks or the "
            "scheduled collective, for some reason, didn't run."
        )
        yield f"{prefix} ProcessGroupNCCL preparing to dump debug info. Include stack trace: 1"

    def monitor_abort(self, world):
        return (
            f"{self.about_group(world)} {self.about_group(world)} Terminating the process after attempting to dump debug "
            "info, due to collective timeout or exception."
        )

    def teardown(self, moment, work, error):
        spec, group = self.spec, work.call.group
        about = f"{self.about_work(group)} " if spec.since("2.4") else ""
        yield self.glog(
            moment,
            f"{about}Some NCCL operations have failed or timed out. Due to the asynchronous nature of CUDA kernels, "
            "subsequent GPU operations might run on corrupted/incomplete data.",
        )
        yield self.glog(moment, f"{about}To avoid data inconsistency, we are taking the entire process down.")
        if spec.since("2.4"):
            error = (
                f"{self.about_group(group)} Process group watchdog thread terminated with exception: {error}\n"
                f"Exception raised from checkTimeout at {SOURCE}:692 (most recent call first):\n"
                "frame #0: c10::Error::Error(c10::SourceLocation, std::string) + 0x9d (0x7f6d1737305d in libc10.so)\n"
            )
        elif spec.since("2.1"):
            error = f"{self.about_group(group)} NCCL watchdog thread terminated with exception: {error}"
        if spec.since("2.1"):
            yield self.glog(moment, error)
        kind = "c10::DistBackendError" if spec.since("2.4") else "std::runtime_error"
        yield f"terminate called after throwing an instance of '{kind}'\n  what():  {error}"

    def not_destroyed(self):
        if self.spec.since("2.6"):
            return "Warning: WARNING: destroy_process_group() was not called before program exit, which can leak resources."
        return "Warning: WARNING: process group has NOT been destroyed before we destruct ProcessGroupNCCL."

    def _nccl(self, text):
        pid = self.spec.pid(self.rank)
        return f"{self.spec.host(self.rank)}:{pid}:{pid} [{self.rank % self.spec.per_node}] NCCL INFO {text}"

    def _comm(self, group):
        return f"0x{0x55D0C0000000 + self.rank * 0x10000 + group.local_id * 0x100:x}"

    def communicator(self, group):
        device = self.rank % self.spec.per_node
        place = f"comm {self._comm(group)} rank {group.index(self.rank)} nranks {len(group.ranks)} cudaDev {device}"
        bus = f"busId {0x18000 + device * 0x12000:x}"
        if not self.spec.since("2.1"):
            return self._nccl(f"{place} {bus} - Init COMPLETE")
        identity = (group.guid + 1 + self.spec.seed) * 0x9E3779B97F4A7C15 % 2**64
        function = "ncclCommInitRank " if self.spec.since("2.4") else ""
        return self._nccl(f"{function}{place} nvmlDev {device} {bus} commId 0x{identity:x} - Init COMPLETE")

    def collective(self, work):
        call = work.call
        name = NCCL_NAMES.get(call.name, call.name.title().replace("_", ""))
        root = 0 if call.peer is None else call.group.index(call.peer)
        count = min(call.numel, call.numel_out)
        return self._nccl(
            f"{name}: opCount {work.collectives + work.transfers - 1:x} sendbuff 0x7f3a52000000 recvbuff 0x7f3a52000000 "
            f"count {count} datatype 7 op 0 root {root} comm {self._comm(call.group)} [nranks={len(call.group.ranks)}] "
            "stream 0x55d0b7e41c20"
        )
