"""`search`: finds a mesh and shardings for a function, and runs the function with them."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

import tessera
from tessera.jax._jit import OPTION_NAMES
from tessera.jax._lowering import lower_per_device


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What `search` has found. It prints in words."""

    found: tessera.Plan  # With the time, the memory and the annotated module.
    mesh: Mesh | AbstractMesh  # It is abstract unless this process has enough devices.
    in_shardings: tuple[Any, ...]  # A tree of NamedShardings for each argument.
    out_shardings: Any
    _traced: jax.stages.Traced
    _options: Mapping[str, Any]
    _donate_argnums: int | Sequence[int]

    def __repr__(self) -> str:
        return str(self.found)

    def jit(self) -> Any:
        """The function, partitioned by tessera exactly as planned, for arguments of the types that were searched."""
        if isinstance(self.mesh, AbstractMesh) and jax.device_count() < self.mesh.size:
            raise tessera.InvalidInput(f"the plan needs {self.mesh.size} devices, but JAX has {jax.device_count()}")
        per_device = self.found.module.partition(**self._options)
        jaxpr, structure = self._traced.jaxpr, jax.tree.structure(self.out_shardings)
        planned = [(aval.shape, aval.dtype) for aval in jaxpr.in_avals]

        def step(*args: Any) -> Any:
            leaves = jax.tree.leaves(args)
            given = [(leaf.shape, leaf.dtype) for leaf in leaves]
            if given != planned:
                raise TypeError(f"the plan is for arrays of {planned}, not {given}: search again for these")
            results = _planned_p.bind(*leaves, program=_Program(per_device, self.found.mesh, jaxpr.out_avals))
            return jax.tree.unflatten(structure, results)

        step.__name__ = self._traced.fun_name
        shardings = {"in_shardings": self.in_shardings, "out_shardings": self.out_shardings}
        return jax.jit(step, **shardings, donate_argnums=self._donate_argnums)


def search(
    fun: Callable[..., Any],
    /,
    *args: Any,
    mesh: Mapping[str, int] | None = None,
    donate_argnums: int | Sequence[int] = (),
    platform: str | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> Plan:
    """Finds the mesh and the shardings that make `fun` fastest on `devices` of `machine`, within `memory`.

    Arguments may be `jax.ShapeDtypeStruct`s. One that has a `NamedSharding` keeps it. Nothing is compiled.
    """
    if unknown := options.keys() - (OPTION_NAMES | {"devices"}):
        raise TypeError(f"search has no keyword {min(unknown)!r}: bind what is not an array with functools.partial")
    meshes = [leaf.sharding.mesh for leaf in jax.tree.leaves(args) if _is_named(leaf)]
    if mesh and meshes and all(list(own.shape.items()) != list(mesh.items()) for own in meshes):
        raise tessera.InvalidInput(f"an argument is on the mesh {dict(meshes[0].shape)}: give that one, or none")
    if not mesh:
        options.setdefault("devices", meshes[0].size if meshes else jax.device_count())

    jitted = jax.jit(fun, donate_argnums=donate_argnums, keep_unused=True)
    traced = jitted.trace(*jax.tree.map(_without_device, args))
    lowered = traced.lower(lowering_platforms=platform and (platform,))
    whole = tessera.parse(lowered.as_text(debug_info=True), name="<jax>")
    if traced.jaxpr.effects or any("callback" in str(each.custom_call_target) for each in whole.custom_calls()):
        raise tessera.Unsupported(
            "search cannot plan a function with callbacks or side effects: search it without them, "
            "and give the plan's in_shardings and out_shardings to tessera.jax.jit"
        )
    options = {"machine": "h100", **options}
    found = whole.search(mesh, time_limit=time_limit, **options)
    grid = _mesh_for(found.mesh.shape, meshes)

    def named(like: Any, shardings: Sequence[tessera.Sharding]) -> Any:
        leaves, structure = jax.tree.flatten(like)
        specs = (_spec_of(each, found.mesh, leaf) for each, leaf in zip(shardings, leaves, strict=True))
        return jax.tree.unflatten(structure, [NamedSharding(grid, spec) for spec in specs])

    inward = named(jax.eval_shape(lambda *same: same, *args), found.parameter_shardings)
    return Plan(found, grid, inward, named(traced.out_info, found.result_shardings), traced, options, donate_argnums)


def _is_named(leaf: Any) -> bool:
    return isinstance(getattr(leaf, "sharding", None), NamedSharding)


def _without_device(leaf: Any) -> Any:
    """An array that lies on one device would be annotated as replicated."""
    if not isinstance(leaf, jax.Array) or _is_named(leaf):
        return leaf
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=jax.typeof(leaf).weak_type)


def _mesh_for(axes: Mapping[str, int], given: Sequence[Any]) -> Mesh | AbstractMesh:
    for own in given:
        if list(own.shape.items()) == list(axes.items()):
            return own
    sizes, count = tuple(axes.values()), math.prod(axes.values())
    if jax.device_count() < count:
        return AbstractMesh(sizes, tuple(axes))
    return Mesh(np.reshape(jax.devices()[:count], sizes), tuple(axes))


def _spec_of(sharding: tessera.Sharding, mesh: tessera.Mesh, array: Any) -> PartitionSpec:
    rank, is_key = array.ndim, jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    # A random key has a dimension more for tessera than for JAX.
    spec = sharding.spec(mesh, rank + is_key)
    if spec is None:
        raise tessera.Unsupported(f"the annotation {sharding} does not follow the axes of {mesh}: give its mesh")
    return PartitionSpec(*spec[:rank])


@dataclasses.dataclass(frozen=True, eq=False)
class _Program:
    per_device: tessera.Module
    mesh: tessera.Mesh
    results: Sequence[Any]


def _lower_planned(ctx: mlir.LoweringRuleContext, *args: ir.Value, program: _Program) -> list[ir.Value]:
    return lower_per_device(ctx, program.per_device, program.mesh, args)


_planned_p = core.Primitive("tessera_plan")
_planned_p.multiple_results = True
_planned_p.def_abstract_eval(lambda *_, program: program.results)
mlir.register_lowering(_planned_p, _lower_planned, cacheable=False)
