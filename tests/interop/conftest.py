"""Finds the programs under test, and keeps them away from any real account."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

os.environ.pop("AWS_PROFILE", None)
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_EC2_METADATA_DISABLED="true",
    NO_PROXY="127.0.0.1,localhost",
    no_proxy="127.0.0.1,localhost",
)


@pytest.fixture(scope="session")
def programs() -> dict[str, Path]:
    """The workspace's binaries and examples by name, built if they are out of date."""
    command = "cargo build --locked --workspace --bins --examples"
    command += " --message-format=json-render-diagnostics"
    built = subprocess.run(command.split(), cwd=ROOT, check=True, stdout=subprocess.PIPE)
    messages = map(json.loads, built.stdout.splitlines())
    return {m["target"]["name"]: Path(m["executable"]) for m in messages if m.get("executable")}


@pytest.fixture(scope="session")
def paylatch_bin(request: pytest.FixtureRequest) -> Path:
    """$PAYLATCH_BIN, or else the workspace's own build."""
    given = os.environ.get("PAYLATCH_BIN")
    return Path(given or request.getfixturevalue("programs")["paylatch"]).resolve()
