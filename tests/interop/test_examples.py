"""Both example shops, behind `paylatch dev` with the example configuration."""

import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from local_stack import (
    API_TOKEN,
    ROOT,
    SHOP_SECRET,
    Paylatch,
    paylatch_dev,
    recorder,
    send,
    serving,
    stripe_standin,
    wait_until,
)
from standardwebhooks import Webhook

SHOPS = {
    "python": [sys.executable, ROOT / "examples/python/shop.py"],
    "node": ["node", ROOT / "examples/node/shop.mjs"],
}


@pytest.fixture(params=SHOPS)
def command(request):
    if not shutil.which(SHOPS[request.param][0]):
        pytest.skip(f"{request.param} is not installed")
    return SHOPS[request.param]


@pytest.fixture
def shop(command, tmp_path):
    variables = {"SHOP_SECRET": SHOP_SECRET, "SHOP_DB": str(tmp_path / "shop.db"), "PORT": "0"}
    with serving(command, variables) as url:
        yield f"{url}/fulfill"


def shipments(folder):
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        return database.execute("SELECT order_id, amount, currency FROM shipments").fetchall()


def signed(secret=SHOP_SECRET, age_seconds=0, kind="order.fulfill"):
    order = {"key": "ful_1", "order_id": "注文/1", "amount": "1.00", "currency": "USD"}
    body = json.dumps({"type": kind, "data": order}, ensure_ascii=False)
    at = datetime.now(UTC) - timedelta(seconds=age_seconds)
    return body.encode(), {
        "webhook-id": "ful_1",
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(secret).sign("ful_1", at, body),
    }


def test_a_paid_order_ships_once_though_the_first_answer_is_lost(
    shop, programs, paylatch_bin, tmp_path
):
    answers = []

    def lose_the_first_answer(call):
        answers.append(send("POST", shop, call.body, call.headers).status)
        return (502 if len(answers) == 1 else answers[-1]), b""

    with (
        stripe_standin(programs) as stripe,
        recorder(lose_the_first_answer) as (proxy, _),
        paylatch_dev(paylatch_bin, tmp_path, stripe, proxy) as paylatch,
    ):
        paylatch.hear(2 * stripe("pay", stripe("checkout", "order-1", 4200)))
        paylatch.await_order("order-1", status="fulfilled")
    assert answers == [204, 204]
    assert shipments(tmp_path) == [("order-1", "42.00", "USD")]


def test_paylatch_can_call_the_shop_directly(shop, programs, paylatch_bin, tmp_path):
    with (
        stripe_standin(programs) as stripe,
        paylatch_dev(paylatch_bin, tmp_path, stripe, shop.removesuffix("/fulfill")) as paylatch,
    ):
        paylatch.hear(stripe("pay", stripe("checkout", "free", 0)))
        paylatch.await_order("free", status="fulfilled")
    assert shipments(tmp_path) == [("free", "0.00", "USD")]


def test_calls_that_race_ship_once(shop, tmp_path):
    body, headers = signed()
    headers["webhook-signature"] = "v1,b2xk " + headers["webhook-signature"]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: send("POST", shop, body, headers), range(8)))
    assert [reply.status for reply in replies] == [204] * 8
    assert shipments(tmp_path) == [("注文/1", "1.00", "USD")]


def test_a_forged_call_ships_nothing(shop, tmp_path):
    body, headers = signed()
    forgeries = {
        "unsigned": (body, {}),
        "another key": signed(secret="whsec_" + "QUJD" * 8),
        "changed body": (body.replace(b"1.00", b"9.00"), headers),
        "changed id": (body, {**headers, "webhook-id": "ful_2"}),
        "cut short": (body, {**headers, "webhook-signature": headers["webhook-signature"][:9]}),
        "not ASCII": (body, {**headers, "webhook-signature": "v1,é"}),
        "no time": (body, {**headers, "webhook-timestamp": "now"}),
        "old": signed(age_seconds=330),
        "future": signed(age_seconds=-330),
    }
    for name, forgery in forgeries.items():
        assert send("POST", shop, *forgery).status == 401, name
    assert send("POST", shop, *signed(kind="order.updated")).status == 400
    assert shipments(tmp_path) == []


def test_a_shop_without_a_secret_does_not_start(command, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "whsec_")
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert ended.returncode == 1
    assert "set SHOP_SECRET" in ended.stderr


def test_the_trial_pays_an_order_with_no_provider(shop, paylatch_bin, tmp_path):
    text = (ROOT / "examples/trial.toml").read_text()
    config = tmp_path / "paylatch.toml"
    config.write_text(text.replace("http://127.0.0.1:3000/fulfill", shop))
    variables = {"SHOP_SECRET": SHOP_SECRET, "API_TOKEN": API_TOKEN, "HOOK_SECRET": "trial"}
    dev = [paylatch_bin, "dev", "--config", config, "--data", tmp_path, "--listen", "127.0.0.1:0"]
    with serving(dev, variables) as url:
        pay = [paylatch_bin, "send", "trial", "--config", config, "--order", "order-7"]
        for _ in range(2):
            subprocess.run([*pay, "--url", f"{url}/webhooks/trial"], env=variables, check=True)
        order = Paylatch(url)
        order.await_order("order-7", status="fulfilled")
        wait_until(lambda: len(order.api("GET", "/orders/order-7").json()["payments"]) == 2)
    assert [row[0] for row in shipments(tmp_path)] == ["order-7"]
