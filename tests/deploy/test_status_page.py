"""/status in headless Chromium, with no way to any other host."""

import contextlib
import re

import pytest

from support.deployment import tool
from support.patience import PATIENCE_SECONDS
from support.relay import Relay
from support.team import LONG_NAME, caller
from support.weight_sets import ok

pytestmark = pytest.mark.deploy

MARKUP = '<img src="x" onerror="document.title = 1"><b>bold</b>'


@pytest.fixture
def working(team):
    """A session of ann's, with one tensor."""
    with caller(team, "ann", **{"x-session-id": "only-ann-knows"}) as http:
        ok(http.post("/session"))
        ok(http.post("/ops/neg", json={"input": [0] * 512, "store": "x"}))
        yield http
        http.delete("/session")


@pytest.fixture(scope="module")
def browser():
    # Imported here, since `make test` collects this file without it.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=tool("chromium-headless-shell", "chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
            timeout=PATIENCE_SECONDS * 1000,
        )
        yield launched
        launched.close()


@contextlib.contextmanager
def opened(browser, url, key=None, **options):
    with contextlib.closing(browser.new_page(**options)) as page:
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.urls, page.statuses, errors = [], set(), []
        page.on("request", lambda request: page.urls.append(request.url))
        page.on("response", lambda response: page.statuses.add(response.status))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{url}/status")
        if key:
            log_in(page, key)
            page.get_by_text("Live").wait_for()
        yield page
    assert not errors


def log_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def refresh(page):
    """As on coming back to its tab, which saves the wait for its next poll."""
    page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")


def cells(page, table, text):
    row = page.locator(f"#{table} tbody tr", has_text=text)
    row.wait_for()
    return row.locator("td").all_inner_texts()


@pytest.mark.parametrize("prefix", ["", "/team/gpu"], ids=["direct", "behind a path prefix"])
def test_an_admin_follows_a_session_and_stops_it(browser, team, working, prefix):
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Relay(team.port, prefix)).url if prefix else team.url
        page = stack.enter_context(opened(browser, url, "root-secret"))
        assert cells(page, "owners", "ann")[3] == "2.0 KiB"
        assert cells(page, "models", LONG_NAME)[0] == f"ann/{LONG_NAME}"
        assert cells(page, "ops", "neg")
        assert "cpu" in page.locator("#devices").inner_text()

        stop = page.locator("#sessions tr", has_text="2.0 KiB").get_by_role("button", name="Stop")
        stop.click()
        page.get_by_role("button", name="Keep it").click()
        ok(working.post("/ops/neg", json={"input": [0] * 512, "store": "y"}))
        assert cells(page, "sessions", "4.0 KiB")[4] == "2"
        # The refresh has left the focus on its button.
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Stop session").click()
        page.locator("#sessions tr", has_text="4.0 KiB").wait_for(state="detached")
        assert working.get("/tensors/x").status_code == 410
        assert not [each for each in page.urls if not each.startswith(url) or "secret" in each]
        assert max(page.statuses) < 400


def test_the_key_decides_what_is_shown(browser, team, working):
    with opened(browser, team.url) as page:
        for key, problem in (("wrong", "not one of this server's"), ("clé", "ASCII")):
            log_in(page, key)
            page.get_by_role("alert").get_by_text(problem).wait_for()
        log_in(page, "ann-secret")
        assert cells(page, "sessions", "2.0 KiB")
        page.reload()
        assert cells(page, "sessions", "2.0 KiB")
        page.get_by_role("button", name="Forget key").click()
        assert "ann/" not in page.locator("main").text_content()
        page.reload()
        log_in(page, "bob-secret")
        assert cells(page, "owners", "bob")
        assert "ann" not in page.locator("main").text_content()


def test_with_no_keys_it_asks_for_none_and_outlasts_an_outage(browser, server):
    with opened(browser, server.url) as page:
        assert cells(page, "owners", "default")
        assert page.get_by_label("API key").is_hidden()
        page.route("**/usage", lambda route: route.abort())
        refresh(page)
        page.get_by_role("alert").get_by_text("does not answer").wait_for()
        page.unroute("**/usage")
        page.get_by_text("Live").wait_for()
        assert page.get_by_role("alert").is_hidden()


def test_markup_in_any_text_stays_text(browser, team, working):
    """No name that the server accepts holds markup, so the reply is changed on its way."""

    def with_markup(value):
        if isinstance(value, dict):
            return {key: with_markup(each) for key, each in value.items()}
        if isinstance(value, list):
            return [*map(with_markup, value)]
        return value + MARKUP if isinstance(value, str) else value

    with caller(team, "root") as http:
        usage = with_markup(ok(http.get("/usage")))
    with opened(browser, team.url) as page:
        page.route("**/usage", lambda route: route.fulfill(json=usage))
        log_in(page, "root-secret")
        page.locator("#sessions button").first.click()
        for part in ("version", "devices", "owners", "sessions", "models", "ops", "confirm"):
            assert MARKUP in page.locator(f"#{part}").text_content(), part
        assert page.locator("img").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_follows_the_colour_scheme(browser, team, working, scheme):
    phone = {"viewport": {"width": 320, "height": 640}, "color_scheme": scheme}
    with opened(browser, team.url, "root-secret", **phone) as page:
        assert page.evaluate("() => document.documentElement.scrollWidth") == 320
        style = page.evaluate("() => ({...getComputedStyle(document.body)})")
        paper, ink = (
            int(re.search(r"\d+", style[each])[0]) for each in ("backgroundColor", "color")
        )
        assert (ink - paper if scheme == "dark" else paper - ink) > 180
        assert page.locator("#sessions button").first.bounding_box()["height"] >= 44
