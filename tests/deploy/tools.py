"""Runs the programs that the deploy checks need, cut off from any real AWS account."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
EVENTS = ROOT / "events"
BUILD = ROOT / ".aws-sam" / "build"
PAYLATCH = Path(os.environ.get("PAYLATCH_BIN", ROOT / "target" / "debug" / "paylatch"))
REGION = "us-east-1"

T = TypeVar("T")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The caller's environment, with dummy credentials in place of its AWS settings."""
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "SAM_CLI_TELEMETRY": "0",
        **(extra or {}),
    }


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """Returns what the command printed. Its stderr goes to the test's."""
    done = subprocess.run(
        command, cwd=cwd, env=environment(env), stdout=subprocess.PIPE, text=True, timeout=300
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}"
    return done.stdout.strip()


@contextmanager
def serving(
    *command: str | Path, port: int, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[int]:
    """Yields a server's process id once it listens, then ends it and its children."""
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=log.parent,
            env=environment({"TMPDIR": str(log.parent), **(env or {})}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def listens() -> bool:
        assert server.poll() is None, f"{command} ended:\n{log.read_text()}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(f"{command[0]} to listen", listens)
        yield server.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(what: str, look: Callable[[], T | None], seconds: float = 60) -> T:
    """Returns the first answer of `look` that is not empty."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.2)
    return found


def event(name: str) -> Any:
    return json.loads((EVENTS / f"{name}.json").read_text())
