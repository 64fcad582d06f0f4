"""The table of library calls, against the collectives that the installed libraries make on two Gloo ranks."""

import ast
import functools
import inspect
import json
from fnmatch import fnmatch
from pathlib import Path

import pytest

from nccl_forensics.hazards.library import collectives
from nccl_forensics.hazards.library.collectives import (
    ALLREDUCE,
    ALONE,
    BROADCASTS_STATE,
    BUFFERS,
    GATHERS_STATE,
    NAMES_CHECKPOINTS,
    SHARDED,
    SYNCS_ON_STEP,
    Entry,
)
from nccl_forensics.hazards.library.objects import MAKERS
from tests.lab.runs import run_to_end

# By library, then by the part of the table and the traits that hold. Each line is a probe, whose last statement is
# measured. They run in this order, on the objects in probe.py. A call that has no row must make no collective.
# ALONE also stands for no_sync().
CODE = {
    "torch": {
        ("torch.distributed",): """
            dist.barrier()
            dist.monitored_barrier()
            dist.all_reduce(x)
            dist.all_reduce_coalesced(pair())
            dist.reduce(x, 0)
            dist.broadcast(x, 0)
            dist.broadcast_object_list([1])
            dist.all_gather(pair(), x)
            dist.all_gather_coalesced([[each] for each in pair()], [x])
            dist.all_gather_object([0, 0], 1)
            dist.all_gather_into_tensor(torch.ones(4, 2), x)
            dist.all_gather_single(torch.ones(4, 2), x)
            dist.gather(x, on_first(pair()))
            dist.gather_object(1, on_first([0, 0]))
            dist.scatter(x, on_first(pair()))
            dist.scatter_object_list([0], [1, 2])
            dist.reduce_scatter(x, pair())
            dist.reduce_scatter_tensor(x, torch.ones(4, 2))
            dist.reduce_scatter_single(x, torch.ones(4, 2))
            dist.all_to_all(pair(), pair())
            dist.all_to_all_single(x.clone(), x)
            dist.get_world_size()""",
        ("torch.distributed.checkpoint",): """
            dcp.save({"x": x}, checkpoint_id="all")
            dcp.save({"x": x}, checkpoint_id="apart", use_collectives=False)
            dcp.save({"x": x}, checkpoint_id=own, no_dist=True)
            dcp.load({"x": x}, checkpoint_id="all")
            dcp.load({"x": x}, checkpoint_id=own, no_dist=True)
            dcp.async_save({"x": x}, checkpoint_id="all").result()
            dcp.async_save({"x": x}, checkpoint_id=own, no_dist=True).result()
            dcp.save_state_dict({"x": x}, dcp.FileSystemWriter("all"))
            dcp.save_state_dict({"x": x}, dcp.FileSystemWriter(own), no_dist=True)
            dcp.load_state_dict({"x": x}, dcp.FileSystemReader("all"))
            dcp.load_state_dict({"x": x}, dcp.FileSystemReader(own), no_dist=True)
            weights = states.get_model_state_dict(ddp, options=full)
            moments = states.get_optimizer_state_dict(ddp, ddp_optimizer, options=full)
            states.get_state_dict(ddp, ddp_optimizer, options=full)
            states.set_model_state_dict(ddp, dict(weights))
            states.set_optimizer_state_dict(ddp, ddp_optimizer, moments)
            states.set_state_dict(ddp, ddp_optimizer, model_state_dict=weights, optim_state_dict=moments)""",
        ("torch.distributed.checkpoint", SHARDED): """
            weights = states.get_model_state_dict(sharded)
            moments = states.get_optimizer_state_dict(sharded, sharded_optimizer)
            states.get_state_dict(sharded, sharded_optimizer)
            states.set_model_state_dict(sharded, weights)
            states.set_optimizer_state_dict(sharded, sharded_optimizer, moments)
            states.set_state_dict(sharded, sharded_optimizer, model_state_dict=weights, optim_state_dict=moments)""",
        ("torch.distributed.checkpoint", SHARDED, GATHERS_STATE): """
            weights = states.get_model_state_dict(sharded, options=full)
            moments = states.get_optimizer_state_dict(sharded, sharded_optimizer, options=full)
            states.get_state_dict(sharded, sharded_optimizer, options=full)""",
        ("torch.distributed.checkpoint", BROADCASTS_STATE): """
            states.set_model_state_dict(sharded, dict(weights), options=from_first)
            states.set_model_state_dict(net(), dict(weights), options=from_first)
            states.set_optimizer_state_dict(sharded, sharded_optimizer, moments, options=from_first)
            states.set_state_dict(sharded, sharded_optimizer, model_state_dict=weights, optim_state_dict=moments, options=from_first)""",
        ("torch.distributed.fsdp",): """
            with FullyShardedDataParallel.summon_full_params(flat): pass
            FullyShardedDataParallel.optim_state_dict(flat, flat_optimizer)
            FullyShardedDataParallel.full_optim_state_dict(flat, flat_optimizer)""",
        ("torch.distributed.tensor",): """
            tensor.distribute_tensor(x, mesh, [tensor.Shard(0)])
            tensor.distribute_tensor(x, mesh, [tensor.Replicate()])""",
        ("any",): """
            copies.full_tensor()
            copies.redistribute(mesh, [tensor.Shard(0)])
            shards.to_local()""",
        ("any", SHARDED): """
            shards.full_tensor()
            shards.redistribute(mesh, [tensor.Replicate()])""",
        ("makers",): """
            nn.parallel.DistributedDataParallel(net())
            dist.fsdp.FullyShardedDataParallel(net(), device_id=torch.device("cpu"))
            dist.fsdp.fully_shard(net(), mesh=mesh)
            dist.optim.ZeroRedundancyOptimizer(net().parameters(), torch.optim.Adam)""",
        # DDP agrees on its buckets in the forward pass after the first backward one, so each pass gets a new model.
        ("ddp",): """
            model = DDP(net()); model(x)
            model = DDP(net()); model(x).sum().backward()
            model = DDP(net(buffers=True)); model.state_dict()""",
        ("ddp", ALONE): "model = DDP(net()); stack.enter_context(model.no_sync()); model(x).sum().backward()",
        ("ddp", BUFFERS): "model = DDP(net(buffers=True)); model(x)",
        ("sync_batch_norm",): "norm = nn.SyncBatchNorm(2).eval(); norm(x)",
        ("fsdp", SHARDED): """
            flat.state_dict()
            flat.clip_grad_norm_(1)
            flat(x)""",
        ("fsdp2", SHARDED): """
            sharded.state_dict()
            sharded.unshard()
            sharded.reshard()
            sharded(x)""",
        ("zero_optimizer",): """
            zero.step()
            zero.consolidate_state_dict()
            zero.zero_grad()""",
    },
    "accelerate": {
        ("accelerate.utils",): """
            utils.wait_for_everyone()
            utils.gather(x)
            utils.gather_object([1])
            utils.pad_across_processes(x)
            utils.reduce(x)
            utils.broadcast(x)
            utils.broadcast_object_list([1])""",
        ("accelerator",): """
            accelerator.wait_for_everyone()
            accelerator.gather(x)
            accelerator.gather_for_metrics(x)
            accelerator.pad_across_processes(x)
            accelerator.reduce(x)
            accelerator.set_trigger()
            accelerator.check_trigger()
            with accelerator.main_process_first(): pass
            with accelerator.local_main_process_first(): pass
            with accelerator.split_between_processes([1, 2, 3], apply_padding=True): pass
            accelerator.save_state("state")
            accelerator.load_state("state")
            accelerator.save_model(model, "model")
            accelerator.get_state_dict(model)
            trained(model); accelerator.clip_grad_norm_(model.parameters(), 1)
            accelerator.save(x, "x.pt")
            accelerator.print(x)
            accelerator.log({"loss": 1})
            accelerator.unwrap_model(model)
            model = accelerator.prepare(net())
            loss = model(x).sum(); accelerator.backward(loss)
            with accelerator.split_between_processes(torch.ones(3), apply_padding=True): pass""",
        ("accelerator", ALONE): "model = accelerator.prepare(net()); stack.enter_context(accelerator.no_sync(model)); accelerator.backward(model(x).sum())",
        ("accelerator", NAMES_CHECKPOINTS): "naming.save_state()",
        ("accelerator", SHARDED): "model, _ = trained(fsdp2(net())); accelerator.clip_grad_norm_(model.parameters(), 1)",
        ("any",): """
            logger.debug("a", in_order=True)
            logger.info("a", in_order=True)
            logger.warning("a", in_order=True)
            logger.error("a", in_order=True)
            logger.critical("a", in_order=True)
            logger.info("a", main_process_only=False)""",
    },
    "lightning": {
        ("lightning_module",): """
            module.all_gather(x)
            module.log("a", 1.0)
            module.log("b", 1.0, sync_dist=True)
            module.log("c", 1.0, sync_dist=True, rank_zero_only=True)
            module.log_dict({"d": 1.0})
            module.log_dict({"e": 1.0}, sync_dist=True)
            module.log_dict({"f": 1.0}, sync_dist=True, rank_zero_only=True)
            module.print(x)""",
        ("lightning_trainer",): """
            trainer.fit_loop.max_epochs += 1; trainer.fit(module, loader)
            trainer.validate(module, loader)
            trainer.test(module, loader)
            trainer.predict(module, loader)
            trainer.save_checkpoint("trainer.ckpt")
            trainer.log_dir
            trainer.callback_metrics""",
        ("lightning_trainer", ALONE): "alone.test(Module(), loader)",
        ("strategy",): """
            trainer.strategy.barrier()
            trainer.strategy.all_gather(x)
            trainer.strategy.reduce(x)
            trainer.strategy.broadcast(1)
            trainer.strategy.reduce_boolean_decision(True)
            fabric.strategy.all_reduce(x)""",
        ("fabric",): """
            fabric.barrier()
            fabric.all_gather(x)
            fabric.all_reduce(x)
            fabric.broadcast(1)
            fabric.save("fabric.ckpt", {"x": x})
            fabric.load("fabric.ckpt")
            with fabric.rank_zero_first(): pass
            fabric.setup(net())
            fabric.print(x)
            fabric.log("a", 1.0)""",
    },
    "transformers": {
        ("hf_trainer",): """
            trainer.train()
            trainer.evaluate()
            trainer.predict(data)
            trainer.save_model()
            trainer.save_state()
            trainer.log({"loss": 1.0})""",
        ("hf_arguments",): "with arguments.main_process_first(): pass",
        ("any",): """
            model = gpt(); model.generate(tokens, max_new_tokens=1)
            model.generate(tokens, max_new_tokens=1, synced_gpus=True)
            model.save_pretrained(own)""",
        ("fsdp2", SHARDED): "model = fsdp2(gpt()); model.generate(tokens, max_new_tokens=1)",
        # The outermost unit's parameters are flat until something gathers them, and generate() does not.
        ("fsdp", SHARDED): "model = fsdp1(gpt()); stack.enter_context(model.summon_full_params(model)); model.generate(tokens, max_new_tokens=1)",
    },
    "torchmetrics": {
        ("metric",): """
            metric = MeanSquaredError(); metric(x, x)
            metric.update(x, x)
            metric.compute()
            metric.reset()""",
        ("metric", SYNCS_ON_STEP): "metric = MeanSquaredError(dist_sync_on_step=True); metric(x, x)",
        ("metric", ALONE): "metric = MeanSquaredError(sync_on_compute=False); metric.update(x, x); metric.compute()",
        ("metric", ALONE, SYNCS_ON_STEP): "metric = MeanSquaredError(sync_on_compute=False, dist_sync_on_step=True); metric(x, x)",
    },
}  # fmt: skip

# Patterns of rows.
NOT_PROBED = {
    "deepspeed.*": "the lab does not install DeepSpeed",
    "engine.*": "the lab does not install DeepSpeed",
    "megatron.*": "the lab does not install Megatron",
    "ray.*": "the lab does not install Ray",
    "timm.*": "the lab does not install timm, which needs a torchvision built for the same torch",
    "torch.distributed.new_group": "the ranks meet in the store, where there is no collective to count",
    "torch.distributed.init_device_mesh": "it calls new_group",
    "torch.distributed.split_group": "it needs a GPU",
    "ddp.generate": "only what Accelerate prepares under FSDP or ZeRO-3 has it, and that needs a GPU",
    "*trainer.push_to_hub": "it uploads",
}
# Patterns of probes on which the table is wrong, and no entry could be right.
NOT_EXPRESSIBLE = {
    "copies.full_tensor()": "the checker cannot see placements, and code that calls this expects shards",
    "*.split_between_processes(torch.*": "only tensors are padded by a gather, and a row would hide that it splits",
    "*(sync_on_compute=False, dist_sync_on_step=True)*": "ALONE silences the whole metric, and not just compute()",
}

TABLES = [*collectives.FUNCTIONS.items(), *collectives.METHODS.items(), *collectives.PROPERTIES.items()]
TABLES += [
    ("any", collectives.ANY_OBJECT),
    *((kind, {"__call__": entry}) for kind, entry in collectives.FORWARD.items()),
]
ROWS = {f"{table}.{name}": entry for table, rows in TABLES for name, entry in rows.items()}
# What flow/libraries.py knows without an entry. Of the wrappers, FSDP and FSDP2 cut parameters up where they are.
ROWS |= {
    f"makers.{name}": Entry(None)
    for name, maker in MAKERS["torch"].items()
    if maker.wraps and SHARDED not in maker.traits
}
ROWS |= dict.fromkeys(("accelerator.prepare", "fabric.setup"), Entry(None))
ROWS |= dict.fromkeys(("ddp.backward", "accelerator.backward"), Entry(ALLREDUCE))


class Probe:
    def __init__(self, library, table, traits, code):
        self.library, self.table, self.traits, self.code = library, table, set(traits), code
        last = ast.parse(code.removesuffix(".result()")).body[-1]
        node = last.items[0].context_expr if isinstance(last, ast.With) else last.value
        self.keywords = {each.arg for each in getattr(node, "keywords", ()) if ast.unparse(each.value) == "True"}
        name = getattr(getattr(node, "func", node), "attr", "__call__")
        # The rows that the checker falls back on, when it cannot tell the kind of object, have to hold too.
        own, fallbacks = f"{table}.{name}", [f"trainer.{name}"] if table.endswith("_trainer") else []
        if own not in ROWS or ROWS[own] == ROWS.get(f"any.{name}"):
            fallbacks.append(f"any.{name}")
        self.rows = {own, *fallbacks} & ROWS.keys()

    def surely_communicates(self, entry):
        is_asked_for = entry.only_with in {None, *self.keywords} and entry.unless not in self.keywords
        return (
            is_asked_for and ALONE not in self.traits and (not entry.needs or not self.traits.isdisjoint(entry.needs))
        )


PROBES = [
    Probe(library, table, traits, line.strip())
    for library, groups in CODE.items()
    for (table, *traits), lines in groups.items()
    for line in lines.strip().splitlines()
]


def kind_of(operator):
    """The table's name for an operator such as c10d::_reduce_scatter_base_."""
    kinds = (
        "REDUCE_SCATTER",
        "ALLREDUCE",
        "ALLGATHER",
        "ALLTOALL",
        "REDUCE",
        "GATHER",
        "SCATTER",
        "BROADCAST",
        "BARRIER",
    )
    return next((kind for kind in kinds if kind in operator.upper()), operator)


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    @functools.cache
    def launch(library):
        folder = tmp_path_factory.mktemp(library)
        (folder / "probes.json").write_text(
            json.dumps([(each.table, each.code) for each in PROBES if each.library == library])
        )
        env = {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
        return run_to_end(f"probe.py {library}", folder, env, ranks=2, jobs=Path(__file__).parent), folder

    def on_each_rank(probe):
        pytest.importorskip(probe.library)
        status, folder = launch(probe.library)
        # Not assertions, which an expected failure would swallow.
        if status != 0:
            pytest.fail((folder / "logs/job.log").read_text()[-3000:])
        made = [json.loads((folder / f"made{rank}.json").read_text())[probe.code] for rank in (0, 1)]
        if tracebacks := [each for each in made if isinstance(each, str)]:
            pytest.fail(tracebacks[0])
        return made

    return on_each_rank


def case(probe):
    reasons = [reason for pattern, reason in NOT_EXPRESSIBLE.items() if fnmatch(probe.code, pattern)]
    marks = [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True) for reason in reasons]
    return pytest.param(probe, id=probe.code, marks=marks)


@pytest.mark.parametrize("probe", [case(probe) for probe in PROBES])
def test_a_call_communicates_when_the_table_is_sure_of_it(probe, measured):
    for operators in measured(probe):
        assert probe.rows or not operators, "the table lacks this call"
        for row in probe.rows:
            assert bool(operators) == probe.surely_communicates(ROWS[row]), (row, operators)
            assert not operators or ROWS[row].op in {None, *map(kind_of, operators)}, (row, operators)


def test_each_row_is_probed_or_has_a_reason():
    left = ROWS.keys() - {row for probe in PROBES for row in probe.rows}
    assert left == {row for row in ROWS for pattern in NOT_PROBED if fnmatch(row, pattern)}


def test_no_two_probes_share_a_measurement():
    assert len({probe.code for probe in PROBES}) == len(PROBES)


def test_the_group_is_where_the_table_looks_for_it():
    dist = pytest.importorskip("torch.distributed")
    positions = {
        name: entry.group_at
        for name, entry in collectives.FUNCTIONS["torch.distributed"].items()
        if entry.group_at is not None
    }
    assert positions == {
        name: list(inspect.signature(getattr(dist, name)).parameters).index("group") for name in positions
    }
