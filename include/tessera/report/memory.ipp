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
    while (id && !per_device.place_of(*id).known() && !per_device.operands(*id).empty())
      id = per_device.operands(*id)[0];
    return id ? source_op{.name = std::string(per_device.name_of(*id)), .place = per_device.place_of(*id)}
              : source_op{};
  };
  TESSERA_TRY_ASSIGN(const memory_use use, predict_memory(per_device, per_device.header.counts(), source_of));
  std::int64_t arguments = 0;
  for (const held_buffer& each : use.buffers) arguments += each.kind == buffer_kind::argument ? each.bytes : 0;
  text words = concat("arguments take ", arguments, ", and the largest arrays are");
  std::string_view separator = " ";
  for (const held_buffer& each : std::span(use.buffers).first(std::min(use.buffers.size(), named_buffers))) {
    words << std::exchange(separator, ", ");
    if (each.source.name.empty()) words << "constants";
    if (!each.source.name.empty()) words << '%' << each.source.name;
    words << " (" << each.bytes << ')';
  }
  return memory_peak{use.peak_bytes, use.peak_at.name, use.peak_at.place, std::string(words.view())};
}

}  // namespace detail::memory_impl

memory_limit within_memory(std::int64_t bytes) { return {bytes, detail::memory_impl::peak_of}; }

}  // namespace tessera::report
