"""Sharding algebra and SPMD partitioning.

    module = tessera.load("step.hlo")
    print(module.explain(devices=8))
    results = module.run(weights, batch, devices=8)

`tessera.jax` has `jit` for JAX's functions.
"""

from tessera._core import (
    CheckReport,
    Collective,
    Instruction,
    Mesh,
    Module,
    Picture,
    Plan,
    Report,
    ReshardPlan,
    ReshardStep,
    Shape,
    Sharding,
    Sweep,
    SweptMesh,
    parse,
    reshard,
)
from tessera._core import __version__ as __version__
from tessera._errors import CheckFailed, Error, InvalidInput, PartitionWarning, Unsupported
from tessera._functions import check, explain, load, optimize, partition, propagate, run, search, sweep
from tessera._options import Options

__all__ = [
    "CheckFailed",
    "CheckReport",
    "Collective",
    "Error",
    "Instruction",
    "InvalidInput",
    "Mesh",
    "Module",
    "Options",
    "PartitionWarning",
    "Picture",
    "Plan",
    "Report",
    "ReshardPlan",
    "ReshardStep",
    "Shape",
    "Sharding",
    "Sweep",
    "SweptMesh",
    "Unsupported",
    "check",
    "explain",
    "load",
    "optimize",
    "parse",
    "partition",
    "propagate",
    "reshard",
    "run",
    "search",
    "sweep",
]

# Tracebacks, help() and pickles then have the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
