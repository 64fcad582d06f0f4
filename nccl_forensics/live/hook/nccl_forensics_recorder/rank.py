"""A rank's record, which is written when its counters stand still and when it ends."""

from __future__ import annotations

import contextlib
import linecache
import os
import time
from collections import deque
from datetime import datetime
from typing import TYPE_CHECKING, Any

from . import files, groups
from .last_stacks import LastStacks
from .stacks import Stack, described, stack_of_thread

if TYPE_CHECKING:
    from .watcher import Process

POLL_S = 0.5
FORMAT_VERSION = 1
_SAMPLES = 4
_SETTLED_S = 1.5
"""A rank that has stood so long answers another's alarm."""
_BLOCKS = ("_engine_run_backward", "backward", "_distributed_broadcast_coalesced", "synchronize")


class Rank:
    def __init__(self, process: Process, rank: int, world_size: int) -> None:
        self._process, self._folder, self._rank, self._world_size = process, process.folder, rank, world_size
        self._started, self._looked = datetime.now(), time.monotonic()
        self._path = self._folder.of_the_attempt(f"record_rank{rank}.json")
        self._marker = self._folder.marker("waiting", str(rank))
        self._counters: dict[str, int] = {}
        self._stacks: deque[Stack] = deque(maxlen=_SAMPLES)
        self._still_s = self._next_check_s = 0.0
        self._written: tuple[str, Stack] | None = None
        self._has_answered = self._is_stalled = False
        files.remove(self._marker)  # of an earlier attempt
        self.last_stacks: LastStacks | None = None
        with contextlib.suppress(Exception):
            self.last_stacks = LastStacks(self._folder.of_the_attempt(f"stacks_rank{rank}.txt"))

    def look(self) -> None:
        self._keep_time()
        counters = groups.counters()
        self._stacks.append(stack_of_thread(self._process.main))
        if counters != self._counters and counters:
            self._forget()
            self._counters, self._still_s, self._next_check_s, self._has_answered = counters, 0, 0, False
        elif any(self._counters.values()) and self._is_due() and not self._folder.has("stopped"):
            self._next_check_s = self._still_s + self._process.stall_s
            self._check()

    def _keep_time(self) -> None:
        """Time in which the job was suspended does not count."""
        now = time.monotonic()
        self._still_s, self._looked = self._still_s + min(now - self._looked, 2 * POLL_S), now

    def _is_due(self) -> bool:
        if self._written and self._written[0] == "waiting" and self._written[1] != self._stacks[-1]:
            return True
        if not self._has_answered and self._still_s >= _SETTLED_S and self._folder.has("alarm"):
            self._has_answered, self._written = True, None
            return True
        return self._still_s >= max(self._process.stall_s, self._next_check_s)

    def _check(self) -> None:
        self._process.errors.look_at(self._process.main)
        dump = groups.flight_recorder()
        waited_s = self._waited_s(dump)
        state = "waiting" if waited_s else "busy" if groups.identity() else "left"
        is_stalled = waited_s >= self._process.stall_s - POLL_S
        if waited_s and not is_stalled:
            self._next_check_s = self._still_s + self._process.stall_s - waited_s
        if (state, self._stacks[-1]) != self._written or is_stalled != self._is_stalled:
            self._write(state, [*self._stacks], dump, waited_s)
            self._mark(is_stalled)
            if waited_s and dump and groups.is_of_nccl(dump):
                self._write(state, [*self._stacks], groups.flight_recorder(with_frames=True) or dump, waited_s)

    def _waited_s(self, dump: dict[str, Any] | None) -> float:
        """A rank that computes while a call is pending does not wait for it."""
        if len(set(self._stacks)) > 1 or not self._stacks[-1] or not groups.identity():
            return 0
        file, line, function = self._stacks[-1][-1]
        in_a_call = file.endswith("distributed_c10d.py") and function != "destroy_process_group"
        in_torch = f"{os.sep}torch{os.sep}" in file and f"{os.sep}utils{os.sep}data{os.sep}" not in file
        if dump is None:
            is_counted = function not in ("send", "recv")  # or a stream of them would look like one
            return self._still_s * (is_counted and (in_a_call or (function in _BLOCKS and in_torch)))
        # Under NCCL any line that reads a tensor blocks. Gloo's sends and monitored barriers leave no entry.
        if groups.is_of_nccl(dump):
            return groups.waited_s(dump) or 0
        may_block = in_torch or "wait(" in linecache.getline(file, line)
        return (groups.waited_s(dump) or 0) * may_block or self._still_s * in_a_call

    def _mark(self, is_stalled: bool) -> None:
        if is_stalled != self._is_stalled:
            files.write(self._marker, None) if is_stalled else files.remove(self._marker)
        self._is_stalled = is_stalled

    def _forget(self) -> None:
        if self._written and not self._folder.has("stopped"):
            self._mark(False)
            files.remove(self._path)
        self._written = None

    def finish(self) -> None:
        errors = self._process.errors
        if self.last_stacks:
            self.last_stacks.remove_if_empty()
        # A timeout retires the call, so the record of the wait says more than that of the error.
        has_moved = groups.counters() not in ({}, self._counters)
        if self._folder.has("stopped") or (self._is_stalled and errors.has_failed and not has_moved):
            return
        self._mark(False)
        stack = errors.uncaught[1] if errors.uncaught else errors.exit_stack
        self._write("failed" if errors.has_failed else "left", [stack] if stack else [], None, 0)

    def _write(self, state: str, stacks: list[Stack], dump: dict[str, Any] | None, waited_s: float) -> None:
        errors, loaders, local_rank = self._process.errors, self._process.loaders, os.environ.get("LOCAL_RANK", "")
        workers = ((pid, files.read(self._folder.of_a_worker(pid))) for pid in dict.fromkeys(loaders.worker_pids()))
        process = {
            "pid": os.getpid(),
            "rank": self._rank,
            "local_rank": int(local_rank) if local_rank.isdigit() else None,
            "world_size": self._world_size,
            "started": self._started.isoformat(),
            "torch": groups.torch_version(),
            "state": state,
            "waited_s": round(waited_s, 1),
            "exception": errors.uncaught[0] if errors.uncaught else None,
            "samples": len(stacks),
            "stacks": [described(stack) for stack in [*dict.fromkeys(reversed(stacks))][::-1]],
            "workers": [{"pid": pid, "stack": stack} for pid, stack in workers if stack],
            "groups": groups.members(),
            "flight_recorder": dump,
            "loaders": loaders.passes(),
            "caught": errors.caught(),
        }
        now = datetime.now().isoformat(timespec="seconds")
        document = {"nccl_forensics_record": FORMAT_VERSION, "host": self._folder.host, "time": now}
        files.write(self._path, {**document, "processes": [process]})
        self._written = (state, stacks[-1] if stacks else ())
