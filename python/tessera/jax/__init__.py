"""Partitions JAX programs with tessera in place of XLA's partitioner.

    step = tessera.jax.jit(train_step, donate_argnums=0)  # in place of jax.jit
    print(tessera.jax.explain(train_step, state, batch))

XLA still compiles and runs the program. It is given each device's share inside a `shard_map`, so it has nothing left
to partition.
"""

from tessera.jax._inspect import Comparison, Compiled, check, compare, explain
from tessera.jax._jit import jit
from tessera.jax._search import Plan, search

__all__ = ["Comparison", "Compiled", "Plan", "check", "compare", "explain", "jit", "search"]
