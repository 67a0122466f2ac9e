import json
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

import tessera
import tessera.jax

EXAMPLE = Path(__file__).parents[3] / "examples/from_jax/search.py"


@pytest.fixture
def machine(tmp_path):
    """Splitting pays on it, however small the arrays are."""
    links = {"link_bandwidth": 1e9, "link_latency": 0, "network_bandwidth": 1e9, "network_latency": 0}
    path = tmp_path / "machine.json"
    path.write_text(json.dumps({"name": "m", "flops": {"f32": 1e6}, "memory_bandwidth": 1e6, "node_size": 8, **links}))
    return str(path)


def noisy_step(weights, x, key, unused):
    gradient = jax.grad(lambda w: jnp.tanh(x @ w["up"]).sum())(weights)["up"]
    return {"up": weights["up"] - gradient + jax.random.normal(key, gradient.shape)}, gradient.sum()


def arguments():
    return {"up": jnp.full((16, 32), 0.01)}, jnp.arange(64 * 16.0).reshape(64, 16) / 999, jax.random.key(1), 2.0


def test_a_plan_computes_what_the_function_does_on_split_arrays(machine):
    plan = tessera.jax.search(noisy_step, *arguments(), devices=8, machine=machine, donate_argnums=0)
    assert plan.out_shardings[0] == plan.in_shardings[0]
    assert "weights['up']: [" in str(plan)
    weights, total = plan.jit()(*arguments())
    expected = noisy_step(*arguments())
    np.testing.assert_allclose(weights["up"], expected[0]["up"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(total, expected[1], rtol=1e-4)
    assert weights["up"].addressable_shards[0].data.size == 16 * 32 // 8
    with pytest.raises(TypeError, match="search again"):
        plan.jit()({"up": jnp.ones((16, 64))}, *arguments()[1:])


def test_an_argument_keeps_its_sharding_and_gives_the_mesh(mesh, machine):
    weights, x, key, unused = arguments()
    rows = NamedSharding(mesh, PartitionSpec("x", None))
    x = jax.device_put(x, rows)
    plan = tessera.jax.search(noisy_step, weights, x, key, unused, machine=machine, donate_argnums=0)
    assert plan.in_shardings[1] == rows
    assert plan.out_shardings[0] == plan.in_shardings[0]
    np.testing.assert_allclose(plan.jit()(weights, x, key, unused)[1], noisy_step(*arguments())[1], rtol=1e-4)


def test_the_devices_are_those_of_jax_unless_more_are_asked_for():
    assert tessera.jax.search(jnp.sin, jnp.ones(64)).mesh.size == 8
    with pytest.raises(tessera.InvalidInput, match="needs 16 devices"):
        tessera.jax.search(jnp.sin, jnp.ones(64), devices=16).jit()
    for keyword in ("replicas", "static_argnums"):
        with pytest.raises(TypeError, match=keyword):
            tessera.jax.search(jnp.sin, jnp.ones(64), **{keyword: 2})


def test_callbacks_are_refused(machine):
    with pytest.raises(tessera.Unsupported, match="side effects"):
        tessera.jax.search(lambda x: jax.debug.print("{}", x), jnp.ones(8), devices=8, machine=machine)
    with pytest.raises(tessera.Unsupported, match="callbacks"):
        tessera.jax.search(lambda x: jax.pure_callback(np.sin, x, x), jnp.ones(8), devices=8, machine=machine)


def test_the_tutorial_plans_for_256_devices_and_trains_on_8(machine):
    pytest.importorskip("flax")
    example = runpy.run_path(EXAMPLE)
    large = example["plan_for_256"]()
    assert isinstance(large.mesh, AbstractMesh)
    assert large.mesh.size == 256
    assert large.found.peak_bytes <= 64 << 30

    start, train_step = example["training"](layers=1, width=32, heads=4, words=64)
    tokens = np.arange(8 * 9, dtype=np.int32).reshape(8, 9) % 64
    state = start(tokens)
    plan = tessera.jax.search(train_step, state, tokens, devices=8, machine=machine, donate_argnums=0)
    expected = train_step(train_step(state, tokens)[0], tokens)[1]
    np.testing.assert_allclose(example["train"](plan, start, [tokens] * 2), expected, rtol=1e-2)
