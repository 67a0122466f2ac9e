// How long one run of a per-device program takes on a machine. All times are in seconds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <tessera/report/source_op.hpp>

namespace tessera::report {

/// What a device is busy with.
enum class activity : std::uint8_t {
  products,       ///< Dots, convolutions and attention.
  memory,         ///< All other ops.
  control_flow,   ///< A loop, a branch or a call, with all that is in it.
  links,          ///< Collectives within a node.
  network,        ///< Collectives between nodes.
  host_transfer,  ///< Copies to and from the host's memory.
};

/// A stretch of one activity. Those too short to draw are joined.
struct time_span {
  activity kind{};   ///< What is done.
  double start = 0;  ///< From the beginning of the timeline.
  double end = 0;    ///< Likewise.
  source_op source;  ///< The op that has most of it.
};

/// The run of the whole program, or one trip of a loop.
struct timeline {
  source_op loop;                ///< Empty for the whole program.
  double trips = 1;              ///< How often it runs in all.
  double seconds = 0;            ///< Of what is shown: a trip by itself, which overlaps with no other.
  std::vector<time_span> spans;  ///< By kind, and then in order.
};

/// The forecast for one run.
struct step_time {
  std::string machine;  ///< Its name.
  double seconds = 0;   ///< If all that can overlap does.

  double products = 0;        ///< Dots, convolutions and attention, with their own memory traffic.
  double memory = 0;          ///< The memory traffic of all other ops.
  double collectives = 0;     ///< On the links that their groups cross.
  double host_transfers = 0;  ///< To and from the host's memory.

  double exposed_collectives = 0;     ///< The part of them in which the device has nothing to compute.
  double exposed_host_transfers = 0;  ///< Likewise. With those, products and memory, it makes `seconds`.

  double share_of_peak = 0;         ///< Of the maker's rate of FLOPs, from 0 to 1. Recomputation counts as work.
  std::vector<timeline> timelines;  ///< The whole program's, and then those of its longest loops.

  /// If nothing overlaps.
  [[nodiscard]] double serial_seconds() const noexcept { return products + memory + collectives + host_transfers; }
};

}  // namespace tessera::report
