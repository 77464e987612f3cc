#!/usr/bin/env python3
"""Removes each guard in guards.toml from a copy of the tree, and shows what catches its absence.

The simulator's seeds are tried first, then its scripted tests, then the tests of paylatch-core. The
run fails if a guard's absence goes unnoticed, or if its patch no longer applies or compiles.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SOURCES = Path("shared/src")
FAILED_TEST = r"^test (.+) \.\.\. FAILED"
# Rebuilding is most of the cost, so this is the quickest build whose code is not slow.
PROFILE = {
    "CARGO_PROFILE_SIM_OPT_LEVEL": "1",
    "CARGO_PROFILE_SIM_LTO": "off",
    "CARGO_PROFILE_SIM_INCREMENTAL": "true",
}


@dataclass(frozen=True)
class Guard:
    name: str
    why: str
    file: str
    find: str
    replace: str

    def removed_from(self, text: str) -> str:
        pattern = r"\s+".join(map(re.escape, self.find.split()))
        patched, count = re.subn(pattern, lambda _: self.replace, text)
        if count != 1:
            sys.exit(f"{self.name}: `find` occurs {count} times in {self.file}; edit guards.toml")
        return patched


@dataclass(frozen=True)
class Copy:
    """A copy of the tree, and how to test it."""

    root: Path
    target: Path
    seeds: int

    def cargo(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        environment = os.environ | PROFILE | {"CARGO_TARGET_DIR": str(self.target)}
        command = ["cargo", *arguments]
        result = subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True
        )
        if "could not compile" in result.stderr:
            sys.exit(f"{' '.join(command)} does not compile:\n{result.stderr}")
        return result

    def failure(self, pattern: str, *arguments: str) -> str | None:
        """What `pattern` finds in the output of a cargo command, or None if that succeeds."""
        result = self.cargo(*arguments)
        if result.returncode == 0:
            return None
        found = re.search(pattern, result.stdout, re.MULTILINE)
        if not found:
            sys.exit(f"cargo {arguments[0]} failed unexpectedly:\n{result.stdout}{result.stderr}")
        return found[1]

    def simulate(self) -> str | None:
        command = ["run", "--profile=sim", "-p", "paylatch-sim", "--", "--fail-fast"]
        found = self.failure(r"^(seed \d+: promise \d)", *command, f"--seeds={self.seeds}")
        return found and f"simulator, {found}"

    def test_scripted(self) -> str | None:
        tests = ["--test=scripted", "--test=operators", "--test=lease"]
        found = self.failure(FAILED_TEST, "test", "--profile=sim", "-p", "paylatch-sim", *tests)
        return found and f"paylatch-sim, {found}"

    def test_core(self) -> str | None:
        found = self.failure(FAILED_TEST, "test", "-p", "paylatch-core")
        return found and f"paylatch-core, {found}"

    def survivors(self, guards: list[Guard], check: Callable[[], str | None]) -> list[Guard]:
        """Removes each guard in turn, and returns those whose absence `check` does not notice."""
        if guards and (found := check()):
            sys.exit(f"the tree fails with every guard in place: {found}")
        left = []
        for guard in guards:
            path = self.root / SOURCES / guard.file
            original = path.read_text()
            path.write_text(guard.removed_from(original))
            if found := check():
                print(f"{guard.name:<22}{found}", flush=True)
            else:
                left.append(guard)
            path.write_text(original)
        return left


def read_guards(names: list[str]) -> list[Guard]:
    table = tomllib.loads((HERE / "guards.toml").read_text())
    if unknown := set(names) - set(table):
        sys.exit(f"guards.toml has no {', '.join(sorted(unknown))}")
    guards = [Guard(name, **table[name]) for name in names or table]
    for guard in guards:
        guard.removed_from((ROOT / SOURCES / guard.file).read_text())
    return guards


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guards", nargs="*", help="the guards to remove; all by default")
    parser.add_argument("--check", action="store_true", help="only check that the patches apply")
    parser.add_argument("--seeds", type=int, default=3000, help="the most schedules for a guard")
    parser.add_argument("--target-dir", type=Path, help="keep the build here for the next run")
    return parser.parse_args()


def main() -> int:
    options = read_options()
    guards = read_guards(options.guards)
    if options.check:
        print(f"{len(guards)} patches apply")
        return 0
    with tempfile.TemporaryDirectory(prefix="paylatch-mutants-") as directory:
        root = Path(directory) / "tree"
        # Fresh modification times keep cargo from trusting an earlier run's mutant.
        skip = shutil.ignore_patterns("target", ".*", "node_modules")
        shutil.copytree(ROOT, root, ignore=skip, copy_function=shutil.copy)
        copy = Copy(root, (options.target_dir or root / "target").resolve(), options.seeds)
        left = guards
        for check in (copy.simulate, copy.test_scripted, copy.test_core):
            left = copy.survivors(left, check)
    for guard in left:
        print(f"{guard.name:<22}NOT CAUGHT: {guard.why}")
    print(f"{len(guards)} guards removed, {len(guards) - len(left)} caught")
    return 1 if left else 0


if __name__ == "__main__":
    sys.exit(main())
