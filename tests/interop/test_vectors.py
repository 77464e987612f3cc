"""Our verifiers against the verdicts of the providers' own libraries.

The vectors are read where they are: in $PAYLATCH_VECTORS, or in ../shared/vectors beside the
checkout.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

BESIDE = Path(__file__).resolve().parents[3] / "shared" / "vectors"
VECTORS = Path(os.environ.get("PAYLATCH_VECTORS", BESIDE))

# Where we mean to disagree with the provider's library, and why.
DIFFERENCES = {
    ("stripe", "one hour in the future"): "a future timestamp would lengthen the replay window",
    ("stripe", "space after the comma"): "gateways rejoin a split header with spaces",
}

# Each file, and those of its sections that hold verdicts.
SECTIONS = {
    "stableops": ["cases"],
    "stripe": ["cases"],
    "standard-webhooks": ["cases", "svix_cases", "v2a_cases"],
    "adobe": ["cases"],
    "probo": ["cases"],
    "wise": ["cases"],
}
STANDARD = "standard-webhooks"


def cases(provider, section):
    file = VECTORS / f"{provider}.json"
    if not file.exists():
        skip = pytest.mark.skip(reason=f"NO VECTORS WERE CHECKED: {file} is missing")
        return [pytest.param(provider, None, marks=skip)]
    content = json.loads(file.read_text(encoding="utf-8"))
    listed = content[section] if isinstance(content, dict) else content
    listed = listed if isinstance(listed, list) else [listed]
    names = [case.get("name", section) for case in listed]
    assert names and set(names) >= {name for owner, name in DIFFERENCES if owner == provider}
    return [
        pytest.param(provider, case, id=f"{provider}: {name}")
        for name, case in zip(names, listed, strict=True)
    ]


def ask(programs, request, *arguments):
    command = [programs["verify"], *arguments]
    return subprocess.check_output(command, input=json.dumps(request), text=True).strip()


VERDICTS = [case for name, parts in SECTIONS.items() for it in parts for case in cases(name, it)]


@pytest.mark.parametrize(("provider", "case"), VERDICTS)
def test_the_verdict(programs, provider, case):
    verdict = ask(programs, {**case, "provider": provider})
    difference = DIFFERENCES.get((provider, case["name"]))
    expected = not case["valid"] if difference else case["valid"]
    assert (verdict == "valid") == expected, difference or verdict


@pytest.mark.parametrize(("provider", "case"), cases(STANDARD, "signing"))
def test_our_own_signature(programs, provider, case):
    assert ask(programs, case, "sign") == case["signature"]


@pytest.mark.parametrize(("provider", "case"), cases(STANDARD, "challenge"))
def test_the_answer_to_a_challenge(programs, provider, case):
    headers = {"webhook-challenge": case["challenge"]}
    request = {"provider": provider, "secrets": [case["secret"]], "headers": headers}
    assert ask(programs, {**request, "body": "", "now": 0}) == case["response"]


@pytest.mark.parametrize(("provider", "case"), cases(STANDARD, "v1a_published"))
def test_the_published_v1a_signature(programs, provider, case):
    headers = {f"webhook-{name}": str(case[name]) for name in ("id", "timestamp", "signature")}
    request = {"provider": provider, "secrets": [case["public_key"]], "headers": headers}
    request["now"] = case["timestamp"]
    assert ask(programs, {**request, "body": case["body"]}) == "valid"
    assert ask(programs, {**request, "body": case["body"] + " "}) != "valid"
