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


def cases(provider):
    file = VECTORS / f"{provider}.json"
    if not file.exists():
        skip = pytest.mark.skip(reason=f"NO VECTORS WERE CHECKED: {file} is missing")
        return [pytest.param(provider, None, marks=skip)]
    content = json.loads(file.read_text(encoding="utf-8"))
    listed = content["cases"] if isinstance(content, dict) else content
    names = {case["name"] for case in listed}
    assert names and names >= {name for owner, name in DIFFERENCES if owner == provider}
    return [pytest.param(provider, case, id=f"{provider}: {case['name']}") for case in listed]


@pytest.mark.parametrize(("provider", "case"), cases("stableops") + cases("stripe"))
def test_the_verdict(programs, provider, case):
    request = json.dumps({**case, "provider": provider})
    verdict = subprocess.check_output([programs["verify"]], input=request, text=True).strip()
    difference = DIFFERENCES.get((provider, case["name"]))
    expected = not case["valid"] if difference else case["valid"]
    assert (verdict == "valid") == expected, difference or verdict
