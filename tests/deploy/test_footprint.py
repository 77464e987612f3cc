"""What a warm release ingest costs, run in AWS's Lambda runtime emulator."""

import json
import re
import shutil
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from sandbox import URL, on_loopback
from tools import BUILD, REGION, event, free_port, run, serving

MAX_RESIDENT_BYTES = 16_000_000


def runtime_emulator():
    python = Path(shutil.which("sam")).resolve().with_name("python")
    package = run(python, "-c", "import samcli; print(samcli.__path__[0])")
    return Path(package) / "local" / "rapid" / "aws-lambda-rie-x86_64"


class Ingest:
    def __init__(self, port, emulator_pid):
        self.url = f"http://127.0.0.1:{port}/2015-03-31/functions/function/invocations"
        self.emulator_pid = emulator_pid

    def send(self, event_id):
        request = event("ingest")
        request["headers"]["x-event-id"] = event_id  # StableOps does not sign it
        with urllib.request.urlopen(self.url, json.dumps(request).encode(), timeout=30) as answer:
            assert json.load(answer)["statusCode"] == 204

    def peak_resident_bytes(self):
        statuses = []
        for path in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):  # it has ended
                statuses.append(path.read_text())
        (status,) = [each for each in statuses if f"\nPPid:\t{self.emulator_pid}\n" in each]
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


@pytest.fixture
def sandbox(tmp_path):
    with on_loopback(tmp_path) as sandbox:
        yield sandbox


@pytest.fixture
def ingest(tmp_path, sandbox):
    config, port = tmp_path / "paylatch.toml", free_port()
    config.write_text(sandbox.config())
    variables = event("env")["Parameters"]
    env = {name: value.replace(URL, sandbox.url) for name, value in variables.items()}
    with serving(
        *(runtime_emulator(), "--runtime-interface-emulator-address", f"127.0.0.1:{port}"),
        *("--runtime-api-address", f"127.0.0.1:{free_port()}", BUILD / "Ingest" / "bootstrap"),
        port=port,
        log=tmp_path / "ingest.log",
        env={**env, "PAYLATCH_CONFIG": str(config), "AWS_REGION": REGION},
    ) as pid:
        ingest = Ingest(port, pid)
        ingest.send("evt_warm_up")
        yield ingest


def test_a_new_event_takes_two_aws_calls_and_a_duplicate_one(ingest, sandbox):
    warm = len(sandbox.aws_calls())
    ingest.send("evt_1")
    assert sandbox.aws_calls()[warm:] == ["PutItem", "SendMessage"]
    ingest.send("evt_1")
    assert sandbox.aws_calls()[warm + 2 :] == ["PutItem"]


def test_it_stays_under_16_mb(ingest):
    for number in range(500):
        ingest.send(f"evt_{number}")
    peak = ingest.peak_resident_bytes()
    print(f"ingest peaked at {peak / 1e6:.1f} MB resident over 500 events")
    assert peak < MAX_RESIDENT_BYTES
