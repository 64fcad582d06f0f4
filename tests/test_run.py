"""`nccl-forensics run` around real processes, with the stand-in for torch in fake_torch/."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import termios
import textwrap
import threading
import time
import uuid

import psutil
import pytest

from nccl_forensics.live.recording import Recording
from tests.conftest import ROOT

PATIENCE_S = 90
SAID = "nccl-forensics: "
PRELUDE = """\
import os, signal, subprocess, sys, time
def tell(name, text=""):
    with open(name + ".new", "w") as file: file.write(str(text))
    os.rename(name + ".new", name)
def wait_for(name):
    while not os.path.exists(name): time.sleep(0.02)
"""
AS_A_RANK = """\
import torch, torch.distributed as dist
dist.init_process_group()
rank, recording = dist.get_rank(), os.environ["NCCL_FORENSICS_RECORDING"]
def wait_to_be_watched():
    wait_for(f"{recording}/attempt_0/stacks_rank{rank}.txt")
    time.sleep(0.1)
dist.barrier()
"""
LAUNCHER = """\
import os, subprocess, sys
ranks = [subprocess.Popen([sys.executable, "job.py"], env={**os.environ, "RANK": r, "WORLD_SIZE": "2"}) for r in sys.argv[1:]]
sys.exit(max([rank.wait() for rank in ranks]))
"""
ALONE, TWO_RANKS = (sys.executable, "job.py"), (sys.executable, "launch.py", "0", "1")
REPORT, STOP = ("--stall", "2"), ("--stall", "2", "--on-stall", "stop")
# A read of a named pipe stands on one line, as a stuck rank does.
LAGS = """
    if rank == 1:
        os.mkfifo("gate")
        open("gate").read()
    dist.all_reduce()
    dist.synchronize()
    print("done")
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Reader(threading.Thread):
    def __init__(self, stream):
        super().__init__(daemon=True)
        self.stream, self.data = stream, b""
        self.start()

    def run(self):
        with contextlib.suppress(OSError), self.stream or contextlib.nullcontext():
            while self.stream and (chunk := self.stream.read(2**16)):
                self.data += chunk

    @property
    def text(self):
        return self.data.decode(errors="replace")


class Wrapper:
    def __init__(self, process):
        self.process, self.pid = process, process.pid
        self.out, self.err = Reader(process.stdout), Reader(process.stderr)

    def end(self):
        status = self.process.wait(PATIENCE_S)
        self.out.join(PATIENCE_S)
        self.err.join(PATIENCE_S)
        return status


class Bench:
    """A job's folder, and the wrappers that are started in it."""

    def __init__(self, root):
        self.root, self.folder, self.output = root, root / "job", root / "out"
        self.recording, self.wrappers, self._mark = self.output / "recording_001", [], uuid.uuid4().hex
        self.folder.mkdir()
        (root / "site-packages").symlink_to(ROOT / "tests" / "fake_torch")  # by that name it is not the user's code
        (self.folder / "launch.py").write_text(LAUNCHER)

    def write(self, body, as_a_rank=False):
        (self.folder / "job.py").write_text(PRELUDE + AS_A_RANK * as_a_rank + textwrap.dedent(body))

    def start(self, *options, command=ALONE, shell=None, env=(), **streams):
        """`shell` is a line of sh in which "$@" is the wrapper."""
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join([str(self.root / "site-packages"), str(ROOT)]),
            "PYTHONUNBUFFERED": "1",
            "FAKE_STORE": str(self.root),
            "BENCH": self._mark,
            **dict(env),
        }
        arguments = [sys.executable, "-m", "nccl_forensics", "run", "--output", self.output, *options, "--", *command]
        process = subprocess.Popen(
            ["sh", "-c", shell, "sh", *arguments] if shell else arguments,
            cwd=self.folder,
            env=environment,
            start_new_session=True,
            bufsize=0,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )
        self.wrappers.append(Wrapper(process))
        return self.wrappers[-1]

    def run(self, body, *options, **keywords):
        self.write(body)
        return self.start(*options, **keywords)

    def tell(self, name):
        (self.folder / name).touch()

    def told(self, name):
        until((self.folder / name).exists)
        return (self.folder / name).read_text()

    def open_the_gate(self):
        until((self.folder / "gate").exists)
        os.close(os.open(self.folder / "gate", os.O_WRONLY | os.O_NONBLOCK))

    def line_of(self, text):
        lines = (self.folder / "job.py").read_text().splitlines()
        return f"job.py:{max(number for number, line in enumerate(lines, 1) if text in line)}"

    def record(self, rank):
        return json.loads((self.recording / "attempt_0" / f"record_rank{rank}.json").read_text())["processes"][0]

    def copy(self):
        return b"".join(path.read_bytes() for path in self.recording.glob("output_*.log"))

    def clean_up(self):
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("BENCH") == self._mark:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        for wrapper in self.wrappers:
            wrapper.process.wait()


@pytest.fixture(scope="module", autouse=True)
def default_signals():
    """A shell starts a background command, as CI may start these tests, with Ctrl-C ignored. Jobs would inherit that."""
    ignored = [n for n in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    yield
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)


@pytest.fixture
def bench(tmp_path):
    made = Bench(tmp_path)
    yield made
    made.clean_up()


def begun(body, *options, commands=(TWO_RANKS,), **keywords):
    """Gives a test its `job`. A stall is seconds of doing nothing, so all of these are begun together."""

    def begin(bench):
        bench.write(body, as_a_rank=True)
        for command in commands:
            bench.start(*options, command=command, **keywords)

    def mark(test):
        test.begin = begin
        return test

    return mark


@pytest.fixture(scope="module")
def begun_jobs(request, tmp_path_factory):
    tests = [item.function for item in request.session.items if hasattr(getattr(item, "function", None), "begin")]
    benches = {test: Bench(tmp_path_factory.mktemp("begun")) for test in tests}
    try:
        for test, bench in benches.items():
            test.begin(bench)
            until(bench.output.exists)  # so that they do not starve one another as they start
        yield benches
    finally:
        for bench in benches.values():
            bench.clean_up()


@pytest.fixture
def job(request, begun_jobs):
    return begun_jobs[request.function]


# What passes through


def test_input_and_output_pass_unchanged_and_are_copied(bench):
    data = bytes(range(256)) * 4096
    (bench.root / "input").write_bytes(data)
    with open(bench.root / "input", "rb") as file:
        wrapper = bench.run("sys.stdout.buffer.write(sys.stdin.buffer.read())", stdin=file)
    assert wrapper.end() == 0
    assert (wrapper.out.data, wrapper.err.data, bench.copy()) == (data, b"", data)


def test_two_streams_to_one_place_keep_their_order(bench):
    wrapper = bench.run("for n in range(500): os.write(1 + n % 2, b'%d ' % n)", stderr=subprocess.STDOUT)
    assert wrapper.end() == 0
    assert wrapper.out.text.split() == [str(n) for n in range(500)]


@pytest.mark.parametrize(("end", "status"), [("exit 7", 7), ("kill -KILL $$", 137), ("kill -INT $$", -signal.SIGINT)])
def test_the_exit_status_is_the_jobs(bench, end, status):
    wrapper = bench.start(command=["sh", "-c", f"echo out; echo err >&2; {end}"])
    assert wrapper.end() == status
    assert wrapper.out.text == "out\n"
    assert wrapper.err.text.startswith(f"err\n{SAID}the job ended with status")


@pytest.mark.parametrize(("program", "status"), [("no-such-launcher", 127), ("./launch.py", 126)])
def test_a_command_that_cannot_run(bench, program, status):
    wrapper = bench.start(command=[program])
    assert wrapper.end() == status
    assert wrapper.err.text.startswith(f"{SAID}{program}: ")
    assert wrapper.err.text.count("\n") == 1


NOTES_SIGNALS = """
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGALRM"):
        signal.signal(getattr(signal, name), lambda *_: None)
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit())
    signal.set_wakeup_fd(os.open("signals", os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK))
    tell("ready")
    wait_for("never")
"""


def signals_got(bench, wrapper):
    """The wrapper keeps their order, so any second one would come before the one that ends the job."""
    os.kill(wrapper.pid, signal.SIGUSR2)
    assert wrapper.end() == 0
    return list((bench.folder / "signals").read_bytes().replace(bytes([signal.SIGUSR2]), b""))


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("before", ["", "os.close(1); os.close(2)", "os.setpgid(0, 0)"])
def test_a_signal_reaches_the_job_once(bench, send, before):
    wrapper = bench.run(before + textwrap.dedent(NOTES_SIGNALS))
    bench.told("ready")
    numbers = [signal.SIGINT, signal.SIGUSR1, signal.SIGALRM, signal.SIGTERM]
    for number in numbers:
        send(wrapper.pid, number)
    until(lambda: (bench.folder / "signals").stat().st_size >= len(numbers))
    assert sorted(signals_got(bench, wrapper)) == sorted(numbers)


def test_a_job_that_is_told_to_end_gets_no_report(bench):
    wrapper = bench.run("tell('ready'); wait_for('never')")
    bench.told("ready")
    os.kill(wrapper.pid, signal.SIGTERM)
    assert (wrapper.end(), wrapper.err.text) == (143, "")


def test_under_nohup_a_hangup_is_ignored(bench):
    wrapper = bench.run("tell('ready'); wait_for('go'); print('done')", shell='exec nohup "$@"')
    bench.told("ready")
    os.killpg(wrapper.pid, signal.SIGHUP)
    bench.tell("go")
    assert (wrapper.end(), wrapper.out.text) == (0, "done\n")


@pytest.fixture
def terminal(bench):
    """Starts a job on a terminal of 31 rows and 97 columns. Gives its wrapper, the keyboard and the screen."""

    def start(body):
        ours, theirs = os.openpty()
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
        # A session's leader gets as its own the first terminal that it opens.
        wrapper = bench.run(body, shell=f'exec "$@" <>{os.ttyname(theirs)} >&0 2>&0', stdin=theirs)
        os.close(theirs)
        return wrapper, ours, Reader(open(ours, "rb", buffering=0))

    return start


def test_on_a_terminal_the_job_has_one_of_the_same_size(bench, terminal):
    wrapper, keyboard, screen = terminal(r"""
        tell("first", [(os.isatty(n), *os.get_terminal_size(n)) for n in range(3)])
        while os.get_terminal_size(1) != (120, 40): time.sleep(0.02)
        tell("typed", input())
        os.write(2, b"\r 50%\r\x1b[1m100%\x1b[0m\t\xff\n")
    """)
    assert bench.told("first") == str([(True, 97, 31)] * 3)
    fcntl.ioctl(keyboard, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    os.write(keyboard, b"yes\n")
    assert (bench.told("typed"), wrapper.end()) == ("yes", 0)
    screen.join(PATIENCE_S)
    assert screen.data == b"yes\r\n\r 50%\r\x1b[1m100%\x1b[0m\t\xff\r\n"


def test_ctrl_c_reaches_the_job_once(bench, terminal):
    wrapper, keyboard, _ = terminal(NOTES_SIGNALS)
    bench.told("ready")
    os.write(keyboard, b"\x03")
    until(lambda: (bench.folder / "signals").stat().st_size)
    assert signals_got(bench, wrapper) == [signal.SIGINT]


def test_a_closed_pipe_ends_the_job_as_it_would_have(bench):
    source, sink = os.pipe()
    wrapper = bench.start(command=["yes"], stdout=sink, stderr=sink, env={"PYTHONUNBUFFERED": ""})
    os.close(sink)
    assert os.read(source, 2) == b"y\n"
    os.close(source)
    assert wrapper.end() == 128 + signal.SIGPIPE


def test_output_to_a_full_disk_does_not_kill_the_job(bench):
    wrapper = bench.start(command=["head", "-c", "1000000", "/dev/zero"], shell='exec "$@" >/dev/full')
    assert (wrapper.end(), len(bench.copy())) == (0, 1_000_000)


@pytest.mark.parametrize("closed", ["<&-", ">&-", "<&- >&- 2>&-"])
def test_a_closed_standard_stream(bench, closed):
    wrapper = bench.start(command=["echo", "once"], shell=f'exec "$@" {closed}')
    assert (wrapper.end(), bench.copy()) == (0, b"once\n")


def test_a_process_left_behind_neither_holds_the_wrapper_nor_loses_its_output(bench):
    wrapper = bench.run("if not os.fork(): wait_for('go'); print('late')")
    assert wrapper.process.wait(PATIENCE_S) == 0
    bench.tell("go")
    assert (wrapper.end(), wrapper.out.text) == (0, "late\n")


# The job's Python


def test_an_existing_sitecustomize_still_runs(bench):
    (bench.root / "sitecustomize.py").write_text("import sys; sys.runs = getattr(sys, 'runs', 0) + 1; WHOSE = 'theirs'")
    path = {"PYTHONPATH": f"{bench.root}{os.pathsep}{ROOT}"}
    wrapper = bench.run("import sitecustomize; print(sitecustomize.WHOSE, sys.runs)", env=path)
    assert (wrapper.end(), wrapper.out.text, wrapper.err.text) == (0, "theirs 1\n", "")


def test_only_the_jobs_own_import_of_torch_starts_a_thread(bench):
    wrapper = bench.run("""
        def show(): print("torch" in sys.modules, len(os.listdir("/proc/self/task")))
        time.sleep(0.3); show()
        import torch; show()
    """)
    assert (wrapper.end(), wrapper.out.text) == (0, "False 1\nTrue 2\n")


def test_forked_children_exit(bench):
    body = """
        wait_to_be_watched()
        for _ in range(8):
            time.sleep(0.1)  # the recorder sets faulthandler's timer twice a second
            if not os.fork(): sys.exit(3)
            print(os.waitstatus_to_exitcode(os.wait()[1]), end="")
    """
    bench.write(body, as_a_rank=True)
    wrapper = bench.start()
    assert (wrapper.end(), wrapper.out.text, wrapper.err.text) == (0, "3" * 8, "")
    assert bench.record(0)["state"] == "left"


def test_a_failure_is_reported_and_its_record_holds_no_values(bench):
    body = """
        wait_to_be_watched()
        try: {}[os.environ["API_KEY"]]
        except KeyError: print("skipped")
        raise ValueError(os.environ["API_KEY"].upper())
    """
    bench.write(body, as_a_rank=True)
    wrapper = bench.start(env={"API_KEY": "swordfish", "NCCL_SOCKET_IFNAME": "swordfish0"})
    assert wrapper.end() == 1
    assert bench.line_of("raise") in wrapper.err.text.partition(SAID)[2]
    record = bench.record(0)
    assert (record["exception"], [each["exception"] for each in record["caught"]]) == ("ValueError", ["KeyError"])
    files = [path for path in bench.recording.rglob("*") if path.is_file() and path.suffix != ".log"]
    assert not any("swordfish" in path.read_text().lower() for path in files)


# When something else goes wrong


def test_the_job_runs_if_the_recorder_cannot_start(bench):
    bench.write("print('done')", as_a_rank=True)
    wrapper = bench.start(command=["env", "NCCL_FORENSICS_STALL=soon", *ALONE])
    assert (wrapper.end(), wrapper.out.text, wrapper.err.text) == (0, "done\n", "")


def test_the_job_runs_on_an_unknown_torch(bench):
    (bench.folder / "torch" / "distributed").mkdir(parents=True)
    (bench.folder / "torch" / "__init__.py").write_text("import logging, threading")
    (bench.folder / "torch" / "distributed" / "distributed_c10d.py").write_text("get_rank = get_world_size = int")
    wrapper = bench.run("import torch.distributed.distributed_c10d; time.sleep(0.7); print('done')")
    assert (wrapper.end(), wrapper.out.text, wrapper.err.text) == (0, "done\n", "")


def test_the_job_runs_unwatched_if_the_folder_cannot_be_made(bench):
    bench.output.touch()
    wrapper = bench.start(command=["sh", "-c", "yes | head -1; exit 5"])
    assert (wrapper.end(), wrapper.out.text) == (5, "y\n")
    # `yes` would complain if it had inherited Python's deafness to SIGPIPE.
    assert wrapper.err.text == f"{SAID}{bench.output}: File exists; the job runs unwatched\n"


def test_the_job_runs_on_when_the_wrapper_is_killed(bench):
    bench.write("tell(f'ready{rank}'); wait_for('go'); dist.barrier(); os.write(1, b'.' * 200_000)", as_a_rank=True)
    wrapper = bench.start(command=TWO_RANKS)
    bench.told("ready0")
    wrapper.process.kill()
    wrapper.process.wait()
    bench.tell("go")
    assert (wrapper.end(), wrapper.err.text) == (-signal.SIGKILL, "")
    assert wrapper.out.data == bench.copy() == b"." * 400_000


def test_a_second_run_has_a_recording_of_its_own(bench):
    assert [bench.start(command=["echo", word]).end() for word in ("first", "second")] == [0, 0]
    copies = {path.parent.name: path.read_text() for path in bench.output.glob("*/output_*")}
    assert copies == {"recording_001": "first\n", "recording_002": "second\n"}


def test_a_run_does_not_take_over_the_stall_of_one_that_was_just_killed(tmp_path):
    state = Recording(tmp_path).folder / ".nccl-forensics"
    (state / "wrappers" / "another-node_1").touch()
    assert Recording(tmp_path).folder.name == "recording_001"
    (state / "waiting" / "0").touch()
    assert Recording(tmp_path).folder.name == "recording_002"


# Stalls


def reported(wrapper, job, line):
    """Waits for a report that names this line of the job."""
    until(lambda: job.line_of(line) in wrapper.err.text)


@begun(LAGS, *REPORT)
def test_a_stall_is_reported_once_and_the_job_is_left_alone(job):
    (wrapper,) = job.wrappers
    reported(wrapper, job, 'open("gate")')
    assert (job.record(0)["state"], job.record(1)["state"]) == ("waiting", "busy")
    time.sleep(2.5)  # for a second --stall to pass
    job.open_the_gate()
    assert (wrapper.end(), wrapper.out.text.count("done")) == (0, 2)
    assert wrapper.err.text.count("the job is left running") == 1


@begun(LAGS, *REPORT)
def test_ending_a_job_whose_stall_was_explained_brings_no_second_report(job):
    (wrapper,) = job.wrappers
    reported(wrapper, job, 'open("gate")')
    until(lambda: len(psutil.Process(wrapper.pid).children()) == 2)  # the job and tee, and no analysis
    os.killpg(wrapper.pid, signal.SIGTERM)
    assert (wrapper.end(), wrapper.err.text.count(SAID)) == (143, 1)


@begun(LAGS + "    wait_for('go')", *REPORT)
def test_a_stall_that_ends_is_noted_and_forgotten(job):
    (wrapper,) = job.wrappers
    reported(wrapper, job, 'open("gate")')
    job.open_the_gate()
    until(lambda: "the stall ended after" in wrapper.err.text)
    job.tell("go")
    assert (wrapper.end(), wrapper.err.text.count(SAID)) == (0, 2)
    assert (job.record(0)["state"], job.record(1)["state"]) == ("left", "left")


@begun("time.sleep(8); print('saved')", *STOP)
def test_a_long_pause_with_nobody_waiting_is_no_stall(job):
    (wrapper,) = job.wrappers
    assert (wrapper.end(), wrapper.out.text.count("saved"), wrapper.err.text) == (0, 2, "")


@begun(
    """
    if rank == 1:
        wait_to_be_watched()
        time.sleep(0.6)
        tell("suspended")
        os.killpg(0, signal.SIGSTOP)
        time.sleep(1.2)
        print(os.listdir(f"{recording}/.nccl-forensics/waiting"))
    dist.barrier()
    """,
    *("--stall", "8", "--on-stall", "stop"),
)
def test_time_spent_suspended_raises_no_alarm(job):
    (wrapper,) = job.wrappers
    until(lambda: psutil.Process(wrapper.pid).status() == psutil.STATUS_STOPPED)
    until(lambda: time.time() > (job.folder / "suspended").stat().st_mtime + 9)
    os.killpg(wrapper.pid, signal.SIGCONT)
    assert (wrapper.end(), wrapper.out.text, wrapper.err.text) == (0, "[]\n", "")
    assert not list(job.recording.glob("*/stacks_*"))


@begun(
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if rank == 0:
        sleep = ["sleep", "600"]
        in_a_session = subprocess.Popen(sleep, start_new_session=True).pid
        orphan = subprocess.check_output("sleep 600 >/dev/null & echo $!", shell=True, start_new_session=True)
        unmarked = subprocess.Popen(sleep, env={"BENCH": os.environ["BENCH"], "PATH": os.environ["PATH"]}).pid
        tell("pids", [os.getppid(), os.getpid(), in_a_session, int(orphan), unmarked])
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # its children outlive it
        dist.barrier()
    tell("deaf", os.getpid())
    wait_for("never")
    """,
    *STOP,
    shell='sleep 600 >/dev/null 2>&1 & echo $! >bystander; exec "$@"',
)
def test_stop_ends_all_that_the_job_started_and_nothing_else(job):
    (wrapper,) = job.wrappers
    assert wrapper.process.wait(PATIENCE_S) == 124
    assert not any(map(is_alive, [*json.loads(job.told("pids")), int(job.told("deaf"))]))
    assert is_alive(int(job.told("bystander")))  # though it is the wrapper's child, and in its group
    assert "so the job was stopped" in wrapper.err.text


NODES = [(sys.executable, "launch.py", rank) for rank in "01"]


@begun(LAGS, *STOP, commands=NODES)
def test_two_wrappers_both_stop_and_give_one_report(job):
    assert [wrapper.end() for wrapper in job.wrappers] == [124, 124]
    silent, report = sorted(wrapper.err.text for wrapper in job.wrappers)
    assert silent == ""
    assert job.line_of('open("gate")') in report
    assert list(job.output.iterdir()) == [job.recording]


@begun(LAGS, *REPORT, commands=NODES)
def test_two_wrappers_that_leave_the_job_running_give_one_report(job):
    until(lambda: any(job.line_of('open("gate")') in wrapper.err.text for wrapper in job.wrappers))
    job.open_the_gate()
    assert [wrapper.end() for wrapper in job.wrappers] == [0, 0]
    assert sorted(wrapper.err.text.count("left running") for wrapper in job.wrappers) == [0, 1]


@begun(LAGS, *STOP, env={"FAKE_BACKEND": "nccl"})
def test_under_nccl_the_call_is_placed_though_the_cpu_ran_on(job):
    (wrapper,) = job.wrappers
    assert wrapper.end() == 124
    assert job.line_of('open("gate")') in wrapper.err.text
    assert job.line_of("all_reduce") in wrapper.err.text


@begun(LAGS, *STOP, env={"FAKE_BACKEND": "old"})
def test_a_stall_is_found_without_a_flight_recorder(job):
    (wrapper,) = job.wrappers
    assert (wrapper.end(), job.record(0)["flight_recorder"]) == (124, None)
    assert job.line_of('open("gate")') in wrapper.err.text


@begun(
    """
    wait_to_be_watched()
    for batch in torch.utils.data.DataLoader(range(9 - rank)):
        dist.all_reduce()
    """,
    *STOP,
)
def test_batches_are_counted(job):
    assert job.wrappers[0].end() == 124
    passes = [each for rank in (0, 1) for each in job.record(rank)["loaders"]]
    assert [(each["batches"], each["spent"]) for each in passes] == [(9, False), (8, True)]


@begun(
    """
    from torch.utils.data import DataLoader
    library = {}
    exec(compile("def bar(items): yield from items", "/env/site-packages/tqdm/std.py", "exec"), library)
    wait_to_be_watched()
    loader = DataLoader(range(3))
    for _ in library["bar"](loader) if rank == 0 else loader:
        pass
    try:
        {}[rank] if rank == 1 else dist.barrier()
    finally:
        time.sleep(600)
    """,
    *STOP,
)
def test_a_bar_on_one_rank_changes_no_site_and_an_error_on_its_way_up_is_seen(job):
    assert job.wrappers[0].end() == 124
    assert len({each["site"] for rank in (0, 1) for each in job.record(rank)["loaders"]}) == 1
    assert [[each["exception"] for each in job.record(rank)["caught"]] for rank in (0, 1)] == [[], ["KeyError"]]


@begun(
    """
    import ctypes
    wait_to_be_watched()
    time.sleep(1.5)
    if rank == 1:
        ctypes.PyDLL(None).sleep(600)
    dist.barrier()
    """,
    *STOP,
)
def test_a_rank_that_holds_the_gil_still_gives_its_stack(job):
    (wrapper,) = job.wrappers
    assert wrapper.end() == 124
    assert job.line_of("PyDLL") in wrapper.err.text


# Long enough for rank 0 to find itself stalled, and try to write.
PAUSES = "time.sleep(4 * rank); dist.barrier(); print('done')"


def ran_undisturbed(wrapper):
    return (wrapper.end(), wrapper.out.text.count("done"), wrapper.err.text) == (0, 2, "")


@begun(PAUSES, *REPORT, shell='ulimit -f 0; exec "$@"')
def test_the_job_runs_on_when_nothing_can_be_written(job):
    assert ran_undisturbed(job.wrappers[0])
    assert not any(path.stat().st_size for path in job.recording.rglob("*") if path.is_file())


@begun("wait_to_be_watched(); tell(f'ready{rank}'); wait_for('go'); " + PAUSES, *STOP)
def test_the_job_runs_on_when_the_folder_vanishes(job):
    job.told("ready0")
    job.told("ready1")
    shutil.rmtree(job.output.rename(job.root / "gone"))
    job.tell("go")
    assert ran_undisturbed(job.wrappers[0])
    assert not job.output.exists()


@begun(
    "torch._C._distributed_c10d._dump_fr_trace = lambda **_: __import__('pickle').dumps({'entries': [None]})\n"
    + PAUSES,
    *REPORT,
)
def test_the_job_runs_on_when_the_recorder_fails(job):
    assert ran_undisturbed(job.wrappers[0])
