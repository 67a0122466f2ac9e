#include <algorithm>
#include <span>

#include <tessera/report/detail/predict_memory.hpp>
#include <tessera/report/memory.hpp>

namespace tessera::report {
namespace detail::memory_impl {

constexpr std::size_t named_buffers = 4;

inline result<memory_peak> peak_of(const hlo::module& per_device) {
  const auto source_of = [&](std::optional<hlo::instruction_id> id) {
    // A reshard has no name of its own, but what it moves has.
    while (id && per_device.name_of(*id).empty() && !per_device.operands(*id).empty()) id = per_device.operands(*id)[0];
    return id ? source_op{.name = std::string(per_device.name_of(*id)), .place = per_device.place_of(*id)}
              : source_op{};
  };
  TESSERA_TRY_ASSIGN(const kernel_program kernels, kernels_of(per_device));
  TESSERA_TRY_ASSIGN(const memory_use use, predict_memory(kernels, source_of));
  text words;
  std::string_view separator;
  for (const held_buffer& each : std::span(use.buffers).first(std::min(use.buffers.size(), named_buffers))) {
    words << std::exchange(separator, ", ");
    if (each.source.name.empty()) words << (each.kind == buffer_kind::constant ? text("constants") : concat(each.held));
    if (!each.source.name.empty()) words << '%' << each.source.name;
    words << " (" << each.bytes << ')';
  }
  const auto named =
      std::ranges::find_if(use.buffers, [](const held_buffer& each) { return !each.source.name.empty(); });
  const source_op& at = use.peak_at.name.empty() && named != use.buffers.end() ? named->source : use.peak_at;
  return memory_peak{use.peak_bytes, at.name, at.place, std::string(words.view()),
                     use.by_role[static_cast<std::size_t>(array_role::argument)]};
}

}  // namespace detail::memory_impl

memory_limit within_memory(std::int64_t bytes) { return {bytes, detail::memory_impl::peak_of}; }

}  // namespace tessera::report
