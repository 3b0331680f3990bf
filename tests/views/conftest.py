from urllib.parse import urlsplit

import pytest

from tests.rig import program
from tests.views.site import HOSTILE, Site, hostile_history

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program("chromium"), args=QUIET.split())
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """In another zone than the plant's. Any error, dialog or request beyond loopback fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, timezone_id="America/Chicago")
    page.complaints, addresses = [], []
    page.set_default_timeout(30_000)
    page.on("console", lambda note: note.type in ("error", "warning") and page.complaints.append(note.text))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    page.on("dialog", lambda dialog: (page.complaints.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
    page.on("request", lambda request: addresses.append(urlsplit(request.url)))
    yield page
    page.close()
    assert page.complaints == []
    assert {address.hostname for address in addresses} <= {"127.0.0.1", None}


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("hostile"), HOSTILE) as site:
        site.feed(*hostile_history())
        yield site
