#!/usr/bin/env python3
"""Writes reports with `foresee report`, and checks in Chromium that each is whole, readable and self-contained.

Needs `pip install playwright`, and `chromium` on the path.
"""

import argparse
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

WIDTHS = (1200, 390)
NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND"
# For each kind of page, what each section must draw.
RUN = {
    "gains": ".bar span",
    "curve": "svg path",
    "ranking": "svg circle",
    "trials": ".bar span",
    "kernels": ".bar span",
}
RANKING = {"accuracy": "svg circle", "features": ".bar span", "picks": "details"}
CONTENT = {"matrix": "svg rect", "coverage": "svg circle"}
SECTIONS = (
    RUN | {"nests": "details[open] pre"},
    {"runs": "td", "curve": "svg path", "ranking": "svg polyline", "kernels": "td"},
    RANKING | CONTENT,
    RANKING | {"learning": "svg polyline"} | CONTENT,
)
# The labels of charts that stick out of their chart, or lie on one another.
MISPLACED = """() => [...document.querySelectorAll('svg')].flatMap(chart => {
  const frame = chart.getBoundingClientRect();
  const labels = [...chart.querySelectorAll('text')].map(text => [text.textContent, text.getBoundingClientRect()]);
  const shared = (a, b) => Math.min(Math.min(a.right, b.right) - Math.max(a.left, b.left),
                                    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));
  const outside = box => Math.max(frame.left - box.left, box.right - frame.right,
                                  frame.top - box.top, box.bottom - frame.bottom) > 1;
  return labels.filter(([, box], n) => outside(box) || labels.slice(0, n).some(([, other]) => shared(box, other) > 2))
               .map(([text]) => text);
})"""


def faults_of(page: Page) -> Iterator[str]:
    present = [section.get_attribute("id") for section in page.locator("section").all()]
    kind = next((kind for kind in SECTIONS if list(kind) == present), None)
    if kind is None:
        yield f"it has the sections {present}"
    for section, selector in (kind or {}).items():
        if page.locator(f"#{section} {selector}").filter(visible=True).count() == 0:
            yield f"#{section} shows no {selector}"
    if page.locator("script").count() > 0:
        yield "it holds a script"
    # The operator IsNaN may be named.
    if re.search(r"(?<!Is)NaN", page.content()):
        yield "it holds a NaN"
    for summary in page.locator("details:not([open]) > summary").all()[:1]:
        shown = page.locator("pre").filter(visible=True).count()
        summary.click()
        if page.locator("pre").filter(visible=True).count() <= shown:
            yield "a loop nest does not open"
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    if page.evaluate("document.documentElement.scrollWidth > window.innerWidth"):
        yield "it is wider than the window"
    yield from (f"the label {label!r} is cut off or covered" for label in page.evaluate(MISPLACED))


def check(browser: Browser, path: Path, width: int) -> list[str]:
    """What is wrong with the page at this width. A picture of it is left beside it."""
    faults: list[str] = []
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    page.on("console", lambda message: faults.append(f"the console says: {message.text}"))
    page.on("request", lambda request: None if request.url == path.as_uri() else faults.append(f"loads {request.url}"))
    page.goto(path.as_uri())
    page.screenshot(path=path.with_suffix(f".{width}.png"), full_page=True)
    faults.extend(faults_of(page))
    page.close()
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="+", help="output folders, bundles and datasets; OUT,OUT overlays two")
    parser.add_argument("--work", type=Path, required=True, help="folder for the pages and their pictures")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    failed = False
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[NO_NETWORK])
        for number, subject in enumerate(arguments.subjects):
            path = (arguments.work / f"{number}.html").resolve()
            subprocess.run(
                ["foresee", "report", *subject.split(","), "-o", path], check=True, stdout=subprocess.DEVNULL
            )
            for width in WIDTHS:
                faults = check(browser, path, width)
                print(f"{subject} at {width} pixels: {'; '.join(faults) or 'ok'}")
                failed |= bool(faults)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
