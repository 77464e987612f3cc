"""The stand-in StableOps against the official SDK, and our messages against standardwebhooks."""

import json
import subprocess
import time
import typing
import urllib.request

import pytest
import stableops
import standardwebhooks
from stableops.webhooks import verify_webhook_signature

CONFIG = """
mode = "test"

[sources.usdc]
provider = "stableops"
secrets = ["env:stableops_secret"]
api_key = "env:stableops_key"
api_url = "{stableops_url}"
order_from = "metadata.order_id"

[fulfill]
url = "{shop_url}/fulfill"
secret = "env:shop_secret"
idempotent = false

[notify]
url = "{shop_url}/notify"
secret = "env:shop_secret"
"""


class StandIns:
    """Drives cli/examples/standins.rs."""

    def __init__(self, process):
        self.process = process
        self.settings = json.loads(process.stdout.readline())

    def __call__(self, *command):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def first_call(self, path):
        deadline = time.monotonic() + 30
        while not (calls := self("calls", path)):
            assert time.monotonic() < deadline, f"the shop was never called on {path}"
            time.sleep(0.02)
        return calls[0]


@pytest.fixture
def standins(programs):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    # It ends when its standard input is closed.
    with subprocess.Popen([programs["standins"]], **pipes) as process:
        yield StandIns(process)


@pytest.fixture
def sdk(standins):
    key, url = standins.settings["stableops_key"], standins.settings["stableops_url"]
    with stableops.StableOps(api_key=key, base_url=url) as client:
        yield client


@pytest.fixture
def webhook_url(paylatch_bin, standins, tmp_path):
    (tmp_path / "paylatch.toml").write_text(CONFIG.format(**standins.settings))
    command = [paylatch_bin, "dev", "--listen", "127.0.0.1:0"]
    environment = {**standins.settings, "AWS_EC2_METADATA_DISABLED": "true"}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout.readline().split()[-1] + "/webhooks/usdc"
        finally:
            process.kill()


@pytest.mark.parametrize(
    "path",
    [
        ["detected", "confirmed", "finalized"],
        ["detected", "reverted"],
        ["expired"],
        ["canceled"],
    ],
    ids="-".join,
)
def test_the_sdk_accepts_each_state_and_its_webhook(standins, sdk, path):
    payment = standins("create", "bestellung-ü", "25.00")
    webhooks = [standins("created", payment)]
    for status in path:
        webhooks.append(standins("advance", payment, status))
        assert sdk.payment_orders.retrieve(payment).status == status
    order = sdk.payment_orders.retrieve(payment)
    assert (order.amount, order.metadata) == ("25.00", {"order_id": "bestellung-ü"})
    assert [entry.to for entry in order.timeline] == ["created", *path]

    secret = standins.settings["stableops_secret"]
    for webhook in webhooks:
        body, header = webhook["body"], webhook["headers"]["x-product-signature"]
        assert verify_webhook_signature(body, header=header, secret=secret).valid
        assert not verify_webhook_signature(body + " ", header=header, secret=secret).valid
        assert json.loads(body)["type"] in typing.get_args(stableops.types.WebhookEventType)


def test_the_sdk_pages_and_filters(standins, sdk):
    made = [standins("create", f"order-{number}", "1.00") for number in range(5)]
    pages = [sdk.payment_orders.list_page(limit=2, offset=offset) for offset in (0, 2, 4)]
    assert [order.id for page in pages for order in page.items] == made[::-1]
    assert [(page.has_more, page.total) for page in pages] == [(True, 5), (True, 5), (False, 5)]
    standins("advance", made[1], "expired")
    assert [order.id for order in sdk.payment_orders.list(status="expired")] == [made[1]]


def test_the_sdk_reads_refunds(standins, sdk):
    payment, other = (standins("create", order, "25.00") for order in ("order-1", "order-2"))
    standins("refund", other, "1")
    refund = standins("refund", payment, "10.50")
    for status in ("submitted", "confirmed"):
        standins("advance_refund", refund, status)
        assert sdk.refunds.retrieve(refund).status == status
    [listed] = sdk.refunds.list(payment_order_id=payment)
    assert (listed.id, listed.amount, listed.amount_minor) == (refund, "10.50", "10500000")


def test_the_sdk_understands_errors_and_waits_out_a_rate_limit(standins, sdk):
    standins("rate_limit_once")
    assert sdk.payment_orders.list() == []
    assert len(standins("requests")) == 2
    with pytest.raises(stableops.StableOpsError) as missing:
        sdk.payment_orders.retrieve("po_absent")
    assert missing.value.status == 404
    url = standins.settings["stableops_url"]
    with (
        stableops.StableOps(api_key="sk_sandbox_other", base_url=url) as stranger,
        pytest.raises(stableops.StableOpsError) as refused,
    ):
        stranger.payment_orders.list()
    assert refused.value.status == 401


def test_standardwebhooks_verifies_what_the_shop_receives(standins, webhook_url):
    order_id = "bestellung.1/ü ☕"
    webhook = standins("advance", standins("create", order_id, "25.00"), "finalized")
    request = urllib.request.Request(webhook_url, webhook["body"].encode(), webhook["headers"])
    with urllib.request.urlopen(request, timeout=10) as answer:
        assert answer.status == 204

    verifier = standardwebhooks.Webhook(standins.settings["shop_secret"])
    for path, kind in [("/fulfill", "order.fulfill"), ("/notify", "order.updated")]:
        call = standins.first_call(path)
        message = verifier.verify(call["body"], call["headers"])
        assert (message["type"], message["data"]["order_id"]) == (kind, order_id)
        key = message["data"]["key"]
        assert call["headers"]["webhook-id"] == call["headers"]["idempotency-key"] == key
        with pytest.raises(standardwebhooks.WebhookVerificationError):
            verifier.verify(call["body"].replace("25.00", "26.00"), call["headers"])
