"""The dashboard in real Chromium, on three nodes. SCREENSHOTS=FOLDER keeps a picture of every page in both themes."""

import http.server
import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from harness import api, librdkafka, partitions
from harness.cluster import Cluster
from harness.coordinators import Group
from harness.node import Node
from harness.waiting import DEADLINE_SECONDS, wait_for_value, wait_until

pytestmark = pytest.mark.skidway_only

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
JOB = """CREATE TABLE orders (item STRING, n INT) WITH ('connector' = 'kafka', 'topic' = '{0}', 'format' = 'json');
CREATE TABLE totals (item STRING, total INT, PRIMARY KEY (item) NOT ENFORCED)
WITH ('connector' = 'upsert-kafka', 'topic' = '{0}-totals', 'key.format' = 'json', 'value.format' = 'json');
INSERT INTO totals SELECT item, SUM(n) FROM orders GROUP BY item"""


@pytest.fixture(scope="module")
def browser(require) -> Iterator[Browser]:
    require("chromium")
    expect.set_options(timeout=DEADLINE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A script's error, or a breach of the content security policy, fails the test."""
    faults: list[str] = []
    with browser.new_context(viewport={"width": 1360, "height": 860}, timezone_id="UTC") as context:
        context.set_default_timeout(DEADLINE_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: faults.append(line.text) if "Security Policy" in line.text else None)
        yield page
    assert faults == []


def visit(page: Page, node: Node, address: str) -> None:
    page.goto(f"http://{node.http}/#{address}")


def press(place: Page | Locator, label: str) -> None:
    place.get_by_role("button", name=label, exact=True).click()


def submit_dialog(page: Page, opener: str, fields: dict[str, str], action: str) -> None:
    press(page, opener)
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label, exact=True).fill(text)
    press(dialog, action)
    expect(dialog).to_have_count(0)


def tile(page: Page, label: str) -> Locator:
    return page.locator(".tiles > div").filter(has=page.get_by_text(label, exact=True)).locator("dd")


def column(page: Page, number: int) -> Locator:
    return page.locator(f".records tbody tr:first-child td:nth-child({number})")


@pytest.mark.parametrize("one_is_down", [False, True])
def test_an_operator_goes_from_an_empty_cluster_to_a_running_job(page: Page, new_cluster, one_is_down: bool):
    cluster = new_cluster().start()
    node = cluster[2]
    if one_is_down:
        cluster[3].kill()
    visit(page, node, "/")
    expect(page.locator(".health")).to_contain_text("Broker 3 does not answer" if one_is_down else "Healthy")
    if one_is_down:
        expect(tile(page, "Brokers live")).to_have_text("2 of 3")

    page.get_by_role("link", name="Topics").click()
    expect(page.get_by_text("No topics yet")).to_be_visible()
    expect(page.get_by_text("may be stale")).to_have_count(int(one_is_down))
    submit_dialog(
        page, "Create topic", {"Name": "orders", "Partitions": "3", "Settings": "retention.ms=86400000"}, "Create"
    )
    partitions.wait_served(cluster.address, "orders")
    submit_dialog(page, "Produce", {"Key": "first", "Value": '{"item":"needle","n":7}'}, "Send")
    expect(column(page, 4)).to_have_text(["first"])
    librdkafka.write(cluster.bootstrap, "orders", [b'{"item":"hay","n":1}'] * 300)
    expect(tile(page, "Records")).to_have_text("301")
    page.get_by_label("Search").fill("NEEDLE")
    press(page, "Show")
    expect(page.get_by_text("1 found in 301 records")).to_be_visible()
    expect(column(page, 4)).to_have_text(["first"])

    page.get_by_role("link", name="SQL").click()
    page.get_by_label("SQL").fill(JOB.format("orders").replace("SUM(n)", "SUM(m)"))
    press(page, "Validate")
    expect(page.get_by_role("alert")).to_contain_text("line 4")
    page.get_by_label("SQL").fill(JOB.format("orders"))
    press(page, "Validate")
    expect(page.get_by_text("The job is valid.")).to_be_visible()
    press(page, "Preview")
    expect(page.get_by_role("row").filter(has_text=re.compile(r"hay\s*300$")).first).to_be_visible()
    assert api.named(api.get(node, "/topics")["topics"], "orders-totals") is None
    submit_dialog(page, "Deploy", {"Name": "totals", "Parallelism": "2"}, "Deploy")
    expect(page.locator("h1 .badge")).to_have_text("running")
    expect(tile(page, "Records in")).to_have_text("301")
    expect(page.locator(".stage")).to_contain_text(["Source orders", "Sink totals"])
    librdkafka.write(cluster.bootstrap, "orders", [b'{"item":"hay","n":1}'] * 9)
    expect(tile(page, "Records in")).to_have_text("310")

    group = Group(node.address, "billing")
    wait_for_value("the commit", lambda: group.commit("orders", 0), 0)
    page.get_by_role("link", name="Lineage").click()
    expect(page.locator(".step strong")).to_have_text(["totals", "orders", "orders-totals", "billing"])
    page.get_by_role("link", name="billing").click()
    end = partitions.wait_served(cluster.address, "orders")[0]
    expect(tile(page, "Lag")).to_have_text(str(end))
    press(page, "Reset offsets")
    page.get_by_label("To", exact=True).select_option("end")
    expect(page.get_by_role("dialog").locator("tbody tr").first.locator("td")).to_have_text(
        ["orders-0", "0", str(end), "0"]
    )
    assert group.committed("orders").committed_offset == 0
    press(page.get_by_role("dialog"), "Reset")
    wait_for_value("the new offset", lambda: group.committed("orders").committed_offset, end)


def test_markup_stays_text_and_large_numbers_stay_whole(page: Page, cluster: Cluster, topic: str):
    partitions.create_topic(cluster.address, topic)
    document = json.dumps({"id": 2**63 - 1, "html": MARKUP})
    records = [{"key": MARKUP, "value": document, "headers": {MARKUP: MARKUP}}, b"\xff\0A", {"key": "gone"}]
    librdkafka.write(cluster.bootstrap, topic, records)
    Group(cluster.address, MARKUP).commit(topic, 2**53 + 1)

    visit(page, cluster[1], f"/topics/{topic}?open=0:0")
    expect(column(page, 4)).to_have_text(["gone", "", MARKUP])
    expect(column(page, 5)).to_contain_text(["tombstone", "0xff0041", "<img src=x"])
    expect(page.locator(".opened pre")).to_have_text(
        [MARKUP, f"{MARKUP}: {MARKUP}", json.dumps(json.loads(document), indent=2)]
    )
    press(page, "Hex")
    expect(page.locator(".opened pre").last).to_contain_text("00000000  7b 22 69 64 22")
    expect(page.locator("main img, main b")).to_have_count(0)
    page.get_by_role("link", name="Readers").click()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.get_by_role("cell", name="9007199254740993")).to_be_visible()
    expect(page.locator("main img, h1 b")).to_have_count(0)


def test_records_page_jump_and_tail_with_the_state_in_the_address(page: Page, cluster: Cluster, topic: str):
    partitions.create_topic(cluster.address, topic)
    librdkafka.write(
        cluster.bootstrap, topic, [{"value": b"", "timestamp": 1_700_000_000_000 + 1000 * at} for at in range(120)]
    )
    visit(page, cluster[1], f"/topics/{topic}")
    newest = column(page, 3).first
    expect(newest).to_have_text("119")
    for label, offset in [("Older", "69"), ("Older", "19"), ("Newer", "69")]:
        press(page, label)
        expect(newest).to_have_text(offset)
    page.reload()
    expect(newest).to_have_text("69")
    for kind, text, oldest in [("Offset", "42", "42"), ("Time", "2023-11-14T22:14:21", "61")]:
        page.get_by_label("From").select_option(kind.lower())
        page.get_by_label(kind, exact=True).fill(text)
        press(page, "Show")
        expect(column(page, 3).last).to_have_text(oldest)
    press(page, "Live tail")
    expect(newest).to_have_text("119")
    librdkafka.write(cluster.bootstrap, topic, [b"new"])
    expect(newest).to_have_text("120")


def test_a_setting_is_edited_and_a_delete_needs_the_name_typed(page: Page, cluster: Cluster, topic: str):
    partitions.create_topic(cluster.address, topic)
    visit(page, cluster[3], f"/topics/{topic}?tab=settings")
    row, dialog = (
        page.get_by_role("row").filter(has=page.get_by_text("retention.ms", exact=True)),
        page.get_by_role("dialog"),
    )
    press(row, "Edit")
    dialog.get_by_label("Value").fill("soon")
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("soon")
    dialog.get_by_label("Value").fill("7200000")
    press(dialog, "Save")
    expect(row).to_contain_text("override7200000 2 h")

    press(page, "Delete")
    dialog.get_by_label("Type its name").fill(topic[:-1])
    expect(dialog.get_by_role("button", name="Delete")).to_be_disabled()
    dialog.get_by_label("Type its name").fill(topic)
    press(dialog, "Delete")
    expect(page.locator("h1")).to_have_text("Topics")
    assert api.named(api.get(cluster[3], "/topics")["topics"], topic) is None


def test_a_page_keeps_its_figures_and_says_they_are_stale_when_its_node_dies(page: Page, new_node):
    node = new_node().start()
    partitions.create_topic(node.address, "kept")
    visit(page, node, "/topics")
    expect(page.get_by_role("link", name="kept")).to_be_visible()
    node.kill()
    expect(page.get_by_role("alert")).to_contain_text("Stale: this is from")
    expect(page.get_by_role("link", name="kept")).to_be_visible()
    node.start()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_page_of_another_origin_reads_and_changes_nothing(
    page: Page, cluster: Cluster, topic: str, tmp_path: Path, held
):
    librdkafka.write(cluster.bootstrap, topic, [b"secret"])
    (tmp_path / "index.html").write_text("<title>Elsewhere</title>")
    site = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), lambda *given: http.server.SimpleHTTPRequestHandler(*given, directory=tmp_path)
    )
    threading.Thread(target=held.enter_context(site).serve_forever).start()
    held.callback(site.shutdown)
    page.goto(f"http://127.0.0.1:{site.server_port}/")
    attempts = """(route) => Promise.all([
        {}, {mode: "no-cors"}, {method: "DELETE"},
        {method: "POST", mode: "no-cors", body: '{"value": "forged"}'},
        {method: "POST", body: '{"value": "forged"}', headers: {"Content-Type": "application/json"}},
    ].map((init) => fetch(route, init).then((answer) => answer.text(), () => "")))"""
    for route in (f"/topics/{topic}/records", f"/topics/{topic}"):
        assert page.evaluate(attempts, f"http://{cluster[1].http}/api/v1{route}") == [""] * 5
    assert librdkafka.read_values(cluster.address, topic) == [b"secret"]


def test_every_page_draws_in_both_themes(page: Page, cluster: Cluster, topic: str):
    librdkafka.write(cluster.bootstrap, topic, [b'{"item":"a","n":1}'] * 20)
    Group(cluster.address, topic).commit(topic, 5)
    api.call(cluster[1], "POST", "/jobs", {"sql": JOB.format(topic), "name": topic, "parallelism": 2})
    wait_until("the job's commit", lambda: api.get(cluster[1], f"/jobs/{topic}/epochs")["epochs"])
    tabs = [f"/topics/{topic}?tab={tab}" for tab in ("records", "partitions", "readers", "settings")]
    tabs += [f"/jobs/{topic}?tab={tab}" for tab in ("graph", "tasks", "errors", "sql")]
    backgrounds = set()
    for theme in ("light", "dark"):
        for address in ["/", "/topics", "/groups", f"/groups/{topic}", "/jobs", "/sql", "/lineage", "/cluster", *tabs]:
            page.goto("about:blank")
            visit(page, cluster[1], address)
            expect(page.locator("main .card, main .editor").first).to_be_visible()
            expect(page.get_by_text("Loading…")).to_have_count(0)
            expect(page.get_by_text("This cannot be shown")).to_have_count(0)
            backgrounds.add((theme, page.evaluate("getComputedStyle(document.body).backgroundColor")))
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder, theme + re.sub(r"\W+", "-", address.replace(topic, "one")) + ".png"))
        press(page, "Dark theme" if theme == "light" else "Light theme")
    assert len(backgrounds) == len({colour for _, colour in backgrounds}) == 2
