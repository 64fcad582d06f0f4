"""A folder, or a file, that holds more than one job."""

import json
import os
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nccl_forensics import analyze, analyze_text, triage
from nccl_forensics.timeline import Ranks
from tests import lines
from tests.conftest import SAMPLES
from tests.simulator import Spec, simulate

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
HANG = lines.steps(4) + lines.timeouts([0, 1, 3]) + lines.ending([-6, -15, -15, -15])
OUT_OF_MEMORY = lines.steps(4) + lines.traceback(1, OOM, (20, "train")) + lines.ending([-15, 1, -15, -15])
HEALTHY = lines.steps(4) + "2026-03-04 10:21:00 training complete\n"
BANNER = "W0304 10:19:00.100000 900 torch/distributed/run.py:792] Setting OMP_NUM_THREADS environment variable\n"


def on(date, log, year=2026):
    """The same log on another day, given as MMDD."""
    log = log.replace("2026-03-04", f"{year}-{date[:2]}-{date[2:]}").replace("0304 ", f"{date} ")
    return log.replace("[E304 ", f"[E{int(date)} ")


def an_hour_earlier(log):
    return log.replace(" 10:", " 09:")


def without_clocks(log):
    return "".join(line for line in log.splitlines(keepends=True) if line.startswith("[rank") and "[E3" not in line)


def answer(report):
    return report.verdict.cause, report.verdict.culprit_ranks


@pytest.mark.parametrize("old", [OUT_OF_MEMORY, HEALTHY, HANG.replace("rank3", "rank2").replace("Rank 3", "Rank 2")])
@pytest.mark.parametrize(
    ("old_name", "new_name", "age"),
    [
        ("slurm-399.out", "slurm-410.out", str),
        ("train.o399", "train.o410", str),
        ("z.log", "a.log", lambda log: on("0301", log)),
        ("z.log", "a.log", an_hour_earlier),
        ("b/job.log", "a/job.log", an_hour_earlier),
    ],
    ids=["slurm ids", "pbs ids", "days", "an hour", "folders"],
)
def test_an_older_run_changes_nothing(old, old_name, new_name, age, folder):
    report = analyze(logs := folder({old_name: age(old), new_name: HANG}))
    assert answer(report) == answer(analyze_text(HANG)) == ("slow_rank", [2])
    assert [job["files"] for job in report.to_dict()["jobs"]] == [[f"{logs}/{old_name}"], [f"{logs}/{new_name}"]]
    assert "".join(str(report).split()).startswith(f"{logs}/{new_name},thenewestof2jobs:")
    assert answer(analyze(logs, attempt=0)) == answer(analyze_text(old))


def test_the_newest_job_is_reported_though_it_succeeded(folder):
    report = analyze(folder({"a.log": on("0301", OUT_OF_MEMORY), "b.log": HEALTHY}))
    assert (report.verdict.outcome, report.to_dict()["attempts"][0]["cause"]) == ("completed", "gpu_out_of_memory")


@pytest.mark.parametrize(
    ("log", "cause"),
    [("NCCL WARN Bootstrap : no socket interface found\n", "transport_setup"), ("loading modules\n", "undetermined")],
)
def test_a_job_that_says_little_is_still_the_newest(log, cause, folder):
    assert answer(analyze(folder({"slurm-399.out": OUT_OF_MEMORY, "slurm-410.out": log}))) == (cause, [])


def test_january_follows_december(folder):
    undated = [log[len(lines.steps(4)) :] for log in (HANG, OUT_OF_MEMORY)]
    assert answer(analyze(folder({"a": on("0102", undated[0]), "b": on("1230", undated[1])}))) == ("slow_rank", [2])


def test_a_year_counts_where_both_logs_give_it(folder):
    assert answer(analyze(folder({"a": HANG, "b": on("0305", OUT_OF_MEMORY, 2025)}))) == ("slow_rank", [2])


def test_slurms_own_line_gives_the_job_id(folder):
    cancelled = "error: *** JOB {} ON gpu07 CANCELLED AT 2026-03-04T10:2{}:00 DUE TO PREEMPTION ***\n"
    report = analyze(folder({"a.log": cancelled.format(32, 1), "b.log": cancelled.format(31, 2)})).to_dict()
    assert (len(report["jobs"]), os.path.basename(report["verdict"]["evidence"][0]["file"])) == (2, "a.log")


def test_file_times_come_last(folder):
    logs = folder({"z.log": without_clocks(OUT_OF_MEMORY), "a.log": lines.traceback(2, "KeyError: 3", (9, "load"))})
    os.utime(logs / "z.log", (time.time() - 3 * 86400,) * 2)
    assert answer(analyze(logs)) == ("rank_exception", [2])


def test_file_times_do_not_outweigh_clocks(folder):
    logs = folder({"old.log": on("0301", OUT_OF_MEMORY), "new.log": HANG})
    os.utime(logs / "new.log", (time.time() - 3 * 86400,) * 2)
    assert answer(analyze(logs)) == ("slow_rank", [2])


def test_jobs_in_no_known_order_name_nobody(folder):
    logs = folder({"mine.log": lines.traceback(1, OOM), "yours.log": lines.traceback(1, "KeyError: 3")})
    report = analyze(logs)
    assert (*answer(report), report.verdict.suspect_ranks) == ("undetermined", [], [])
    assert "nothing shows which is the newest" in report.verdict.summary
    assert {analyze(logs, attempt=n).verdict.cause for n in (0, 1)} == {"gpu_out_of_memory", "rank_exception"}


def test_a_rank_that_ends_in_two_ways_shows_two_jobs(folder):
    report = analyze(folder({"mine.log": lines.traceback(1, OOM), "yours.log": lines.timeouts([0, 1])}))
    assert (answer(report), len(report.to_dict()["jobs"])) == (("undetermined", []), 2)


def test_numbered_names_give_the_order(folder):
    files = {"run10.log": lines.traceback(1, OOM), "run9.log": lines.traceback(1, "KeyError: 3")}
    assert answer(analyze(folder(files))) == ("gpu_out_of_memory", [1])


@pytest.mark.parametrize("files", ["node", "rank"])
@pytest.mark.parametrize("name", ["{run}/{file}", "{file}.{run}.txt"])
def test_the_files_of_each_job_stay_together(files, name, folder):
    common = {"world": 8, "per_node": 4, "files": files, "torch": "2.11", "dumps": name.startswith("{run}")}
    new = simulate(spec := Spec(fault="slow_rank", rank=5, **common))
    old = simulate(Spec(fault="exception", rank=2, start=spec.start - 4 * 3600, seed=1, **common))
    runs = {"tuned": old, "plain": new}
    logs = folder({name.format(run=run, file=f): data for run, job in runs.items() for f, data in job.files.items()})
    report = analyze(logs).to_dict()
    assert [{"tuned" in file for file in job["files"]} for job in report["jobs"]] == [{True}, {False}]
    assert [each["culprit_ranks"] for each in report["attempts"]] == [[2], [5]]


def test_nodes_in_different_zones_are_one_job(folder):
    files = {
        "gpu07.log": lines.steps(4).replace(" step", " rank=0 step") + lines.timeouts([0, 1]),
        "gpu08.log": (lines.timeout(2, numel=1) + lines.timeout(3)).replace(" 10:", " 18:"),
    }
    report = analyze(folder(files)).to_dict()
    assert (len(report["jobs"]), report["verdict"]["culprit_ranks"]) == (1, [2])


def test_standard_output_goes_with_its_standard_error(folder):
    files = {"a-71.out": on("0301", HEALTHY), "a-71.err": "a warning\n", "b-72.out": "loading\n", "b-72.err": HANG}
    jobs = analyze(folder(files)).to_dict()["jobs"]
    assert [sorted(os.path.basename(file)[:4] for file in job["files"]) for job in jobs] == [["a-71"] * 2, ["b-72"] * 2]


def test_notes_that_were_edited_later_are_no_job(folder):
    logs = folder({"job.log": without_clocks(OUT_OF_MEMORY), "notes.txt": "step 1: ask for more memory\n"})
    os.utime(logs / "job.log", (time.time() - 3 * 86400,) * 2)
    assert answer(analyze(logs)) == ("gpu_out_of_memory", [1])


@pytest.mark.parametrize("old", [OUT_OF_MEMORY, HEALTHY, lines.steps(4)], ids=["failed", "finished", "stopped"])
@pytest.mark.parametrize("age", [an_hour_earlier, lambda log: on("0301", log)], ids=["an hour", "days"])
def test_jobs_that_append_to_one_file(old, age):
    report = analyze_text(age(BANNER + old) + BANNER + HANG)
    assert (answer(report), len(report.to_dict()["attempts"])) == (("slow_rank", [2]), 2)


def test_last_weeks_failure_in_the_same_file_is_not_todays():
    assert analyze_text(on("0225", OUT_OF_MEMORY) + HEALTHY).verdict.outcome == "completed"


@pytest.mark.parametrize(
    "log",
    [
        lines.timeouts([0, 1]) + lines.timeouts([0, 2], seq=900, numel=1),
        lines.traceback(0, OOM) + lines.traceback(0, "KeyError: 3"),
        "".join(f"{host}: {line}" for host in ("gpu07", "gpu08") for line in lines.timeout(0).splitlines(True)[:1]),
    ],
    ids=["counters", "exceptions", "hosts"],
)
def test_two_processes_that_print_one_rank(log):
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.suspect_ranks) == ("undetermined", [], [])
    assert "two processes print as rank 0" in verdict.summary


def test_many_runs_take_a_few_lines(folder):
    files = {f"slurm-{1000 + number}.out": f"run {number}\n{OUT_OF_MEMORY}" for number in range(300)}
    report = analyze(folder(files | {"slurm-2000.out": HANG}))
    assert (answer(report), len(report.to_dict()["attempts"])) == (("slow_rank", [2]), 301)
    assert "attempts 0-296: 297 gpu_out_of_memory" in str(report)
    assert str(report).count("\n") < 70


def test_triage_takes_a_folder_as_its_jobs(folder, command):
    logs = folder({"slurm-399.out": OUT_OF_MEMORY, "slurm-410.out": HANG, "slurm-410.err": BANNER})
    rows = json.loads(command("triage", logs, "--format", "json")[1])["jobs"]
    assert [(row["job"], row["cause"], row["attempt"], len(row["files"])) for row in rows] == [
        (str(logs), "gpu_out_of_memory", 0, 1),
        (str(logs), "slow_rank", 1, 2),
    ]
    assert list(triage(logs).attempt) == [0, 1]
    assert "slurm-399.out" in command("triage", logs)[1]


def test_the_ranks_that_one_huge_number_implies_cost_nothing():
    log = lines.timeouts([0, 1, 1_999_999]) + lines.ending([-6, -15])
    analyze_text(lines.timeout(0)).to_html()
    tracemalloc.start()
    report = analyze_text(log)
    cohorts, _, _ = report.to_dict()["groups"][0]["cohorts"], report.to_html(), str(report)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (cohorts[-1]["rank_ranges"], report.verdict.culprit_ranks) == ([[2, 1_999_998]], [])
    assert peak < 10 * 2**20


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30)))
def test_runs_of_ranks_behave_as_sets(one, other):
    assert Ranks.of(one).without(other) == Ranks.of(one - other)
    assert list(Ranks.of(one).plus(other)) == sorted(one | other)


def every_rank_finishes(ranks=range(4)):
    return lines.steps(4) + "".join(f"2026-03-04 10:45:00 rank={rank} training complete\n" for rank in ranks)


ALL_TIME_OUT = lines.steps(4) + lines.timeouts(range(4))


def test_a_sweeps_runs_are_different_jobs_though_they_ran_at_once(folder):
    rows = triage([folder({"lr1/job.log": ALL_TIME_OUT, "lr2/job.log": every_rank_finishes()})])
    assert sorted(rows["outcome"]) == ["completed", "failed"]


@pytest.mark.parametrize(
    "files",
    [
        {"node0/job.log": ALL_TIME_OUT, "node1/job.log": every_rank_finishes(range(4, 8))},
        {"stderr/job.log": ALL_TIME_OUT, "stdout/job.log": every_rank_finishes()},
    ],
    ids=["nodes", "streams"],
)
def test_one_jobs_folders_stay_together(folder, files):
    assert len(triage([folder(files)])) == 1


def test_a_dump_belongs_to_the_log_beside_it():
    folders = [SAMPLES / "nccl_gpu_out_of_memory", SAMPLES / "nccl_rank0_only_barrier"]
    jobs = analyze(folders).to_dict()["jobs"]
    assert [len({os.path.dirname(file) for file in job["files"]}) for job in jobs] == [1, 1]
