"""The EVM fixtures that the Rust tests replay are what a real EVM produces."""

import json
from pathlib import Path

from evm_fixtures import generate

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "chaingateway" / "evm.json"


def test_the_committed_fixtures_are_what_the_evm_produces():
    assert json.loads(FIXTURES.read_text()) == generate()
