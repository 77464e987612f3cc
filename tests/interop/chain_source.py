"""A Chaingateway source whose chain holds one transaction: the EVM fixtures' batch payout."""

import base64
import hmac
import json
from collections.abc import Iterator
from contextlib import contextmanager

from local_stack import CHAIN_SECRET, ROOT, Call, Paylatch, recorder, send

FIXTURES = json.loads((ROOT / "tests/fixtures/chaingateway/evm.json").read_text())
RECEIPT = FIXTURES["cases"]["token_in_a_call"]["receipt"]


def answer(call: Call) -> tuple[int, bytes]:
    data = {
        f"/ethereum/transactions/{RECEIPT['transactionHash']}/receipt": {"transaction": RECEIPT},
        "/ethereum/blocks/number": int(RECEIPT["blockNumber"], 16) + 64,
    }.get(call.path, "0" if "/balances/" in call.path else [])
    return 200, json.dumps({"ok": True, "data": data, "last_page": 1}).encode()


@contextmanager
def chain_source() -> Iterator[str]:
    """Yields the table that configures it as the source `eth`."""
    with recorder(answer) as (url, _):
        yield f"""
            [sources.eth]
            provider = "chaingateway"
            chain = "ethereum"
            secrets = ["env:CHAIN_SECRET"]
            api_key = "env:CHAIN_SECRET"
            api_url = "{url}"
            assets.USDT = {{ contract = "{FIXTURES["token"]}", decimals = 6 }}
        """


def notify_payout(paylatch: Paylatch) -> str:
    """Returns the transaction's hash."""
    txid: str = RECEIPT["transactionHash"]
    signature = base64.b64encode(hmac.digest(CHAIN_SECRET.encode(), txid.encode(), "sha256"))
    body, headers = json.dumps({"txid": txid}).encode(), {"x-signature": signature.decode()}
    assert send("POST", f"{paylatch.url}/webhooks/eth", body, headers).status == 204
    return txid
