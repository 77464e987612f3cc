"""A shop that takes paylatch's fulfilments, using only the standard library.

SHOP_SECRET=whsec_... [SHOP_DB=shop.sqlite] [PORT=3000] python3 shop.py
"""

import base64
import hmac
import json
import os
import sqlite3
import time
from contextlib import closing
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = base64.b64decode(os.environ.get("SHOP_SECRET", "").removeprefix("whsec_"))
DATABASE = os.environ.get("SHOP_DB", "shop.sqlite")
TOLERANCE_SECONDS = 300
MAX_BODY_BYTES = 256 * 1024

SCHEMA = """CREATE TABLE IF NOT EXISTS shipments (
    key TEXT NOT NULL UNIQUE, order_id TEXT NOT NULL, amount TEXT NOT NULL, currency TEXT NOT NULL
)"""


def is_authentic(headers: Message, body: bytes) -> bool:
    """Checks a Standard Webhooks signature against the bytes as they arrived."""
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or len(timestamp) > 12:
        return False
    if abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        return False
    signed = f"{headers.get('webhook-id', '')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
    given = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(signature, expected) for signature in given)


def fulfil(order: dict[str, str]) -> None:
    """The unique key, not an earlier SELECT, is what stops two calls that race."""
    with closing(sqlite3.connect(DATABASE)) as database, database:
        inserted = database.execute(
            "INSERT INTO shipments VALUES (:key, :order_id, :amount, :currency)"
            " ON CONFLICT (key) DO NOTHING",
            order,
        )
        if inserted.rowcount == 1:
            # Your own writes go here, so that they commit with the key or not at all.
            print(f"shipping {order['order_id']}", flush=True)


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        self.send_response(self.take_call())
        self.end_headers()

    def take_call(self) -> int:
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BODY_BYTES:
            return 413
        body = self.rfile.read(int(length))
        if self.path != "/fulfill":
            return 404
        if not is_authentic(self.headers, body):
            return 401
        message = json.loads(body)
        if message["type"] != "order.fulfill":
            return 400
        fulfil(message["data"])
        # A repeat gets a 2xx too: paylatch asks until it hears one.
        return 204


def main() -> None:
    if not KEY:
        raise SystemExit("set SHOP_SECRET to the secret of paylatch's [fulfill]")
    with closing(sqlite3.connect(DATABASE)) as database:
        database.execute(SCHEMA)
    server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "3000"))), Handler)
    print(f"the shop is listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
