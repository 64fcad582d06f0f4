"""A browser, and what would keep a person from reading a report in it."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright

_FAULTS = r"""report => {
    const faults = [], frame = report.getBoundingClientRect(), range = document.createRange();
    const channels = colour => { const [r, g, b, a = 1] = colour.match(/[\d.]+/g).map(Number); return [r, g, b, a] };
    const over = (top, under, a) => under.map((value, index) => top[index] * a + value * (1 - a));
    const canvas = matchMedia('(prefers-color-scheme: dark)').matches ? [18, 18, 18] : [255, 255, 255];
    const ground = element => {
        if (!element) return canvas;
        const own = channels(getComputedStyle(element).backgroundColor);
        return over(own, ground(element.parentElement), own[3]);
    };
    const opacity = element => element ? getComputedStyle(element).opacity * opacity(element.parentElement) : 1;
    const light = rgb => rgb.reduce((sum, value, i) => sum + [.2126, .7152, .0722][i] * (value / 255) ** 2.2, .05);
    const walker = document.createTreeWalker(report, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, element = node.parentElement, style = getComputedStyle(element);
        if (!node.data.trim() || !element.checkVisibility()) continue;
        range.selectNodeContents(node);
        const box = range.getBoundingClientRect(), fault = what => faults.push(`${what}: ${node.data.slice(0, 60)}`);
        const under = ground(element), ink = channels(style.color);
        const ratio = light(over(ink, under, ink[3] * opacity(element))) / light(under);
        if (box.height < 12 || parseFloat(style.fontSize) < 12) fault('too small');
        if (Math.max(ratio, 1 / ratio) < 3) fault('too faint');
        if (box.right > frame.right + 8 && style.textOverflow != 'ellipsis') fault('runs off the edge');
        if (node.data.includes('`') && !element.closest('pre')) fault('backtick');
    }
    return faults;
}"""


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking", "--disable-quic"]
        )


def faults_in(report):
    """Text that is tiny, faint, off the edge with no mark, or still in Markdown."""
    return report.evaluate(_FAULTS)
