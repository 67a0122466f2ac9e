"""Lowers the `partitioned` primitive: jaxpr -> whole module -> tessera -> per-device module -> inside a `shard_map`.

The whole module is lowered beside the caller's and shares its lists of callbacks, so the calls in the per-device
program still refer to the right Python functions.
"""

import contextvars
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.extend import core, source_info_util
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

import tessera
from tessera.jax._boundary import lower_with_tiles_of
from tessera.jax._custom_partitioning import replace_custom_partitioning
from tessera.jax._inspect_sharding import move_inspections
from tessera.jax._manual import aval_of, mark_effects_manual
from tessera.jax._operands import attributes_of
from tessera.jax._reading import read


@dataclasses.dataclass(frozen=True, eq=False)
class Settings:
    options: Mapping[str, Any]
    # Is shown the whole module, the options that partition it, and the operands for its parameters.
    observer: Callable[[tessera.Module, dict[str, Any], Sequence[ir.Value]], None] | None = None

    def __repr__(self) -> str:
        return repr(dict(self.options))


_is_nested = contextvars.ContextVar("is_nested", default=False)


def effects_outside(jaxpr: Any) -> frozenset[Any]:
    """A ref that lives and dies inside becomes plain arrays when the jaxpr is lowered, so a caller need not know."""
    return frozenset(effect for effect in jaxpr.effects if type(effect).__name__ != "InternalMutableArrayEffect")


def lower_partitioned(ctx: mlir.LoweringRuleContext, *args: ir.Value, call_jaxpr: Any, settings: Settings) -> Any:
    devices = _devices_to_partition(ctx.module_context.axis_context)
    if _is_nested.get() or (devices == 1 and settings.observer is None):
        return mlir.lower_fun(core.jaxpr_as_fun(call_jaxpr))(ctx, *args)
    if not all(isinstance(aval, jax.core.ShapedArray) for aval in (*ctx.avals_in, *ctx.avals_out)):
        raise tessera.Unsupported("tessera.jax.jit cannot pass a token in or out: create it inside the function")

    # JAX passes large constants as hidden arguments. An observer has no values for those, so it gets them inline.
    constants = {} if settings.observer else ctx.const_lowering
    effects = tuple(effect for effect, _ in ctx.tokens_in.items() if effect in call_jaxpr.effects)
    arrays = [*constants.values(), *args]
    operands = [*ctx.dim_var_values, *map(ctx.tokens_in.get, effects), *arrays]
    whole_ctx = _lower_whole(ctx, call_jaxpr, operands, effects, list(constants), devices)

    options = {"devices": devices, "infer_parameters": True, **settings.options}
    replace_custom_partitioning(whole_ctx, options)
    move_inspections(ctx, whole_ctx.module_context.module, options)
    whole = read(whole_ctx.module_context.module)
    mesh = options["boundary_mesh"] = whole.common_mesh(devices)
    if settings.observer:
        settings.observer(whole, options, operands)
    return lower_per_device(ctx, whole.partition(**options), mesh, arrays, effects, effects_outside(call_jaxpr))


def lower_per_device(
    ctx: mlir.LoweringRuleContext,
    per_device: tessera.Module,
    mesh: tessera.Mesh,
    arrays: Sequence[ir.Value],
    effects: tuple[core.Effect, ...] = (),
    causes: frozenset[Any] = frozenset(),
) -> list[ir.Value]:
    """`effects` are those with a token, and `causes` all that the program has."""
    module = ir.Module.parse(per_device.to_stablehlo(shardings=False))
    if not jax.config.jax_use_shardy_partitioner:
        mark_effects_manual(module)
    tiles_out = tuple(ir.SymbolTable(module.operation)["main"].type.results[len(effects) :])
    name = mlir.merge_mlir_modules(ctx.module_context.module, "per_device", module, ctx.module_context.symbol_table)

    def on_tiles(*tiles: Any) -> tuple[Any, ...]:
        return tuple(_call_p.bind(*tiles, name=name, results=tiles_out, ordered=effects, causes=causes))

    results = lower_with_tiles_of(ctx, on_tiles, per_device, mesh, arrays, has_effects=bool(causes))
    return [lower_with_sharding_in_types(ctx, *typed) for typed in zip(results, ctx.avals_out, strict=True)]


def _devices_to_partition(axes: Any) -> int:
    if isinstance(axes, mlir.ShardingContext):
        return int(axes.num_devices)
    if automatic := [name for name, size in axes.mesh.shape.items() if size > 1 and name not in axes.manual_axes]:
        raise tessera.Unsupported(
            f"tessera.jax.jit is called in a shard_map that leaves the axes {automatic} to XLA's partitioner: "
            "put tessera.jax.jit around that shard_map"
        )
    return 1


def _lower_whole(
    ctx: mlir.LoweringRuleContext,
    jaxpr: Any,
    operands: Sequence[ir.Value],
    effects: Sequence[core.Effect],
    constants: Sequence[Any],
    devices: int,
) -> mlir.LoweringRuleContext:
    """Writes the jaxpr as `main` of a module of its own, and returns a context for adding to that."""
    module = ir.Module.create()
    module.operation.attributes["sym_name"] = ctx.module_context.module.operation.attributes["sym_name"]
    module.operation.attributes["mhlo.num_partitions"] = mlir.i32_attr(devices)
    module_context = ctx.module_context.replace(
        module=module,
        ip=ir.InsertionPoint(module.body),
        symbol_table=ir.SymbolTable(module.operation),
        lowering_cache={},
        cached_primitive_lowerings={},
    )
    types = [operand.type for operand in operands]
    main = func.FuncOp("main", (types, []), ip=module_context.ip)
    module_context.symbol_table.insert(main)
    main.arg_attrs = [ir.DictAttr.get(each) for each in attributes_of(operands, ctx.module_context)]
    block = main.add_entry_block([operand.location for operand in operands])

    parameters = iter(block.arguments)
    whole_ctx = ctx.replace(
        module_context=module_context,
        name_stack=source_info_util.new_name_stack(),
        dim_var_values=[next(parameters) for _ in ctx.dim_var_values],
        tokens_in=mlir.TokenSet({effect: next(parameters) for effect in effects}),
        const_lowering={key: next(parameters) for key in constants},
    )
    outer = _is_nested.set(True)
    try:
        with ir.InsertionPoint(block):
            args = [lower_with_sharding_in_types(whole_ctx, next(parameters), aval) for aval in ctx.avals_in]
            arrays = mlir.lower_fun(core.jaxpr_as_fun(jaxpr))(whole_ctx, *args)
            results = [*map(whole_ctx.tokens_out.get, effects), *arrays]
            func.ReturnOp(results)
    finally:
        _is_nested.reset(outer)
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, [each.type for each in results]))
    return whole_ctx


# A call of a function that the module already has. Its arguments are those of `main` above.
_call_p = core.Primitive("tessera_call")
_call_p.multiple_results = True
_call_p.def_effectful_abstract_eval(lambda *_, name, results, ordered, causes: (list(map(aval_of, results)), causes))


def _lower_call(ctx: mlir.LoweringRuleContext, *args: ir.Value, name: str, ordered: Any, **_: Any) -> list[ir.Value]:
    operands = [*ctx.dim_var_values, *map(ctx.tokens_in.get, ordered), *args]
    results = list(func.CallOp(ctx.module_context.symbol_table[name], operands).results)
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet(dict(zip(ordered, results, strict=False)))))
    return results[len(ordered) :]


mlir.register_lowering(_call_p, _lower_call, cacheable=False)
