"""Advice says nothing that the evidence contradicts, and ends a report with few actions, the likeliest first.

The rules learn about a job from its raw logs and source, and never from the analyzer's own tags.
"""

import ast
import inspect
import itertools
import re
import string
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import get_args

import pytest

import nccl_forensics
from nccl_forensics.diagnosis.errors import endings, faults, kills
from nccl_forensics.diagnosis.findings import Action, Cause, Outcome
from nccl_forensics.diagnosis.hangs import Clue, Story, weighing
from nccl_forensics.diagnosis.verdict import assembly, jobs
from nccl_forensics.diagnosis.wording import remedies
from nccl_forensics.hazards import model as hazards
from nccl_forensics.timeline import setting
from tests import lines
from tests.accuracy import report_of
from tests.conftest import SAMPLES
from tests.field import FIELD
from tests.simulator import random_spec, simulate

SIMULATED_JOBS = 150
HEADING = "What to do (more: "


@dataclass
class Case:
    name: str
    text: str
    report: dict
    log: str
    source: str = ""

    @classmethod
    def of(cls, name, report, log, source=""):
        return cls(name, str(report), report.to_dict(), log, source)

    @classmethod
    def in_folder(cls, name, logs, source=None):
        code = contents(source, "*.py") if source else ""
        return cls.of(name, nccl_forensics.analyze(logs, source), contents(logs, "*"), code)

    @classmethod
    def pasted(cls, log):
        return cls.of("paste", nccl_forensics.analyze_text(log), log)

    @property
    def verdict(self):
        return self.report["verdict"]

    @property
    def actions(self):
        """In the order of the text, each with its code."""
        return [f"{each['text']}\n{each['code'] or ''}".strip() for each in reversed(self.report["advice"])]

    @property
    def suggestions(self):
        """The actions, and the checks for the other causes."""
        return "\n".join([*self.actions, *(each["check"] for each in self.report["alternatives"])])


def contents(folder, pattern):
    return "\n".join(path.read_text(errors="replace") for path in sorted(Path(folder).rglob(pattern)) if path.is_file())


def samples():
    return [Case.in_folder(path.name, path) for path in sorted(SAMPLES.iterdir()) if path.is_dir()]


def field_runs():
    return [Case.in_folder(path.name, path / "logs") for path in sorted((FIELD / "learning").iterdir())]


def field_runs_with_source():
    sources = sorted((FIELD / "learning").glob("*/src"))
    return [Case.in_folder(path.parent.name, path.parent / "logs", path) for path in sources]


def simulated_jobs():
    specs = (spec for spec in map(random_spec, itertools.count()) if spec.world <= 16)
    return [
        Case.of(f"seed {job.spec.seed}", report_of(job.files), b"\n".join(job.files.values()).decode(errors="replace"))
        for job in map(simulate, itertools.islice(specs, SIMULATED_JOBS))
    ]


CORPORA = [cache(each) for each in (samples, field_runs, field_runs_with_source, simulated_jobs)]


# Each rule yields what is wrong with one report.


def no_setting_that_is_already_on(case):
    for name, value in re.findall(r"\b([A-Z][A-Z0-9_]{5,})=(\w+)", case.suggestions):
        # Errors recommend settings in mid-sentence, which does not show that they are on.
        if re.search(rf"(?m)(?:\b{name} set by environment to |(?:^|export |^\++ ){name}=){value}\b", case.log):
            yield f"{name}={value}"
    if "NCCL_DEBUG=" in case.suggestions and " NCCL INFO " in case.log:
        yield "NCCL_DEBUG, though NCCL prints INFO lines"
    is_on = "find_unused_parameters=True was specified" in case.log or "find_unused_parameters=True" in case.source
    if is_on and re.search("find_unused_parameters[=_][Tt]rue", case.suggestions):
        yield "find_unused_parameters"


def no_nccl_setting_for_gloo(case):
    if re.search("gloo/transport|ProcessGroupGloo", case.log) and not re.search("NCCL|=nccl", case.log):
        yield from re.findall(r"\b(?:TORCH_)?NCCL_\w+", case.suggestions)


def no_splitting_that_the_loader_has(case):
    for advised, present in [("DistributedSampler", "DistributedSampler("), ("prepare(", ".prepare(")]:
        if advised in case.suggestions and present in case.source:
            yield advised


def no_ddp_option_for_a_sharded_model(case):
    is_sharded = re.search(r"deepspeed/runtime|DeepSpeed info|/fsdp/|_REDUCE_SCATTER_BASE", case.log)
    if is_sharded or "deepspeed.initialize(" in case.source:
        yield from re.findall("find_unused_parameters", case.suggestions)


def no_reference_to_what_is_not_named(case):
    verdict, report = case.verdict, case.report
    is_named = {
        r"\bthe try\b": re.search(r"\| +(?:try:|except\b)", case.text),
        r"\bthat (?:host|node|hardware)\b": verdict["culprit_hosts"] or verdict["exclude_hosts"],
        r"\bthat rank\b": verdict["culprit_ranks"] or verdict["suspect_ranks"],
        r"\breport.s correction\b": report["corrected_code"],
        r"`git apply`": report["patch"],
        r"\bthe list above\b": len(report["attempts"]) > 1,
        r"\b(?:of|on|only) one process\b": False,
    }
    for phrase in (phrase for phrase, named in is_named.items() if not named):
        yield from re.findall(phrase, case.suggestions)


def no_ruling_out_a_longer_timeout_in_doubt(case):
    in_doubt = case.verdict["confidence"] == "low" or "raise the timeout" in case.suggestions
    yield from (note for note in case.report["notes"] if in_doubt and "longer timeout would not help" in note)


def no_firewall_for_a_missing_plugin(case):
    if any(re.search("plugin|network \\w+ not found", each["text"], re.I) for each in case.verdict["evidence"]):
        yield from re.findall("firewall", case.suggestions)


def no_unfilled_blank(case):
    yield from re.findall(r"[{}]|\bNone\b|\w  +\w| [.,](?:\s|$)", "\n".join(a["text"] for a in case.report["advice"]))
    yield from (a["text"] for a in case.report["advice"] if not a["text"].endswith(":" if a["code"] else "."))


def one_to_three_distinct_actions(case):
    if not 1 <= len(set(case.actions)) == len(case.actions) <= 3:
        yield f"{len(case.actions)} actions"


def the_text_ends_with_the_json_advice_reversed(case):
    actions = case.actions
    numbered = [f"{number}. {each}" for number, each in enumerate(actions, 1)] if len(actions) > 1 else actions
    ending = case.text.rpartition(HEADING)[2].partition("\n")[2]
    if "".join(ending.split()) != "".join("".join(numbered).split()):
        yield ending


def the_first_action_stands_alone(case):
    if re.match(r"Or |Better still|If it still|If it repeats|If the cause is", case.actions[0]):
        yield case.actions[0]


def a_hang_that_lacks_evidence_gets_a_way_to_more(case):
    """A command of ours, a check, or a fix to the source that the next action backs up with a rerun."""
    if case.verdict["action"] == "collect_more" and case.report["waiting_rank_ranges"]:
        decisive = case.actions[: 2 if case.source else 1]
        if not re.search(
            r"nccl-forensics (?:run|analyze)|Check the likeliest|Look for |Rerun with |`dmesg -T`|Run it again|snapshot",
            "\n".join(decisive),
        ):
            yield case.actions[0]


def no_settings_in_place_of_run(case):
    yield from re.findall(r"TORCH_(?:NCCL|FR|DISTRIBUTED)_\w+", "\n".join(case.actions))


RULES = [
    no_setting_that_is_already_on,
    no_nccl_setting_for_gloo,
    no_splitting_that_the_loader_has,
    no_ddp_option_for_a_sharded_model,
    no_reference_to_what_is_not_named,
    no_ruling_out_a_longer_timeout_in_doubt,
    no_firewall_for_a_missing_plugin,
    no_unfilled_blank,
    one_to_three_distinct_actions,
    the_text_ends_with_the_json_advice_reversed,
    the_first_action_stands_alone,
    a_hang_that_lacks_evidence_gets_a_way_to_more,
    no_settings_in_place_of_run,
]


def breaches(cases, rules=RULES):
    return [f"{case.name}: {rule.__name__}: {wrong}" for case in cases for rule in rules for wrong in rule(case)]


@pytest.mark.parametrize("corpus", CORPORA, ids=lambda each: each.__name__)
@pytest.mark.parametrize("rule", RULES, ids=lambda each: each.__name__)
def test_every_report_keeps_the_rule(rule, corpus):
    assert len(corpus()) >= 40
    found = breaches(corpus(), [rule])
    assert not found, "\n".join(found)


def advised(text, log="", source="", notes=()):
    """A made-up report that names nobody, at low confidence."""
    nobody = {key: [] for key in ("culprit_ranks", "suspect_ranks", "culprit_hosts", "exclude_hosts")}
    report = {
        "verdict": nobody | {"confidence": "low", "action": "collect_more", "evidence": [{"text": log}]},
        "advice": [{"text": text, "code": None}] * bool(text),
        "notes": notes,
        "waiting_rank_ranges": [[0, 1]],
        "alternatives": [],
        "attempts": [],
        "corrected_code": None,
        "patch": None,
    }
    return Case("made up", f"{HEADING})\n  Wait.", report, log, source)


BAD_ADVICE = {
    no_setting_that_is_already_on: advised("Set NCCL_SHM_DISABLE=1.", "NCCL_SHM_DISABLE set by environment to 1."),
    no_nccl_setting_for_gloo: advised("Set TORCH_NCCL_DESYNC_DEBUG=1.", lines.GLOO_TIMEOUT),
    no_splitting_that_the_loader_has: advised("Use a DistributedSampler.", source="DistributedSampler(data)"),
    no_ddp_option_for_a_sharded_model: advised("Pass find_unused_parameters=True.", "deepspeed/runtime/engine.py"),
    no_reference_to_what_is_not_named: advised("Restart without that host."),
    no_ruling_out_a_longer_timeout_in_doubt: advised("Wait.", notes=["a longer timeout would not help"]),
    no_firewall_for_a_missing_plugin: advised("Open the firewall.", "Failed to initialize any NET plugin"),
    no_unfilled_blank: advised("Fix the error at None."),
    one_to_three_distinct_actions: advised(""),
    the_text_ends_with_the_json_advice_reversed: advised("Restart."),
    the_first_action_stands_alone: advised("Or restart."),
    a_hang_that_lacks_evidence_gets_a_way_to_more: advised("Pad the tensor."),
    no_settings_in_place_of_run: advised("Set TORCH_FR_BUFFER_SIZE=2000."),
}


@pytest.mark.parametrize("rule", RULES, ids=lambda each: each.__name__)
def test_the_rule_catches_bad_advice(rule):
    assert breaches([BAD_ADVICE[rule]], [rule])


def first_collective_hangs(*settings):
    start = "".join(lines.nccl(0, each) for each in settings) + lines.init(0, 2) + lines.init(1, 2)
    return Case.pasted(start + lines.timeouts(range(2), seq=1, op="ALLGATHER", numel=1))


@pytest.mark.parametrize(
    ("shown", "dropped"),
    [
        ("NCCL_SHM_DISABLE set by environment to 1.", "NCCL_SHM_DISABLE"),
        ("NCCL_NVLS_ENABLE set by environment to 0.", "NCCL_NVLS_ENABLE"),
        ("NCCL_P2P_LEVEL set by environment to LOC", "NCCL_P2P_DISABLE"),
        ("NCCL_IB_DISABLE set by environment to 1.", "NCCL_NET"),
    ],
)
def test_a_setting_that_is_on_is_not_suggested_again(shown, dropped):
    before, after = (
        set(re.findall(r"(NCCL_\w+)=", case.actions[0]))
        for case in (first_collective_hangs(), first_collective_hangs(shown))
    )
    assert dropped in before
    assert after == before - {dropped}


@pytest.mark.parametrize(
    ("shown", "wanted"),
    [
        ("NCCL_NVLS_ENABLE set by environment to 1.", "NCCL_NVLS_ENABLE=0"),
        ("NCCL_NET_GDR_LEVEL set by environment to PHB", "NCCL_NET_GDR_LEVEL=LOC"),
    ],
)
def test_a_setting_with_another_value_is_still_suggested(shown, wanted):
    assert wanted in first_collective_hangs(shown).actions[0]


def slow_work(bar=" 25%|##        | 100/400 [10:00<30:00,  6.00s/it]", before="", after="", **details):
    """Rank 0's bar runs while ranks 1 to 3 wait for 10 min."""
    case = Case.pasted(f"{before}Scoring: {bar}{lines.timeouts([1, 2, 3], numel=1, **details)}{after}")
    assert (case.verdict["cause"], case.verdict["action"]) == ("slow_rank", "raise_timeout")
    assert not breaches([case])
    return case.actions[0]


@pytest.mark.parametrize(
    ("bar", "needed_minutes"),
    [
        (" 25%|##        | 100/400 [10:00<30:00,  6.00s/it]", 40),
        ("  5%|          | 100/2000 [10:00<3:10:00,  6.00s/it]", 200),
    ],
)
def test_the_timeout_covers_the_bars_estimate(bar, needed_minutes):
    action = slow_work(bar)
    minutes = int(re.search(r"init_process_group\(.*timedelta\(minutes=(\d+)\)", action)[1])
    assert needed_minutes < minutes <= 2 * needed_minutes
    assert f"raise the timeout to {minutes} min" in action


def test_the_timeout_covers_a_bar_that_has_slowed_down():
    action = slow_work(" 50%|#####     | 200/400 [10:00<1:40:00, 30.00s/it]")
    assert int(re.search(r"minutes=(\d+)", action)[1]) > 110


def stack_through(*files):
    inner = [(f"/venv/lib/python3.12/site-packages/{file}", 200, "run") for file in files]
    return lines.traceback(1, lines.GLOO_TIMEOUT.replace("9000", "600000"), inner=[*inner, *lines.BARRIER])


@pytest.mark.parametrize(
    ("library", "strategy"),
    [
        ("torch/distributed/fsdp/_runtime_utils.py", "FSDPStrategy"),
        ("lightning/pytorch/strategies/fsdp.py", "FSDPStrategy"),
        ("deepspeed/runtime/engine.py", "DeepSpeedStrategy"),
        ("lightning/pytorch/strategies/ddp.py", "DDPStrategy"),
    ],
)
def test_lightning_keeps_its_strategy(library, strategy):
    action = slow_work(after=stack_through("lightning/pytorch/trainer/trainer.py", library))
    assert re.findall(r"\w+Strategy", action) == [strategy]


def test_a_subgroup_gets_a_timeout_of_its_own():
    action = slow_work(group="3(undefined)")
    assert "dist.new_group(..., timeout=" in action
    assert "init_process_group" not in action


@pytest.mark.parametrize("warning", ["Failed to initialize any NET plugin", "Error: network AWS Libfabric not found."])
def test_a_missing_network_plugin_gets_no_firewall(warning):
    case = Case.pasted(lines.nccl(0, warning, level="WARN"))
    assert case.verdict["cause"] == "transport_setup"
    assert "firewall" not in case.suggestions
    assert "plug-in" in case.actions[0]


def test_a_refused_connection_does_get_the_firewall():
    warning = "socketStartConnect: Connect to 10.0.0.2<40001> failed : No route to host"
    assert "firewall" in Case.pasted(lines.nccl(0, warning, level="WARN")).actions[0]


def test_the_json_gives_the_chief_action_last():
    case = Case.pasted(lines.timeouts([0, 1, 3]) + lines.ending([-6, -15, -15, -15]))
    assert len(case.report["advice"]) > 1
    assert "nccl-forensics run" in case.report["advice"][-1]["code"]
    assert not breaches([case], [the_text_ends_with_the_json_advice_reversed])


ROWS = [
    (section, key.split(), row)
    for section in remedies.table().sections()
    for key, row in remedies.table()[section].items()
]
HAZARD_CODES = {code.lower() for code in vars(hazards).values() if isinstance(code, str) and re.match(r"NF\d", code)}
NEEDS_A_HAZARD = {"patch", "corrected", "helper", "by_rank", "by_own_test", "sure_hazard", "trains", *HAZARD_CODES}
MEANINGS = faults.MEANINGS | faults.DISAGREEMENTS | faults.NCCL_ERRORS_IN_MID_RUN


def words_in(*code):
    """The one-word strings of some functions or modules."""
    nodes = (node for each in code for node in ast.walk(ast.parse(inspect.getsource(each))))
    return {
        n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str) and n.value.isidentifier()
    }


def tags_without_a_source():
    return {
        "any",
        *MEANINGS,
        *get_args(Action),
        *get_args(Outcome),
        *(each.name.lower() for each in (*Clue, *Story)),
        *setting._BY_PATH.values(),
        *setting._BY_KIND.values(),
        *words_in(remedies._of_the_job, remedies._of_the_finding, remedies._of_a_hang),
        *words_in(weighing._kind, weighing._kind_of_stall, endings, kills, assembly._unrecognised, jobs),
    }


def test_every_tag_of_the_table_can_be_produced():
    known = tags_without_a_source() | words_in(remedies._of_the_source) | HAZARD_CODES
    known |= words_in(remedies._of_an_error) | remedies._IN_THE_ERROR.keys()
    assert {tag.removeprefix("!") for _, tags, _ in ROWS for tag in tags} - known == set()


def test_a_row_for_an_error_stands_under_the_cause_of_that_error():
    placed = {(section, tag) for section, tags, _ in ROWS for tag in tags if tag in MEANINGS and section != "then"}
    assert len(placed) > 10
    assert {(section, tag) for section, tag in placed if MEANINGS[tag].cause.value != section} == set()


def test_every_row_has_only_blanks_that_its_findings_fill():
    """{call} and {guard} come from a hazard, so only a tag that takes one may lead to them."""
    assert not NEEDS_A_HAZARD & tags_without_a_source()
    unfilled = {}
    for section, tags, row in ROWS:
        words = {"rank", "host", "at", "stall"}
        words |= {"why", "minutes", "seconds"} if section == "timeout" else set()
        words |= {"peer"} & {*tags}
        words |= {"call", "guard"} if NEEDS_A_HAZARD & {*tags} else set()
        if blanks := {name for _, name, _, _ in string.Formatter().parse(row) if name is not None} - words:
            unfilled[section, " ".join(tags)] = blanks
    assert unfilled == {}


def test_every_row_is_chosen_by_its_tags_and_formats_with_real_findings(monkeypatch):
    made, choose = [], remedies.Remedies.choose

    def spy(self, section, **more):
        made.append(self)
        return choose(self, section, **more)

    with monkeypatch.context() as patched:
        patched.setattr(remedies.Remedies, "choose", spy)
        for source in sorted((FIELD / "learning").glob("*/src"))[:12]:
            nccl_forensics.analyze(source.parent / "logs", source)
    with_hazard, without = ([each for each in made if bool(each.tags & HAZARD_CODES) is has] for has in (True, False))
    assert with_hazard
    assert without
    for section, tags, row in ROWS:
        more = {"why": "So", "minutes": 20, "seconds": 1200} if section == "timeout" else {}
        literal = [" ".join(text.split()) for text, *_ in string.Formatter().parse(row.partition("\n|")[0])]
        earlier = itertools.takewhile(" ".join(tags).__ne__, remedies.table()[section])
        ruling_out = {tag[1:] for key in earlier for tag in key.split() if tag.startswith("!") and tag not in tags}
        for each in with_hazard if NEEDS_A_HAZARD & {*tags} else made:
            each.tags = {"any", *ruling_out, *(tag for tag in tags if not tag.startswith("!"))}
            remedy = each.choose(section, **more)
            assert bool(remedy) == bool(row), (section, tags)
            assert all(part in remedy.text for part in literal), (section, tags)


@pytest.mark.parametrize("cause", Cause, ids=lambda cause: cause.value)
def test_every_cause_has_a_fix_and_a_check_for_any_job(cause):
    has_check = cause not in (Cause.NO_FAILURE, Cause.UNDETERMINED)
    for section in [cause.value, *[f"{cause.value} check"] * has_check]:
        assert remedies.table()[section]["any"]
