#!/usr/bin/env bash
# Installs JAX, and follows the recipe of docs/how-to/from-jax.md with the release preset's command.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=cmake/setup.sh
source "$root/cmake/setup.sh"
# shellcheck source=benchmarks/peer/install.sh
source "$root/benchmarks/peer/install.sh"

install_jax
tessera=$root/build/release/tessera
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

jax_python "$root/examples/from_jax/export.py" "$folder"
"$tessera" explain "$folder/module.hlo" | tee "$folder/report"
grep -q 'all-reduce .* model .* jit(network)/dot_general at .*export.py:[1-9]' "$folder/report"
"$tessera" run "$folder/module.hlo" --inputs "$folder" --outputs "$folder/results" --check
jax_python -c 'import sys, numpy; numpy.testing.assert_allclose(*map(numpy.load, sys.argv[1:]), atol=1e-3)' \
  "$folder/results/0.npy" "$folder/expected.npy"
