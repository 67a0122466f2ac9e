#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to CMake, as in -DTESSERA_WERROR=ON.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=cmake/setup.sh
source "$root/cmake/setup.sh"

install_for_build "${test_needs[@]}"
cd "$root"
cmake --preset release "$@"
cmake --build --preset release
ctest --preset release --parallel "$(getconf _NPROCESSORS_ONLN)" --no-tests=error
