"""Prints as JSON how long XLA:CPU takes to compile and to run an HLO module in the GSPMD spelling.

Compiling covers propagation, partitioning and code generation, with the options that jax.jit uses. A run starts
with its arguments on the devices and follows one warm-up. compare.sh installs JAX and runs this.
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np
from jaxlib import _hlo, _jax


def random_argument(shape: Any, generator: np.random.Generator) -> np.ndarray:
    """Scaled so that chains of products stay finite."""
    sizes = shape.dimensions()
    scale = max(sizes) ** -0.5 if len(sizes) > 1 else 1
    return np.asarray(generator.standard_normal(sizes) * scale, shape.numpy_dtype())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", type=Path)
    parser.add_argument("--devices", type=int, required=True)
    parser.add_argument("--repeat", type=int, required=True)
    parser.add_argument("--save-inputs", type=Path, required=True, metavar="DIR", help="for `tessera run --inputs`")
    options = parser.parse_args()

    jax.config.update("jax_num_cpu_devices", options.devices)
    jax.config.update("jax_use_shardy_partitioner", False)
    devices = _jax.DeviceList(tuple(jax.devices()))
    proto = _hlo.hlo_module_from_text(options.module.read_text()).as_serialized_hlo_module_proto()
    stablehlo = _jax.mlir.hlo_to_stablehlo(proto)
    how = jax.extend.backend.get_compile_options(1, options.devices, np.arange(options.devices)[np.newaxis])
    how.executable_build_options.allow_spmd_sharding_propagation_to_output = [True]

    start = time.perf_counter()
    executable = devices[0].client.compile_and_load(stablehlo, devices, how)
    compile_seconds = time.perf_counter() - start

    generator = np.random.default_rng(0)
    shapes = _hlo.XlaComputation(proto).program_shape().parameter_shapes()
    arguments = []
    for number, (shape, sharding) in enumerate(zip(shapes, executable.get_parameter_shardings(), strict=True)):
        whole = random_argument(shape, generator)
        np.save(options.save_inputs / f"{number}.npy", whole)
        arguments.append(jax.device_put(whole, jax.extend.sharding.GSPMDSharding(devices, sharding)))

    def run() -> float:
        start = time.perf_counter()
        results = executable.execute_sharded(arguments, with_tokens=True)
        results.consume_token().block_until_ready()
        return time.perf_counter() - start

    run()
    run_seconds = statistics.median(run() for _ in range(options.repeat))
    print(json.dumps({"compile_seconds": compile_seconds, "run_seconds": run_seconds}))


if __name__ == "__main__":
    main()
