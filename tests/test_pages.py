"""The page, the notebook and Markdown: they work, and log text stays text in them."""

import json
import shutil

import nbclient
import nbformat
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import nccl_forensics
from tests import lines
from tests.conftest import ROOT, SAMPLES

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
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-quic"]
        )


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
