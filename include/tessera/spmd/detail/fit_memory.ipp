#include <algorithm>
#include <vector>

#include <tessera/spmd/detail/fit_memory.hpp>

namespace tessera::detail {
namespace fit_memory_impl {

// One tile may take an eighth of the limit, and all that is resharded before loops a quarter.
constexpr std::int64_t limit_per_tile = 8;
constexpr std::int64_t limit_per_hoisted = 4;

inline std::vector<thrift> ways_for(const spmd_options& options) {
  const memory_limit& limit = *options.memory;
  std::vector<thrift> ways;
  if (limit.may_be_filled) {
    const bool is_lowered = options.max_hoisted_bytes < spmd_options().max_hoisted_bytes;
    ways.push_back(
        {.choices = {.allowed_tile_bytes = limit.bytes / limit_per_tile, .charges_growth = false},
         .max_hoisted_bytes = std::max(options.max_hoisted_bytes, is_lowered ? 0 : limit.bytes / limit_per_hoisted)});
  }
  ways.push_back({});
  ways.push_back({.shortens_lives = true});
  ways.push_back({.gathers_again = true, .shortens_lives = true});
  thrift least{.max_hoisted_bytes = 0, .gathers_again = true, .shortens_lives = true};
  for (const double price : {0.0, 0.25, 2.0, 16.0, 256.0, 65536.0}) {
    least.choices.price = price;
    ways.push_back(least);
  }
  least.windows_products = true;
  for (const double price : {0.0, 65536.0}) {
    least.choices.price = price;
    ways.push_back(least);
  }
  return ways;
}

}  // namespace fit_memory_impl

spmd_options thrift::applied_to(spmd_options options) const {
  options.max_hoisted_bytes = max_hoisted_bytes.value_or(options.max_hoisted_bytes);
  if (windows_products) options.windowed_einsum = {.min_circulating_bytes = 0, .ignore_users = true};
  return options;
}

result<void> fit_memory(const spmd_options& options,
                        const std::function<result<const hlo::module*>(const thrift&)>& partitioned) {
  const memory_limit& limit = *options.memory;
  if (!limit.measure)
    return invalid_input("a memory limit needs a measure").with_note("make it with report::within_memory");
  const std::vector<thrift> ways = fit_memory_impl::ways_for(options);
  const thrift* closest = nullptr;
  const thrift* last = nullptr;
  std::optional<memory_peak> least;
  for (const thrift& way : ways) {
    last = &way;
    TESSERA_TRY_ASSIGN(const hlo::module* const program, partitioned(way));
    result<memory_peak> peak = limit.measure(*program);
    if (!peak && !limit.excess_is_error) return {};
    if (!peak) return std::move(peak).error().with_prefix("cannot tell whether the program fits the memory: ");
    if (peak->bytes <= limit.bytes) return {};
    if (least && peak->bytes >= least->bytes) continue;
    closest = &way;
    least = *std::move(peak);
    if (least->argument_bytes > limit.bytes) break;
  }
  const text excess = concat("a device holds ", least->bytes, " bytes, which is ", least->bytes - limit.bytes,
                             " more than the limit of ", limit.bytes, "; arguments take ", least->argument_bytes,
                             ", and the largest arrays are ", least->holders);
  if (limit.excess_is_error) {
    return invalid_input(excess)
        .at(least->place)
        .with_note("split those arrays along more axes, donate arguments, recompute activations, or use more devices");
  }
  if (options.log.takes(log_level::warning))
    options.log.write({log_level::warning, least->instruction, least->place, excess});
  if (closest != last) TESSERA_TRY(partitioned(*closest));
  return {};
}

}  // namespace tessera::detail
