"""/docs in headless Chromium, with no way to any other host."""

import pytest

from support.deployment import SECRET, tool
from support.patience import PATIENCE_SECONDS
from support.relay import Relay

pytestmark = pytest.mark.deploy


@pytest.fixture(params=["direct", "behind a path prefix"])
def url(request, keyed_server):
    if request.param == "direct":
        yield f"{keyed_server.url}/"
    else:
        with Relay(keyed_server.port, "/team/gpu") as relay:
            yield f"{relay.url}/"


def test_the_page_runs_an_example_with_a_key_and_no_internet(url):
    # Imported here, since `make test` collects this file without it.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=tool("chromium-headless-shell", "chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
            timeout=PATIENCE_SECONDS * 1000,
        )
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        urls, statuses = [], set()
        page.on("request", lambda request: urls.append(request.url))
        page.on("response", lambda response: statuses.add(response.status))
        page.goto(url)
        assert not [each for each in urls if not each.startswith(url)]

        page.get_by_role("button", name="Authorize", exact=True).click()
        dialog = page.locator(".modal-ux")
        dialog.locator("input").fill(SECRET)
        dialog.locator("button.authorize").click()
        dialog.get_by_role("button", name="Close").last.click()

        conv1d = page.locator(".opblock", has=page.locator('[data-path="/ops/conv1d"]'))
        conv1d.locator(".opblock-summary-control").click()
        conv1d.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/ops/conv1d*") as reply:
            conv1d.get_by_role("button", name="Execute").click()
        assert reply.value.status == 200
        assert '"output"' in conv1d.locator(".live-responses-table pre").first.inner_text()
        browser.close()
    assert not [each for each in urls if not each.startswith((url, "blob:"))]
    assert max(statuses) < 400
