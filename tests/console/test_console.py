"""The console in Chromium. Every test fails on an error in the page or a request to elsewhere."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from stage import chromium, staged

ORDERS = 12
# From the mishaps in cli/examples/history.rs.
REVERSED, REJECTED, UNDERPAID, UNKNOWN = "order-4735", "order-4812", "order-4833", "order-4854"
FOUND_BY_RECONCILER = "order-5003"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("shop"), ORDERS) as stage:
        yield stage


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def link(stage):
    with stage.console() as link:
        yield link


@pytest.fixture
def errors():
    """What the page has complained of. A test takes out what it expects."""
    return []


@pytest.fixture
def page(browser, link, errors):
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        page.goto(link)
        expect(page.get_by_role("button", name="Refresh")).to_be_visible()
        yield page
        assert [url for url in requests if not url.startswith(origin(link))] == []
        assert errors == []


def origin(link):
    return link.split("#")[0]


def take(errors, status):
    assert errors and all(f"status of {status}" in error for error in errors), errors
    errors.clear()


def search(page, text):
    page.get_by_label("Search by id").fill(text)
    page.keyboard.press("Enter")


def open_resolve(page, order):
    search(page, order)
    expect(page.get_by_role("heading", level=1)).to_have_text(order)
    page.get_by_role("button", name="Resolve…").click()


def hold(stage, order):
    stage("register", order, "30.00")
    stage("pay", order, "20.00")


def test_the_link_works_once_and_the_session_outlasts_a_reload(page, link, browser, errors):
    assert page.url == origin(link)
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    with browser.new_context() as stranger:
        other = stranger.new_page()
        other.goto(link)
        expect(other.get_by_role("alert")).to_contain_text("This link has been used")
        expect(other.get_by_text("Needs attention")).to_be_hidden()
    tab = page.context.new_page()
    tab.goto(link)
    expect(tab.get_by_role("heading", name="Overview")).to_be_visible()


def test_a_server_on_another_port_gets_nothing(page, link):
    session, heard = page.evaluate("localStorage.session"), []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{origin(link)}"></iframe>'.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        other = page.context.new_page()
        other.goto(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert heard and session not in "".join(heard)
    assert page.context.cookies() == []
    assert other.evaluate("localStorage.length") == 0
    assert other.frames[1].locator("#app").count() == 0
    read = """([url, session]) => fetch(url, {headers: {authorization: `Bearer ${session}`}})
        .then(() => "read", () => "refused")"""
    assert other.evaluate(read, [f"{origin(link)}api/status", session]) == "refused"


def test_the_list_leads_to_an_orders_timeline(page, stage):
    listed = [story["id"] for story in stage.paylatch("list", "--attention")]
    assert {REVERSED, REJECTED, UNDERPAID, UNKNOWN} < set(listed)
    expect(page.locator(".row b")).to_have_text(listed)
    page.get_by_role("link", name=UNKNOWN).first.click()
    shown = stage.paylatch("show", UNKNOWN)
    expect(page.locator(".verdict")).to_contain_text(["Held: outcome unknown" + shown["why"]])
    lines = [re.compile(re.escape(line["text"]), re.I) for line in shown["timeline"]]
    expect(page.locator(".timeline p")).to_have_text(lines)
    page.locator(".timeline a").first.click()
    expect(page.locator("pre")).to_contain_text("payment.detected")


def test_search_goes_from_a_payment_to_its_order_or_says_what_to_try(page, stage):
    payment = stage.paylatch("show", UNDERPAID)["payments"][0]["id"]
    search(page, f" {payment} ")
    expect(page.locator("main .title :is(h1, h2)")).to_have_text([payment, UNDERPAID])
    search(page, "order-0")
    expect(page.get_by_role("main")).to_contain_text("Nothing has this id in test mode")
    expect(page.get_by_role("main")).to_contain_text("paylatch reconcile --data data")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text(payment)


def test_the_plot_counts_what_happened_and_is_kept_until_refreshed(page, stage):
    page.get_by_role("button", name="7 d").click()
    expect(page.locator("#survey")).to_contain_text("reads the whole table")
    # Two webhooks were lost. The listing and a look at the open payment may both find the second.
    expect(page.locator(".gaps figcaption strong")).to_have_text("2")
    expect(page.locator(".key.worst")).to_have_text("worst 5 min")
    expect(page.locator(".key.median")).to_have_text(re.compile(r"median (\d+ ms|[\d.]+ s)"))
    page.locator(".gaps .bar").first.hover()
    expect(page.locator(".gaps .tip")).to_be_visible()
    expect(page.locator(".gaps .tip")).to_contain_text("1 found by the reconciler")
    page.locator(".key.worst").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(FOUND_BY_RECONCILER)

    events = page.locator(".webhooks figcaption strong")
    before = int(events.inner_text())
    stage("pay", "order-plotted", "5.00")
    page.reload()
    page.get_by_role("button", name="7 d").click()
    expect(events).to_have_text(str(before))
    page.get_by_role("button", name="Refresh").click()
    expect(events).to_have_text(str(before + 1))


def test_a_large_table_is_read_on_only_when_asked(page):
    """The command's own limit is tested beside it; here its answer is made to say `stopped`."""
    wishes = []

    def stop_short(route):
        wishes.append(route.request.post_data_json["read"])
        state = "done" if wishes[-1] == "all" else "stopped"
        route.fulfill(json=route.fetch().json() | {"state": state})

    page.route("**/api/plot", stop_short)
    page.reload()
    expect(page.get_by_text("only a part of the table")).to_be_visible()
    page.get_by_role("button", name="Read the rest").click()
    expect(page.locator("#survey-notice")).to_be_empty()
    assert wishes == ["some", "all"]


def test_fulfilling_takes_a_reason_and_ships_once(page, stage):
    hold(stage, "order-short")
    open_resolve(page, "order-short")
    page.get_by_role("radio", name="Fulfil it").check()
    page.get_by_role("button", name="Fulfil order").click()
    expect(page.get_by_label("Reason")).to_be_focused()
    page.get_by_label("Reason").fill("the rest came in cash")
    page.get_by_role("button", name="Fulfil order").dblclick()
    expect(page.locator(".verdict .pill")).to_have_text("Fulfilled")
    expect(page.locator(".timeline")).to_contain_text("on-call released it: the rest came in cash")
    expect(page.locator(".row", has_text="order-short")).to_have_count(0)
    assert stage("shipments").count("order-short") == 1
    actions = stage.paylatch("list", "--actions")
    assert [it["status"] for it in actions if "order-short" in it["command"]] == ["done"]


@pytest.mark.parametrize(("choice", "status"), [("Mark it", "Fulfilled"), ("Reject it", "Closed")])
def test_the_other_decisions_ship_nothing(page, stage, choice, status):
    order = f"order-to-be-{status}"
    hold(stage, order)
    open_resolve(page, order)
    page.get_by_role("radio", name=choice).check()
    page.get_by_label("Reason").fill("settled by phone")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict .pill")).to_have_text(status)
    assert order not in stage("shipments")


def test_a_decision_on_an_order_that_has_changed_is_refused(page, stage, errors):
    hold(stage, "order-moving")
    open_resolve(page, "order-moving")
    stage("pay", "order-moving", "1.00")
    # The page behind the dialog catches up, which must not change what is decided on.
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(".title .amount")).to_have_text("21.00 USDC")
    page.get_by_role("radio", name="Fulfil it").check()
    page.get_by_label("Reason").fill("close enough")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text(re.compile("Refused.*it has changed"))
    page.get_by_role("button", name="Look at the order again").click()
    expect(page.locator(".verdict .pill")).to_have_text("Held: underpaid")
    assert "order-moving" not in stage("shipments")
    take(errors, 409)


def test_other_peoples_text_stays_text(page, stage):
    markup = "<img src=x onerror=window.ran=1><script>window.ran=1</script>\"'&id=#token=%41"
    order, event = f"{markup}\u202e1", f"evt{markup}".replace(" ", "/")
    spelled = f"{markup}\\u202e1"
    stage("register", order, "30.00")
    stage("pay", order, "20.00", markup)
    stage("send", event, markup)
    page.reload()
    page.locator(".row", has_text=spelled).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(spelled)
    expect(page.locator("details .facts")).to_contain_text(markup)
    page.keyboard.press("r")
    expect(page.locator("#resolve-order")).to_have_text(spelled)
    page.get_by_role("radio", name="Reject it").check()
    page.get_by_label("Reason").fill(markup)
    page.keyboard.press("Enter")
    expect(page.locator(".timeline")).to_contain_text(f"closed it: {markup}")
    page.locator(".row", has_text=event).click()
    expect(page.locator("pre")).to_have_text(markup)
    search(page, f"{markup}?")
    expect(page.locator(".empty code")).to_have_text(f"{markup}?")
    assert page.evaluate("window.ran") is None
    expect(page.locator("body script, img[src=x]")).to_have_count(0)


def test_a_pause_is_shown_everywhere(page, stage):
    expect(page.locator("#banners")).to_be_empty()
    stage.paylatch("pause", "--reason", "stock count")
    try:
        page.reload()
        expect(page.locator("#banners")).to_contain_text(re.compile("Paused.*Stock count"))
        expect(page).to_have_title("PAUSED · TEST · paylatch")
        open_resolve(page, UNKNOWN)
        expect(page.locator("#fulfill-caution")).to_contain_text(re.compile("twice.*paused"))
    finally:
        stage.paylatch("resume", "--reason", "counted")


def test_live_mode_looks_different_and_an_empty_table_says_so(page, stage):
    badge = page.locator("#mode")
    expect(badge).to_have_text("test mode")
    test_colour = badge.evaluate("it => getComputedStyle(it).backgroundColor")
    config = (stage.folder / "paylatch.toml").read_text().replace("'test'", "'live'")
    (stage.folder / "live.toml").write_text(config)
    with stage.console(["--data", "data", "--config", "live.toml"]) as link:
        live = page.context.new_page()
        live.goto(link)
        expect(live.locator("#mode")).to_have_text("live mode")
        expect(live.locator("#mode")).not_to_have_css("background-color", test_colour)
        expect(live.get_by_text("Nothing needs a person")).to_be_visible()
        expect(live.locator(".chart .none")).to_have_count(3)
    search(live, "order-1")
    expect(live.get_by_role("main")).to_contain_text("The command does not answer")
    live.get_by_role("button", name="Try again").click()
    expect(live.locator("#banners")).to_contain_text("Not up to date")
    expect(live.get_by_text("Nothing needs a person")).to_be_hidden()


def test_the_keyboard_is_enough(page):
    title = page.get_by_role("heading", level=1)
    for key, order in [("j", REJECTED), ("j", UNDERPAID), ("k", REJECTED)]:
        page.keyboard.press(key)
        expect(title).to_have_text(order)
    page.keyboard.press("r")
    expect(page.get_by_role("radio", name="Fulfil it")).to_be_focused()
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type(f"{REVERSED}\n")
    expect(title).to_have_text(REVERSED)
    page.keyboard.press("Escape")
    expect(title).to_have_text("Overview")
    page.locator(".webhooks .chart").focus()
    latest = page.locator(".webhooks .tip small").inner_text()
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".webhooks .tip small")).not_to_have_text(latest)


@pytest.mark.parametrize("width", [360, 800])
def test_a_narrow_window_needs_no_scrolling_sideways(page, link, width):
    page.set_viewport_size({"width": width, "height": 740})
    for place, title in [("", "Overview"), (urlencode({"id": UNKNOWN}), UNKNOWN)]:
        page.goto(f"{origin(link)}#{place}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        expect(page.locator("#mode")).to_be_in_viewport()
        spilling = "all => all.filter(it => it.scrollWidth > it.clientWidth).length"
        assert page.locator("html, .panes > *").evaluate_all(spilling) == 0
