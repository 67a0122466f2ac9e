#!/usr/bin/env bash
# headers.sh [FILE...]: each public header compiles alone, and all together. ccache skips those that are as they were.
# shellcheck source=.ci/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

install_for_build ccache=ccache libopenmpi-dev=lib:libmpi.so pkg-config=pkg-config
mkdir -p build/headers

compile_alone() {
  local unit=build/headers/${1//\//_}
  echo "#include <${1#include/}>" >"$unit.cpp"
  local mpi=()
  [[ $1 != */exec/mpi* ]] || mpi=(-DOMPI_SKIP_MPICXX -isystem "$(pkg-config --variable=includedir ompi-c)")
  ccache "${CXX:-c++}" -std=c++20 -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers -Werror \
    -Iinclude "${mpi[@]}" -c "$unit.cpp" -o "$unit.o"
}
export -f compile_alone

# The adapters' headers are compiled by their consumers in tests/package, which have the flags.
# shellcheck disable=SC2016 # The inner shell expands it.
files_matching '^include/.*\.hpp$' "$@" | sed -e '/\/detail\//d' -e '/\/src\.hpp$/d' -e '/\/adapters\//d' |
  xargs -r -d '\n' -n 1 -P "$(nproc)" bash -c 'compile_alone "$1"' _

# Two layers may not give one name to different things.
printf '#include <tessera/%s.hpp>\n' support tiles sharding cost reshard ir match hlo spmd runtime exec report show driver \
  >build/headers/all.cpp
ccache "${CXX:-c++}" -std=c++20 -Iinclude -c build/headers/all.cpp -o build/headers/all.o
