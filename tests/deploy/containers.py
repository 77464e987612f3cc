"""Docker images and containers for `sam local invoke`, made without pulling anything."""

import re
import shutil
import subprocess
import tarfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from sandbox import URL, Sandbox
from tools import BUILD, PAYLATCH, run, wait_for


@dataclass
class Network:
    """A private network with the sandbox on it."""

    name: str
    image: str
    sandbox_address: str
    sandbox: Sandbox


def has_engine() -> bool:
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True, timeout=60).returncode == 0


def write_root(path: Path) -> None:
    """The least that SAM needs in a base image, and the sandbox, from this machine's files."""
    programs = {f"bin/{name}": Path("/bin", name) for name in ["sh", "mv", "chmod"]}
    programs["bin/paylatch"] = PAYLATCH
    linked = run("ldd", *programs.values(), *BUILD.glob("*/bootstrap"))
    libraries = {name[1:]: Path(name) for name in re.findall(r"(/\S+) \(0x", linked)}
    roots = {"etc/ssl/certs/ca-certificates.crt": Path("/etc/ssl/certs/ca-certificates.crt")}
    with tarfile.open(path, "w", dereference=True) as archive:
        for name, source in (programs | libraries | roots).items():
            archive.add(source, name)
        scratch = tarfile.TarInfo("tmp")
        scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(scratch)


def remove_images(base: str) -> None:
    """SAM builds on the base image, and what it builds inherits the label."""
    found = run("docker", "images", "--quiet", "--filter", f"label={base}").split()
    for image in dict.fromkeys(found):
        subprocess.run(["docker", "rmi", "--force", image], capture_output=True, timeout=60)


@contextmanager
def sandbox_network(folder: Path) -> Iterator[Network]:
    name = f"paylatch-check-{uuid.uuid4().hex[:8]}"
    with ExitStack() as undo:
        write_root(folder / "root.tar")
        run("docker", "import", "--change", f"LABEL {name}=1", folder / "root.tar", name)
        undo.callback(remove_images, name)
        run("docker", "network", "create", "--internal", name)
        undo.callback(run, "docker", "network", "rm", name)
        listen = f"0.0.0.0:{urlsplit(URL).port}"  # the container has no other network
        run(
            *("docker", "run", "--detach", "--name", name, "--network", name, name),
            *("/bin/paylatch", "sandbox", "--listen", listen),
        )
        undo.callback(run, "docker", "rm", "--force", name)
        sandbox = Sandbox(URL, lambda: run("docker", "logs", name))
        wait_for("the sandbox to listen", sandbox.output)
        field = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
        address = run("docker", "container", "inspect", "--format", field, name)
        yield Network(name, name, address, sandbox)
