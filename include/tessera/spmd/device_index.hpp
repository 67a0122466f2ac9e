// A device's place in a mesh, computed on the device from its partition-id.
//
// On 16 devices, the offset of a tile of 32 rows along (2:1)(4:4) is
//
//   id % 2 * 128 + id / 4 * 32
//
// There is no table, so the program does not grow with the number of devices, unless they are in a shuffled order.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include <tessera/ir/constant.hpp>
#include <tessera/ir/writer.hpp>
#include <tessera/sharding/axes.hpp>

namespace tessera {

/// s32 if that holds `largest`, or else s64.
[[nodiscard]] constexpr element_type index_type_for(std::int64_t largest) noexcept {
  return largest <= std::numeric_limits<std::int32_t>::max() ? element_type::s32 : element_type::s64;
}

/// Writes arithmetic on scalars of one integer type, as the starts of a dynamic-slice must be.
template <op_writer Writer>
class index_writer {
 public:
  using value = typename Writer::value;

  /// Requires: `type` holds every result and every device id.
  index_writer(Writer& writer, int device_count, element_type type = element_type::s32)
      : writer_(writer), device_count_(device_count), scalar_(array_shape(type)) {}

  [[nodiscard]] element_type type() const noexcept { return scalar_.type; }

  value constant(std::int64_t number) {
    return writer_.make(integer_constant(type(), std::array{number}), {}, scalar_);
  }
  value apply(opcode code, value a, value b) { return writer_.make(code, std::array{a, b}, scalar_); }
  value apply_constant(opcode code, value a, std::int64_t b) { return apply(code, a, constant(b)); }

  value lookup(std::span<const std::int64_t> table, value index) {
    bool is_uniform = true;
    for (const std::int64_t entry : table) is_uniform = is_uniform && entry == table[0];
    if (is_uniform) return constant(table[0]);
    const value all = writer_.make(integer_constant(type(), table), {}, array_shape(type(), {std::ssize(table)}));
    const value one = writer_.make(dynamic_slice_op{{1}}, std::array{all, index}, array_shape(type(), {1}));
    return writer_.make(opcode::reshape, std::array{one}, scalar_);
  }

  /// This device's id, or its place in `order` (sharding/device_order.hpp).
  value place(std::span<const int> order = {}) {
    value id = writer_.make(opcode::partition_id, {}, array_shape(element_type::u32));
    if (type() != element_type::u32) id = writer_.make(opcode::convert, std::array{id}, scalar_);
    if (order.empty()) return id;
    std::vector<std::int64_t> places(order.size());
    for (std::size_t at = 0; at < order.size(); ++at)
      places[static_cast<std::size_t>(order[at])] = static_cast<std::int64_t>(at);
    return lookup(places, id);
  }

  /// index_along(axes, number) * scale.
  /// Requires: 0 <= number < the device count, and scale >= 0.
  value index_of(axis_span axes, value number, std::int64_t scale = 1) {
    int weight = index_count(axes);
    std::optional<value> sum;
    for (const digit axis : axes) {
      if (axis.size == 1 || scale == 0) continue;
      weight /= axis.size;
      value term = number;
      if (axis.stride != 1) term = apply_constant(opcode::divide, term, axis.stride);
      if (axis.span() != device_count_) term = apply_constant(opcode::remainder, term, axis.size);
      if (weight * scale != 1) term = apply_constant(opcode::multiply, term, weight * scale);
      sum = sum ? apply(opcode::add, *sum, term) : term;
    }
    return sum ? *sum : constant(0);
  }

  /// That of this device.
  value own_index(axis_span axes, std::int64_t scale = 1, std::span<const int> order = {}) {
    return index_count(axes) == 1 || scale == 0 ? constant(0) : index_of(axes, place(order), scale);
  }

 private:
  Writer& writer_;
  int device_count_;
  shape scalar_;
};

}  // namespace tessera
