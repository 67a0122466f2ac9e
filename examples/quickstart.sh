#!/usr/bin/env bash
# Builds the tessera command, partitions a transformer's training step for 8 devices, runs it and checks the results.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=cmake/setup.sh
source "$root/cmake/setup.sh"

show_and_run() {
  printf '\n$ %s\n' "$*"
  "$@"
}

build_command
cd "$root"
step=benchmarks/data/transformer_train.hlo
per_device=build/release/transformer_train.spmd.hlo

show_and_run build/release/tessera partition "$step" --devices 8 -o "$per_device"
echo "Each device runs these collectives (how many, which, result, devices):"
collective='all-gather|all-reduce|all-to-all|reduce-scatter|collective-permute'
sed -nE -e 's/\]\{[0-9,]*\}/]/g' \
  -e "s/.* = (.*) ($collective)\(.*(replica_groups|source_target_pairs)=([^ ]*[^ ,]).*/\2\t\1\t\4/p" "$per_device" |
  sort | uniq -c | expand -t 28,48

show_and_run build/release/tessera run "$step" --devices 8 --check
