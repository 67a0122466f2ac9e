# Running on CPU devices, against XLA:CPU with the same text and arguments. The median of 30 runs.
#
# A run starts with its arguments on the devices. "compile" is all that lies between parsing and the first run, once.
# shellcheck shell=bash disable=SC2154 # compare.sh sets the variables.

compare() {
  local repeat=${REPEAT:-30} module devices ours theirs
  install_jax
  build_command >&2

  print_heading "XLA:CPU of jaxlib $jax_version; the median of $repeat runs after a warm-up"
  for module; do
    "$tessera" partition "$module" -o "$scratch/per_device.hlo"
    devices=$(sed -n '1s/.*num_partitions=\([0-9]*\).*/\1/p' "$scratch/per_device.hlo")
    theirs=$(jax_python "$root/benchmarks/peer/xla_run.py" "$module" --devices "$devices" --repeat "$repeat" \
      --save-inputs "$scratch")
    ours=$("$tessera" run "$module" --inputs "$scratch" --repeat "$repeat" --stats -)
    print_row "$module" compile "$(figure propagate_seconds partition_seconds prepare_seconds <<<"$ours")" \
      "$(figure compile_seconds <<<"$theirs")"
    print_row "$module" run "$(figure run_seconds <<<"$ours")" "$(figure run_seconds <<<"$theirs")"
  done
}
