"""Runs the stand-in Stripe and `paylatch dev`, and records the calls that paylatch makes."""

import base64
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[2]
SHOP_SECRET = "whsec_" + base64.b64encode(b"a key that only these tests know").decode()
API_TOKEN = "a-token-of-at-least-thirty-two-characters"
CHAIN_SECRET = "FAKE-personal-secret"
PATIENCE_SECONDS = 30


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Call:
    path: str
    headers: dict[str, str]
    body: bytes


def send(method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS)
    try:
        connection.request(method, parts.path, body, dict(headers))
        response = connection.getresponse()
        received = {name.lower(): value for name, value in response.getheaders()}
        return Reply(response.status, received, response.read())
    finally:
        connection.close()


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


@contextmanager
def running(
    command: Sequence[str | Path], variables: Mapping[str, str]
) -> Iterator[tuple[IO[str], IO[str]]]:
    """Yields a program's standard input and output, and ends it afterwards."""
    pipe, environment = subprocess.PIPE, {**os.environ, **variables}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as process:
        assert process.stdin and process.stdout
        try:
            yield process.stdin, process.stdout
        finally:
            process.kill()


@contextmanager
def serving(command: Sequence[str | Path], variables: Mapping[str, str]) -> Iterator[str]:
    """Yields the URL with which a server's first line ends."""
    with running(command, variables) as (_, output):
        line = output.readline()
        assert "http://127.0.0.1:" in line, f"{command} did not start"
        yield line.split()[-1]


class StandIn:
    """Call it with one of the commands in cli/examples/stripe_standin.rs."""

    def __init__(self, commands: IO[str], answers: IO[str]) -> None:
        self.commands, self.answers = commands, answers
        greeting: dict[str, str] = json.loads(answers.readline())
        self.url, self.key, self.secret = greeting["url"], greeting["key"], greeting["secret"]

    def __call__(self, *words: object) -> Any:
        print(json.dumps([str(word) for word in words]), file=self.commands, flush=True)
        return json.loads(self.answers.readline())


@contextmanager
def stripe_standin(programs: Mapping[str, Path]) -> Iterator[StandIn]:
    with running([programs["stripe_standin"]], {}) as pipes:
        yield StandIn(*pipes)


@contextmanager
def recorder(answer: Callable[[Call], tuple[int, bytes]]) -> Iterator[tuple[str, list[Call]]]:
    """Yields the URL of a server that answers as told, and the calls that it has answered."""
    calls: list[Call] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            call = Call(self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
            status, body = answer(call)
            calls.append(call)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self) -> None:
            self.do_POST()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", calls
        finally:
            server.shutdown()


@dataclass
class Paylatch:
    url: str

    def hear(self, webhooks: list[dict[str, str]]) -> None:
        for webhook in webhooks:
            headers = {"stripe-signature": webhook["signature"]}
            reply = send("POST", f"{self.url}/webhooks/card", webhook["body"].encode(), headers)
            assert reply.status == 204, reply

    def api(self, method: str, path: str, body: Any = None, **headers: str) -> Reply:
        encoded = None if body is None else json.dumps(body).encode()
        headers = {"authorization": f"Bearer {API_TOKEN}", **headers}
        return send(method, self.url + path, encoded, headers)

    def await_order(self, order: str, **fields: object) -> None:
        wait_until(lambda: fields.items() <= self.api("GET", f"/orders/{order}").json().items())


@contextmanager
def paylatch_dev(
    binary: Path, folder: Path, stripe: StandIn, shop_url: str, tables: str = ""
) -> Iterator[Paylatch]:
    """Runs examples/paylatch.toml with only its two addresses changed, and `tables` added."""
    text = (ROOT / "examples/paylatch.toml").read_text()
    addresses = {
        '# api_url = "http://127.0.0.1:9000"': f'api_url = "{stripe.url}"',
        'url = "http://127.0.0.1:3000': f'url = "{shop_url}',
    }
    for old, new in addresses.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    config = folder / "paylatch.toml"
    config.write_text(text + tables)
    variables = {
        "STRIPE_WEBHOOK_SECRET": stripe.secret,
        "STRIPE_KEY": stripe.key,
        "SHOP_SECRET": SHOP_SECRET,
        "API_TOKEN": API_TOKEN,
        "CHAIN_SECRET": CHAIN_SECRET,
    }
    options = ["--listen", "127.0.0.1:0", "--reconcile-every", "1s"]
    command = [str(binary), "dev", "--config", str(config), "--data", str(folder), *options]
    with serving(command, variables) as url:
        yield Paylatch(url)
