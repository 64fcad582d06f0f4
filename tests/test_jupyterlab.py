"""The report in a real JupyterLab and Notebook 7, in Chromium."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request

import nbformat
import pytest
from playwright.sync_api import expect

import nccl_forensics
from tests import lines
from tests.conftest import ROOT, SAMPLES
from tests.screens import chromium, faults_in

PATIENCE = 180
"""Seconds, for a slow machine. Nothing waits this long unless it fails."""
SAMPLE = SAMPLES / "nccl_uneven_dataset"
CELLS = [
    f"import nccl_forensics\n%load_ext nccl_forensics\nnccl_forensics.analyze({str(SAMPLE)!r})",
    f"%%nccl_forensics --world-size 6\n{lines.timeouts([0, 1, 3])}",
    f"%%nccl_forensics --source '{ROOT / 'tests' / 'lab' / 'jobs'}'\n"
    + (SAMPLES / "nccl_rank0_only_barrier" / "job.log").read_text(),
]
SETTINGS = {
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    # Otherwise only the cells in view are in the page.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
LOOKS = """report => [report, ...report.querySelectorAll('*')].map(element => {
    const style = getComputedStyle(element), box = element.getBoundingClientRect();
    return [element.tagName, style.color, style.backgroundColor, style.border, style.font, style.wordBreak, Math.round(box.width)]
})"""


class Server:
    """Its files and settings are all in one folder, and it reaches nothing beyond this machine."""

    def __init__(self, folder):
        self.notebooks, self.token = folder / "notebooks", secrets.token_hex(16)
        self.notebooks.mkdir()
        for name, values in SETTINGS.items():
            path = folder / "config" / "lab" / "user-settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address, self.log = f"http://127.0.0.1:{port}", folder / "server.log"
        places = {f"JUPYTER_{name.upper()}_DIR": str(folder / name) for name in ("config", "data", "runtime")}
        places |= {"IPYTHONDIR": str(folder / "ipython"), "JUPYTER_TOKEN": self.token}
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--ServerApp.port_retries=0"]
        options += ["--LabApp.extension_manager=readonly", "--ServerApp.jpserver_extensions=jupyter_lsp=False"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                cwd=self.notebooks,
                env=os.environ | places,
                stdout=log,
                stderr=log,
            )

    def wait(self):
        opener, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), opener.open(f"{self.address}/api/status?token={self.token}", timeout=10):
                return
            time.sleep(0.2)
        pytest.fail(self.log.read_text())

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def write(self, name, cells):
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.notebooks / name)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("jupyter"))
    try:
        server.wait()
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def visit(server):
    with chromium() as browser:
        context = browser.new_context(viewport={"width": 1280, "height": 900})
        context.set_default_timeout(PATIENCE * 1000)

        def visit(path):
            page = context.new_page()
            page.goto(f"{server.address}/{path}?token={server.token}")
            return page

        yield visit


def saved(html):
    """A cell as someone else's notebook holds it. This server has not signed it, so it is not trusted."""
    return nbformat.v4.new_code_cell("report", outputs=[nbformat.v4.new_output("display_data", {"text/html": html})])


@pytest.fixture(scope="module")
def trusted(server, visit):
    server.write("run.ipynb", [nbformat.v4.new_code_cell(source) for source in CELLS])
    page = visit("lab/workspaces/run/tree/run.ipynb")
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
    page.locator(".jp-InputPrompt", has_text=f"[{len(CELLS)}]").wait_for()
    # The sanitizer drops roles, so these outputs did not pass through it.
    expect(page.locator(".nf-verdict[role]")).to_have_count(len(CELLS), timeout=PATIENCE * 1000)
    return page


@pytest.fixture(scope="module")
def untrusted(server, visit):
    large = "".join(lines.timeout(rank, numel=1 if rank == 5 else 500_000) for rank in range(512))
    reports = [nccl_forensics.analyze(SAMPLE), nccl_forensics.analyze_text(large)]
    server.write("received.ipynb", [saved(report._repr_html_()) for report in reports])
    page = visit("lab/workspaces/received/tree/received.ipynb")
    expect(page.locator(".nf-verdict:not([role])")).to_have_count(len(reports), timeout=PATIENCE * 1000)
    return page


def in_theme(page, theme):
    page.bring_to_front()
    page.emulate_media(color_scheme=theme)
    page.locator(f"body[data-jp-theme-light={json.dumps(theme == 'light')}]").wait_for(state="attached")
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    return page.locator(".nccl-forensics")


def assert_is_readable(page):
    assert page.locator(".jp-OutputArea [data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    assert [fault for report in page.locator(".nccl-forensics").all() for fault in faults_in(report)] == []
    first = page.locator(".nccl-forensics").first
    assert first.locator(".nf-verdict").inner_text() == nccl_forensics.analyze(SAMPLE).verdict.summary
    first.locator(".nf-chart .nf-culprit a").click()
    expect(first.locator(".nf-quote b", has_text="[Rank 2] Watchdog")).to_be_in_viewport(timeout=PATIENCE * 1000)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_report_is_readable_and_looks_the_same_trusted_or_not(trusted, untrusted, theme):
    looks = []
    for page in (trusted, untrusted):
        reports = in_theme(page, theme)
        assert_is_readable(page)
        looks.append(reports.first.evaluate(LOOKS))
    assert looks[0] == looks[1]


def test_where_the_grid_of_a_large_job_is_stripped_words_remain(untrusted):
    text = untrusted.locator(".nf-hosts").last.inner_text()
    assert "culprit: rank 5" in text
    assert "to a row" not in text


def test_the_magic_takes_the_options_that_reports_advise(trusted):
    _, sized, with_source = trusted.locator(".nccl-forensics").all()
    assert "3 of 6 ranks seen" in sized.inner_text()
    assert "if rank == 0:" in with_source.locator(".nf-code").inner_text()


def test_notebook_7_shows_it_too(server, visit):
    server.write("seven.ipynb", [saved(nccl_forensics.analyze(SAMPLE)._repr_html_())])
    page = visit("notebooks/seven.ipynb")
    page.locator(".nf-verdict").wait_for()
    assert_is_readable(page)
