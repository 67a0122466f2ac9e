// The OPTIONS of the command, which are also the keywords of the Python package, and what they mean to the partitioner.
//
//   driver::partition_options given{.windowed_einsum_mib = 4};
//   TESSERA_TRY_ASSIGN(const spmd_options how, given.for_partitioner({.devices = 8}, {}));
//
// A new option is a member here, a row of describe_to, a line of for_partitioner, and a key of `tessera.Options`.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tessera/driver/option.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::driver {

/// On how many devices a module runs, if that is not left to the module.
struct device_options {
  std::optional<int> devices;   ///< The number of partitions.
  std::optional<int> replicas;  ///< The number of replicas.

  /// Appends an option for each member.
  void describe_counts_to(std::vector<option>& options);
};

/// Where the partitioner's other output goes. Without a function, there is none of that kind.
struct side_output {
  /// Takes a warning: its place in the module's text, and its message.
  std::function<void(source_span place, std::string_view message)> warn;

  /// Writes one dump. Its folder exists.
  std::function<result<void>(const std::string& path, std::string_view contents)> write_file;
};

/// How to partition, in the units that people use.
struct partition_options {
  ///@{
  /// docs/reference/cli.md describes the flag of the same name.
  std::optional<std::string> dump;
  std::optional<std::string> machine;
  std::optional<byte_count> memory;
  std::optional<double> max_replicated;
  std::optional<double> windowed_einsum_mib;
  std::optional<double> windowed_einsum_total_bytes;
  std::optional<mesh> boundary_mesh;
  std::vector<std::string> rules;
  bool infer_parameters = false;
  bool reassociate = false;
  bool windowed_einsum_unroll = false;
  bool windowed_einsum_ignore_users = false;
  bool windowed_einsum_one_consumer = false;
  bool annotate_pipelined_loops = false;
  ///@}

  /// Appends an option for each member.
  void describe_to(std::vector<option>& options);

  /// Appends only those that bear on propagation.
  void describe_propagation_to(std::vector<option>& options);

  /// For a module that has been verified.
  [[nodiscard]] result<spmd_options> for_partitioner(const device_options& counts, const side_output& output) const;
};

/// Makes the directory and its parents, unless it is there.
[[nodiscard]] result<void> make_directory(const std::string& path);

}  // namespace tessera::driver
