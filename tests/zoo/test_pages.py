"""The pages in a real browser."""

import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from playwright.sync_api import sync_playwright

import clinzoo
from clinzoo.concepts.card import LINE
from clinzoo.concepts.clinical_words import percent
from clinzoo.datasets.sources import gaussians, simulated_expert
from clinzoo.report.style import BLUE, RED

QUICK = {"teacher_share": 0, "swap_rounds": 1, "tune_epochs": 0}
FULL = {"parsimony": False}

pytestmark = pytest.mark.usefixtures("without_saved_models", "in_full", "eager_module")

# The boxes of all lines of text that stick out of the window or their figure, or overlap.
FAULTS = """() => {
  const boxes = [], faults = [], walker = document.createTreeWalker(document.body, 4);
  for (let node; (node = walker.nextNode()); ) {
    if (!node.data.trim()) continue;
    const range = document.createRange(), svg = node.parentElement.closest("svg");
    const frame = (svg || document.documentElement).getBoundingClientRect();
    range.selectNode(node);
    for (const box of range.getClientRects()) {
      if (box.left < frame.left - 2 || box.right > frame.right + 2) faults.push(node.data);
      for (const [other, text] of boxes) {
        const wide = Math.min(box.right, other.right) - Math.max(box.left, other.left);
        const high = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
        if (wide > 2 && high > 3) faults.push(`${node.data} on ${text}`);
      }
      boxes.push([box, node.data]);
    }
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def pages(small, in_full, eager_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    names = [f"<script>{at}</script>" if at % 2 else f"=CMD({at})" for at in range(28)]
    cohort = replace(small, variables=names)
    run = clinzoo.train("cbm", cohort, out=folder / "cbm", use_validation=False, **QUICK, **FULL)
    clinzoo.explain(run, cohort.ids[0], data=cohort.take(slice(40)), out=folder / "why")
    clinzoo.train("score", cohort, out=folder / "score", use_validation=False, teacher_share=0)
    others = {
        "defer": simulated_expert.simulate(600, 0),
        "dup": gaussians.simulate("3d5g", 0, 600, 600),
    }
    for model, data in others.items():
        clinzoo.train(model, data, out=folder / model, epochs=1, check_folds=0)
    return {path.parent.name: path for path in folder.glob("*/*.html")}


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", ["cbm", "why", "score", "defer", "dup"])
def test_a_page_loads_nothing_and_no_text_is_clipped(browser, pages, name, width):
    page, heard = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: request.url.startswith("data:") or heard.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: heard.append(str(message)))
    page.goto(pages[name].as_uri())
    assert heard == [pages[name].as_uri()]
    assert page.evaluate(FAULTS) == []
    assert page.locator("svg").count() >= 3 and page.locator("script").count() == (name == "score")
    page.add_style_tag(content="td { position: absolute; left: 99vw; white-space: nowrap }")
    assert page.evaluate(FAULTS)


def test_forty_terms_print_on_one_page(browser, pages):
    page = browser.new_page()
    page.goto(pages["cbm"].as_uri())
    assert page.locator(".front .term").count() == 40
    assert "<script>" in page.inner_text(".front")
    page.add_style_tag(content="body > :not(.front) { display: none }")
    assert b"/Count 1\n" in page.pdf(prefer_css_page_size=True)


def test_the_card_adds_up_in_the_browser_and_prints_on_one_page(browser, pages):
    page, run = browser.new_page(), clinzoo.load_run(pages["score"].parent)
    page.goto(pages["score"].as_uri())
    assert "<script>" in page.inner_text("#card")
    for line in page.locator(".line").all():
        line.locator("label").first.click()
    points = run.table("card").groupby(LINE, dropna=False)["points"].first().sum()
    risk = run.table("card_risks").set_index("points")["risk"][points]
    assert points and page.inner_text("#points") == str(points)
    assert page.inner_text("#risk") == percent(risk)
    page.add_style_tag(content="body > :not(.front) { display: none }")
    assert b"/Count 1\n" in page.pdf(prefer_css_page_size=True)


def test_no_risk_reads_as_certain():
    risks = {0: "<0.1%", 0.0004: "<0.1%", 0.034: "3.4%", 0.126: "13%", 0.994: "99%", 0.996: ">99%"}
    assert {risk: percent(risk) for risk in risks} == risks


def test_a_report_names_no_case_unless_asked(pages, small, tmp_path):
    assert "sim-1-" not in pages["cbm"].read_text()
    run = clinzoo.train("cbm", small, out=tmp_path / "run", terms=4, report_cases=2, **QUICK)
    assert (run.folder / "report.html").read_text().count("sim-1-") == 2


def test_the_colours_stay_apart_without_red_or_green_cones():
    # Viénot, Brettel and Mollon (1999), on linear RGB.
    protanope = [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]]
    deuteranope = [[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]]
    for eye in (protanope, deuteranope):
        seen = [
            np.dot(eye, np.power(to_rgb(c), 2.2)).clip(0) ** (1 / 2.2) for c in (BLUE, RED, "white")
        ]
        assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 0.5
