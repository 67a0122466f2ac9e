#include <algorithm>
#include <cmath>
#include <limits>

#include <tessera/hlo/detail/flops.hpp>
#include <tessera/ir/work.hpp>
#include <tessera/spmd/detail/choose/choice_graph.hpp>

namespace tessera::detail {
namespace choice_graph_impl {

// As in emission, only so many versions of a value are priced as the source of another.
constexpr int most_sources = 8;

constexpr int users_of_a_crowd = 16;

// Without a machine, an op whose tile grows by so many bytes pays as for one byte sent. Memory is about eight times as
// fast as a good link, and most ops are fused.
constexpr double grown_bytes_per_byte = 32;

// A tile that grows and lives past so many ops pays as if the growth were sent.
constexpr double long_life = 256;

constexpr std::uint32_t short_life = 64;

// Even an array that lives for one op may be there at the peak.
constexpr double least_share_of_run = 1.0 / 16;

/// The share of the op's arithmetic that a device does.
inline double share_of(const factor_map& rule, const placement& assignment) {
  double share = 1;
  for (int factor = 0; factor < assignment.min_rank(); ++factor) {
    const std::int64_t size = std::max<std::int64_t>(rule.size(factor), 1);
    share *= static_cast<double>(ceil_div(size, assignment.tile_count(factor))) / static_cast<double>(size);
  }
  return share;
}

inline double whole_flops(const graph& flat, const node& at) {
  if (is_product(at.code)) return hlo::detail::flops_of(flat.source, at.source);
  double flops = 2;
  for (int factor = 0; factor < flat.rule_of(at).factor_count(); ++factor)
    flops *= static_cast<double>(flat.rule_of(at).size(factor));
  return flops;
}

}  // namespace choice_graph_impl

choice_graph::choice_graph(chooser& known, const memory_policy& policy)
    : choices(known),
      memory(policy),
      runs(known.flat.regions.size(), 1),
      byte_cost_(known.options.reshard.prices().of_byte()) {
  sites.reserve(known.flat.live_nodes.size());
  nets.reserve(known.flat.values.size());
  ports.reserve(known.flat.tensor_pool.size());
}

void choice_graph::price_first_choices() {
  std::int64_t hoisted = 0;
  std::int64_t largest = 0;
  for (const net_id id : nets.ids()) {
    net& each = nets[id];
    int users = 0;
    for (std::optional<port_id> user = each.first_user; user; user = ports[*user].next) ++users;
    if (users >= choice_graph_impl::users_of_a_crowd) {
      each.crowd = crowds_.size();
      crowds_.emplace_back();
      for (std::optional<port_id> user = each.first_user; user; user = ports[*user].next) count_user(ports[*user], 1);
    }
    each.price = price_of(each);
    hoisted += each.price.hoisted_bytes;
    const type_id type = choices.flat.values[each.array].type;
    largest = std::max(largest, choices.tile_bytes(type, ports[each.source].where));
    for (std::optional<port_id> user = each.first_user; user && each.price.cost > 0; user = ports[*user].next)
      largest = std::max(largest, choices.tile_bytes(type, ports[*user].where));
  }
  hoisting_room_ = std::max<std::int64_t>(choices.options.max_hoisted_bytes - hoisted, 0);
  max_tile_bytes_ = std::min(std::max(checked_multiply(largest, 2).value_or(largest), memory.allowed_tile_bytes),
                             choices.options.max_replicated_bytes.value_or(INT64_MAX));
}

placement_id choice_graph::received_at(const choice_port& user) const {
  if (!user.is_free) return user.where;
  const placement_table& table = choices.flat.placements;
  const net& joined = nets[*user.net];
  const placement_id given = ports[joined.source].where;
  const bool is_as_good = table[given].unreduced_axes().empty() &&
                          table.order_of(given) == table.order_of(user.where) &&
                          table[given].replicated_axes() == table[user.where].replicated_axes() &&
                          divides_evenly(table[given], choices.flat.type_of(joined.array).sizes);
  return is_as_good ? given : user.where;
}

void choice_graph::count_user(const choice_port& user, int change) {
  const user_kind kind{user.region, user.where, user.hoists, user.is_free, user.owner.has_value()};
  crowds_[*nets[*user.net].crowd].try_emplace(kind, alike_users{user}).first->second.count += change;
}

bool choice_graph::move_port(port_id id, placement_id where) {
  choice_port& moved = ports[id];
  if (moved.where == where) return false;
  const bool is_counted = nets[*moved.net].crowd && nets[*moved.net].source != id;
  if (is_counted) count_user(moved, -1);
  moved.where = where;
  if (is_counted) count_user(moved, 1);
  return true;
}

tally choice_graph::price_of(const net& joined) {
  struct version_at {
    placement_id where;
    region_id region;
  };
  const choice_port& source = ports[joined.source];
  const type_id type = choices.flat.values[joined.array].type;
  small_vector<version_at, choice_graph_impl::most_sources> made;
  tally sum;
  const auto add_users = [&](const choice_port& user, int count) {
    ++work_;
    if (count == 0 || user.where == source.where) return;
    const placement_id wanted = received_at(user);
    if (user.owner && !choices.flat.placements[wanted].unreduced_axes().empty()) {
      sum.faults += count;
      return;
    }
    region_id region = user.region;
    std::int64_t growth = 0;
    if (region != source.region && user.hoists != hoisting::never) {
      growth = std::max<std::int64_t>(choices.tile_bytes(type, wanted) - choices.tile_bytes(type, source.where), 0);
      if (growth <= (user.hoists == hoisting::within_limit ? choices.options.max_hoisted_bytes : 0))
        region = source.region;
    }
    double least = choices.cost_of_reshard(type, version{{}, source.where, joined.combiner}, wanted);
    bool is_new = true;
    for (const version_at earlier : made) {
      if (earlier.region != region && earlier.region != source.region) continue;
      is_new = is_new && earlier.where != wanted;
      least = std::min(least, choices.cost_of_reshard(type, earlier.where, wanted));
    }
    if (!is_new) return;
    if (made.size() == choice_graph_impl::most_sources) made.erase_at(0);
    made.push_back({wanted, region});
    if (std::isinf(least)) {
      ++sum.faults;
    } else {
      sum += {least * runs[region], 0, region == user.region ? 0 : growth};
    }
  };
  if (joined.crowd) {
    for (const auto& [kind, each] : crowds_[*joined.crowd]) add_users(each.model, each.count);
  } else {
    for (std::optional<port_id> id = joined.first_user; id; id = ports[*id].next) add_users(ports[*id], 1);
  }
  return sum;
}

placement_id choice_graph::place_under(const site& at, const strategy& way, std::uint32_t index) {
  if (at.kind == site_kind::accumulator && index == 0) return choices.flat.placements.finished(way.assignment);
  const placement_id where = at.kind == site_kind::op ? way.places[index] : way.assignment;
  const std::optional<node_id> broadcast = ports[port_id{at.ports.first + index}].broadcast;
  return broadcast ? choices.strategies.following(choices.flat.nodes[*broadcast], 1, where).places[0] : where;
}

double choice_graph::exchange_cost(const site& at, const strategy& way) {
  const factor_map& rule = choices.flat.rule_of(*at.at);
  if (rule.is_pointwise()) return 0;
  return exchange_costs_.get({*at.at->rule, way.assignment, way.places[0]}, [&] {
    const forecast foreseen = forecast_of(*at.at);
    return foreseen.exchange_cost == nullptr ? 0 : foreseen.exchange_cost(choices, *at.at, way);
  });
}

// Without a machine there is no telling what repeated arithmetic would cost, so no product gets more of it.
double choice_graph::cost_of_work(const site& at, const strategy& way) {
  const graph& flat = choices.flat;
  const node& op = *at.at;
  const auto flops_under = [&](const strategy& each) {
    return flops_.get({*op.rule, each.assignment}, [&] {
      using namespace choice_graph_impl;
      return whole_flops(flat, op) * share_of(flat.rule_of(op), flat.placements[each.assignment]);
    });
  };
  const bool is_heavy = flat.rule_of(op).is_compute_bound();
  const double flops = is_heavy ? flops_under(way) : 0;
  if (!choices.options.machine) {
    if (is_heavy && flops > flops_under(at.first)) return std::numeric_limits<double>::infinity();
    return byte_cost_ * flops / cost::flops_per_byte;
  }
  op_bytes arrays;
  for (std::uint32_t index = 0; index < op.tensors.count; ++index) {
    const auto bytes =
        static_cast<double>(choices.tile_bytes(flat.values[flat.tensors(op)[index]].type, way.places[index]));
    (index < op.operand_count ? arrays.operands : arrays.results) += bytes;
    if (index == (op.code == opcode::scatter ? 2U : 1U)) arrays.update = bytes;
  }
  const bool is_stored = nets[*ports[port_id{at.ports.first + at.asking_ports}].net].is_stored;
  const std::string_view type =
      is_heavy && op.operand_count > 0 ? name_of(flat.type_of(flat.operands(op)[0]).type) : "";
  return choices.options.machine->seconds_of({flops, type, memory_traffic(op.code, arrays, is_stored)});
}

std::optional<double> choice_graph::cost_of_memory(const site& at, const strategy& way) {
  using namespace choice_graph_impl;
  double bytes_sent = 0;
  for (std::uint32_t index = 0; index < at.ports.count; ++index) {
    const choice_port& each = ports[port_id{at.ports.first + index}];
    if (!each.net) continue;
    const net& joined = nets[*each.net];
    const type_id type = choices.flat.values[joined.array].type;
    const placement_id where = place_under(at, way, index);
    const placement_id at_first = place_under(at, at.first, index);
    if (where == at_first && memory.price == 0) continue;
    const std::int64_t bytes = choices.tile_bytes(type, where);
    const std::int64_t growth = bytes - choices.tile_bytes(type, at_first);
    if (growth > 0 && bytes > max_tile_bytes_) return std::nullopt;
    // A barrier parts what is computed again from the first time. Gathering before it would keep all that alive.
    const bool is_old = each.hoists != hoisting::within_limit && joined.dies - joined.born > short_life;
    if (growth > 0 && at.kind == site_kind::hand_over && index == 0 && is_old) return std::nullopt;

    const bool is_carried = at.kind == site_kind::carry || at.kind == site_kind::accumulator;
    const bool is_held = is_carried ? index + 1 == at.ports.count : index >= at.asking_ports;
    const double life = is_held ? joined.dies - joined.born : 0;
    bytes_sent += memory.price * static_cast<double>(bytes) * std::max(life / sites.size(), least_share_of_run);
    if (growth <= 0 || !is_held || !memory.charges_growth) continue;
    const double for_traffic = choices.options.machine ? 0 : 1 / grown_bytes_per_byte;
    bytes_sent += static_cast<double>(growth) * runs[each.region] * (for_traffic + std::min(life / long_life, 1.0));
  }
  return byte_cost_ * bytes_sent;
}

std::optional<double> choice_graph::own_cost(site_id id, const strategy& way) {
  const site& at = sites[id];
  work_ += at.ports.count;
  const double each_run = at.kind == site_kind::op ? exchange_cost(at, way) + cost_of_work(at, way) : 0;
  const std::optional<double> held = std::isfinite(each_run) ? cost_of_memory(at, way) : std::nullopt;
  return held ? std::optional((each_run * runs[at.at->region]) + *held) : std::nullopt;
}

void choice_graph::choose(site_id id, const strategy& way, double cost) {
  site& at = sites[id];
  if (!at.own_cost) at.own_cost = own_cost(id, at.now);
  site_trail_.push_back({id, at.now, at.own_cost});
  change_.cost += cost - *at.own_cost;
  at.now = way;
  at.own_cost = cost;

  const std::size_t first_changed = net_trail_.size();
  for (std::uint32_t index = 0; index < at.ports.count; ++index) {
    const port_id each{at.ports.first + index};
    const std::optional<net_id> joined = ports[each].net;
    if (joined && move_port(each, place_under(at, way, index))) net_trail_.emplace_back(*joined, nets[*joined].price);
  }
  for (const auto& [changed, before] : std::span(net_trail_).subspan(first_changed)) {
    const tally price = price_of(nets[changed]);
    change_ += price - std::exchange(nets[changed].price, price);
  }
}

void choice_graph::undo(const mark& earlier) {
  for (; site_trail_.size() > earlier.sites; site_trail_.pop_back()) {
    const auto& [id, way, cost] = site_trail_.back();
    site& at = sites[id];
    at.now = way;
    at.own_cost = cost;
    for (std::uint32_t index = 0; index < at.ports.count; ++index) {
      const port_id each{at.ports.first + index};
      if (ports[each].net) move_port(each, place_under(at, way, index));
    }
  }
  for (; net_trail_.size() > earlier.nets; net_trail_.pop_back())
    nets[net_trail_.back().first].price = net_trail_.back().second;
  change_ = earlier.change;
}

}  // namespace tessera::detail
