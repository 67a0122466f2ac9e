"""Runs clang-tidy on a build's sources, a folder at a time, and remembers what passed.

Most of clang-tidy's time goes into headers, so the files of one folder are linted as one unit that includes them
all. If their local names collide, they are linted one by one instead. A unit is skipped if it has passed before with
the same text (headers and comments included), flags and configuration, in whichever checkout.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIGURATION = ROOT / ".clang-tidy"
TIDY = "clang-tidy-19"


@dataclass(frozen=True)
class Unit:
    name: str
    sources: tuple[Path, ...]
    flags: tuple[str, ...]


def meaningful_flags(command: str) -> tuple[str, ...]:
    """Those that change what the code means. Preconditions stay on, so that they are linted too."""
    kept: list[str] = []
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-isystem", "-include"):
            kept += [word, next(words)]
        elif word.startswith(("-I", "-D", "-std=", "-m")) and word != "-DNDEBUG":
            kept.append(word)
    return tuple(kept)


def find_units(build: Path, folders: list[Path]) -> list[Unit]:
    groups: dict[tuple[Path, tuple[str, ...]], set[Path]] = defaultdict(set)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if any(source.is_relative_to(folder.resolve()) for folder in folders):
            groups[source.parent, meaningful_flags(entry["command"])].add(source)
    units = [
        Unit(os.path.relpath(folder if len(sources) > 1 else min(sources), ROOT), tuple(sorted(sources)), flags)
        for (folder, flags), sources in groups.items()
    ]
    # The longest go first, so that no core is idle at the end.
    return sorted(units, key=lambda unit: -sum(source.stat().st_size for source in unit.sources))


class Linter:
    def __init__(self, scratch: Path, cache: Path) -> None:
        self._scratch, self._cache = scratch, cache
        self._setup = subprocess.check_output([TIDY, "--version"]) + CONFIGURATION.read_bytes()
        for folder in (scratch, cache):
            folder.mkdir(parents=True, exist_ok=True)

    def passes(self, unit: Unit) -> bool:
        file = self._write(unit)
        record = self._cache / self._digest(file, unit.flags)
        if record.exists():
            return True
        start = time.monotonic()
        if len(unit.sources) > 1 and not self._compiles(file, unit.flags):
            print(f"{unit.name}: does not compile as one unit, so its files are linted one by one", flush=True)
            parts = [Unit(os.path.relpath(source, ROOT), (source,), unit.flags) for source in unit.sources]
            passed = sum(map(self.passes, parts)) == len(parts)
        else:
            command = [TIDY, "--quiet", f"--config-file={CONFIGURATION}", str(file), "--", "-w", *unit.flags]
            outcome = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
            passed = outcome.returncode == 0
            verdict = "ok" if passed else f"FAILED\n{outcome.stdout}{outcome.stderr}"
            print(f"{unit.name} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
        if passed:
            record.touch()
        return passed

    def _write(self, unit: Unit) -> Path:
        file = self._scratch / f"{os.path.relpath(unit.sources[0], ROOT).replace('/', '_')}_{len(unit.sources)}.cpp"
        lines = [f'#include "{path}"  // NOLINT(bugprone-suspicious-include)\n' for path in unit.sources]
        file.write_text("".join(lines))
        return file

    def _digest(self, file: Path, flags: tuple[str, ...]) -> str:
        command = ["clang++-19", "-E", "-frewrite-includes", *flags, str(file)]
        outcome = subprocess.run(command, capture_output=True, check=False)
        everything = self._setup + shlex.join(flags).encode() + outcome.stdout + outcome.stderr
        return hashlib.sha256(everything.replace(bytes(ROOT), b"")).hexdigest()

    @staticmethod
    def _compiles(file: Path, flags: tuple[str, ...]) -> bool:
        command = ["clang++-19", "-fsyntax-only", "-Wfatal-errors", "-w", *flags, str(file)]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="holds compile_commands.json")
    parser.add_argument("cache", type=Path)
    parser.add_argument("folders", type=Path, nargs="*", default=[ROOT])
    options = parser.parse_args()
    units = find_units(options.build, options.folders)
    if not units:
        parser.error("the build has no source in those folders")
    linter = Linter(options.build.resolve() / "tidy", options.cache)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(linter.passes, units))
    print(f"clang-tidy: {clean} of {len(units)} units are clean")
    return 0 if clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
