"""The picture of a plan, in headless Chromium."""

import shutil
from itertools import combinations

import duckdb
import pytest
from playwright.sync_api import sync_playwright

import thalweg
from testbed.workloads import DATASETS, WORKLOADS
from tests.conftest import skip_or_fail
from thalweg import DeclaredDatabase, DeclaredTable

JOIN = "SELECT name, status FROM orders JOIN vips USING (customer)"
BOXES = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        skip_or_fail("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must ask for nothing but itself."""
    requests = []

    def opened(html, scheme="light"):
        (path := tmp_path / "plan.html").write_text(html, "utf-8")
        page = browser.new_page(color_scheme=scheme, viewport={"width": 1280, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    assert all(url.endswith("/plan.html") for url in requests)


@pytest.fixture(scope="module")
def query_64(shared):
    """Over the TPC-DS schema, with a million rows in each fact table."""
    dataset, catalog = DATASETS["tpcds"], duckdb.connect()
    catalog.execute((shared / "corpus/tpcds/schema.sql").read_text())
    facts, tables = dataset.layouts["ds"]["postgres"], {}
    for name, key in dataset.primary_keys.items():
        columns = {row[0]: row[1] for row in catalog.sql(f"DESCRIBE {name}").fetchall()}
        tables[name] = DeclaredTable(10**6 if name in facts else 10**4, columns, [key])
    remote = DeclaredDatabase("postgres", {name: tables.pop(name) for name in facts})
    with thalweg.declare({"sales": remote, **tables}) as db:
        return db.explain(WORKLOADS["tpcds"].queries["q64"]).to_html()


def style(page, selector, name):
    return page.eval_on_selector_all(selector, f"ns => ns.map(n => getComputedStyle(n).{name})")


def brightness(colour):
    return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 765


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_large_plan_fits_and_can_be_read(show, query_64, scheme):
    page = show(query_64, scheme)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    [paper], [ink] = (style(page, ".thalweg", name) for name in ("backgroundColor", "color"))
    assert (brightness(paper) > 0.5) == (scheme == "light")
    assert abs(brightness(paper) - brightness(ink)) > 0.7
    assert len(set(style(page, ".box rect", "stroke"))) == 2
    boxes = page.eval_on_selector_all(".box rect", BOXES)
    assert len(boxes) == page.locator(".card").count() > 3
    for a, b in combinations(boxes, 2):
        assert a["top"] != b["top"] or a["right"] < b["left"] or b["right"] < a["left"]
    texts = page.eval_on_selector_all(".box text", BOXES)
    assert max(text["width"] for text in texts) < boxes[0]["width"]


def test_a_fragments_sql_is_a_click_away(show, shop):
    page = show(shop.explain(JOIN).to_html())
    sql = page.locator("pre", has_text='FROM "orders"')
    assert not sql.is_visible()
    page.locator(".box", has_text="shop").click()
    sql.wait_for(state="visible", timeout=5_000)


def test_analyze_adds_actual_rows_and_a_timeline(show, shop):
    plan = shop.explain(JOIN, pin="duckdb")
    assert show(plan.to_html()).locator(".timeline").count() == 0
    page = show(plan.analyze().to_html())
    assert "400 rows (est." in page.locator(".box", has_text="shop").text_content()
    keys, fetch, result = page.eval_on_selector_all(".bar", BOXES)
    assert keys["left"] < fetch["left"] < result["left"]
    [few], [many] = (style(page, f"path.{kind}", "strokeWidth") for kind in ("keys", "fetch"))
    assert float(many.removesuffix("px")) > 3 * float(few.removesuffix("px"))


@pytest.mark.parametrize("method", ["to_html", "_repr_html_"])
def test_names_and_sql_stay_text(show, method):
    markup = "</title></pre><img src=x>&amp;"
    table = DeclaredTable(10, {markup: "VARCHAR"})
    sql = f"""WITH "<img>" AS MATERIALIZED (FROM "<img/>"."{markup}" WHERE "{markup}" = '{markup}')
        SELECT median("{markup}") FROM (FROM "<img>" UNION ALL FROM "<img>")"""
    with thalweg.declare({"<img/>": DeclaredDatabase("postgres", {markup: table})}) as db:
        page = show(getattr(db.explain(sql), method)())
    assert page.locator("img, script").count() == 0
    assert page.locator("pre").first.text_content() == sql


def test_in_a_notebook_a_plan_follows_the_theme_and_styles_only_itself(show, declared):
    cell = declared.explain("FROM orders")._repr_html_()
    page = show(f'<body data-jp-theme-light="false"><p id="own">Notes</p>{cell}</body>')
    assert brightness(style(page, ".thalweg", "backgroundColor")[0]) < 0.5
    assert style(page, "#own", "display") == ["block"]
    assert page.locator(".box").first.is_visible()
    assert not page.locator(".card").first.is_visible()
