"""`sam local invoke` of every function, on the files in events/ as they are."""

import json

import pytest

from containers import has_engine, sandbox_network
from sandbox import ANNOUNCED_ORDER, HOST, LOST_ORDER
from tools import run

pytestmark = pytest.mark.skipif(
    not has_engine(), reason="NO DOCKER ENGINE: sam local invoke was not checked"
)


@pytest.fixture
def network(tmp_path):
    with sandbox_network(tmp_path) as network:
        yield network


def test_the_files_fulfil_one_order_and_recover_another(network, tmp_path):
    def invoke(function, name):
        output = run(
            *("sam", "local", "invoke", function),
            *("--event", f"events/{name}.json", "--env-vars", "events/env.json"),
            *("--docker-network", network.name, "--add-host", f"{HOST}:{network.sandbox_address}"),
            *("--skip-pull-image", "--invoke-image", network.image),
            *("--layer-cache-basedir", tmp_path),
        )
        answer = json.loads(output.splitlines()[-1])
        assert "errorType" not in (answer or {})
        return answer

    sandbox = network.sandbox
    assert invoke("Api", "api-register")["statusCode"] in range(200, 300)
    assert invoke("Ingest", "ingest")["statusCode"] == 204
    assert sandbox.fulfilled() == []

    assert invoke("Worker", "worker") == {"batchItemFailures": []}
    assert sandbox.fulfilled() == [ANNOUNCED_ORDER]
    assert json.loads(invoke("Api", "api-read")["body"])["status"] == "fulfilled"

    # No worker listens to the queue here, so what one run finds is left to the next one's sweep.
    first, second = invoke("Reconcile", "reconcile"), invoke("Reconcile", "reconcile")
    assert (first["found"], first["failed"], second["failed"]) == (1, 0, 0)
    assert sandbox.fulfilled() == [ANNOUNCED_ORDER, LOST_ORDER]
