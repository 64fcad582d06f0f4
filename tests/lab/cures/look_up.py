"""`look_up.py LIBRARY NAME...` prints, as JSON, the names that neither the installed library nor torch has.

A name is `a.b`, `a.b(keyword)`, a bare argument or attribute, or one of torchrun's options.
"""

import inspect
import json
import pkgutil
import re
import sys
from datetime import timedelta

# Where a reader would look for a name, and what the advice's variables stand for.
SCOPES = {
    "torch": """datetime torch.distributed torch.distributed.algorithms torch.nn.parallel torch.utils.data
        torch.nn.parallel:DistributedDataParallel torch.utils.checkpoint:checkpoint""",
    "accelerate": "accelerate accelerate:Accelerator accelerate:DataLoaderConfiguration",
    "lightning": """lightning lightning:Trainer lightning:LightningModule lightning:LightningModule.log
        lightning.pytorch.strategies lightning.pytorch.utilities""",
    "transformers": "transformers transformers:TrainingArguments transformers.trainer_pt_utils:AcceleratorConfig",
    "deepspeed": "deepspeed.utils",
    "ray": "ray.train.torch",
    "megatron": "megatron.training.checkpointing",
}
VARIABLES = {
    "torch": "torch",
    "deepspeed": "deepspeed",
    "dist": "torch.distributed",
    "model": "torch.nn.parallel:DistributedDataParallel",
    "accelerator": "accelerate:Accelerator",
    "engine": "deepspeed:DeepSpeedEngine",
    "trainer": "{library}:Trainer",
}


def parameters(owner):
    if owner is timedelta:  # which has no signature, but lists them in its docstring
        return re.findall(r"(\w+)=0", owner.__doc__)
    return inspect.signature(owner).parameters if callable(owner) else {}


def member(owner, name):
    if hasattr(owner, name):
        return getattr(owner, name)
    if inspect.isclass(owner) and re.search(rf"self\.{name} = ", inspect.getsource(owner)):
        return name
    raise AttributeError(name)


def is_within(owner, path, keyword):
    try:
        for name in path:
            owner = member(owner, name)
    except AttributeError:
        return False
    return not keyword or keyword in parameters(owner)


def exists(library, name):
    if name.startswith("--"):
        sources = {"torch": ["torch.distributed.run"], "megatron": ["megatron.training.arguments"]}[library]
        return any(name in re.findall(r"--[\w-]+", inspect.getsource(pkgutil.resolve_name(each))) for each in sources)
    dotted, _, keyword = name.rstrip(")").partition("(")
    head, *rest = dotted.split(".")
    if head in VARIABLES:
        return is_within(pkgutil.resolve_name(VARIABLES[head].format(library=library)), rest, keyword)
    if library == "lightning" and name in pkgutil.resolve_name("lightning.pytorch.strategies:StrategyRegistry"):
        return True
    owners = map(pkgutil.resolve_name, f"{SCOPES[library]} {SCOPES['torch']}".split())
    return any(is_within(owner, [head, *rest], keyword) or name in parameters(owner) for owner in owners)


if __name__ == "__main__":
    print(json.dumps([name for name in sys.argv[2:] if not exists(sys.argv[1], name)]))
