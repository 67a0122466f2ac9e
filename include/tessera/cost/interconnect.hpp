// The links between devices, and how long a collective takes on those that its groups cross.
//
// Devices sit in nodes. Within a node they are on a switch or on a torus, and each has its own share of the network
// between nodes. A ring runs on all those links at once, so the slowest decides, and every hop adds its latency. For an
// all-gather of 64 MB on 4 nodes of 8:
//
//   within a node     7/8 of 64 MB, in 7 hops
//   between nodes     3/4 of 64 MB, shared among the 8 members of a node, in 3 hops
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include <tessera/cost/curve.hpp>
#include <tessera/cost/transfer.hpp>
#include <tessera/support/inline_vector.hpp>
#include <tessera/support/result.hpp>

namespace tessera::cost {

/// What one device has of a kind of link.
struct link {
  double bandwidth = 1;  ///< In bytes a second, one way.
  double latency = 0;    ///< Of one hop, in seconds.
};

/// The most dimensions that a torus may have.
inline constexpr int max_torus_rank = 6;

/// Nodes on a network. Devices with equal `id / node_size` share a node.
struct interconnect {
  int node_size = 1;  ///< How many devices a node has.
  link inside;        ///< To the node's switch, or to one neighbour on its torus.
  link between;       ///< To other nodes.
  /// The sizes of a node's torus, along which its ids count in row-major order. Without any, a node is a switch.
  inline_vector<int, max_torus_rank> torus;
  /// A dimension of the torus that is shorter than this does not wrap around.
  int least_wrapping = 0;
  /// Whether a job with fewer devices than a node gets a smaller torus of its own, as a slice of a TPU pod is.
  bool is_sliced = false;
  std::array<curve, pattern_names.size()> curves{};  ///< For each pattern.

  /// The links that a job with so many devices has. Its slice is as near to a cube as halving can make it.
  [[nodiscard]] constexpr interconnect for_job(int devices) const noexcept {
    interconnect slice = *this;
    while (is_sliced && !torus.empty() && slice.node_size / 2 >= devices) {
      int* longest = &slice.torus[0];
      for (int& size : slice.torus) longest = size > *longest ? &size : longest;
      if (*longest % 2 != 0) break;
      *longest /= 2;
      slice.node_size /= 2;
    }
    return slice;
  }
};

/// An error names the member at fault as a machine file does.
[[nodiscard]] constexpr result<void> check_valid(const interconnect& links) {
  constexpr double most = std::numeric_limits<double>::max();
  if (links.node_size < 1) return invalid_input("node_size must be at least 1, not ", links.node_size);
  for (const link* each : {&links.inside, &links.between}) {
    const std::string_view kind = each == &links.inside ? "link" : "network";
    if (!(each->bandwidth >= 1 && each->bandwidth <= most))
      return invalid_input(kind, "_bandwidth must be a finite number of bytes a second, from 1");
    if (!(each->latency >= 0 && each->latency <= 1)) return invalid_input(kind, "_latency must be from 0 to 1 second");
  }
  for (std::size_t kind = 0; kind < pattern_names.size(); ++kind) {
    if (!links.curves[kind].is_valid())
      return invalid_input("the curve of ", pattern_names[kind], " must have times from 0 to 1 second");
  }
  std::int64_t left = links.node_size;
  for (const int size : links.torus) left = size > 0 && left % size == 0 ? left / size : -1;
  if (!links.torus.empty() && left != 1)
    return invalid_input("the torus [", joined(links.torus), "] does not have the node's ", links.node_size,
                         " devices");
  return {};
}

/// The members of a group along one dimension of a torus.
struct torus_line {
  int members = 1;     ///< At how many coordinates they lie.
  int spacing = 1;     ///< The hops from one to the next. As many groups share each link.
  bool wraps = false;  ///< Whether they go all the way round, and so can send in both directions.
};

/// Where the members of a group lie.
struct footprint {
  int members = 1;                                  ///< How many there are.
  int nodes = 1;                                    ///< In how many nodes they lie.
  int inside = 1;                                   ///< The fewest that one of those nodes has.
  inline_vector<torus_line, max_torus_rank> lines;  ///< One for each dimension of the torus.
};

namespace detail {

/// How many values of `place` a group along `axis` surely has. It is exact if they are digits of one mesh.
[[nodiscard]] constexpr int values_taken(digit axis, digit place) noexcept {
  if (axis.stride >= place.span() || axis.span() <= place.stride) return 1;
  if (axis.stride < place.stride) return tessera::detail::gcd(ceil_div(axis.span(), place.stride), place.size);
  return place.span() % axis.stride == 0 ? tessera::detail::gcd(axis.size, place.span() / axis.stride) : 1;
}

[[nodiscard]] constexpr torus_line line_of(const interconnect& links, int members, int spacing, int size) noexcept {
  return {members, members > 1 ? spacing : 1, members > 2 && members * spacing == size && size >= links.least_wrapping};
}

[[nodiscard]] constexpr double larger(double a, double b) noexcept { return a < b ? b : a; }

}  // namespace detail

/// Of the group that has these devices.
/// Requires: there is one at least.
[[nodiscard]] constexpr footprint footprint_of_devices(const interconnect& links, std::span<const int> devices) {
  footprint found{.members = static_cast<int>(devices.size()), .nodes = 0, .inside = static_cast<int>(devices.size())};
  std::vector<int> nodes(devices.begin(), devices.end());
  for (int& each : nodes) each /= links.node_size;
  std::sort(nodes.begin(), nodes.end());
  for (auto first = nodes.begin(); first != nodes.end(); ++found.nodes) {
    const auto last = std::upper_bound(first, nodes.end(), *first);
    found.inside = std::min(found.inside, static_cast<int>(last - first));
    first = last;
  }
  for (int stride = links.node_size; const int size : links.torus) {
    stride /= size;
    std::vector<char> is_taken(static_cast<std::size_t>(size));
    for (const int device : devices) is_taken[static_cast<std::size_t>(digit{size, stride}.of(device))] = 1;
    int members = 0;
    int spacing = size;
    for (int at = 0, last = 0; at < size; ++at) {
      if (is_taken[static_cast<std::size_t>(at)] == 0) continue;
      if (members++ > 0 && at - last < spacing) spacing = at - last;
      last = at;
    }
    found.lines.push_back(detail::line_of(links, members, spacing, size));
  }
  return found;
}

/// Of the groups along `axes`. It takes time by the number of digits, unless the devices are listed.
/// Law: if the digits and the machine's are of one mesh, it is footprint_of_devices of any of those groups.
[[nodiscard]] constexpr footprint footprint_of(const interconnect& links, axis_span axes,
                                               std::span<const int> device_order = {}) {
  footprint found{.members = index_count(axes)};
  if (!device_order.empty()) {
    std::vector<int> first_group(static_cast<std::size_t>(found.members));
    for (int member = 0; int& device : first_group)
      device = device_order[static_cast<std::size_t>(device_with_index(axes, member++))];
    return footprint_of_devices(links, first_group);
  }
  for (const digit axis : axes) found.inside *= detail::values_taken(axis, {links.node_size, 1});
  found.nodes = found.members / found.inside;
  for (int stride = links.node_size; const int size : links.torus) {
    stride /= size;
    int members = 1;
    int spacing = size;
    for (const digit axis : axes) {
      const int taken = detail::values_taken(axis, {size, stride});
      members *= taken;
      if (taken > 1 && ceil_div(axis.stride, stride) < spacing) spacing = ceil_div(axis.stride, stride);
    }
    found.lines.push_back(detail::line_of(links, members, spacing, size));
  }
  return found;
}

/// Of the devices that take part in a transfer together.
[[nodiscard]] constexpr footprint footprint_of(const interconnect& links, const transfer& sent) {
  if (!sent.only) return footprint_of(links, sent.axes, sent.device_order);
  const int pair[] = {sent.only->source, sent.only->target};
  return footprint_of_devices(links, pair);
}

namespace detail {

/// A part of a collective, on one kind of link.
struct leg {
  double sending = 0;  ///< In seconds.
  double hops = 0;
};

/// The part within a node. `whole` is what a device would receive if it had no share of its own.
[[nodiscard]] constexpr leg within_node(pattern kind, double whole, const footprint& group, const link& wire) {
  const double shared_by = kind == pattern::all_to_all ? group.members : group.inside;
  const double bytes = kind == pattern::permute ? whole : whole * (group.inside - 1) / shared_by;
  if (group.inside == 1) return {};
  const bool is_ring = kind != pattern::all_to_all && kind != pattern::permute;
  if (group.lines.empty()) return {bytes / wire.bandwidth, is_ring ? group.inside - 1.0 : 1};
  double rate = 0;
  leg found;
  for (const auto [members, spacing, wraps] : group.lines) {
    if (members == 1) continue;
    const double directions = wraps ? 2 : 1;
    rate += wire.bandwidth * directions / spacing;
    found.hops += kind == pattern::permute ? spacing : (members - 1) * spacing / directions;
    // In an all-to-all, a quarter of all that a line holds crosses its middle each way.
    const double over_one_link = kind == pattern::permute ? bytes : whole * members / 4 / directions;
    found.sending = larger(found.sending, over_one_link * spacing / wire.bandwidth);
  }
  if (is_ring && rate > 0) found.sending = bytes / rate;
  return found;
}

[[nodiscard]] constexpr leg between_nodes(pattern kind, double whole, const footprint& group, const link& wire) {
  if (group.nodes == 1) return {};
  if (kind == pattern::permute) return {whole / wire.bandwidth, 1};
  if (kind == pattern::all_to_all) return {whole * (group.members - group.inside) / group.members / wire.bandwidth, 1};
  return {whole * (group.nodes - 1) / group.nodes / group.inside / wire.bandwidth, group.nodes - 1.0};
}

}  // namespace detail

/// How long the transfer takes, if nothing else uses the links.
[[nodiscard]] constexpr double seconds_of(const transfer& sent, const interconnect& links) {
  const footprint group = footprint_of(links, sent);
  if (group.members == 1) return 0;
  const bool permutes = sent.kind == pattern::permute;
  const double whole = permutes ? sent.bytes : sent.bytes * group.members / (group.members - 1);
  // A permute is done when its farthest pair is.
  const detail::leg near =
      permutes && group.nodes > 1 ? detail::leg{} : detail::within_node(sent.kind, whole, group, links.inside);
  const detail::leg far = detail::between_nodes(sent.kind, whole, group, links.between);
  const auto rounds = static_cast<double>(sent.rounds);
  const double passes = rounds * (sent.kind == pattern::all_reduce ? 2 : 1);
  const curve& each_round = links.curves[static_cast<std::size_t>(sent.kind)];
  return (rounds > 0 ? rounds * each_round(detail::larger(near.sending, far.sending) / rounds) : 0) +
         (passes * ((near.hops * links.inside.latency) + (far.hops * links.between.latency)));
}

}  // namespace tessera::cost
