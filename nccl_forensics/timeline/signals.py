"""Signals, by the names and exit codes that launchers give them."""

from ..events import Exit

_SIGNALS = {
    "SIGHUP": 1, "Hangup": 1, "SIGINT": 2, "Interrupt": 2, "SIGILL": 4, "Illegal instruction": 4, "SIGABRT": 6,
    "Aborted": 6, "SIGBUS": 7, "Bus error": 7, "SIGFPE": 8, "Floating point exception": 8, "SIGKILL": 9, "Killed": 9,
    "SIGSEGV": 11, "Segmentation fault": 11, "SIGTERM": 15, "Terminated": 15,
}  # fmt: skip


def signal_number(name: str | None) -> int | None:
    return None if name is None else int(name) if name.isdigit() else _SIGNALS.get(name)


def signal_name(number: int) -> str:
    return next((name for name, each in _SIGNALS.items() if each == number), f"signal {number}")


def fatal_signal(exit: Exit | None) -> int | None:
    if exit is None:
        return None
    return -exit.exit_code if exit.exit_code is not None and exit.exit_code < 0 else signal_number(exit.signal)
