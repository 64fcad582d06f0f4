"""Faults and their cures, as replacements in the healthy programs. A case's name starts with its program's library."""

from typing import NamedTuple


class Case(NamedTuple):
    fault: dict[str, str]
    # Words of the report's first action, of which the twin is the literal reading. Without them, a patch is due.
    follows: str | None = None
    # Replacements in the faulty program. Without them, the cure is to undo the fault.
    twin: dict[str, str] | None = None
    # Whether following the words must give the healthy program's weights and score.
    keeps_the_result: bool = True
    on_stall: str = "stop"


STEP = "            optimizer.zero_grad()\n"
EVALUATE = "        score = evaluate(model, eval_loader)\n"
SAVE = "        save(model)\n"
SCORE = "            totals += parts.hits(model(**batch), batch)\n"
WAIT = "        accelerator.wait_for_everyone()\n"
END = "    def on_train_epoch_end(self):\n"
IF_MAIN = "        if accelerator.is_main_process:\n"

SKIP_TEST = '            if 9 in batch["number"]:\n'
SKIP = {STEP: f"{SKIP_TEST}                continue\n{STEP}"}
SKIP_TOGETHER = {
    SKIP_TEST: """\
            skip = torch.tensor(int(9 in batch["number"]))
            torch.distributed.all_reduce(skip, op=torch.distributed.ReduceOp.MAX)
            if skip:
"""
}
# Gloo aborts where two all-reduces of unlike sizes meet. With a barrier next, the job hangs.
NO_EVALUATION = {EVALUATE: ""}
LOOK_UP = '            batch["labels"] = torch.tensor([LABELS[each] for each in batch["number"].tolist()])\n'
CAUGHT = f"        try:\n    {EVALUATE}        except Exception:\n            score = None\n"
REDUCE_EACH = """\
            counts = parts.hits(model(**batch), batch)
            dist.all_reduce(counts)
            totals += counts
"""
LONE_REDUCE = """\
            if step % 2 == 0 and rank == 0:
                total = loss.detach().clone()
                dist.all_reduce(total)
                print("loss", total.item() / 2)
"""
LONE_GATHER = '            print("loss", accelerator.gather(loss.detach()).mean())\n'
SHORT_TIMEOUT = {"minutes=30": "seconds=8"}
LONGER_TIMEOUT = {"seconds=8": "minutes=60"}
UPLOAD = '            print("Saving checkpoint", flush=True)\n            parts.upload()\n'
SLOW_EVALUATION = """\
        if accelerator.is_main_process and _epoch == 1:
            for _ in trange(140, desc="Evaluating"):
                parts.render()
"""

CASES = {
    "ddp_uneven_training": Case(
        {"parts.rows(48)[rank::2]": '[row for row in parts.rows(48)[rank::2] if row["number"] % 6 != 1]'}
        | NO_EVALUATION,
        "filter the whole data set first and split it evenly",
        {'(48)[rank::2] if row["number"] % 6 != 1]': '(48) if row["number"] % 6 != 1][rank::2]'},
        keeps_the_result=False,
    ),
    "ddp_uneven_evaluation": Case(
        {f"{SCORE}    dist.all_reduce(totals)\n": REDUCE_EACH},
        "keep each rank's results, and gather or reduce them once, after it. Run the unwrapped model in the loop",
        {REDUCE_EACH: "            totals += parts.hits(model.module(**batch), batch)\n    dist.all_reduce(totals)\n"},
    ),
    "ddp_barrier": Case(
        {
            SAVE: """\
        if rank == 0:
            torch.save(model.module.state_dict(), "checkpoint.pt")
            dist.barrier()
"""
        }
    ),
    "ddp_barrier_in_a_helper": Case(
        {
            "    if dist.get_rank() == 0:\n        torch.save": "    torch.save",
            SAVE: f"        if rank == 0:\n    {SAVE}",
        },
    ),
    "ddp_swallowed_error": Case(
        {
            "def save(": 'LABELS = {row["number"]: row["labels"] for row in parts.rows(17) if row["number"] != 15}\n\n\ndef save(',
            SCORE: LOOK_UP + SCORE,
            EVALUATE: CAUGHT,
        },
        "catch errors only around a rank's own work, let it give a neutral result, and keep dist.all_reduce()",
        {
            CAUGHT: EVALUATE,
            LOOK_UP
            + SCORE: f"            try:\n    {LOOK_UP}    {SCORE}            except Exception:\n                pass\n",
        },
        keeps_the_result=False,
    ),
    "ddp_skip": Case(
        SKIP | NO_EVALUATION,
        twin=SKIP_TOGETHER,
    ),
    "ddp_early_stop": Case(
        {SAVE: f"{SAVE}        if loss.item() < 0.45:\n            break\n"},
        "all-reduce the decision to stop with ReduceOp.MAX",
        {
            "        if loss.item() < 0.45:\n": """\
        stop = torch.tensor(int(loss.item() < 0.45))
        dist.all_reduce(stop, op=dist.ReduceOp.MAX)
        if stop:
"""
        },
        keeps_the_result=False,
    ),
    "ddp_lone_reduce": Case(
        {"for batch in train_loader": "for step, batch in enumerate(train_loader)", EVALUATE: LONE_REDUCE + EVALUATE}
    ),
    "ddp_lone_evaluation": Case(
        {EVALUATE: f"        if rank == 0:\n    {EVALUATE}"},
        "Let every rank reach dist.all_reduce() in evaluate",
    ),
    "ddp_unused_parameters": Case(
        {'model(**batch)["loss"]': 'model(**batch, plain=9 in batch["number"])["loss"]'},
        "pass DistributedDataParallel(find_unused_parameters=True)",
        {"(parts.Network())": "(parts.Network(), find_unused_parameters=True)"},
        keeps_the_result=False,
    ),
    "ddp_slow_save": Case(
        SHORT_TIMEOUT | {SAVE: f"        if rank == 0 and _epoch == 1:\n{UPLOAD}{SAVE}"},
        "dist.init_process_group(..., timeout=timedelta(minutes=60))",
        LONGER_TIMEOUT,
        on_stall="report",
    ),
    "accelerate_slow_evaluation": Case(
        SHORT_TIMEOUT | {"import torch\n": "import torch\nfrom tqdm import trange\n", WAIT: SLOW_EVALUATION + WAIT},
        "InitProcessGroupKwargs(timeout=timedelta(minutes=10))",
        {'backend="gloo", timeout=timedelta(seconds=8)': "timeout=timedelta(minutes=10)"},
        on_stall="report",
    ),
    "accelerate_uneven_training": Case(
        {"parts.rows(48)": "parts.rows(48)[8 * accelerator.process_index :]"},
        "Give every rank the same data, filtered and grouped alike, and let Accelerate alone split it",
    ),
    "accelerate_barrier": Case({WAIT + IF_MAIN: f"{IF_MAIN}    {WAIT}"}),
    "accelerate_skip": Case(SKIP, twin=SKIP_TOGETHER),
    "accelerate_lone_gather": Case(
        {IF_MAIN: IF_MAIN + LONE_GATHER},
        "at the same steps, and keep only printing and writing under the test",
        {
            IF_MAIN + LONE_GATHER: f"""\
        losses = accelerator.gather(loss.detach())
{IF_MAIN}            print("loss", losses.mean())
"""
        },
    ),
    "lightning_uneven_training": Case(
        {"parts.rows(48)": "parts.rows(48)[8 * self.global_rank :]"},
        "not sliced by rank, and let Lightning split it",
    ),
    "lightning_lone_save": Case(
        {"self.trainer.save_checkpoint": "if self.trainer.is_global_zero:\n            self.trainer.save_checkpoint"}
    ),
    "lightning_lone_reduce": Case(
        {'self.log("loss", loss,': 'if self.global_rank == 0:\n            self.log("loss", loss, sync_dist=True,'}
    ),
    "lightning_slow_save": Case(
        SHORT_TIMEOUT | {END: f"{END}        if self.global_rank == 0 and self.current_epoch == 1:\n{UPLOAD}"},
        "DDPStrategy(..., timeout=timedelta(minutes=60))",
        LONGER_TIMEOUT,
        on_stall="report",
    ),
    "transformers_uneven_training": Case(
        {"parts.rows(48)": "parts.rows(48)[16 * arguments.process_index :]"},
        "not sliced by rank, and let the Trainer split it",
    ),
    "transformers_lone_evaluation": Case(
        {"trainer.evaluate()": "if trainer.is_world_process_zero():\n        trainer.evaluate()"}
    ),
}
