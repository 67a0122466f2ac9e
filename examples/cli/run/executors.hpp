// The options that choose an executor and set it up.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tessera/check/options.hpp>
#include <tessera/exec/any_executable.hpp>
#include <tessera/exec/plan.hpp>

#include "dispatch/command.hpp"
#include "dispatch/process_group.hpp"

namespace tessera::cli {

class executor_options {
 public:
  void describe_to(std::vector<option>& options);
  void describe_profile_to(std::vector<option>& options);

  [[nodiscard]] std::string name() const { return name_.value_or("cpu"); }

  /// That the executor is in this build, and that the other options are for it.
  [[nodiscard]] result<void> check() const;

  /// Those over which the executor spreads the devices.
  [[nodiscard]] process_group& processes() const noexcept { return uses_mpi() ? everyone() : alone(); }

  [[nodiscard]] result<exec::any_executable> compile(const hlo::module& per_device, device_counts grid) const;

  /// Sets what a check needs to know of the executor. Under MPI, the search for a difference runs on the leader's CPU.
  void set_up(check_options& check) const;

  /// If that is asked for, runs again and lists the steps on standard error.
  [[nodiscard]] result<void> print_profile(exec::any_executable& compiled) const;

 private:
  [[nodiscard]] result<exec::any_executable> compile_with(const hlo::module& per_device, const cpu::options& how) const;
  [[nodiscard]] bool uses_mpi() const noexcept { return name_ == "mpi" || name_ == "mpi-cuda"; }
  [[nodiscard]] bool uses_cuda() const noexcept { return name_ == "cuda" || name_ == "mpi-cuda"; }

  std::optional<std::string> name_;
  std::optional<int> threads_;
  std::optional<int> gpus_;
  bool tf32_ = false;
  bool tune_ = false;
  bool profile_ = false;
};

}  // namespace tessera::cli
