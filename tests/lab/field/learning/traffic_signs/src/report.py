import time

import torch.distributed as dist


class Reporter:
    def __init__(self, path):
        self.path = path

    def scalars(self, step, **values):
        line = f"{time.strftime('%H:%M:%S')} | iter {step:05d} | " + " | ".join(
            f"{k} {v:.4f}" for k, v in values.items()
        )
        print(line, flush=True)

    def confusion(self, step, matrix):
        with open(self.path, "a") as out:
            out.write(f"{step} {matrix.tolist()}\n")
        self.flush()

    def flush(self):
        if dist.is_initialized():
            dist.barrier()
