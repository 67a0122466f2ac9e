#include <algorithm>

#include <tessera/search/detail/estimates.hpp>

namespace tessera::search::detail {

estimates::estimates(std::span<const int> sizes, const cost::machine& cluster) : cluster_(cluster) {
  for (auto size = sizes.rbegin(); size != sizes.rend(); devices_ *= *size++)
    axes_.insert(axes_.begin(), {*size, devices_});
  const cost::interconnect links = cluster.links.for_job(devices_);
  constexpr std::int64_t small = 1 << 16;
  constexpr std::int64_t large = 1 << 28;
  for (unsigned set = 1; set < 1U << axes_.size(); ++set) {
    axis_list along;
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      if ((set >> axis & 1U) != 0) append_axis(along, axes_[axis]);
    }
    for (std::size_t index = 0; index < prices_.size(); ++index) {
      const auto kind = static_cast<cost::pattern>(index);
      const auto seconds = [&](std::int64_t bytes) {
        const auto received = static_cast<double>(cost::bytes_received(kind, bytes, index_count(along)));
        return cost::seconds_of({.kind = kind, .bytes = received, .axes = along}, links);
      };
      const double per_byte = (seconds(large) - seconds(small)) / (large - small);
      prices_[index][set] = {std::max(seconds(small) - (per_byte * small), 0.0), per_byte,
                             static_cast<double>(index_count(along))};
    }
  }
}

std::int64_t estimates::tiles_of(int factor, const axis_roles& factors) const noexcept {
  std::int64_t tiles = 1;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) tiles *= factors[axis] == factor ? axes_[axis].size : 1;
  return tiles;
}

bool estimates::allows(const site& of, const axis_roles& factors) const noexcept {
  return std::ranges::all_of(factors, [&](int factor) {
    if (factor == copied) return true;
    const auto [size, must_divide, sends] = of.factors[factor];
    return !must_divide || size % tiles_of(factor, factors) == 0;
  });
}

double estimates::share_of(const site& of, const axis_roles& factors, const port* array) const noexcept {
  double share = 1;
  for (auto each = factors.begin(); each != factors.end(); ++each) {
    if (*each == copied || std::find(factors.begin(), each, *each) != each) continue;
    const std::int64_t size = of.factors[*each].size;
    if (size == 0 || (array != nullptr && array->roles[*each] < 0)) continue;
    share *= static_cast<double>(ceil_div(size, tiles_of(*each, factors))) / static_cast<double>(size);
  }
  return share;
}

double estimates::seconds_of(const site& of, const axis_roles& factors) const noexcept {
  cost::work done = of.work;
  done.flops *= share_of(of, factors, nullptr);
  done.bytes = 0;
  for (const port& array : of.ports)
    done.bytes += array.streamed > 0 ? array.streamed * share_of(of, factors, &array) : 0;
  double seconds = done.flops > 0 ? cluster_.seconds_of(done) : done.bytes / cluster_.memory_bandwidth;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    if (factors[axis] == copied || of.factors[factors[axis]].sends == exchange::nothing) continue;
    const auto [size, must_divide, sends] = of.factors[factors[axis]];
    const double tile = of.ports[0].bytes * share_of(of, factors, of.ports.data());
    const double slab = tile / static_cast<double>(ceil_div(size, tiles_of(factors[axis], factors)));
    const price& permute = price_of(cost::pattern::permute, 1U << axis);
    seconds += 2 * (permute.latency + (permute.per_byte * (sends == exchange::halo ? slab : tile)));
  }
  return seconds * of.runs;
}

held_bytes estimates::bytes_of(const site& of, const axis_roles& factors) const noexcept {
  held_bytes found;
  for (const port& array : of.ports) {
    const double share = array.argument + array.temporary > 0 ? share_of(of, factors, &array) : 0;
    found.arguments += array.argument * share;
    found.temporaries += array.temporary * share;
  }
  return found;
}

double estimates::reshard_seconds(double bytes, const axis_roles& from, const axis_roles& to) const noexcept {
  if (from == to) return 0;
  using enum cost::pattern;
  std::array<unsigned, cost::pattern_names.size()> sets{};
  const auto set_of = [&](cost::pattern kind) -> unsigned& { return sets[static_cast<std::size_t>(kind)]; };
  double tile = bytes;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    // What is only sliced is sliced first.
    if (from[axis] >= 0 || (from[axis] == copied && to[axis] >= 0)) tile /= axes_[axis].size;
    if (from[axis] == to[axis]) continue;
    if (from[axis] == partial) set_of(to[axis] == copied ? all_reduce : reduce_scatter) |= 1U << axis;
    if (from[axis] >= 0) set_of(to[axis] >= 0 ? all_to_all : all_gather) |= 1U << axis;
    // Nothing turns a finished array into partial sums, so the sum is finished here at least.
    if (to[axis] == partial) set_of(all_reduce) |= 1U << axis;
    // Tiles change hands if an axis comes or goes that is major to one that stays.
    for (std::size_t minor = axis + 1; minor < axes_.size(); ++minor) {
      if (from[minor] >= 0 && from[minor] == to[minor] && (from[minor] == from[axis] || from[minor] == to[axis]))
        set_of(permute) |= (1U << axis) | (1U << minor);
    }
  }
  double seconds = 0;
  for (const cost::pattern kind : {reduce_scatter, all_reduce, permute, all_to_all, all_gather}) {
    const auto [latency, per_byte, members] = price_of(kind, set_of(kind));
    seconds += latency + (per_byte * tile);
    if (kind == reduce_scatter) tile /= members;
  }
  return seconds;
}

placement estimates::placement_of(const axis_roles& dims) const noexcept {
  placement where(devices_);
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    if (dims[axis] >= 0) where.split(dims[axis], axes_[axis]);
  }
  return where;
}

axis_roles estimates::roles_in(const placement& where) const noexcept {
  axis_roles dims = unsplit;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const auto covers = [own = axes_[axis]](digit other) {
      return own.stride % other.stride == 0 && other.span() % own.span() == 0;
    };
    for (int dim = 0; dim < where.min_rank(); ++dim)
      dims[axis] = std::ranges::any_of(where.axes(dim), covers) ? dim : dims[axis];
  }
  return dims;
}

}  // namespace tessera::search::detail
