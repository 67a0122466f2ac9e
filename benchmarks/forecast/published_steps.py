"""published_steps.py [ROW...]: tessera's forecast beside the published time of seven training steps.

Each step is rebuilt in JAX from what its source states, and nothing is fitted to the result. No accelerator is needed.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from fused_attention import cudnn, splash
from transformer import BY_FEATURE, BY_POSITION, Model, Plan, lower_step, parameter_count


@dataclass(frozen=True)
class Row:
    title: str
    machine: str
    model: Model
    plan: Plan
    policy: str
    seconds: float | None = None
    tokens_per_second: float | None = None  # For each chip, as is the next.
    flops_per_second: float | None = None
    memory_bandwidth: float | None = None  # If the chips were not the usual ones.
    serial_axis: str | None = None  # Whose collectives the run did not overlap.

    @property
    def chips(self) -> int:
        return self.plan.fsdp * self.plan.tensor

    def measured_seconds(self) -> float:
        tokens = self.plan.batch * self.plan.length / self.chips
        if self.tokens_per_second:
            return tokens / self.tokens_per_second
        if self.flops_per_second:
            # MaxText counts 6 FLOPs a parameter and the causal half of attention, and no recomputation.
            attention = self.model.layers * self.model.width * self.plan.length
            return 6 * (parameter_count(self.model, self.plan) + attention) * tokens / self.flops_per_second
        assert self.seconds
        return self.seconds


GPT_22B = Model(layers=48, width=6144, heads=64, kv_heads=64, hidden=24576, vocabulary=51200, gpt=True)
LLAMA2_7B = Model(layers=32, width=4096, heads=32, kv_heads=32, hidden=11008, vocabulary=32000)
LLAMA3_8B = Model(layers=32, width=4096, heads=32, kv_heads=8, hidden=14336, vocabulary=128256)
LLAMA3_70B = Model(layers=80, width=8192, heads=64, kv_heads=8, hidden=28672, vocabulary=128256)
# MaxText's default model at global_parameter_scale=32: four times as wide and twice as deep.
MAXTEXT_32B = Model(layers=32, width=8192, heads=64, kv_heads=64, hidden=28672, vocabulary=32000)

QKV = ("query", "key", "value")
PRODUCTS = (*QKV, "out", "gate", "up")

# Korthikanti et al., arXiv 2205.05198, without sequence parallelism. PyTorch's eager recomputation prunes nothing.
MEGATRON = Plan(tensor=8, batch=4, length=2048, dtype="float16", replays_whole_layer=True)

# JAX-Toolbox's MaxText page: the policy minimal_flash, and no scan. Transformer Engine's attention runs on cuDNN.
TOOLBOX = Plan(
    fsdp=8, batch=16, length=4096, attention=cudnn, kept=(*PRODUCTS, "context"), scanned=False, one_hot_embedding=True
)

# torchtitan's baselines for async TP, June 2025, with its default length and its sequence and loss parallelism. A local
# batch belongs to one FSDP rank. Selective recomputation keeps attention, reduce-scatters and every other product.
# Their H100s had 2.4 TB/s of memory bandwidth. Three things differ from the runs: their chips were held to 500 W, their
# attention was PyTorch's own, and they summed gradients over ranks in float32.
TITAN_RUN: dict[str, Any] = {"memory_bandwidth": 0.9 * 2.4e12, "serial_axis": "tensor"}
TITAN_70B = Plan(fsdp=32, tensor=8, batch=32 * 16, length=8192, attention=cudnn, stream=BY_POSITION)
TITAN_8B = replace(TITAN_70B, fsdp=8, batch=8 * 12, kept=("query", "value", "context", "out", "gate"))

# MaxText's maxtext_trillium_model_configs.py: llama3_1_70b_8192 and llama3_1_8b_8192.
V6E_70B = Plan(
    fsdp=256,
    batch=256 * 5,
    length=8192,
    platform="tpu",
    attention=partial(splash, block=2048, fused_backward=True),
    offloaded=("input", *QKV),
    one_hot_embedding=True,
)
V6E_8B = replace(V6E_70B, batch=256 * 4, offloaded=("input", *QKV, "out"))

# MaxText's v5p/32b.sh: the policy minimal, which recomputes attention. It names no blocks, so they are the default.
# Some versions of the script have 7 sequences a chip, not 6, which scales both times almost alike.
V5P_32B = Plan(
    fsdp=16,
    tensor=4,
    batch=64 * 6,
    length=2048,
    platform="tpu",
    attention=partial(splash, block=512, fused_backward=False),
    stream=BY_FEATURE,
    kept=PRODUCTS,
    one_hot_embedding=True,
)

ROWS = {
    "gpt_22b_a100": Row("GPT 22B", "a100", GPT_22B, MEGATRON, "full remat", seconds=1.42),
    "llama2_7b_h100": Row("Llama 2 7B", "h100", LLAMA2_7B, TOOLBOX, "minimal remat", seconds=0.721),
    "llama3_8b_h100": Row(
        "Llama 3.1 8B", "h100", LLAMA3_8B, TITAN_8B, "selective remat", tokens_per_second=4378, **TITAN_RUN
    ),
    "llama3_70b_h100": Row(
        "Llama 3.1 70B", "h100", LLAMA3_70B, TITAN_70B, "full remat", tokens_per_second=597, **TITAN_RUN
    ),
    "llama3_8b_v6e": Row("Llama 3.1 8B", "v6e", LLAMA3_8B, V6E_8B, "offloading", tokens_per_second=7207),
    "llama3_70b_v6e": Row("Llama 3.1 70B", "v6e", LLAMA3_70B, V6E_70B, "offloading", tokens_per_second=960),
    "maxtext_32b_v5p": Row(
        "MaxText 32B", "v5p", MAXTEXT_32B, V5P_32B, "minimal remat", flops_per_second=0.715 * 459e12
    ),
}


def forecast_seconds(tessera: str, module: str, row: Row) -> float:
    changes = {"memory_bandwidth": row.memory_bandwidth} if row.memory_bandwidth else {}
    with tempfile.NamedTemporaryFile("w") as machine:
        print(json.dumps({"base": row.machine, **changes}), file=machine, flush=True)
        command = [tessera, "explain", "-", "--machine", machine.name, "--no-advice", "--format", "json"]
        report = json.loads(subprocess.run(command, input=module, stdout=subprocess.PIPE, text=True, check=True).stdout)
    hidden = [
        each["seconds"] - each["exposed_seconds"] for each in report["totals"] if each["axes"] == [row.serial_axis]
    ]
    return float(report["time"]["seconds"] + sum(hidden))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--tessera", default="build/release/tessera", metavar="PATH", help="the command")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each module there, as ROW.hlo")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; the rows are {', '.join(ROWS)}")

    print("| model | chips | plan | measured, s | forecast, s | error |\n| --- | --- | --- | ---: | ---: | ---: |")
    errors = []
    for name in options.rows or ROWS:
        row = ROWS[name]
        module = lower_step(row.model, row.plan)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{name}.hlo").write_text(module)
        measured, forecast = row.measured_seconds(), forecast_seconds(options.tessera, module, row)
        errors.append(forecast / measured - 1)
        axes = " x ".join(f"{axis} {size}" for axis, size in row.plan.mesh.shape.items() if size > 1)
        plan = f"{axes}, batch {row.plan.batch} x {row.plan.length}, {row.policy}"
        figures = f"{measured:.3f} | {forecast:.3f} | {errors[-1]:+.1%}"
        print(f"| {row.title} | {row.chips} {row.machine} | {plan} | {figures} |", flush=True)
    print(f"\nMedian absolute error: {statistics.median(map(abs, errors)):.1%}")


if __name__ == "__main__":
    main()
