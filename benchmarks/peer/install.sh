# Real XLA to compare with, from conda-forge: as a C++ library (in libtensorflow_cc, 1.2 GB) and through jaxlib.
# Source it after cmake/setup.sh.
# shellcheck shell=bash disable=SC2154

xla_library_version=2.19.1
xla_prefix=$cache_root/xla/env
xla_vendored=$xla_prefix/include/tensorflow/third_party
xla_include_flags=(-isystem "$xla_prefix/include" -isystem "$xla_vendored/xla"
  -isystem "$xla_vendored/xla/third_party/tsl" -isystem "$xla_vendored")
jax_version=0.10.2
jax_prefix=$cache_root/jax

# conda_environment PREFIX PACKAGE...: an install that was interrupted starts again.
conda_environment() {
  local prefix=$1 tool
  shift
  [[ -e $prefix/.complete ]] && return
  tool=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail "installing XLA needs micromamba, mamba or conda on PATH." \
      "micromamba is one file: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  mkdir -p "$(dirname "$prefix")"
  (
    flock 9
    [[ -e $prefix/.complete ]] && exit
    echo "Installing into $prefix: $*"
    rm -rf "$prefix"
    "$tool" create -q -y -p "$prefix" -c conda-forge "$@" </dev/null
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" >&2
}

install_xla_library() { conda_environment "$xla_prefix" "libtensorflow_cc=$xla_library_version=cpu*"; }

install_jax() { conda_environment "$jax_prefix" python=3.12 "jaxlib=$jax_version=cpu*" "jax=$jax_version" numpy; }

jax_python() { JAX_PLATFORMS=cpu "$jax_prefix/bin/python" -I -B "$@"; }

# build_against_xla SOURCE: sets xla_program, and builds it unless the cache has it.
build_against_xla() {
  local compiler=${CXX:-g++}
  # XLA's inline code calls Abseil directly, and it must be the installation's. --as-needed drops the unused parts.
  local flags=(-std=c++20 -O2 -DNDEBUG "${xla_include_flags[@]}"
    -L"$xla_prefix/lib" "-Wl,-rpath,$xla_prefix/lib" "-Wl,--as-needed" -ltensorflow_cc -ltensorflow_framework -lprotobuf
    "$xla_prefix"/lib/libabsl_*.so)
  xla_program=$cache_root/xla/bin/$(basename "$1" .cpp)-$(sha256sum <<<"$compiler ${flags[*]} $(<"$1")" | cut -c1-12)
  [[ -x $xla_program ]] && return
  echo "Building $xla_program" >&2
  mkdir -p "$(dirname "$xla_program")"
  "$compiler" "$1" "${flags[@]}" -o "$xla_program.$$"
  mv "$xla_program.$$" "$xla_program"
}
