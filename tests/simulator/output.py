"""What the training script itself writes: lines through its logger, and tqdm's bars."""

from tests.simulator.engine import Say
from tests.simulator.messages import wall_clock

REDRAW_SECONDS = 0.1
BLOCKS = " ▏▎▍▌▋▊▉"


def writes(spec, said):
    """One process's writes, as (moment, text, end)."""
    opened = drawn = width = 0
    for moment, action in said:
        if isinstance(action, Say):
            yield moment, _logged(spec, moment, action), "\n"
            continue
        if not action.done and not action.closes:
            opened, width = moment, 0
        elif not action.closes and moment - drawn < REDRAW_SECONDS:
            continue
        bar = _bar(action, moment - opened)
        yield moment, f"\r{bar:{width}}", "\n" if action.closes else ""
        drawn, width = moment, len(bar)


def _logged(spec, moment, say):
    clock = f"{wall_clock(moment, '%Y-%m-%d %H:%M:%S')},{int(moment % 1 * 1000):03} " if spec.clocks else ""
    return f"{clock}{say.text}\n{say.traceback}" if say.traceback else clock + say.text


def _bar(tick, elapsed):
    full, part = divmod(80 * tick.done // tick.total, 8)
    blocks = ("█" * full + BLOCKS[part]).ljust(10)[:10]
    left, pace = "?", f"?{tick.unit}/s"
    if tick.done:
        each = elapsed / tick.done
        left = wall_clock(each * (tick.total - tick.done), "%M:%S")
        pace = f"{each:5.2f}s/{tick.unit}" if each > 1 else f"{1 / each:5.2f}{tick.unit}/s"
    counts = f"{tick.done}/{tick.total} [{wall_clock(elapsed, '%M:%S')}<{left}, {pace}]"
    return f"{tick.label}: {100 * tick.done / tick.total:3.0f}%|{blocks}| {counts}"
