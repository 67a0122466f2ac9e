"""Fits the curves of the built-in GPUs to half of XLA's measurements, and tests tessera on the other half.

    fit_curves.py COLLECTIVES.txtpb.xz PRODUCTS.txtpb.xz [--tessera PATH]

The constants that it prints are those of include/tessera/cost/built_in_machines.hpp.
"""

import argparse
import json
import math
import statistics
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import measurements
import numpy as np
from measurements import DEVICES, Collective, Product, Sample
from scipy.optimize import least_squares

# The name in XLA's tables, and the bytes a second that tessera takes memory to reach.
CHIPS = {"h100": ("sm_90", 0.9 * 3.35e12), "b200": ("sm_100_B200", 0.9 * 7.7e12)}
PATTERNS = ("all-gather", "all-reduce", "all-to-all", "collective-permute")
LARGE_FLOPS = 1e11


def curved(ideal: float, startup: float, ramp: float, knee: float) -> float:
    return startup + ideal + ramp * ideal / (ideal + knee)


def fit(samples: Sequence[Sample], ratio: Callable[[list[float], Sample], float], start: list[float]) -> list[float]:
    """Brings the ratios of forecast to measurement near 1, with little regard for outliers."""

    def errors(logs: Sequence[float]) -> list[float]:
        return [np.log(ratio(list(np.exp(logs)), each)) for each in samples]

    middle = np.log(start)
    return list(np.exp(least_squares(errors, middle, bounds=(middle - 3, middle + 3), loss="soft_l1", f_scale=0.05).x))


def spelled(numbers: Sequence[float]) -> str:
    return ", ".join(f"{number:.3g}" for number in numbers)


def fit_collectives(samples: Sequence[Collective]) -> None:
    def ratio(x: list[float], each: Collective) -> float:
        first = 2 + 3 * PATTERNS.index(each.opcode.replace("reduce-scatter", "all-gather"))
        return (x[1] * each.hops + curved(each.received / x[0], *x[first : first + 3])) / each.seconds

    found = fit(samples, ratio, [4e11, 1e-6] + [1e-5, 1e-4, 1e-4] * len(PATTERNS))
    print("  link:", spelled(found[:2]))
    for index, pattern in enumerate(PATTERNS):
        print(f"  {pattern}:", spelled(found[2 + 3 * index : 5 + 3 * index]))


def fit_products(samples: Sequence[Product], memory_rate: float, most: float) -> float:
    def ratio(x: list[float], each: Product) -> float:
        return curved(max(each.flops / rate, each.bytes / memory_rate), *x) / each.seconds

    # Models spend their time in products larger than any here, so the largest alone give the rate.
    large = [each for each in samples if each.flops > LARGE_FLOPS]
    rate = statistics.median(each.flops / each.seconds for each in large)
    for _ in range(5):
        curve = fit(samples, ratio, [5e-6, 2e-6, 2e-6])
        rate = min(rate * statistics.median(ratio(curve, each) for each in large), most)
    print(f"  {samples[0].operands}:", spelled([rate, *curve]))
    return rate


def module_of(sample: Collective | Product) -> str:
    if isinstance(sample, Product):
        b, m, n, k = sample.sizes
        body = (
            f"x = {sample.operands}[{b},{m},{k}] parameter(0) y = {sample.operands}[{b},{k},{n}] parameter(1) "
            f"ROOT z = {sample.result}[{b},{m},{n}] dot(x, y), lhs_batch_dims={{0}}, rhs_batch_dims={{0}}, "
            "lhs_contracting_dims={2}, rhs_contracting_dims={1}"
        )
    else:
        whole, part = sample.elements, sample.elements // sample.members
        groups = f"replica_groups=[{DEVICES // sample.members},{sample.members}]<=[{DEVICES}]"
        before, after, attributes = {
            "all-gather": (part, whole, f"{groups}, dimensions={{0}}"),
            "reduce-scatter": (whole, part, f"{groups}, dimensions={{0}}, to_apply=sum"),
            "all-reduce": (whole, whole, f"{groups}, to_apply=sum"),
            "all-to-all": (whole, whole, f"{groups}, dimensions={{0}}"),
            "collective-permute": (whole, whole, "source_target_pairs={{0,1}}"),
        }[sample.opcode]
        body = f"x = f32[{before}] parameter(0) ROOT y = f32[{after}] {sample.opcode}(x), {attributes}"
    return (
        f"HloModule m, replica_count={DEVICES}\n"
        "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"
        f"ENTRY e {{ {body} }}"
    )


def error_of(tessera: str, machine: str, sample: Collective | Product) -> float:
    command = [tessera, "explain", "-", "--partitioned", "--machine", machine, "--format", "json"]
    report = subprocess.run(command, input=module_of(sample), text=True, stdout=subprocess.PIPE, check=True)
    return abs(float(json.loads(report.stdout)["time"]["seconds"]) / sample.seconds - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("collectives", type=Path)
    parser.add_argument("products", type=Path)
    parser.add_argument("--tessera", default="build/release/tessera")
    options = parser.parse_args()
    everywhere = []
    for machine, (chip, memory_rate) in CHIPS.items():
        print(machine)
        collectives, other_collectives = measurements.halves(measurements.collectives(options.collectives, chip))
        products, other_products = measurements.halves(measurements.products(options.products, chip))
        fit_collectives(collectives)
        by_type = {name: [each for each in products if each.operands == name] for name in ("bf16", "f32", "f8e4m3fn")}
        half = fit_products(by_type["bf16"], memory_rate, math.inf)
        fit_products(by_type["f32"], memory_rate, half)
        # The table has f8 on an H100 at 1.3 times the chip's peak, which no job will see.
        fit_products(by_type["f8e4m3fn"], memory_rate, 2 * half if machine == "h100" else math.inf)
        for kind, samples in (("collectives", other_collectives), ("products", other_products)):
            errors = [error_of(options.tessera, machine, each) for each in samples]
            print(f"  median error on {len(errors)} other {kind}: {statistics.median(errors):.1%}")
            everywhere += errors
    print(f"median error on all {len(everywhere)}: {statistics.median(everywhere):.1%}")


if __name__ == "__main__":
    main()
