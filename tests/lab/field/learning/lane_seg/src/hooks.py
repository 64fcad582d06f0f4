import functools

import torch.distributed as dist


def master_only(func):
    @functools.wraps(func)
    def wrapper(*args, **kwargs):
        return func(*args, **kwargs) if dist.get_rank() == 0 else None

    return wrapper


def reduce_mean(tensor):
    tensor = tensor.detach() / dist.get_world_size()
    dist.all_reduce(tensor)
    return tensor


class OptimizerHook:
    def after_train_iter(self, runner):
        runner.optimizer.zero_grad()
        sum(runner.outputs.values()).backward()
        runner.optimizer.step()


class LoggerHook:
    def __init__(self, interval):
        self.interval = interval

    @master_only
    def after_train_iter(self, runner):
        if (runner.iter + 1) % self.interval == 0:
            items = ", ".join(f"{k}: {reduce_mean(v):.4f}" for k, v in runner.outputs.items())
            runner.logger.info("Iter [%d/%d]\t%s", runner.iter + 1, runner.max_iters, items)
