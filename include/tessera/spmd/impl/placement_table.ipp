#include <tessera/spmd/detail/placement_table.hpp>

namespace tessera::detail {

placement_id placement_table::admit(const sharding& given) {
  const placement whole = (*this)[placement_id::replicated];
  if (given.maximal_device()) return entries_.intern({.where = whole, .holder = given.maximal_device()});
  if (const std::optional<placement> where = to_placement(given, whole.device_count())) return intern(*where);
  for (std::uint32_t number = 1;; ++number) {
    if (number > orders_.size()) orders_.emplace_back(whole.device_count());
    if (const std::optional<placement> where = orders_[number - 1].admit(given))
      return intern(*where, order_id{number});
  }
}

std::optional<placement_id> placement_table::in_order(placement_id id, order_id order) {
  if (order_of(id) == order || is_same_in_all_orders((*this)[id])) return id;
  return reordered_.get(memo_key(id, order), [&]() -> std::optional<placement_id> {
    const auto devices =
        order == order_id::natural ? std::span<const int>() : orders_[static_cast<std::size_t>(order) - 1].devices();
    const std::optional<placement> where =
        to_placement(spell(id, (*this)[id].min_rank()), (*this)[id].device_count(), devices);
    if (!where) return std::nullopt;
    return intern(*where, order);
  });
}

sharding placement_table::spell(placement_id id, int rank) const {
  if (const std::optional<int> holder = holder_of(id)) return sharding::maximal(*holder);
  return to_sharding((*this)[id], rank, devices_of(id));
}

}  // namespace tessera::detail
