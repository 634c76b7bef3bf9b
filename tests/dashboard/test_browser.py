"""The dashboard in Chromium, against `capkeeper serve --sandbox`."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.callers import empty
from tests.support.stacks import capacity, source, stack

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)></p><script>document.title = 'ran'</script> &amp;"
PHONE, DESK = {"width": 390, "height": 700}, {"width": 1280, "height": 500}
POLL = 15_000

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module", autouse=True)
def stacks(served):
    served.apply(stack(capacity(4, source("aws", 2)), tags={"team": "web"}))
    served.apply(stack(capacity(1, source("aws", ["us-east-1c"])), "zulu"))
    served.apply(empty("odd", tags={"note": MARKUP}), actor=MARKUP)
    for index in range(5):
        served.apply(empty(f"spare-{index}"))


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context()
    context.clock.install()
    return context


@pytest.fixture
def tab(context, served):
    """Open a tab, and afterwards check that it stayed on its origin and that no script or style failed."""
    page, asked, faults = context.new_page(), [], []
    page.set_viewport_size(DESK)
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.asked = asked
    yield page
    for each in context.pages:
        each.close()
    assert not faults and all(url.startswith(f"{served.url}/") for url in asked)


@pytest.fixture
def page(tab, served):
    tab.goto(f"{served.view}#key={quote(served.read_key)}")
    expect(tab.locator("#contact")).to_have_text("Live")
    return tab


def names(page):
    return page.locator(".stacks tbody th a:first-child")


def test_a_key_leaves_the_address_at_once_and_is_in_no_later_request_or_log(tab, served):
    tab.goto(f"{served.url}/api/dashboard?code={quote(served.read_key)}&q=shop")
    assert tab.url == f"{served.view}?q=shop"
    expect(tab.locator("#label")).to_contain_text("simulated")

    tab.reload()
    tab.get_by_role("link", name="shop").click()
    expect(tab.locator("h1:visible")).to_have_text("shop")
    other = tab.context.new_page()
    other.goto(tab.url)
    expect(other.locator("h1:visible")).to_have_text("shop")

    other.get_by_role("button", name="Forget key").click()
    expect(tab.locator("h1:visible")).to_have_text("Enter a key")
    assert tab.evaluate("sessionStorage.length + localStorage.length") == 0
    expect(tab.locator("main")).to_be_empty()
    log = served.log.read_text()
    assert f"The dashboard is at {served.view}" in log
    assert not re.search("read(.|%2B)key|the-key", log + " ".join(tab.asked[1:]))


def test_a_wrong_key_gets_a_readable_refusal_and_the_right_one_can_be_typed(tab, served):
    assert tab.goto(f"{served.url}/api/dashboard?code=nearly&stack=shop").status == 401
    expect(tab.locator("h1")).to_have_text("That key does not open this page")
    assert "nearly" not in tab.url and "m6i" not in tab.content()

    tab.get_by_role("link", name="Open the dashboard").click()
    expect(tab.get_by_label("Key")).to_be_focused()
    tab.keyboard.type("wrong\n")
    expect(tab.get_by_role("alert")).to_have_text("That key was refused.")
    assert "m6i" not in tab.content()

    tab.keyboard.type(f"{served.read_key}\n")
    expect(tab.locator("h1:visible")).to_have_text("shop")
    tab.goto(served.url)
    expect(names(tab).first).to_have_text("zulu")


def test_it_follows_a_change_and_keeps_the_readers_place(page, served):
    page.goto(f"{served.view}?stack=shop")
    page.get_by_text("Outputs").click()
    page.locator(".places").evaluate("table => table.scrollIntoView()")
    top = page.locator(".places").bounding_box()["y"]

    # The lease brings a new section above the reader.
    served.apply(stack(capacity(6, source("aws", 2)), tags={"team": "web"}, ttl="30m"))
    page.clock.fast_forward(POLL)

    expect(page.locator(".units")).to_contain_text("6 of 6 held")
    expect(page.locator("#attention")).to_contain_text("Lease ends")
    expect(page.locator("pre")).to_be_visible()
    expect(page.get_by_text("Outputs")).to_be_focused()
    assert page.locator(".places").bounding_box()["y"] == pytest.approx(top, abs=1)


def test_it_says_when_contact_is_lost_and_recovers(page):
    page.context.set_offline(True)
    page.clock.fast_forward(POLL)
    expect(page.locator("#contact")).to_contain_text("Lost contact. The server does not answer. This is how")
    expect(page).to_have_title(re.compile("^Lost contact"))
    page.context.set_offline(False)

    page.route("**/api/dashboard", lambda route: route.fulfill(status=502, body="Bad gateway"), times=1)
    page.clock.fast_forward(POLL)
    expect(page.locator("#contact")).to_contain_text("status 502")
    expect(names(page)).to_have_count(8)

    page.clock.fast_forward(POLL)
    expect(page.locator("#contact")).to_have_text("Live")
    assert "Lost" not in page.title()


def test_search_by_keyboard_is_kept_in_the_address_and_back_returns_to_it(page, served):
    page.keyboard.type("/m6i web")
    expect(page).to_have_url(f"{served.view}?q=m6i+web")
    expect(names(page)).to_have_text(["zulu", "shop"])
    expect(page.get_by_label("Search")).to_be_focused()
    page.get_by_label("State").select_option("ready")
    expect(names(page)).to_have_text(["shop"])

    for _ in range(100):
        if page.evaluate("document.activeElement.textContent") == "shop":
            break
        page.keyboard.press("Tab")
    else:
        pytest.fail("the Tab key never reaches the stack's link")
    page.keyboard.press("Enter")
    expect(page.locator("h1:visible")).to_have_text("shop")
    expect(page.locator("main")).to_be_focused()

    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("m6i web")
    expect(page.get_by_label("State")).to_have_value("ready")
    page.get_by_role("link", name="Clear the filters").click()
    expect(names(page)).to_have_count(8)
    expect(page.get_by_label("Search")).to_have_value("")


def test_a_users_text_stays_text(page, served):
    for query in ("?stack=odd", f"?q={quote(chr(34) + '>' + MARKUP)}&tag={quote(MARKUP)}"):
        page.goto(served.view + query)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0


LEGIBILITY = """() => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const pixel = [...canvas.getImageData(0, 0, 1, 1).data];
    const [r, g, b] = pixel.map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
  const texts = [...document.body.querySelectorAll("*")].filter(
    (e) => e.checkVisibility() && [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()));
  const contrasts = texts.map((e) => luminance([getComputedStyle(e).color]) / luminance(behind(e)));
  const size = (e) => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1);
  return {
    contrast: Math.min(...contrasts.map((each) => Math.max(each, 1 / each))),
    size: Math.min(...texts.map(size)),
    overflow: document.documentElement.scrollWidth - innerWidth,
    dark: luminance(behind(document.body)) < 0.5,
  };
}"""


def test_it_reads_on_a_phone_in_light_and_dark(page, served):
    page.set_viewport_size(PHONE)
    for query, part in (("", ".stacks"), ("?stack=shop", ".chart")):
        page.goto(served.view + query)
        expect(page.locator(part)).to_be_visible()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            seen = page.evaluate(LEGIBILITY)
            assert seen["contrast"] >= 4.5 and seen["size"] >= 12 and seen["overflow"] <= 0, (query, seen)
            assert seen["dark"] == (scheme == "dark")


def test_the_read_key_opens_no_other_route_of_the_openapi_document(served):
    paths = served.send("GET", "/api/openapi.json").json()["paths"]
    opened = {
        (method, path)
        for path, operations in paths.items()
        for method in operations
        if served.send(method, re.sub(r"\{\w+\}", "shop", path), empty(), served.read_key).status_code != 401
    }
    readable = {"/api/dashboard", "/api/dashboard/view", "/api/metrics"} & paths.keys()
    assert opened == {("get", path) for path in readable}
    assert "shop" not in served.send("GET", "/api/dashboard/view?stack=shop", key="").text
