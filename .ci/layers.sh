#!/usr/bin/env bash
# layers.sh: no layer includes one that comes after it, or one beside it.
# shellcheck source=.ci/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

layers='support tiles sharding cost reshard ir match hlo spmd runtime exec exec/cpu,exec/cuda exec/mpi check report search show,driver adapters/xla,adapters/mlir'

# shellcheck disable=SC2016 # The dollars are awk's.
files_matching '^include/tessera/' | grep -vx include/tessera/src.hpp | xargs -d '\n' awk -v layers="$layers" '
  # A layer is a folder and its umbrella header.
  function layer_of(path,    parts) {
    sub(/^.*tessera\//, "", path)
    split(path, parts, /[\/.]/)
    return (parts[1] "/" parts[2]) in depth ? parts[1] "/" parts[2] : parts[1]
  }
  function reject(why) { print FILENAME ":" FNR ": error: " why; failed = 1 }

  BEGIN {
    for (row = split(layers, rows, " "); row > 0; --row) {
      for (peer = split(rows[row], peers, ","); peer > 0; --peer) depth[peers[peer]] = row
    }
  }
  FNR == 1 {
    own = layer_of(FILENAME)
    if (!(own in depth)) reject(own " is not among the layers of .ci/layers.sh")
  }
  /^# *include +"/ { reject("write the whole path, as in <tessera/support/result.hpp>") }
  /^# *include +<tessera\// && own in depth {
    used = layer_of($0)
    if (used != own && !(used in depth && depth[used] < depth[own])) reject(own " may not include " used)
  }
  END { exit failed }'
