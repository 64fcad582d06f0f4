"""The page, the notebook and Markdown: they work, and log text stays text in them."""

import json
import re
import shutil

import nbclient
import nbformat
import pandas as pd
import pytest
from IPython.core.error import UsageError

import nccl_forensics
from nccl_forensics.magic import read_options
from tests import lines
from tests.conftest import ROOT, SAMPLES
from tests.screens import chromium, faults_in
from tests.simulator import Spec, simulate

SCRIPT = '"><script>document.title="hacked"</script><img src=pixel.png onerror=alert(1)>'
TOKEN = "hf_" + "a1B2" * 8
NASTY = f"{SCRIPT} [/b] :100: ``` @everyone [x](job.html) \x1b]0;title\x07 \x9b2J \u202e {TOKEN}"
SECRETS = [
    "WANDB_API_KEY=0123456789abcdef",
    '"password": "0123456789abcdef"',
    "Bearer 0123456789abcdef",
    "--hf-token 0123456789abcdef",
    "s3://me:0123456789abcdef@host/",
]


@pytest.fixture
def hostile(folder):
    log = (
        "+ export "
        + " ".join(SECRETS)
        + "\n"
        + lines.timeouts([0, 2], group="0(<script>x</script>)").replace("out.\n", f"out. {NASTY}\n")
    )
    log += lines.traceback(1, f"KeyError: {NASTY}", (20, "train")).replace("train.py", "<script>.py")
    return folder({"<img src=x onerror=alert(1)>\x1b[2J`.log": log})


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def open_page(browser, html, tmp_path):
    (tmp_path / "report.html").write_text(html)
    page, happened = browser.new_page(viewport={"width": 1000, "height": 400}), []
    page.on("request", lambda request: happened.append(request.url))
    page.on("dialog", lambda dialog: happened.append(dialog.message))
    page.goto((tmp_path / "report.html").as_uri())
    return page, happened


def test_a_mark_leads_to_its_line_in_context(browser, tmp_path):
    page, happened = open_page(browser, nccl_forensics.analyze(SAMPLES / "nccl_uneven_dataset").to_html(), tmp_path)
    page.click(".nf-chart .nf-culprit a")
    target = page.locator(":target")
    assert "[Rank 2] Watchdog caught" in target.locator("b").inner_text()
    assert target.locator(".nf-near").count() == 4
    assert 0 <= target.bounding_box()["y"] + 1 < 400
    assert happened == [(tmp_path / "report.html").as_uri()]


@pytest.fixture
def show(browser):
    """Displays a report on a phone."""
    page = browser.new_page(viewport={"width": 390, "height": 800})

    def show(report):
        page.set_content(report.to_html())
        return page

    yield show
    page.close()


@pytest.mark.parametrize("sample", sorted(path.name for path in SAMPLES.iterdir() if path.is_dir()))
def test_every_sample_is_readable_on_a_phone_and_says_nothing_twice(sample, show):
    page = show(nccl_forensics.analyze(SAMPLES / sample, ROOT / "tests" / "lab" / "jobs"))
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert faults_in(page.locator(".nccl-forensics")) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    quoted = [
        (quote.locator("div > span").inner_text().partition(":")[0], line)
        for quote in page.locator(".nf-quote").all()
        for line in quote.locator("pre > *").all_inner_texts()
    ]
    assert len(quoted) == len(set(quoted))
    action = page.locator(".nf-action").inner_text().removeprefix("What to do: ").partition("\n")[0]
    assert page.inner_text("body").count(action) == 1


def test_the_users_line_is_shown_once(show):
    report = nccl_forensics.analyze(SAMPLES / "nccl_rank0_only_barrier", ROOT / "tests" / "lab" / "jobs")
    place = report.verdict.location
    assert any(each.file == place.file for each in report.verdict.evidence)
    page = show(report)
    assert "save_checkpoint(" in page.inner_text(".nf-code")
    assert page.locator(".nf-quote", has_text=place.file).count() == 0


def test_a_diff_can_be_copied_from_the_page(show, tmp_path):
    source = tmp_path / "train.py"
    source.write_text(
        "import torch.distributed as dist\n\nif dist.get_rank() == 0:\n    print('<saved>')\n    dist.barrier()\n"
    )
    log = lines.timeout(0, numel=1) + lines.timeouts([1, 2, 3])
    report = nccl_forensics.analyze_text(log, source)
    assert show(report).inner_text(".nf-patch") == report.to_dict()["patch"]


def test_a_picture_names_every_number_and_every_mark(show):
    page = show(nccl_forensics.analyze(SAMPLES / "simulated_3d_torch26"))
    chart = page.locator(".nf-chart").nth(2)
    assert chart.locator(".nf-axis > div").all_inner_texts() == ["1–4", "5", "6–8"]
    assert [text.split() for text in chart.locator(".nf-strip").all_inner_texts()] == [["✓", "–"], ["✓", "✕", "○"]]
    assert chart.locator(".nf-key").inner_text() == "✓ done ✕ stuck ○ queued – never called"


def test_a_send_is_not_drawn_as_a_collective_that_its_peer_has_done(show):
    chart = show(nccl_forensics.analyze(SAMPLES / "simulated_3d_torch26")).locator(".nf-chart", has_text="a send")
    assert "rank 5, culprit" in chart.inner_text()
    assert "✓" not in chart.inner_text()


def test_a_picture_says_when_its_group_is_a_guess(show):
    assert "names no group" in show(nccl_forensics.analyze(SAMPLES / "simulated_evaluation_torch113")).inner_text(
        ".nf-chart"
    )


def test_a_row_from_a_dump_leads_to_its_own_groups_entry(show, folder):
    job = simulate(Spec(fault="slow_rank", rank=5, world=8, layout="3d", torch="2.6", dumps=True))
    report = nccl_forensics.analyze(folder({name: each for name, each in job.files.items() if "trace" in name}))
    page, groups = show(report), report.to_dict()["groups"]
    assert len(groups) > 1
    for chart, group in zip(page.locator(".nf-chart").all(), groups, strict=True):
        targets = [page.inner_text(link.get_attribute("href") + " b") for link in chart.locator("a").all()]
        assert {re.match(r"group (\w+)", text)[1] for text in targets} == {group["name"]}


def test_a_long_chain_says_what_it_leaves_out(show, folder):
    job = simulate(Spec(fault="slow_rank", rank=5, world=16, layout="3d", pipeline=4, torch="2.6", dumps=True))
    report = nccl_forensics.analyze(folder(job.files))
    waits = int(re.search(r"8 of the (\d+) waits in the chain", " ".join(str(report).split()))[1])
    page = show(report)
    assert f"… and {waits - 8} more wait" in page.inner_text(".nf-chain")
    assert "more stalled groups" in page.inner_text("body")


@pytest.mark.parametrize(("words", "ending"), [(70, "the end"), (700, "…")])
def test_a_long_key_line_is_whole_or_marked_as_cut(words, ending, show):
    page = show(nccl_forensics.analyze_text(lines.traceback(1, f"KeyError: {'word ' * words}the end", (20, "train"))))
    assert page.locator(".nf-quote b", has_text="KeyError").inner_text().endswith(ending)


def test_the_host_map_has_a_key(show):
    key = show(nccl_forensics.analyze(SAMPLES / "simulated_3d_torch26")).inner_text(".nf-hosts .nf-key")
    assert " ".join(key.split()) == "Key: culprit: rank 5 waiting: ranks 0-4, 6-7"


def test_a_command_in_a_sentence_is_set_as_code(show):
    page = show(nccl_forensics.analyze_text(lines.traceback(1, "KeyError: pass `<b>x</b>` first", (20, "train"))))
    assert page.inner_text(".nf-verdict code") == "<b>x</b>"


def test_a_report_keeps_its_context_lines_when_the_files_go(tmp_path):
    logs = shutil.copytree(SAMPLES / "nccl_uneven_dataset", tmp_path / "logs")
    expected, report = nccl_forensics.analyze(logs).to_html(), nccl_forensics.analyze(logs)
    shutil.rmtree(logs)
    assert "nf-near" in expected
    assert report.to_html() == expected


@pytest.mark.parametrize("line", ["--world-size many", "--colour", "'unclosed"])
def test_the_magic_answers_a_mistake_with_its_usage(line):
    with pytest.raises(UsageError, match=r"usage: %%nccl_forensics .*--source PATH"):
        read_options(line)


def test_a_hostile_log_has_no_effect_even_without_the_pages_policy(browser, hostile, tmp_path):
    page, happened = open_page(browser, nccl_forensics.analyze(hostile)._repr_html_(), tmp_path)
    assert (page.locator("script, img").count(), page.title(), len(happened)) == (0, "", 1)
    assert "<script>" in page.locator(".nf-verdict").inner_text()


def test_the_style_stays_inside_the_report(browser, tmp_path):
    neighbours = "<pre id=a>x</pre><svg id=b></svg><ul id=c></ul>"
    styles = "[...document.querySelectorAll('#a,#b,#c')].map(e => { const s = getComputedStyle(e); return [s.font, s.display, s.margin, s.background] })"
    alone = open_page(browser, neighbours, tmp_path)[0].evaluate(styles)
    assert (
        open_page(browser, neighbours + nccl_forensics.analyze(SAMPLES / "nccl_slow_rank")._repr_html_(), tmp_path)[
            0
        ].evaluate(styles)
        == alone
    )


@pytest.mark.parametrize(
    "arguments",
    [["analyze", "--format", each] for each in ("text", "json", "markdown", "html")] + [["events"], ["triage"]],
)
def test_no_secret_or_control_reaches_any_output(arguments, hostile, command):
    status, output, _ = command(*arguments, hostile)
    assert status == 0
    assert not any(each in output for each in (TOKEN, "0123456789abcdef", "\x1b", "\x07", "\x9b", "\u202e"))


def test_markdown_keeps_log_text_out_of_its_markup(hostile):
    from markdown_it import MarkdownIt

    html = MarkdownIt("commonmark", {"html": True}).render(nccl_forensics.analyze(hostile).to_markdown())
    assert not any(markup in html for markup in ("<script", "<img", "<a "))
    assert "@everyone" not in html.partition("<pre>")[0]


def test_markdown_opens_with_a_summary_for_a_phone_and_folds_the_rest():
    for sample in filter(lambda each: each.is_dir(), SAMPLES.iterdir()):
        summary, *folds = nccl_forensics.analyze(sample).to_markdown().split("<details>")
        assert len(summary) < 900, sample
        assert "**What to do:**" in summary
        assert all(fold.rstrip().endswith("</details>") for fold in folds)


def test_markdown_is_short_enough_for_a_chat():
    assert len(nccl_forensics.analyze(SAMPLES / "nccl_uneven_dataset").to_markdown()) < 2000


def test_sixteen_thousand_ranks_make_a_small_page():
    log = "".join(lines.timeout(rank, numel=1 if rank % 8 == 5 else 500_000) for rank in range(16_384))
    html = nccl_forensics.analyze_text(log).to_html()
    assert len(html) < 1_000_000
    assert "14,336 ranks" in html


def test_the_dataframes_have_proper_types():
    report = nccl_forensics.analyze(SAMPLES / "nccl_uneven_dataset")
    for frame in (report.events, report.timeline):
        assert (frame["rank"].dtype, frame.seq_num.dtype, frame.op.dtype) == ("Int64", "Int64", "category")
        assert pd.api.types.is_datetime64_any_dtype(frame.time)
        assert frame.time.min().year == 2026
        assert all(f"`{column}`" in (ROOT / "docs" / "reference.md").read_text() for column in frame)


def test_the_example_notebook_runs_in_a_real_kernel():
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=120, resources={"metadata": {"path": ROOT / "examples"}}).execute()
    shown = [output["data"] for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]
    reports = [each for each in shown if "nf-verdict" in each.get("text/html", "")]
    assert [each["text/plain"].partition(":")[0] for each in reports] == [
        "<Report uneven_dataset",
        "<Report rank0_only_barrier",
    ]
    assert "ALLREDUCE" in json.dumps(shown)
