#!/usr/bin/env bash
# format.sh [--fix] [FILE...]: the C++ is as clang-format leaves it.
# shellcheck source=.ci/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

mode=(--dry-run --Werror)
if [[ ${1:-} == --fix ]]; then
  mode=(-i)
  shift
fi
install_missing clang-format-19=clang-format-19
files_matching '\.(hpp|ipp|cpp|cu)$' "$@" | xargs -r -d '\n' clang-format-19 "${mode[@]}"
