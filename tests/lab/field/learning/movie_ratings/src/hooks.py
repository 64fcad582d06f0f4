import torch
import torch.distributed as dist


class Hook:
    master_only = False

    def after_epoch(self, runner):
        pass

    def after_run(self, runner):
        pass


class Printer(Hook):
    master_only = True

    def after_epoch(self, runner):
        print(f"==> epoch {runner.epoch:>2}  rmse {runner.mse**0.5:.4f}", flush=True)


class ExportEmbeddings(Hook):
    master_only = True

    def after_run(self, runner):
        print("==> exporting item vectors", flush=True)
        dist.barrier()
        torch.save(runner.model.module.items.weight, "items.pt")
        print("==> done", flush=True)
