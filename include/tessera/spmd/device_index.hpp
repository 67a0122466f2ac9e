// A device's place in a mesh, computed on the device from its partition-id.
//
// On 16 devices, the offset of a tile of 32 rows along (2:1)(4:4) is
//
//   id % 2 * 128 + id / 4 * 32
//
// There is no table, so the program does not grow with the number of devices.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>

#include <tessera/ir/constant.hpp>
#include <tessera/ir/writer.hpp>
#include <tessera/sharding/axes.hpp>

namespace tessera {

/// s32 if that holds `largest`, or else s64.
[[nodiscard]] constexpr element_type index_type_for(std::int64_t largest) noexcept {
  return largest <= std::numeric_limits<std::int32_t>::max() ? element_type::s32 : element_type::s64;
}

/// The scalar index_along(axes, partition-id) * scale. Use this form where several indices must have one type, as
/// the starts of a dynamic-slice must.
/// Requires: scale >= 0, and `type` is an integer type that holds every result and every device id.
template <op_writer Writer>
typename Writer::value emit_index_along(Writer& writer, axis_span axes, int device_count, std::int64_t scale,
                                        element_type type) {
  using value = typename Writer::value;
  const shape scalar = array_shape(type);
  const auto constant = [&](std::int64_t number) {
    return writer.make(integer_constant(type, std::array{number}), {}, scalar);
  };
  const auto apply = [&](opcode code, value a, value b) { return writer.make(code, std::array{a, b}, scalar); };

  int weight = index_count(axes);
  if (weight == 1 || scale == 0) return constant(0);
  value id = writer.make(opcode::partition_id, {}, array_shape(element_type::u32));
  if (type != element_type::u32) id = writer.make(opcode::convert, std::array{id}, scalar);

  std::optional<value> sum;
  for (const digit axis : axes) {
    if (axis.size == 1) continue;
    weight /= axis.size;
    value term = id;
    if (axis.stride != 1) term = apply(opcode::divide, term, constant(axis.stride));
    if (axis.span() != device_count) term = apply(opcode::remainder, term, constant(axis.size));
    if (weight * scale != 1) term = apply(opcode::multiply, term, constant(weight * scale));
    sum = sum ? apply(opcode::add, *sum, term) : term;
  }
  return *sum;
}

/// The same as an s32, or as an s64 if some device needs that.
template <op_writer Writer>
typename Writer::value emit_index_along(Writer& writer, axis_span axes, int device_count, std::int64_t scale = 1) {
  return emit_index_along(writer, axes, device_count, scale, index_type_for((index_count(axes) - 1) * scale));
}

}  // namespace tessera
