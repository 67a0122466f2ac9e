# Parsing, and propagation plus partitioning, against XLA's passes. The fastest of 50 rounds.
#
# Both tilt towards XLA: tessera's parsing includes verifying, and its propagation includes inlining calls, while the
# passes that do those for XLA are not counted.
# shellcheck shell=bash disable=SC2154 # compare.sh sets the variables.

compare() {
  local repeat=${REPEAT:-50} module ours theirs
  install_xla_library
  build_command >&2
  build_against_xla "$root/benchmarks/peer/xla_partition.cpp"

  print_heading "XLA of TensorFlow $xla_library_version; the fastest of $repeat rounds after a warm-up"
  for module; do
    ours=$("$tessera" partition "$module" -o "$scratch/per_device.hlo" --repeat "$repeat" --stats -)
    theirs=$("$xla_program" "$module" "$repeat")
    print_row "$module" parse "$(figure parse_seconds <<<"$ours")" "$(figure parse_seconds <<<"$theirs")"
    print_row "$module" 'propagate + partition' "$(figure propagate_seconds partition_seconds <<<"$ours")" \
      "$(figure propagate_seconds partition_seconds <<<"$theirs")"
  done
}
