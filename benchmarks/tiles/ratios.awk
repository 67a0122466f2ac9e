# Turns the CSV of tiles_benchmarks, whose names are op/form/devices/library, into a table of ratios.
BEGIN {
  FS = ","
  form_count = split("iota static list assignment_iota assignment_list sharding_iota sharding_list", forms, " ")
  op_count = split("create copy lookup reshape transpose compare parse print inverse membership hash compare_to_list " \
                   "iteration private_table shared_table create_checked recover_iota", ops, " ")
  ops_in_mean = 8
  size_count = split("8 4096 1048576", sizes, " ")
}

{ gsub(/"/, "") }

$1 ~ /\/(tessera|xla)$/ {
  if (!($1 in time) || $4 + 0 < time[$1]) time[$1] = $4 + 0
  if (!($1 in allocations) || $11 + 0 < allocations[$1]) allocations[$1] = $11 + 0
  label[$1] = $8
}

function duration(ns) {
  if (ns >= 1e6) return sprintf("%.1fm", ns / 1e6)
  if (ns >= 1e4) return sprintf("%.0fu", ns / 1e3)
  return sprintf(ns < 100 ? "%.1f" : "%.0f", ns)
}

function count(name) { return name in allocations ? sprintf("%.0f", allocations[name]) : "-" }

# Prints the times at one size, and adds their ratio to the sums.
function print_cell(op, form, size,    name, ours, theirs, ratio, shown) {
  name = ops[op] "/" form "/" size
  ours = name "/tessera"
  theirs = name "/xla"
  if (theirs in time && label[theirs] != "superseded") {
    ratio = time[theirs] / time[ours]
    shown = sprintf(ratio < 100 ? "%.1fx" : ratio < 1e5 ? "%.0fx" : "%.0e", ratio)
    ++compared
    if (ratio < 1) slower[++slower_count] = sprintf("%s %.2fx", name, ratio)
    if (op <= ops_in_mean) {
      log_sum[form] += log(ratio)
      ++terms[form]
    }
  } else if (theirs in time) {
    shown = "*"
  }
  printf " |%7s %7s %7s", duration(time[ours]), theirs in time ? duration(time[theirs]) : "-", shown
}

# The most that an iota operation slows down from the least size to the greatest, but for those whose answer grows.
function print_growth(    form, op, name, small, growth, most, slowest) {
  for (form = 1; form <= form_count; ++form) {
    for (op = 1; op <= op_count; ++op) {
      name = ops[op] "/" forms[form]
      small = name "/" sizes[1] "/tessera"
      if (forms[form] ~ /list/ || ops[op] ~ /iteration|table|parse|print/ || !(small in time)) continue
      growth = time[name "/" sizes[size_count] "/tessera"] - time[small]
      if (slowest == "" || growth > most) {
        most = growth
        slowest = name
      }
    }
  }
  printf "\nFrom %d to %d devices, an iota operation with an answer of fixed size gains at most %.1f ns (%s)\n",
         sizes[1], sizes[size_count], most, slowest
}

END {
  print "Times are in ns, or with u in microseconds and with m in milliseconds. Ratios are XLA / tessera."
  print "new: the allocations of tessera and of XLA at 4096 devices. *: XLA has since become faster, so no ratio."
  for (form = 1; form <= form_count; ++form) {
    printf "\n%-17s", forms[form]
    for (size = 1; size <= size_count; ++size) printf " |%7s %7s %7s", sizes[size], "XLA", "ratio"
    print " |  new"
    for (op = 1; op <= op_count; ++op) {
      middle = ops[op] "/" forms[form] "/" sizes[2]
      if (!((middle "/tessera") in time)) continue
      printf "  %-15s", ops[op]
      for (size = 1; size <= size_count; ++size) print_cell(op, forms[form], sizes[size])
      printf " |%2s %2s\n", count(middle "/tessera"), count(middle "/xla")
    }
  }

  print_growth()
  printf "\nSlower than XLA in %d of %d cases\n", slower_count, compared
  for (row = 1; row <= slower_count; ++row) print "  " slower[row]
  print "\nGeometric mean over create, copy, lookup, reshape, transpose, compare, parse and print"
  for (form = 1; form <= form_count; ++form) {
    if (!(forms[form] in terms)) continue
    printf "  %-15s %6.1fx\n", forms[form], exp(log_sum[forms[form]] / terms[forms[form]])
    all_sum += log_sum[forms[form]]
    all_terms += terms[forms[form]]
    if (forms[form] ~ /list/) continue
    iota_sum += log_sum[forms[form]]
    iota_terms += terms[forms[form]]
  }
  if (iota_terms) printf "  %-15s %6.1fx\n", "all iotas", exp(iota_sum / iota_terms)
  if (all_terms) printf "  %-15s %6.1fx\n", "all forms", exp(all_sum / all_terms)
}
