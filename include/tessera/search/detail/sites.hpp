// A program as the search sees it, whatever the mesh: sites to choose for, and links along which arrays pass.
//
//   y = dot(x, w)        a site with the factors i, j and k, and the ports x (i,k), w (k,j) and y (i,j)
//   z = add(y, b)        a link from the port y of that site to the first port of this one
//
// Each axis of a mesh splits one factor of a site, or none. That says how the array at each port lies, and a link whose
// ends differ costs a reshard. A *holder* is a site that only keeps an array: a parameter, a result, what a loop
// carries, or a value whose users may share a reshard.
#pragma once

#include <optional>
#include <vector>

#include <tessera/spmd/detail/flatten/flatten.hpp>

namespace tessera::search::detail {

using tessera::detail::graph;
using tessera::detail::value_id;

///@{
/// What an axis does to an array, if it splits no dimension.
inline constexpr int copied = -1;
inline constexpr int partial = -2;
///@}

/// What an op sends for itself when a factor is split.
enum class exchange : std::uint8_t { nothing, halo, everything };

struct site_factor {
  std::int64_t size = 1;  ///< 0 for one that stands for passing partial sums through.
  bool must_divide = false;
  exchange sends = exchange::nothing;
};

/// One array of a site. Amounts of bytes are for the whole array.
struct port {
  small_vector<int, 6> roles;  ///< For each factor: a dimension, `copied` or `partial`.
  double bytes = 0;
  double streamed = 0;   ///< To and from memory, each time that the site runs.
  double argument = 0;   ///< Held for the whole run.
  double temporary = 0;  ///< Held for a part of it.
};

struct site {
  small_vector<site_factor, 6> factors;
  std::vector<port> ports;
  cost::work work;  ///< Without bytes.
  double runs = 1;
  std::optional<placement> fixed;         ///< Of a holder, by an annotation.
  tessera::detail::placement_id given{};  ///< The same, with its order of devices.
};

struct port_ref {
  std::size_t site = 0;
  std::size_t port = 0;
};

struct link {
  port_ref from;
  port_ref to;
  double runs = 1;
};

/// Where the search may write an annotation for a value.
struct value_ports {
  port_ref made;
  std::optional<port_ref> used;  ///< It tells how partial sums are finished.
  bool is_anchor = false;        ///< Of a product or a loop. Propagation finds most other values from these.
};

struct site_graph {
  std::vector<site> sites;
  std::vector<link> links;
  std::vector<std::optional<value_ports>> values;  ///< By value_id. Scalars and constants have none.
  std::vector<port_ref> parameters;                ///< The holder of each array among the entry's parameters.
  std::vector<port_ref> results;                   ///< A donated one has its parameter's.
};

/// Whether the user said how the value lies.
/// Requires: the graph was made with `infer_parameters`, and no placements were propagated in it.
[[nodiscard]] bool is_given(const graph& flat, value_id id);

/// Requires: as above, and the graph has its rules.
[[nodiscard]] result<site_graph> sites_of(const graph& flat);

}  // namespace tessera::search::detail
