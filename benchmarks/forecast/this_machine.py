"""Calibrates the CPU executor, and sets the forecast for each module beside the time that it takes to run."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="+")
    parser.add_argument("--devices", default="8")
    parser.add_argument("--tessera", default="build/release/tessera")
    options = parser.parse_args()

    def tessera(*words: str) -> str:
        command = [options.tessera, *words, "--devices", options.devices]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    errors = []
    with tempfile.NamedTemporaryFile("w") as machine:
        print(tessera("calibrate"), file=machine, flush=True)
        for module in options.modules:
            given = module, "--machine", machine.name
            forecast = json.loads(tessera("explain", *given, "--no-advice", "--format", "json"))["time"]["seconds"]
            measured = json.loads(tessera("run", *given, "--repeat", "31", "--stats", "-"))["run_seconds"]
            errors.append(forecast / measured - 1)
            print(f"| {Path(module).stem} | {measured:.4f} | {forecast:.4f} | {errors[-1]:+.1%} |", flush=True)
    print(f"Median absolute error: {statistics.median(map(abs, errors)):.1%}")


if __name__ == "__main__":
    main()
