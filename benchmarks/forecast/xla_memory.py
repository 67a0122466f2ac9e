"""Sets the peak memory that `tessera explain` forecasts beside what XLA:GPU allocates for the same per-device program.

    xla_memory.py TARGET.txtpb MODULE... [--tessera PATH]

TARGET describes a GPU, as xla/backends/gpu/target_config/specs does. It needs JAX's CUDA plugin, but no GPU.
"""

import argparse
import json
import re
import statistics
import subprocess
from pathlib import Path

import numpy as np
from jax._src.lib import _jax
from jax.experimental import topologies
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.interpreters import mlir

NODE_SIZE = 8


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def xla_bytes(per_device: str, count: int, target: str) -> int:
    shape = f"{max(count // NODE_SIZE, 1)}x1x{min(count, NODE_SIZE)}"
    devices = topologies.get_topology_desc(platform="cuda", target_config=target, topology=shape).devices
    options = get_compile_options(1, count, device_assignment=np.array([[device.id for device in devices]]))
    options.executable_build_options.use_spmd_partitioning = False
    with mlir.make_ir_context():
        module = ir.Module.parse(re.sub(r'mhlo.sharding = "[^"]*",? ?', "", per_device))
    used = devices[0].client.compile(module, _jax.DeviceList(tuple(devices)), options).get_compiled_memory_stats()
    return int(
        used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes + used.temp_size_in_bytes
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", type=Path)
    parser.add_argument("modules", nargs="+")
    parser.add_argument("--tessera", default="build/release/tessera")
    options = parser.parse_args()
    errors = []
    for module in options.modules:
        report = json.loads(output_of(options.tessera, "explain", module, "--no-advice", "--format", "json"))
        per_device = output_of(options.tessera, "partition", module, "--format", "stablehlo")
        ours, theirs = (
            report["memory"]["peak_bytes"],
            xla_bytes(per_device, report["partitions"], options.target.read_text()),
        )
        errors.append(ours / theirs - 1)
        print(f"| {Path(module).stem} | {theirs / 2**30:.2f} | {ours / 2**30:.2f} | {errors[-1]:+.0%} |", flush=True)
    print(f"Median absolute error: {statistics.median(map(abs, errors)):.1%}")


if __name__ == "__main__":
    main()
