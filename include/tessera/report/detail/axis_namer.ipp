#include <algorithm>
#include <set>

#include <tessera/ir/channel.hpp>
#include <tessera/report/detail/axis_namer.hpp>
#include <tessera/report/meshes.hpp>
#include <tessera/reshard/detail/device_mapping.hpp>
#include <tessera/sharding/detail/scattered_search.hpp>
#include <tessera/sharding/partition_spec.hpp>

namespace tessera::report::detail {
namespace axis_namer_impl {

/// The strides at which one axis ends and the next begins. Each divides the next.
class boundaries {
 public:
  explicit boundaries(int partitions) : strides_{1, partitions}, partitions_(partitions) {}

  void add(axis_span digits) {
    for (const digit axis : digits) {
      add(axis.stride);
      add(axis.stride * axis.size);
    }
  }

  void add(const sharding& how) {
    const std::optional<placement> where = to_placement(how, partitions_);
    if (!where) return;
    for (int dim = 0; dim < where->min_rank(); ++dim) add(where->axes(dim));
    add(where->manual_axes());
  }

  [[nodiscard]] result<mesh> to_mesh() const {
    std::vector<mesh_axis> axes;
    for (auto major = strides_.rbegin(), minor = std::next(major); minor != strides_.rend(); major = minor++) {
      axes.emplace_back(concat("axis_", axes.size()).view(), *major / *minor);
    }
    return mesh::make(std::move(axes));
  }

 private:
  void add(int stride) {
    const auto above = strides_.upper_bound(stride);
    if (above != strides_.end() && *above % stride == 0 && stride % *std::prev(above) == 0) strides_.insert(stride);
  }

  std::set<int> strides_;
  int partitions_;
};

/// Whether devices that differ only along `moved` may differ along `axis`.
inline bool reaches(axis_span moved, digit axis) noexcept {
  return std::ranges::any_of(moved, [&](digit own) { return !independent(own, axis); });
}

}  // namespace axis_namer_impl

result<mesh> mesh_of(const hlo::module& program, const hlo::module& per_device, device_counts counts) {
  if (const std::optional<mesh> named = named_mesh(program); named && named->device_count() == counts.partitions)
    return *named;
  axis_namer_impl::boundaries cuts(counts.partitions);
  for (std::uint32_t index = 0; index < program.sharding_count(); ++index) {
    const sharding& given = program[hlo::sharding_id{index}];
    for (const sharding& leaf : given.is_tuple() ? given.elements() : std::span(&given, 1)) cuts.add(leaf);
  }
  for (std::uint32_t index = 0; index < per_device.op_count(); ++index) {
    const op& operation = per_device[hlo::op_id{index}];
    if (!channel_of(operation)) continue;
    if (const auto groups = match::groups_of(operation, counts); groups && groups->members) cuts.add(*groups->members);
  }
  return cuts.to_mesh();
}

axis_namer::axis_namer(mesh grid, device_counts counts) : grid_(std::move(grid)), counts_(counts) {
  const digit replicas{counts.replicas, counts.partitions};
  if (replicas.size > 1) axes_.push_back({"replica", replicas, axis_list{replicas}});
  if (grid_.empty()) return;
  const std::optional<axis_span> order = iota_digits(grid_.devices());
  int stride = counts.partitions;
  for (const mesh_axis& axis : grid_.axes()) {
    stride /= axis.size;
    named_axis& added = axes_.emplace_back(named_axis{std::string(axis.name.view()), {axis.size, stride}, axis_list()});
    if (order && tessera::detail::append_composition(*added.digits, *order, axis_span(&added.position, 1))) continue;
    added.digits.reset();
    positions_.resize(static_cast<std::size_t>(counts.partitions));
  }
  for (int position = 0; position < std::ssize(positions_); ++position)
    positions_[device_at(grid_.devices(), position)] = position;
}

bool axis_namer::differ_along(const named_axis& axis, int device, int other) const noexcept {
  const auto index_of = [&](int of) {
    return axis.digits ? index_along(*axis.digits, of) : axis.position.of(positions_[of % counts_.partitions]);
  };
  return index_of(device) != index_of(other);
}

// Digits rule most axes out, and a few pairs then show that the others are crossed.
template <class PairAt, class MayCross>
std::vector<std::string> axis_namer::axes_between(int count, PairAt pair_at, MayCross may_cross) const {
  std::vector<std::string> names;
  for (const named_axis& axis : axes_) {
    if (axis.digits && std::ranges::none_of(*axis.digits, may_cross)) continue;
    const auto crosses = [&](int index) {
      const device_pair pair = pair_at(index);
      return differ_along(axis, pair.source, pair.target);
    };
    if (tessera::detail::any_scattered(count, crosses)) names.push_back(axis.name);
  }
  return names;
}

result<std::vector<std::string>> axis_namer::axes_of(const op& collective) const {
  if (is_transfer(collective.code())) return std::vector<std::string>();
  if (const auto* permute = collective.get_if<collective_permute_op>()) {
    const device_pairs& pairs = permute->source_target_pairs;
    const int stride = permute->channel_id ? 1 : counts_.partitions;
    const std::optional<pair_outline> known = permute->channel_id ? pairs.outline() : std::nullopt;
    return axes_between(
        pairs.size(),
        [&](int index) { return device_pair{pairs[index].source * stride, pairs[index].target * stride}; },
        [&](digit axis) {
          return !known || axis_namer_impl::reaches(known->moved, axis) ||
                 tessera::detail::changes_along(known->from, known->to, axis);
        });
  }
  TESSERA_TRY_ASSIGN(const match::collective_groups groups, match::groups_of(collective, counts_));
  const replica_groups& devices = groups.devices;
  std::vector<device_pair> listed;
  for (int group = 0; !devices.is_uniform() && group < devices.group_count(); ++group) {
    for (int place = 0; place < devices.group_size(group); ++place)
      listed.push_back({devices.member(group, 0), devices.member(group, place)});
  }
  const int size = devices.group_size(0);
  const auto with_first_member = [&](int index) {
    return listed.empty() ? device_pair{devices.member(index / size, 0), devices.member(index / size, index % size)}
                          : listed[index];
  };
  return axes_between(devices.member_count(), with_first_member,
                      [&](digit axis) { return !groups.members || axis_namer_impl::reaches(*groups.members, axis); });
}

text axis_namer::spell(const sharding& how, int rank) const {
  if (how.plain_kind() == sharding_kind::replicated) return text("replicated");
  if (const std::optional<int> device = how.maximal_device()) return concat("on device ", *device);
  const result<sharding> named = to_named(how, grid_);
  if (!named || named->names() == nullptr) return concat(how);
  const named_sharding& names = *named->names();
  text out;
  const auto append_axes = [&](const axis_refs& parts) {
    for (const axis_ref& part : parts) {
      const mesh_axis& axis = grid_.axes()[static_cast<std::size_t>(part.axis)];
      out << (&part == parts.begin() ? "" : "*") << axis.name.view();
      if (part.size != axis.size) out << ":(" << part.pre_size << ')' << part.size;
    }
    if (parts.empty()) out << '-';
  };
  out << '[';
  for (int dim = 0; dim < rank; ++dim) {
    out << (dim == 0 ? "" : ", ");
    append_axes(dim < std::ssize(names.dims) ? names.dims[static_cast<std::size_t>(dim)].axes : axis_refs());
  }
  out << ']';
  if (!names.unreduced.empty()) {
    out << " unreduced along ";
    append_axes(names.unreduced);
  }
  return out;
}

}  // namespace tessera::report::detail
