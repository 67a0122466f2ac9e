"""A decoder's training step in plain JAX, lowered to HLO text from shapes alone.

Weights and AdamW's moments are float32 and the rest has 16 bits. A plan keeps or offloads activations by these
names: input, query, key, value, context, out, gate, up. The collectives around each product are written out, because
from annotations alone a partitioner is free to choose another plan than the one that was measured.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

HEADS = P("fsdp", None, "tensor", None)
WHOLE = P("fsdp", None, None)
BY_POSITION = P("fsdp", "tensor", None)
BY_FEATURE = P("fsdp", None, "tensor")


@dataclass(frozen=True, kw_only=True)
class Model:
    layers: int
    width: int
    heads: int
    kv_heads: int
    hidden: int
    vocabulary: int
    gpt: bool = False  # Biases, LayerNorm, GELU, dropout, learned positions and a tied embedding; otherwise Llama.


@dataclass(frozen=True, kw_only=True)
class Plan:
    fsdp: int = 1
    tensor: int = 1
    batch: int  # Sequences in a step, over all chips.
    length: int
    platform: str = "cuda"
    dtype: str = "bfloat16"
    attention: Callable[..., jax.Array] | None = None  # A fused kernel.
    stream: P = WHOLE  # How the residual stream is split.
    kept: tuple[str, ...] = ()
    offloaded: tuple[str, ...] = ()
    replays_whole_layer: bool = False  # Also the last product, whose result no gradient needs.
    scanned: bool = True
    one_hot_embedding: bool = False

    @property
    def mesh(self) -> AbstractMesh:
        return AbstractMesh((self.fsdp, self.tensor), ("fsdp", "tensor"))

    def split(self, x: jax.Array, spec: P) -> jax.Array:
        return jax.lax.with_sharding_constraint(x, NamedSharding(self.mesh, spec))


def weight_shapes(model: Model, plan: Plan) -> dict[str, Any]:
    def array(shape: tuple[int, ...], spec: tuple[str | None, ...] = ()) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=NamedSharding(plan.mesh, P(*spec)))

    width, kv_width = model.width, model.width // model.heads * model.kv_heads
    columns = {"query": width, "key": kv_width, "value": kv_width, "up": model.hidden}
    if not model.gpt:
        columns["gate"] = model.hidden
    layer: dict[str, Any] = {name: ((width, size), ("fsdp", "tensor")) for name, size in columns.items()}
    layer |= {name: ((size, width), ("tensor", "fsdp")) for name, size in (("out", width), ("down", model.hidden))}
    layer |= dict.fromkeys(("attention_norm", "mlp_norm"), ((width,), (None,)))
    weights: dict[str, Any] = {"embedding": array((model.vocabulary, width), ("tensor", "fsdp"))}
    weights["norm"] = array((width,))
    if model.gpt:
        layer |= {f"{name}_bias": (shape[-1:], spec[-1:]) for name, (shape, spec) in layer.items()}
        weights |= {"positions": array((plan.length, width)), "norm_bias": array((width,))}
    else:
        weights["head"] = array((width, model.vocabulary), ("fsdp", "tensor"))
    stacked = {name: array((model.layers, *shape), (None, *spec)) for name, (shape, spec) in layer.items()}
    separate = [{name: array(*entry) for name, entry in layer.items()}] * model.layers
    return weights | {"layers": stacked if plan.scanned else separate}


def parameter_count(model: Model, plan: Plan) -> int:
    return sum(math.prod(weight.shape) for weight in jax.tree.leaves(weight_shapes(model, plan)))


def add_bias(x: jax.Array, weights: Any, name: str) -> jax.Array:
    return x + weights[f"{name}_bias"].astype(x.dtype) if f"{name}_bias" in weights else x


def normalize(model: Model, x: jax.Array, weights: Any, name: str) -> jax.Array:
    wide = x.astype(jnp.float32)
    if model.gpt:
        wide -= wide.mean(-1, keepdims=True)
    wide *= jax.lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + 1e-5)
    return add_bias(wide.astype(x.dtype) * weights[name].astype(x.dtype), weights, name)


def rotate(x: jax.Array) -> jax.Array:
    half = x.shape[-1] // 2
    angles = jnp.arange(x.shape[1])[:, None, None] * 1e4 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    low, high = jnp.split(x, 2, -1)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def column_products(plan: Plan, x: jax.Array, matrices: list[jax.Array]) -> list[jax.Array]:
    """From the residual stream to features that are split along the tensor axis, with one gather of `x`."""

    def local(x: jax.Array, matrices: list[jax.Array]) -> list[jax.Array]:
        if plan.stream == WHOLE:
            x = jax.lax.pcast(x, "tensor", to="varying")
        else:
            x = jax.lax.all_gather(x, "tensor", axis=plan.stream.index("tensor"), tiled=True)
        return [x @ jax.lax.all_gather(matrix.astype(x.dtype), "fsdp", axis=0, tiled=True) for matrix in matrices]

    specs = (plan.stream, P("fsdp", "tensor"))
    return jax.shard_map(local, mesh=plan.mesh, in_specs=specs, out_specs=BY_FEATURE)(x, matrices)


def row_product(plan: Plan, x: jax.Array, matrix: jax.Array) -> jax.Array:
    """From split features back to the residual stream."""

    def local(x: jax.Array, matrix: jax.Array) -> jax.Array:
        part = x @ jax.lax.all_gather(matrix.astype(x.dtype), "fsdp", axis=1, tiled=True)
        if plan.stream == WHOLE:
            return jax.lax.psum(part, "tensor")
        return jax.lax.psum_scatter(part, "tensor", scatter_dimension=plan.stream.index("tensor"), tiled=True)

    specs = (BY_FEATURE, P("tensor", "fsdp"))
    return jax.shard_map(local, mesh=plan.mesh, in_specs=specs, out_specs=plan.stream)(x, matrix)


def layer(model: Model, plan: Plan, x: jax.Array, weights: Any, seed: jax.Array) -> jax.Array:
    def columns(x: jax.Array, norm: str, *names: str) -> list[jax.Array]:
        products = column_products(plan, normalize(model, x, weights, norm), [weights[name] for name in names])
        return [checkpoint_name(add_bias(y, weights, name), name) for y, name in zip(products, names, strict=True)]

    def rows(x: jax.Array, name: str) -> jax.Array:
        return checkpoint_name(add_bias(row_product(plan, x, weights[name]), weights, name), name)

    def drop(x: jax.Array, site: int) -> jax.Array:
        return x * jax.random.bernoulli(jax.random.fold_in(seed, site), 0.9, x.shape) / 0.9 if model.gpt else x

    features = model.width // model.heads
    x = checkpoint_name(plan.split(x, plan.stream), "input")
    qkv = columns(x, "attention_norm", "query", "key", "value")
    query, key, value = (y.reshape(*x.shape[:2], -1, features) for y in qkv)
    if not model.gpt:
        query, key = rotate(query), rotate(key)
    if plan.attention:
        attend = jax.shard_map(plan.attention, mesh=plan.mesh, in_specs=HEADS, out_specs=HEADS, check_vma=False)
        context = attend(query, key, value)
    else:
        scores = jnp.einsum("bqhf,bkhf->bhqk", query, key).astype(jnp.float32) * features**-0.5
        shares = jax.nn.softmax(jnp.where(jnp.tri(plan.length, dtype=bool), scores, -1e4)).astype(x.dtype)
        context = jnp.einsum("bhqk,bkhf->bqhf", drop(shares, 0), value)
    x += drop(rows(context.reshape(x.shape), "out"), 1)
    if model.gpt:
        hidden = jax.nn.gelu(*columns(x, "mlp_norm", "up"))
    else:
        gate, up = columns(x, "mlp_norm", "gate", "up")
        hidden = jax.nn.silu(gate) * up
    x += drop(rows(hidden, "down"), 2)
    return needed_by_gradient(x) if plan.replays_whole_layer else x


# The identity, but its gradient waits for its value, so that JAX cannot prune the value from a recomputation.
needed_by_gradient = jax.custom_vjp(lambda x: x)
needed_by_gradient.defvjp(lambda x: (x, x), lambda x, cotangent: jax.lax.optimization_barrier((cotangent, x))[:1])


def loss(weights: Any, model: Model, plan: Plan, tokens: jax.Array, targets: jax.Array, seed: jax.Array) -> jax.Array:
    if plan.one_hot_embedding:
        x = row_product(plan, jax.nn.one_hot(tokens, model.vocabulary, dtype=plan.dtype), weights["embedding"])
    else:
        x = weights["embedding"].astype(plan.dtype)[tokens]
    x = plan.split(x + weights["positions"].astype(x.dtype) if model.gpt else x, plan.stream)
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=plan.kept,
        names_which_can_be_offloaded=plan.offloaded,
        offload_src="device",
        offload_dst="pinned_host",
    )
    # A loop already keeps the compiler from merging the recomputation with the forward pass.
    apply = jax.checkpoint(
        lambda x, own: (layer(model, plan, x, *own), None), policy=policy, prevent_cse=not plan.scanned
    )
    seeds = jax.random.split(jax.random.key(seed), model.layers)
    if plan.scanned:
        x, _ = jax.lax.scan(apply, x, (weights["layers"], seeds))
    else:
        for own in weights["layers"]:
            x, _ = apply(x, (own, seeds[0]))
    head = weights["embedding"].T if model.gpt else weights["head"]
    logits = column_products(plan, normalize(model, x, weights, "norm"), [head])[0].astype(jnp.float32)
    chosen = (logits * jax.nn.one_hot(targets, model.vocabulary)).sum(-1)
    return (jax.nn.logsumexp(logits, -1) - chosen).mean()


def lower_step(model: Model, plan: Plan) -> str:
    """The forward and backward passes, clipping by the global norm, and AdamW on donated state."""

    def step(state: Any, tokens: jax.Array, targets: jax.Array, count: jax.Array) -> Any:
        weights, means, squares = state
        value, gradients = jax.value_and_grad(loss)(weights, model, plan, tokens, targets, count)
        scale = jnp.minimum(1.0, jax.lax.rsqrt(sum(jnp.square(g).sum() for g in jax.tree.leaves(gradients))))
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * scale * g, means, gradients)
        squares = jax.tree.map(lambda s, g: 0.95 * s + 0.05 * jnp.square(scale * g), squares, gradients)
        rate = 3e-4 * jnp.sqrt(1 - 0.95**count) / (1 - 0.9**count)
        weights = jax.tree.map(lambda w, m, s: w - 3e-5 * w - rate * m / (jnp.sqrt(s) + 1e-8), weights, means, squares)
        return (weights, means, squares), value

    state = (weight_shapes(model, plan),) * 3
    everywhere = NamedSharding(plan.mesh, P())
    tokens = jax.ShapeDtypeStruct((plan.batch, plan.length), jnp.int32, sharding=NamedSharding(plan.mesh, P("fsdp")))
    count = jax.ShapeDtypeStruct((), jnp.int32, sharding=everywhere)
    jitted = jax.jit(step, donate_argnums=0, out_shardings=(jax.tree.map(lambda x: x.sharding, state), everywhere))
    return jitted.trace(state, tokens, tokens, count).lower(lowering_platforms=(plan.platform,)).as_text("hlo")
