"""`paylatch sandbox`: what it holds, and how to read what it prints."""

import hmac
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools import PAYLATCH, ROOT, free_port, serving

# Where config/sandbox.toml and events/env.json look for it.
HOST = "host.docker.internal"
URL = f"http://{HOST}:4580"

ANNOUNCED_ORDER = "order-1001"
LOST_ORDER = "order-1002"

WEBHOOK_SECRET = "whsec_stand_in_stableops"
API_TOKEN = "sandbox-token-for-the-orders-api"
SECRETS = {
    "/paylatch/usdc/webhook-secret": WEBHOOK_SECRET,
    "/paylatch/outbound/usdc-api-key": "sk_sandbox_stand_in",
    "/paylatch/outbound/shop-secret": "whsec_c3RhbmQtaW4tc2hvcC1zaWduaW5nLWtleS0wMDAwMDE=",
    "/paylatch/api/token": API_TOKEN,
}


@dataclass
class Sandbox:
    url: str
    output: Callable[[], str]

    def config(self) -> str:
        """config/sandbox.toml, for a function that reaches the sandbox at `url`."""
        return (ROOT / "config" / "sandbox.toml").read_text().replace(URL, self.url)

    def aws_calls(self) -> list[str]:
        return self._lines("aws: ")

    def shop_messages(self) -> list[Any]:
        return [json.loads(line) for line in self._lines("shop: ")]

    def fulfilled(self) -> list[str]:
        """One order id for each call to the shop, repeats included."""
        calls = [message for message in self.shop_messages() if message["type"] == "order.fulfill"]
        return [call["data"]["order_id"] for call in calls]

    def _lines(self, prefix: str) -> list[str]:
        lines = self.output().splitlines()
        return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]


@contextmanager
def on_loopback(folder: Path) -> Iterator[Sandbox]:
    port, log = free_port(), folder / "sandbox.log"
    with serving(PAYLATCH, "sandbox", "--listen", f"127.0.0.1:{port}", port=port, log=log):
        yield Sandbox(f"http://127.0.0.1:{port}", log.read_text)


def signature(timestamp: int, body: str) -> str:
    """The X-Product-Signature that the sandbox's provider would send."""
    mac = hmac.new(WEBHOOK_SECRET.encode(), f"{timestamp}.{body}".encode(), "sha256")
    return f"t={timestamp},v1={mac.hexdigest()}"
