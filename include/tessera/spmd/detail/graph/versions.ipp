#include <tessera/spmd/detail/graph/versions.hpp>

namespace tessera::detail {
namespace versions_impl {

// Of a value's many versions, only so many of the latest are searched one by one, or priced as the source of another.
constexpr std::uint32_t recent = 8;

inline std::uint64_t key_of(value_id id, placement_id where) noexcept {
  return (std::uint64_t{static_cast<std::uint32_t>(id)} << 32U) | static_cast<std::uint32_t>(where);
}

}  // namespace versions_impl

version_table::version_table(const graph& flat)
    : flat_(flat), lists_(flat.values.size()), tuples_(flat.regions.size()) {
  entries_.reserve(flat.values.size());
}

void version_table::reset() {
  lists_ = id_vector<value_id, list>(flat_.values.size());
  entries_.clear();
  older_.clear();
}

void version_table::add(value_id id, version added, element_type held_as) {
  list& own = lists_[id];
  entries_.push_back({added, own.latest, held_as != flat_.type_of(id).type});
  own.latest = static_cast<std::uint32_t>(entries_.size() - 1);
  if (!own.first) own.first = own.latest;
  if (++own.count <= versions_impl::recent) return;
  std::uint32_t oldest = *own.latest;
  for (std::uint32_t age = 0; age < versions_impl::recent; ++age) oldest = *entries_[oldest].previous;
  older_[versions_impl::key_of(id, entries_[oldest].where)] = oldest;
}

const version* version_table::find(value_id id, placement_id where, opcode combiner) const noexcept {
  const auto fits = [&](const entry& each) {
    return each.where == where &&
           (flat_.placements[where].unreduced_axes().empty() || (each.combiner == combiner && !each.is_widened));
  };
  std::optional<std::uint32_t> index = lists_[id].latest;
  for (std::uint32_t age = 0; index && age < versions_impl::recent; ++age, index = entries_[*index].previous) {
    if (fits(entries_[*index])) return &entries_[*index];
  }
  if (!index) return nullptr;
  const auto older = older_.find(versions_impl::key_of(id, where));
  return older != older_.end() && fits(entries_[older->second]) ? &entries_[older->second] : nullptr;
}

std::optional<version> version_table::first(value_id id) const noexcept {
  if (!lists_[id].first || is_made_on_demand(flat_, id)) return std::nullopt;
  return entries_[*lists_[id].first];
}

placement_id version_table::present_place(value_id id) const noexcept {
  return lists_[id].first && !is_made_on_demand(flat_, id) ? entries_[*lists_[id].first].where : flat_.values[id].where;
}

placement_id version_table::finished_place(value_id id) const noexcept {
  const placement_id wanted = flat_.values[id].where;
  const placement_id present = present_place(id);
  return flat_.placements[present].unreduced_axes().empty() && find(id, wanted) == nullptr ? present : wanted;
}

placement_id version_table::entry_place(value_id input) const noexcept {
  const value& inside = flat_.values[input];
  const bool is_branch = !tuple_of(flat_.producer_of(input).region).trips;
  return is_branch && flat_.values[*inside.outer].manual == inside.manual ? finished_place(*inside.outer)
                                                                          : inside.where;
}

small_vector<const version*, 10> version_table::sources(value_id id) const {
  small_vector<const version*, 10> found;
  std::optional<std::uint32_t> index = lists_[id].latest;
  for (std::uint32_t age = 0; index && age < versions_impl::recent; ++age, index = entries_[*index].previous)
    found.push_back(&entries_[*index]);
  if (!index) return found;
  found.push_back(&entries_[*lists_[id].first]);
  if (const version* const whole = find(id, flat_.values[id].manual)) found.push_back(whole);
  return found;
}

}  // namespace tessera::detail
