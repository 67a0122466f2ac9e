#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include <tessera/driver/machine.hpp>
#include <tessera/driver/options.hpp>
#include <tessera/report/memory.hpp>
#include <tessera/spmd/einsum_rule.hpp>

namespace tessera::driver {
namespace detail::options_impl {

/// A threshold beyond every array's size is as good as any other.
std::optional<std::int64_t> bytes_of(std::optional<double> amount, double unit) {
  if (!amount) return std::nullopt;
  return static_cast<std::int64_t>(std::ceil(std::min(*amount * unit, 0x1p62)));
}

/// As in `03-propagate.graph`.
text file_name_of(const pass_dump& pass) {
  return concat(pass.number < 10 ? "0" : "", pass.number, '-', pass.pass,
                pass.format == dump_format::hlo ? ".hlo" : ".graph");
}

log_sink log_to(const side_output& output, const std::optional<std::string>& directory) {
  log_sink log;
  if (output.warn) {
    log.write = [warn = output.warn](const log_entry& entry) {
      warn(entry.place, concat('%', entry.instruction, ": ", entry.message));
    };
  }
  if (directory && output.write_file) {
    log.dump = [folder = *directory, write = output.write_file](const pass_dump& pass) -> result<void> {
      TESSERA_TRY(make_directory(folder));
      return write(std::string(concat(folder, '/', file_name_of(pass).view()).view()), pass.text);
    };
  }
  return log;
}

/// A machine's own memory is what a program should stay within, but is neither an error to pass nor there to be filled.
std::optional<memory_limit> limit_of(std::optional<byte_count> given, const std::optional<cost::machine>& cluster) {
  if (given) return report::within_memory(given->bytes);
  if (!cluster || !cluster->memory_bytes) return std::nullopt;
  memory_limit limit = report::within_memory(*cluster->memory_bytes);
  limit.excess_is_error = limit.may_be_filled = false;
  return limit;
}

/// An error has its place in its message, for that is not in the module.
result<rule_registry> registry_of(const std::vector<std::string>& entries) {
  rule_registry registry;
  for (const std::string_view entry : entries) {
    const std::string_view target = entry.substr(0, entry.find('='));
    if (target.empty() || target == entry || target.find("->") != std::string_view::npos) {
      return invalid_input("a rule needs the target of a custom call, but is '", entry, '\'')
          .with_note("write TARGET=RULE, as in 'softmax=... i -> ... i need_replication={i}'");
    }
    if (registry.find(target) != nullptr) return invalid_input("there are two rules for \"", target, '"');
    const std::string_view spelled = entry.substr(target.size() + 1);
    result<rule_maker> rule = parse_einsum_rule(spelled);
    if (!rule) {
      const std::size_t column = rule.error().place().offset + 1;
      return std::move(rule).error().at({}).with_prefix("in the rule for \"", target, "\", at column ", column, " of '",
                                                        spelled, "': ");
    }
    registry.add(std::string(target), *std::move(rule));
  }
  return registry;
}

}  // namespace detail::options_impl

void device_options::describe_counts_to(std::vector<option>& options) {
  options.push_back(
      {"--devices", "N", "Partitions (default: the module's num_partitions, else what its shardings name)", &devices});
  options.push_back({"--replicas", "R", "Replicas (default: the module's replica_count, else 1)", &replicas});
}

void partition_options::describe_propagation_to(std::vector<option>& options) {
  options.insert(
      options.end(),
      {{"--infer-parameters", "", "Let propagation split the parameters that have no annotation", &infer_parameters},
       {"--boundary-mesh", "AXES", "Hold parameters and results to even tiles along these axes, as in data=2,model=4",
        &boundary_mesh},
       {"--rule", "TARGET=RULE", "Split a custom call by a rule, as in 'f=i k, k j -> i j reduction={k}'; repeatable",
        &rules},
       {"--dump", "DIR", "Write the program as each pass leaves it into this directory", &dump}});
}

void partition_options::describe_to(std::vector<option>& options) {
  describe_propagation_to(options);
  options.insert(
      options.end(),
      {{"--reassociate", "", "Let sums stay unreduced although that moves roundings", &reassociate},
       {"--machine", "FILE", "Choose by time on this cluster: a JSON file, or a name such as h100", &machine},
       {"--memory", "BYTES", "What a device may hold at its peak, as in 80GB or 24GiB", &memory},
       {"--max-replicated", "BYTES", "Fail if a larger array must be gathered onto a device", &max_replicated},
       {"--windowed-einsum-mib", "M", "Make a product a loop if what would circulate has M MiB (default: never)",
        &windowed_einsum_mib},
       {"--windowed-einsum-total-bytes", "B", "Or else if its two operands together have B bytes",
        &windowed_einsum_total_bytes},
       {"--windowed-einsum-unroll", "", "Do two steps in each iteration of such a loop", &windowed_einsum_unroll},
       {"--windowed-einsum-ignore-users", "", "Loop even if another user gathers the operand",
        &windowed_einsum_ignore_users},
       {"--windowed-einsum-one-consumer", "", "Let an operand circulate for one product only",
        &windowed_einsum_one_consumer},
       {"--annotate-pipelined-loops", "", "Mark loops that rotate a split dimension as pipelined",
        &annotate_pipelined_loops}});
}

result<spmd_options> partition_options::for_partitioner(const device_options& counts, const side_output& output) const {
  using namespace detail::options_impl;
  TESSERA_TRY_ASSIGN(rule_registry registry, registry_of(rules));
  std::optional<cost::machine> cluster;
  if (machine) {
    TESSERA_TRY_ASSIGN(cluster, find_machine(*machine));
  }
  return spmd_options{.devices = counts.devices,
                      .replicas = counts.replicas,
                      .rules = std::move(registry),
                      .reassociate = reassociate,
                      .infer_parameters = infer_parameters,
                      .boundary_mesh = boundary_mesh,
                      .max_replicated_bytes = bytes_of(max_replicated, 1),
                      .windowed_einsum = {.min_circulating_bytes = bytes_of(windowed_einsum_mib, 0x1p20),
                                          .min_operand_bytes = bytes_of(windowed_einsum_total_bytes, 1),
                                          .unroll = windowed_einsum_unroll,
                                          .ignore_users = windowed_einsum_ignore_users,
                                          .one_consumer = windowed_einsum_one_consumer},
                      .annotate_pipelined_loops = annotate_pipelined_loops,
                      .log = log_to(output, dump),
                      .assume_verified = true,
                      .machine = cluster,
                      .memory = limit_of(memory, cluster)};
}

result<void> make_directory(const std::string& path) {
  std::error_code cause;
  std::filesystem::create_directories(path, cause);
  if (cause) return invalid_input("cannot make the directory ", path, ": ", cause.message());
  return {};
}

}  // namespace tessera::driver
