#!/usr/bin/env bash
# Prints tessera's times beside XLA's, measured one after the other on this machine.
# Each mode is a file in compare/ whose first line says what it measures, and which defines `compare MODULE...`.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=cmake/setup.sh
source "$root/cmake/setup.sh"
# shellcheck source=benchmarks/peer/install.sh
source "$root/benchmarks/peer/install.sh"

usage() {
  echo "usage: benchmarks/compare.sh MODE [MODULE...]"
  local file
  for file in "$root"/benchmarks/compare/*.sh; do
    printf '  %-10s %s\n' "$(basename "$file" .sh)" "$(sed -n '1s/^# //p' "$file")"
  done
  echo "The modules default to benchmarks/data/*.hlo. REPEAT sets the number of rounds."
  echo "Those in benchmarks/data/compile are for partitioning only."
  echo "The first use of a mode installs XLA under $cache_root."
}

# figure NAME... <<< JSON: the sum of those members of a flat object.
figure() {
  tr '{},' '\n' | awk -F '[": ]+' -v names=" $* " 'index(names, " " $2 " ") { sum += $3 } END { printf "%.9f", sum }'
}

describe_machine() { echo "$(sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | sed 1q), $(nproc) cores"; }

print_heading() {
  echo "$(describe_machine); $1"
  printf '%-24s %-22s %12s %12s %14s\n' module stage 'tessera, ms' 'XLA, ms' 'XLA / tessera'
}

# print_row MODULE STAGE OUR_SECONDS XLA_SECONDS
print_row() {
  awk -v name="$(basename "$1" .hlo)" -v stage="$2" -v ours="$3" -v theirs="$4" \
    'BEGIN { printf "%-24s %-22s %12.3f %12.3f %13.2fx\n", name, stage, ours * 1000, theirs * 1000, theirs / ours }'
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  usage
  exit
fi
mode_file=$root/benchmarks/compare/${1:-}.sh
if [[ ! -f $mode_file ]]; then
  usage >&2
  exit 2
fi
shift
(($#)) || set -- "$root"/benchmarks/data/*.hlo
for module; do
  [[ -f $module ]] || fail "$module is not a file"
done
[[ ${REPEAT:-1} =~ ^[1-9][0-9]*$ ]] || fail "REPEAT must be a whole number from 1"

export LC_ALL=C TF_CPP_MIN_LOG_LEVEL=3 # XLA would log inside the timed stages.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# shellcheck source=/dev/null
source "$mode_file"
compare "$@"
