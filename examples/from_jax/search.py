"""Takes a Flax model without shardings to a plan for 256 GPUs. It needs none of them."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

import tessera.jax


class Block(nn.Module):  # type: ignore[misc]  # The lint runs without Flax.
    heads: int

    @nn.compact  # type: ignore[misc]
    def __call__(self, x: jax.Array) -> jax.Array:
        x += nn.MultiHeadAttention(self.heads, use_bias=False, dtype=x.dtype)(nn.RMSNorm(dtype=x.dtype)(x))
        hidden = nn.Dense(4 * x.shape[-1], use_bias=False, dtype=x.dtype)(nn.RMSNorm(dtype=x.dtype)(x))
        return x + nn.Dense(x.shape[-1], use_bias=False, dtype=x.dtype)(nn.gelu(hidden))


def training(layers: int, width: int, heads: int, words: int) -> tuple[Any, Any]:
    """A function that makes the state from some tokens, and the step."""
    blocks = [nn.remat(Block)(heads) for _ in range(layers)]
    model = nn.Sequential([nn.Embed(words, width, dtype=jnp.bfloat16), *blocks, nn.Dense(words, dtype=jnp.bfloat16)])
    adam = optax.adam(1e-4)

    def start(tokens: jax.Array) -> Any:
        weights = model.init(jax.random.key(0), tokens)
        return weights, adam.init(weights)

    def loss_of(weights: Any, tokens: jax.Array) -> Any:
        logits = model.apply(weights, tokens[:, :-1]).astype(jnp.float32)
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    def train_step(state: Any, tokens: jax.Array) -> Any:
        weights, moments = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
        updates, moments = adam.update(gradients, moments)
        return (optax.apply_updates(weights, updates), moments), loss

    return start, train_step


def plan_for_256() -> tessera.jax.Plan:
    start, train_step = training(layers=12, width=8192, heads=64, words=32768)
    tokens = jax.ShapeDtypeStruct((128, 2049), jnp.int32)
    state = jax.eval_shape(start, tokens)
    plan = tessera.jax.search(train_step, state, tokens, devices=256, machine="h100", memory="64GiB", donate_argnums=0)
    print(plan)
    return plan


def train(plan: tessera.jax.Plan, start: Any, batches: Any) -> Any:
    """For the cluster, where the plan's mesh has real devices."""
    step = plan.jit()
    state = jax.jit(start, out_shardings=plan.in_shardings[0])(batches[0])
    for tokens in batches:
        state, loss = step(state, tokens)
    return loss


if __name__ == "__main__":
    plan_for_256()
