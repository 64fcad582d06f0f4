import contextlib
import sys
import time

import torch.distributed as dist


class RunLogger:
    def __init__(self, service):
        self.service = service

    def info(self, msg, **fields):
        extras = " ".join(f"{key}={value}" for key, value in fields.items())
        sys.stderr.write(
            f'time={time.strftime("%FT%T")} level=info svc={self.service} replica={dist.get_rank()} msg="{msg}" {extras}\n'
        )

    @contextlib.contextmanager
    def span(self, name):
        start = time.perf_counter()
        yield
        dist.barrier()
        self.info("span closed", name=name, ms=round(1000 * (time.perf_counter() - start)))
