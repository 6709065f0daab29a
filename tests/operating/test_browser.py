"""The dashboard and the report in Chromium. Screenshots are left in each test's temporary folder."""

import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from coverwatch.simulation.ward import SITE
from coverwatch.web.dashboard.app import Dashboard
from coverwatch.web.dashboard.demo import Demo
from coverwatch.web.security import Guard, WebServer
from coverwatch.web.settings import WebSettings
from tests.conftest import missing
from tests.operating.hospital import HOSTILE

OFFLINE = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
PATIENCE = 60_000


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or missing("chromium is not installed")
    expect.set_options(PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split())


@pytest.fixture
def page(browser, tmp_path):
    """It notes every request and complaint, and its clock can be moved on."""
    with browser.new_context(viewport={"width": 1200, "height": 640}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE)
        page.clock.install()
        page.asked, page.complaints = [], []
        page.on("request", lambda request: page.asked.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda about: page.complaints.append(about))

        def look(name):
            page.screenshot(path=tmp_path / f"{name}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} is too wide"

        page.look = look
        yield page


@contextmanager
def serving(app):
    server = WebServer(Guard(app, WebSettings()))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.should_exit = True
        thread.join()


def test_an_operator_follows_the_demo_from_trust_to_an_acknowledged_incident(page):
    demo = Demo(stays=4_000, shift_at=1_500)

    def gap():
        with demo.open() as live:
            return any(each.firing.kind == "coverage_gap" for each in live.views.incidents(SITE))

    with serving(Dashboard(demo, demo.note)) as url:
        page.goto(url)
        expect(page.locator("h1")).to_have_text("No site has sent data yet")
        for _ in range(20):
            demo.advance()
        page.clock.fast_forward(5_000)
        expect(page.locator("h1")).to_contain_text("Not known yet")
        page.look("early")
        while not gap():
            assert demo.advance()
        page.clock.fast_forward(5_000)
        expect(page.locator("h1")).to_have_text("Can I trust the sets right now? No.")
        expect(page.locator(".classes tbody tr").first).to_contain_text("Too low")
        for words in ("Synthetic data", "not a medical device", "Awaiting labels", "Memory drift"):
            expect(page.get_by_text(words)).to_be_in_viewport()
        page.look("overview")

        page.get_by_role("link", name="Coverage is too low").click()
        page.look("incident")
        page.get_by_label("Your name").fill("Kim")
        page.clock.fast_forward(5_000)
        expect(page.get_by_text("Not refreshing while")).to_be_visible()
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.get_by_text("Acknowledged by Kim")).to_be_visible()

        page.get_by_role("link", name="Coverage", exact=True).click()
        expect(page.get_by_role("img", name="Coverage of sepsis")).to_contain_text("coverage_gap")
        page.look("site")
        page.get_by_role("link", name="Ward").click()
        expect(page.locator(".ward tbody tr")).to_have_count(50)
        page.look("ward")
        page.locator(".ward a").first.click()
        expect(page.locator("#explanation")).to_contain_text("What moved the model")
        page.look("stay")
        page.get_by_role("link", name="Hour 0", exact=True).click()
        expect(page.locator("#explanation h2")).to_contain_text("Hour 0")

        page.set_viewport_size({"width": 390, "height": 800})
        page.look("stay-on-a-phone")
        page.get_by_role("link", name="Overview").click()
        page.look("overview-on-a-phone")
        assert page.complaints == []
        assert [address for address in page.asked if not address.startswith(url)] == []
    page.clock.fast_forward(5_000)
    expect(page.get_by_text("Not live.")).to_be_visible()


def test_a_feeds_text_stays_text_on_every_page(page, hospital):
    hospital.find(HOSTILE, class_name="ill")
    hospital.write_days(HOSTILE, {1: {1: (100, 30)}})
    with serving(Dashboard(hospital.attach())) as url:
        page.goto(url)
        steps = ["Coverage", "Ward", "first at", "Incidents", "Coverage is too low", "Acknowledge", "Report"]
        for step in steps:
            if step == "Acknowledge":
                page.get_by_label("Your name").fill("<b onmouseover=alert(1)>")
                page.get_by_role("button", name=step).click()
                expect(page.get_by_text("Acknowledged by <b onmouseover")).to_be_visible()
            else:
                page.get_by_role("link", name=step).first.click()
            expect(page.locator("body")).to_contain_text("<img src=x onerror=alert(1)>")
            assert page.locator("img").count() == 0
    assert page.complaints == []


def test_a_page_from_another_origin_can_neither_read_nor_acknowledge(page, hospital):
    incident = hospital.find("north").incident
    with serving(Dashboard(hospital.attach())) as url, serving(Dashboard(hospital.attach())) as other:
        # The other origin's own policy is left out, or it would be what stops the requests.
        page.route(f"{other}/", lambda route: route.fulfill(content_type="text/html", body="<p>"))
        page.goto(other)
        read = "url => fetch(url + '/api/status').then(() => 'read', () => 'refused')"
        assert page.evaluate(read, url) == "refused"
        page.set_content(
            f"<form method=post action='{url}/acknowledge?id={incident}'>"
            "<input name=name value=stranger><button>Go</button></form>"
        )
        page.get_by_role("button").click()
        expect(page.locator("body")).to_contain_text("another origin")
    with hospital.attach().open() as live:
        assert live.views.incident(incident).acknowledged_by is None


def test_the_report_of_a_live_service_is_one_offline_file(page, hospital, run, tmp_path):
    hospital.find("north")
    hospital.write_days("north", {ago: {0: (90, 9), 1: (20, 2 if ago > 8 else 7)} for ago in range(30)})
    assert run("report", "--out", tmp_path / "report.html", *hospital.options)[0] == 0
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_role("img", name="Coverage of ill")).to_contain_text("coverage_gap")
    expect(page.get_by_text("below target for ill at north")).to_be_in_viewport()
    page.look("report")
    assert (page.complaints, page.asked) == ([], [page.url])
