"""The advice, put to use: its cures on real jobs, its names in the installed libraries, and the manual's snippet.

LAB_PYTHON names the job's Python. LAB_LIBNCCL names a libnccl.so, where that Python has none.
"""

import ast
import functools
import json
import mmap
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from nccl_forensics.diagnosis.wording.remedies import table
from tests.lab.cures.cases import CASES
from tests.lab.runs import free_port
from tests.lab.test_run import LIMIT_S, PRODUCT, PYTHON, ROOT, STALL_S, TWO, Launch, holds, skip_unless_runnable

CURES = Path(__file__).with_name("cures")


def edited(source, edits):
    for old, new in edits.items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return source


def program(library):
    skip_unless_runnable(library)
    return (CURES / f"with_{library}.py").read_text()


def analysis(folder, *inputs):
    command = [*PRODUCT, "analyze", *inputs, "--source", ".", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=folder))


class Jobs:
    def __init__(self, factory):
        self._factory, self._results = factory, {}

    def folder(self, source):
        """With no other program in it, which the search for hazards would read too."""
        folder = self._factory.mktemp("cure") / "job"
        folder.mkdir()
        shutil.copy(CURES / "parts.py", folder)
        (folder / "train.py").write_text(source)
        return folder

    def run(self, library, folder, on_stall=None):
        watch = [*PRODUCT, "run", "--output", "records", "--stall", str(STALL_S), "--on-stall", on_stall, "--"]
        command = "train.py" if library == "lightning" else f"{TWO} train.py"
        job = Launch(command, folder, watch if on_stall else [], free_port())
        try:
            return job.status(), job.printed
        finally:
            job.kill()

    def result(self, library, source):
        """Of a job that must finish. Many cures give the same program, which runs once."""
        if source not in self._results:
            status, printed = self.run(library, self.folder(source))
            results = sorted(re.findall(r"^result of rank \d: .*", printed, re.MULTILINE))
            # On a busy machine Gloo's threads can outlive the interpreter, after the program has ended.
            ends_well = status == 0 or "terminate called without an active exception" in printed
            assert ends_well and len(results) == 2, printed
            self._results[source] = results
        return self._results[source]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return Jobs(tmp_path_factory)


@pytest.mark.parametrize("name", CASES)
def test_following_the_report_cures_the_job(name, jobs):
    case, library = CASES[name], name.partition("_")[0]
    healthy = program(library)
    faulty = edited(healthy, case.fault)
    folder = jobs.folder(faulty)
    status, printed = jobs.run(library, folder, case.on_stall)
    assert status != 0, printed
    report = analysis(folder, "records")
    assert (folder / "train.py").read_text() == faulty
    twin = edited(faulty, case.twin) if case.twin else healthy
    if case.follows:
        first = report["advice"][-1]
        assert report["patch"] is None, printed
        assert case.follows in " ".join(f"{first['text']} {first['code'] or ''}".split()), printed
        result = jobs.result(library, twin)
        if case.keeps_the_result:
            assert result == jobs.result(library, healthy)
    else:
        assert report["patch"], printed
        subprocess.run(["git", "apply"], input=report["patch"], text=True, cwd=folder, check=True)
        assert jobs.result(library, (folder / "train.py").read_text()) == jobs.result(library, twin)


LIBRARIES = ("accelerate", "lightning", "transformers", "deepspeed", "ray", "megatron", "torch")
PLACEHOLDER = re.compile(r"YOUR_COMMAND|DIR_OF_NODE_\d")
VARIABLE = re.compile(r"\b(?:[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|PYTHON[A-Z]+)\b")
# Dotted, in snake case, in camel case, or a class whose name is a plain word.
WORD = re.compile(
    r"(?<![\w.%-])(?:[A-Za-z_]\w+(?:\.[A-Za-z_]\w+)+|[a-z]\w*_\w+|(?:[A-Z][a-z]+){2,}|Join|Trainer|Accelerator)\b"
)
NOT_OF_A_LIBRARY = {"int", "os.environ", "DeepSpeed", "InfiniBand"}
OTHER_COMMAND = re.compile(
    r"\b(?:sbatch|docker run|nccl-forensics \w+)(?: --[^\s`)]*(?: \w+)?)+|CUDA_VISIBLE_DEVICES, --gpus"
)


def rows():
    for section in table().values():
        for key, row in section.items():
            library = next((each for each in LIBRARIES if each in key.split()), "torch")
            yield library, PLACEHOLDER.sub("", re.sub(r"{\w+}", "1", " ".join(row.replace("\n|", " ").split())))


def calls_in(text):
    for start in re.finditer(r"[\w.]+\(", text):
        rest = text[start.start() :]
        heads = (rest[: end.end()] for end in re.finditer(r"\)", rest))
        yield ast.parse(next(head for head in heads if head.count("(") == head.count(")")), mode="eval").body


def names_in(text):
    names = set(WORD.findall(re.sub(r"(?<=[(,]) ?\w+=", " ", text)))
    for call in calls_in(text):
        callee = ast.unparse(call.func)
        names |= {callee, *(f"{callee}({each.arg})" for each in call.keywords)}
    return names - NOT_OF_A_LIBRARY


def options_in(text):
    return set(re.findall(r"--[a-z][\w-]+", text))


@functools.cache
def own_options():
    helps = (subprocess.check_output([*PRODUCT, each, "--help"], text=True) for each in ("analyze", "run", "snapshot"))
    return options_in(" ".join(helps))


def missing(library, names):
    command = [PYTHON, str(CURES / "look_up.py"), library, *sorted(names)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_names_in_the_advice_are_in_the_library(library):
    if not holds(f"find_spec('torch') and find_spec('{library}')"):
        pytest.skip(f"needs {library}")
    texts = [text for owner, text in rows() if owner == library]
    names = {name for text in texts for name in names_in(text)}
    names |= {option for text in texts for option in options_in(OTHER_COMMAND.sub("", text))} - own_options()
    assert names
    invented = {"dist.no_such_call", "dist.new_group(no_such_argument)", "no_such_word"}
    assert missing(library, names | invented) == sorted(invented)


def test_the_options_that_the_advice_gives_this_program_exist():
    commands = [each for _, text in rows() for each in OTHER_COMMAND.findall(text) if each.startswith("nccl-forensics")]
    assert set() < options_in(" ".join(commands)) <= own_options()


def variables():
    return {name for _, text in rows() for name in VARIABLE.findall(text)}


def folder_of(package):
    program = f"from importlib.util import find_spec; print(*find_spec('{package}').submodule_search_locations)"
    return Path(subprocess.check_output([PYTHON, "-c", program], text=True).strip())


def absent_from(paths, names):
    """As whole strings, of C or of Python."""
    for path in paths:
        if names and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                names = {name for name in names if all(content.find(f"{name}{end}".encode()) < 0 for end in "\0\"'")}
    return names


def test_the_nccl_variables_in_the_advice_are_in_libnccl():
    if "LAB_LIBNCCL" in os.environ:
        paths = [Path(os.environ["LAB_LIBNCCL"])]
    elif holds("find_spec('nvidia') and find_spec('nvidia.nccl')"):
        paths = folder_of("nvidia.nccl").glob("lib/libnccl.so*")
    else:
        pytest.skip("needs libnccl")
    names = {name for name in variables() if name.startswith("NCCL_")}
    assert names and absent_from(paths, names | {"NCCL_NO_SUCH"}) == {"NCCL_NO_SUCH"}


@pytest.mark.parametrize("library", ["torch", "ray"])
def test_the_other_variables_in_the_advice_are_in_the_library(library):
    if not holds(f"find_spec('{library}')"):
        pytest.skip(f"needs {library}")
    # Those that start with LD_ are the dynamic linker's.
    names = {name for name in variables() if not name.startswith(("NCCL_", "LD_"))}
    names = {name for name in names if name.startswith("RAY_") == (library == "ray")}
    assert names
    names -= set(VARIABLE.findall(subprocess.check_output([PYTHON, "--help-env"], text=True)))
    folder = folder_of(library)
    paths = [*folder.rglob("*.py"), *folder.glob("lib/*.so")]
    assert absent_from(paths, names | {"NO_SUCH_VARIABLE"}) == {"NO_SUCH_VARIABLE"}


SPAWNED = {
    "def main():": "def main(rank):",
    '"gloo", ': '"gloo", rank=rank, world_size=2, ',
    "    main()": "    torch.multiprocessing.spawn(main, nprocs=2)",
}
BY_HAND = {
    "spawn": ("ddp", CASES["ddp_barrier"].fault | SPAWNED, "dist.barrier()"),
    "lightning": ("lightning", CASES["lightning_lone_save"].fault, "save_checkpoint("),
}


def stacks_of_a_hang(folder):
    """The snippet rewrites its files as long as the job lives, so they are read before it is killed."""
    job, deadline, seen = Launch("train.py", folder, [], free_port()), time.monotonic() + LIMIT_S, None
    try:
        while True:
            assert job.process.poll() is None and time.monotonic() < deadline, job.printed
            time.sleep(1)
            try:
                stacks = {path.name: path.read_text() for path in folder.glob("stacks_rank*.txt")}
            except FileNotFoundError:
                continue
            if (
                stacks == seen
                and len(stacks) == 2
                and all(stacks.values())
                and "in barrier" in stacks["stacks_rank0.txt"]
            ):
                return stacks
            seen = stacks
    finally:
        job.kill()


@pytest.mark.parametrize("name", BY_HAND)
def test_the_snippet_in_the_manual_saves_stacks_that_explain_a_hang(name, jobs):
    library, fault, call = BY_HAND[name]
    (snippet,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/collecting.md").read_text(), re.DOTALL)
    source = snippet + edited(program(library), fault)
    folder = jobs.folder(source)
    stacks = stacks_of_a_hang(folder)
    assert sorted(stacks) == ["stacks_rank0.txt", "stacks_rank1.txt"]
    for file, stack in stacks.items():
        assert "train.py" in stack
        (folder / file).write_text(stack)
    verdict = analysis(folder, *stacks)["verdict"]
    assert (verdict["cause"], verdict["culprit_ranks"]) == ("rank0_only_barrier", [0])
    assert call in source.splitlines()[verdict["location"]["line"] - 1]
