"""Causal attention as the custom calls that JAX emits for cuDNN and for TPUs, lowered without either device.

Both kernels take one device's share of the queries, keys and values, as [batch, position, head, feature].
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax._src import dispatch
from jax._src.cudnn import fused_attention_stablehlo as fmha
from jax.ad_checkpoint import checkpoint_name
from jax.experimental.pallas.ops.tpu import splash_attention

# The public function asks the GPU for its version, so these are the primitives beneath it. JAX refuses them under an
# abstract mesh, although only the partitioning rule around them needs devices.
FORWARD, BACKWARD = fmha._dot_product_attention_fwd_p, fmha._dot_product_attention_bwd_p
dispatch.prim_requires_devices_during_lowering.difference_update((FORWARD, BACKWARD))


def cudnn(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    settings = {
        "scale": query.shape[-1] ** -0.5,
        "seed": 0,
        "dropout_rate": 0.0,
        "variadic_args": (False, False),
        "mask_type": fmha.MaskType.CAUSAL,
        "layout": fmha.AttentionLayout.BTNH.value,
        "sliding_window_length": None,
    }

    def absent() -> list[jax.Array]:
        """The bias, and two each of lengths, offsets and page tables."""
        return [jnp.zeros(0, jnp.bfloat16)] * 7

    def forward(*qkv: jax.Array) -> tuple[jax.Array, Any]:
        results = FORWARD.bind(*qkv, *absent(), is_training=True, **settings)
        context, statistics = (checkpoint_name(result, "context") for result in results)
        return context, (qkv, statistics, context)

    def backward(kept: Any, cotangent: jax.Array) -> tuple[jax.Array, ...]:
        qkv, statistics, context = kept
        return tuple(BACKWARD.bind(*qkv, *absent(), statistics, context, cotangent, **settings))

    attend = jax.custom_vjp(lambda q, k, v: forward(q, k, v)[0])
    attend.defvjp(forward, backward)
    return attend(query, key, value)


def splash(query: jax.Array, key: jax.Array, value: jax.Array, *, block: int, fused_backward: bool) -> jax.Array:
    """With `fused_backward`, one kernel yields all three gradients; without, the queries' has its own."""
    _, length, heads, features = query.shape
    blocks = ["q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute"]
    if not fused_backward:
        blocks += ["q_dq", "kv_dq"]
    kernel = splash_attention.make_splash_mha_single_device(
        splash_attention.MultiHeadMask([splash_attention.CausalMask((length, length))] * heads),
        block_sizes=splash_attention.BlockSizes(
            **{f"block_{name}": block for name in blocks}, use_fused_bwd_kernel=fused_backward
        ),
        residual_checkpoint_name="context",
    )
    return jax.vmap(kernel)(*(x.swapaxes(1, 2) for x in (query * features**-0.5, key, value))).swapaxes(1, 2)
