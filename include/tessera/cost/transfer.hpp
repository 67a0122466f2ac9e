// Communication as the cost model sees it: a pattern, the devices that take part, and the bytes that each receives.
//
// With a buffer of 64 bytes and groups of 4, on a ring, each device receives:
//
//   reduce-scatter  48    all-reduce  96    all-to-all  48    all-gather  192    collective-permute  64
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <tessera/sharding/axes.hpp>
#include <tessera/support/checked.hpp>

namespace tessera::cost {

/// How data flows among the members of a group.
enum class pattern : std::uint8_t {
  all_gather,      ///< Each gets the buffers of all.
  reduce_scatter,  ///< Each gets one piece of the combined buffers.
  all_reduce,      ///< Each gets the combined buffers.
  all_to_all,      ///< Each gets one piece of every buffer.
  permute,         ///< Each gets the buffer of one other.
};

/// As HLO spells the collectives, in the order of the patterns.
inline constexpr std::array<std::string_view, 5> pattern_names{"all-gather", "reduce-scatter", "all-reduce",
                                                               "all-to-all", "collective-permute"};

/// What one of `members` devices receives, if each starts with a buffer of `bytes`. It stops near INT64_MAX.
[[nodiscard]] constexpr std::int64_t bytes_received(pattern kind, std::int64_t bytes, int members) noexcept {
  if (kind == pattern::permute) return bytes;
  const std::int64_t times = kind == pattern::all_gather ? members : (kind == pattern::all_reduce ? 2 : 1);
  const std::int64_t all = checked_multiply(bytes, times).value_or(INT64_MAX);
  return all - (all / members);
}

/// A transfer in which only one device sends.
struct lone_transfer {
  int source = 0;  ///< The device that has the array.
  int target = 0;  ///< The device that needs it.
};

/// One collective, or several rounds of collective-permutes. It refers to its lists.
struct transfer {
  pattern kind = pattern::permute;  ///< How the data flows.
  double bytes = 0;                 ///< That one device receives, in all rounds.
  std::int64_t rounds = 1;          ///< How many collectives it takes.
  axis_span axes;                   ///< The digits along which devices that exchange data differ.
  /// If it is not empty, the digits are those of a device's place in this list, and not of its id.
  std::span<const int> device_order;
  std::optional<lone_transfer> only;  ///< Takes the place of `axes`.
};

}  // namespace tessera::cost
