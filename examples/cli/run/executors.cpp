#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>

#include <tessera/exec/cpu.hpp>

#include "run/executors.hpp"

#ifdef TESSERA_HAS_CUDA
#include <tessera/exec/cuda.hpp>
#endif

namespace tessera::cli {
namespace {

#ifdef TESSERA_HAS_CUDA

std::optional<std::filesystem::path> kernel_cache() {
  const auto folder = [](const char* variable) {
    const char* const value = std::getenv(variable);
    return value != nullptr && *value == '/' ? std::optional<std::filesystem::path>(value) : std::nullopt;
  };
  if (const auto base = folder("XDG_CACHE_HOME")) return *base / "tessera/kernels";
  if (const auto home = folder("HOME")) return *home / ".cache/tessera/kernels";
  return std::nullopt;
}

#endif

template <class Executable>
result<void> print_steps(Executable& compiled) {
  TESSERA_TRY_ASSIGN(const std::vector<exec::step_profile> steps, compiled.profile());
  double total = 0;
  fmt::print(stderr, "{:>10} {:>8}  {:<24} {}\n", "us", "GB/s", "work", "instruction");
  for (const exec::step_profile& step : steps) {
    fmt::print(stderr, "{:10.1f} {:8.0f}  {:<24} {}\n", step.seconds * 1e6,
               static_cast<double>(step.bytes) / step.seconds / 1e9,
               step.on_host ? step.work + " on the host" : step.work,
               step.instruction.empty() ? "(unnamed)" : "%" + step.instruction);
    total += step.seconds;
  }
  fmt::print(stderr, "{:10.1f} {:8}  in {} steps\n", total * 1e6, "", steps.size());
  return {};
}

}  // namespace

void executor_options::describe_to(std::vector<option>& options) {
  options.insert(options.end(),
                 {{"--executor", "NAME", "cpu (the default), cuda, mpi or mpi-cuda", &name_},
                  {"--threads", "T", "Use at most T threads of the CPU (default: one for each core)", &threads_},
                  {"--gpus", "G", "cuda: use at most G GPUs in each process (default: all)", &gpus_},
                  {"--tf32", "", "cuda: round the factors of f32 products to TF32, as JAX does", &tf32_},
                  {"--tune", "", "cuda: time cuBLAS's algorithms in the first run, and keep the fastest", &tune_}});
}

void executor_options::describe_profile_to(std::vector<option>& options) {
  options.push_back({"--profile", "", "List the time of each step on standard error", &profile_});
}

result<void> executor_options::check() const {
  if (name_ && name_ != "cpu" && !uses_cuda() && !uses_mpi()) {
    return invalid_input("--executor needs cpu, cuda, mpi or mpi-cuda, not '", *name_, '\'');
  }
  if (!uses_cuda() && (gpus_ || tf32_ || tune_)) {
    return invalid_input("--gpus, --tf32 and --tune need --executor cuda");
  }
  if (uses_mpi() && profile_) return invalid_input("--profile needs --executor cpu or cuda");
#ifdef TESSERA_HAS_CUDA
  if (name_ == "cuda") return {};
#else
  if (uses_cuda()) return unsupported("this build has no ", *name_, " executor").with_note("use --executor cpu");
#endif
  if (!name_ || name_ == "cpu" || &processes() != &alone()) return {};
  return unsupported("this build has no ", *name_, " executor").with_note("use --executor cpu");
}

result<exec::any_executable> executor_options::compile(const hlo::module& per_device, device_counts grid) const {
  return compile_with(per_device, {.threads = threads_, .replicas = grid.replicas, .partitions = grid.partitions});
}

result<exec::any_executable> executor_options::compile_with(const hlo::module& per_device,
                                                            const cpu::options& how) const {
#ifdef TESSERA_HAS_CUDA
  if (uses_cuda()) {
    const cuda::options on_gpus{.replicas = how.replicas,
                                .partitions = how.partitions,
                                .gpus = gpus_,
                                .products = tf32_ ? cuda::f32_products::tf32 : cuda::f32_products::ieee,
                                .tune_products = tune_,
                                .host_kernels = how.kernels,
                                .cache_directory = kernel_cache()};
    if (uses_mpi()) return processes().compile_for_gpus(per_device, on_gpus);
    return exec::any_executable::from(cuda::compile(per_device, on_gpus));
  }
#endif
  if (name_ == "mpi") return processes().compile(per_device, {how.replicas, how.partitions}, how.threads);
  return exec::any_executable::from(cpu::compile(per_device, how));
}

void executor_options::set_up(check_options& check) const {
  check.threads = threads_;
  if (tf32_) check.factors_rounded_to = element_type::f16;
  if (uses_mpi()) return;
  check.compile = [this](const hlo::module& per_device, const cpu::options& how) {
    return compile_with(per_device, how);
  };
}

result<void> executor_options::print_profile(exec::any_executable& compiled) const {
  if (!profile_) return {};
#ifdef TESSERA_HAS_CUDA
  if (auto* const on_gpu = compiled.get_if<cuda::executable>()) return print_steps(*on_gpu);
#endif
  if (auto* const on_cpu = compiled.get_if<cpu::executable>()) return print_steps(*on_cpu);
  return unsupported("--profile needs --executor cpu or cuda");
}

}  // namespace tessera::cli
