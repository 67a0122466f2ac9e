#include <algorithm>
#include <array>
#include <cmath>

#include <tessera/hlo/aliases.hpp>
#include <tessera/ir/work.hpp>
#include <tessera/spmd/detail/choose/first_choices.hpp>
#include <tessera/spmd/detail/graph/carried.hpp>

namespace tessera::detail {
namespace first_choices_impl {

class walker {
 public:
  walker(choice_graph& problem, version_table& versions)
      : problem_(problem),
        choices_(problem.choices),
        flat_(problem.choices.flat),
        versions_(versions),
        nets_(flat_.values.size()),
        parts_(flat_.values.size()),
        tuples_(flat_.regions.size()) {}

  void run() {
    for (const region_id shared : flat_.shared_regions) {
      for (const value_id input : flat_.regions[shared].inputs) give_fixed(input);
      walk(shared);
      for (const value_id output : flat_.regions[shared].outputs) ask_fixed(output, flat_.values[output].where, shared);
    }
    walk(region_id::entry);
    ask_for_results();
    mark_stored();
  }

 private:
  void walk(region_id id) {
    for (const node_id next : flat_.regions[id].schedule) {
      const node& at = flat_.nodes[next];
      if (flat_.results(at).size() == 1 && is_made_on_demand(flat_, flat_.results(at)[0])) continue;
      if (at.kind == node_kind::constraint) {
        add_constraint(at);
      } else if (at.kind == node_kind::op && at.is_loop()) {
        add_loop(at);
      } else if (at.kind == node_kind::op && runs_one_callee(at.code)) {
        add_conditional(at);
      } else if (at.kind == node_kind::op && at.code == opcode::opt_barrier) {
        for (std::uint32_t leaf = 0; leaf < at.operand_count; ++leaf)
          add_hand_over(at, flat_.operands(at)[leaf], flat_.results(at)[leaf]);
      } else if (!add_op(at)) {
        add_fixed(at);
      }
    }
  }

  // Sites.

  /// Whether the arrays are plain tiles on all devices, within one manual scope.
  [[nodiscard]] bool are_plain(const node& at, std::span<const value_id> arrays) const {
    const placement_id manual = flat_.values[arrays.back()].manual;
    return at.home == placement_id::replicated && std::ranges::all_of(arrays, [&](value_id id) {
             const value& each = flat_.values[id];
             if (each.constant_depth > 0) return true;
             // A branch takes a broadcast as it was propagated, so no net leads to its operand.
             const value_id outer = flat_.outside(id);
             if (outer != id && !versions_.tuple_of(flat_.producer_of(id).region).trips &&
                 is_made_on_demand(flat_, outer) && flat_.values[outer].constant_depth == 0)
               return false;
             const bool is_usual =
                 each.where == placement_id::replicated ||
                 (flat_.placements[each.where].unreduced_axes().empty() && !flat_.placements.holder_of(each.where));
             return is_usual && each.manual == manual && flat_.values[flat_.outside(id)].manual == manual &&
                    flat_.nodes[each.producer].home == placement_id::replicated;
           });
  }

  site_id add_site(const node& at, site_kind kind, const strategy& way, std::uint32_t asking, std::uint32_t giving) {
    const site_id id = problem_.sites.add({.at = &at,
                                           .kind = kind,
                                           .ports = {problem_.ports.size(), asking + giving},
                                           .asking_ports = asking,
                                           .first = way,
                                           .now = way});
    for (std::uint32_t index = 0; index < asking + giving; ++index) problem_.ports.add({.owner = id});
    return id;
  }

  [[nodiscard]] port_id port_of(site_id id, std::size_t index) const {
    return port_id{problem_.sites[id].ports.first + static_cast<std::uint32_t>(index)};
  }

  bool add_op(const node& at) {
    const auto operands = flat_.operands(at);
    const auto results = flat_.results(at);
    const forecast foreseen = forecast_of(at);
    if (foreseen.choose == nullptr || !at.rule || results.empty() || !are_plain(at, flat_.tensors(at))) return false;

    std::optional<passage> possible;
    if (may_pass_parts(at)) {
      const std::array parts{parts_[operands[0]], operands.size() > 1 ? parts_[operands[1]] : std::nullopt};
      possible = passage_of(choices_, at, parts);
    }
    const std::optional<chosen_passage> passing = possible ? choose_passage(choices_, at) : std::nullopt;
    const std::optional<strategy> way = passing ? passing->way : foreseen.choose(choices_, at);
    if (!way) return false;
    if (foreseen.exchange_cost != nullptr && flat_.rule_of(at).exchanges(flat_.placements[way->assignment]) &&
        std::isinf(foreseen.exchange_cost(choices_, at, *way)))
      return false;

    const site_id id = add_site(at, site_kind::op, *way, at.operand_count, at.tensors.count - at.operand_count);
    if (possible) problem_.sites[id].passed = possible->operands;
    for (std::size_t index = 0; index < operands.size(); ++index)
      ask(port_of(id, index), operands[index], way->places[index], at.region);

    // A gather that moved out of the loop would hold a whole stack of layers, where the loop reads one at a time.
    if (choice_port& sliced = problem_.ports[port_of(id, 0)];
        at.code == opcode::dynamic_slice && problem_.memory.charges_growth)
      sliced.hoists = std::min(sliced.hoists, hoisting::without_growth);

    std::optional<partial_results> parts;
    if (flat_.rule_of(at).reduces()) parts = {combiner_of_results(flat_, at)};
    // A reduction could pass on one kind of partial results, and make another.
    if (possible && (!parts || parts->combiner == possible->result.combiner)) parts = possible->result;
    for (std::size_t index = operands.size(); index < at.tensors.count; ++index) {
      give(port_of(id, index), flat_.tensors(at)[index], way->places[index],
           passing ? std::optional(passing->result) : parts);
    }
    if (parts && !flat_.values[results[0]].annotated) parts_[results[0]] = parts;
    return true;
  }

  /// The lowering gets its operands as they lie now, and is expected to give its results as they were propagated.
  void add_fixed(const node& at) {
    for (const value_id operand : flat_.operands(at)) ask_fixed(operand, place_at_hand(operand), at.region);
    for (const value_id result : flat_.results(at)) give_fixed(result);
  }

  [[nodiscard]] placement_id place_at_hand(value_id id) const {
    return versions_.has_any(id) ? versions_.finished_place(id) : flat_.values[id].where;
  }

  void add_constraint(const node& at) {
    const value_id given = flat_.operands(at)[0];
    const value_id marked = flat_.results(at)[0];
    if (!constraint_binds(flat_, at)) return add_hand_over(at, given, marked);
    ask_fixed(given, flat_.values[marked].where, at.region);
    give_fixed(marked);
  }

  void add_hand_over(const node& at, value_id operand, value_id result) {
    const placement_id where = versions_.finished_place(operand);
    if (!flat_.type_of(result).is_array() || !are_plain(at, std::array{operand, result})) {
      ask_fixed(operand, where, at.region);
      return give_fixed(result);
    }
    const site_id id = add_site(at, site_kind::hand_over, {where}, 1, 1);
    ask(port_of(id, 0), operand, where, at.region);
    give(port_of(id, 1), result, where);
  }

  void enter(const node& at, region_id inner, region_id sharing, std::optional<std::int64_t> trips) {
    tuples_[sharing].trips = trips;
    versions_.set_tuple(inner, tuples_[sharing]);
    // Deep nests of long loops stop short of infinity.
    problem_.runs[inner] = std::min(problem_.runs[at.region] * static_cast<double>(trips.value_or(1)), 1e30);
  }

  void add_loop(const node& at) {
    const region_id condition = at.first_region;
    const region_id body = nth_region(condition, 1);
    const std::int64_t trips = flat_.trips_of(at);
    for (const region_id inner : {condition, body}) enter(at, inner, body, trips);

    const small_vector<carried_value, 8> carried = carried_by(flat_, at);
    const std::uint32_t start = problem_.sites.size();
    small_vector<std::optional<site_id>, 8> own;
    for (const carried_value& each : carried) own.push_back(open_carry(at, each));
    walk(body);
    walk(condition);
    const value_id goes_on = flat_.regions[condition].outputs[0];
    ask_fixed(goes_on, flat_.values[goes_on].manual, condition);

    for (int index = 0; index < carried.size(); ++index) {
      const carried_value& each = carried[index];
      const placement_id where = versions_.present_place(each.in_body);
      if (!own[index]) {
        ask_fixed(each.next, where, body);
        give_fixed(each.result);
        continue;
      }
      site& carry = problem_.sites[*own[index]];
      carry.first = carry.now = {where};
      for (const std::size_t input : {2U, 3U}) problem_.ports[port_of(*own[index], input)].where = where;
      ask(port_of(*own[index], 0), *flat_.values[each.in_body].outer, flat_.placements.finished(where), at.region);
      ask(port_of(*own[index], 1), each.next, where, body);
      give(port_of(*own[index], 4), each.result, where);
      problem_.nets[*problem_.ports[port_of(*own[index], 4)].net].born = start;
      if (parts_[each.in_body] && !flat_.values[each.result].annotated) parts_[each.result] = partial_results{};
    }
  }

  std::optional<site_id> open_carry(const node& loop, const carried_value& each) {
    const value& input = flat_.values[each.in_body];
    const bool is_free = !input.annotated && !input.grouped && !flat_.values[each.in_condition].annotated &&
                         flat_.type_of(each.in_body).is_array() &&
                         are_plain(loop, std::array{*input.outer, each.next, each.result, each.in_body});
    if (!is_free) {
      ask_fixed(*input.outer, input.where, loop.region);
      give_fixed(each.in_body);
      give_fixed(each.in_condition);
      return std::nullopt;
    }
    const site_kind kind = each.only_accumulates ? site_kind::accumulator : site_kind::carry;
    const site_id id = add_site(loop, kind, {input.where}, 2, 3);
    give(port_of(id, 2), each.in_body, input.where);
    give(port_of(id, 3), each.in_condition, input.where);
    if (each.only_accumulates) {
      versions_.clear(each.in_body);
      parts_[each.in_body] = {.sum_count = 0};
    }
    return id;
  }

  void add_conditional(const node& at) {
    const value_id selector = flat_.operands(at)[0];
    ask_fixed(selector, flat_.values[selector].manual, at.region);
    const auto branches = flat_.regions_of(at);
    for (const region_id branch : branches) {
      enter(at, branch, branch, std::nullopt);
      problem_.runs[branch] /= branches.size();  // Each is taken to be as likely as another.
      // A branch takes its inputs as they lie, which must therefore stay as it is.
      for (const value_id input : flat_.regions[branch].inputs) {
        if (flat_.values[input].use_count == 0) continue;
        ask_fixed(*flat_.values[input].outer, versions_.entry_place(input), at.region);
      }
      walk(branch);
      for (std::size_t leaf = 0; leaf < flat_.results(at).size(); ++leaf)
        ask_fixed(flat_.regions[branch].outputs[leaf], flat_.values[flat_.results(at)[leaf]].where, branch);
    }
    for (const value_id result : flat_.results(at)) give_fixed(result);
  }

  void ask_for_results() {
    const std::vector<value_id> parameters = flat_.parameter_leaves();
    std::vector<std::optional<value_id>> donors(flat_.entry().outputs.size());
    if (const result<std::vector<hlo::io_alias>> aliases = hlo::aliases_of(flat_.source)) {
      for (const hlo::io_alias& each : *aliases) donors[each.result.leaf] = parameters[each.parameter.leaf];
    }
    for (std::size_t leaf = 0; const value_id id : flat_.entry().outputs) {
      const value& returned = flat_.values[id];
      const std::optional<value_id> donor = donors[leaf++];
      const bool follows_donor = donor && !returned.annotated && flat_.values[*donor].type == returned.type &&
                                 flat_.values[*donor].manual == returned.manual;
      const placement_id where = follows_donor ? flat_.values[*donor].where : versions_.finished_place(id);
      choice_port& asking = problem_.ports[problem_.results.emplace_back(ask_fixed(id, where, region_id::entry))];
      asking.is_free = asking.net && !asking.broadcast && !donor && !returned.annotated && !returned.grouped &&
                       !choices_.options.boundary_mesh;
    }
  }

  // Ports and nets.

  port_id ask_fixed(value_id id, placement_id wanted, region_id region) {
    const port_id added = problem_.ports.add({});
    ask(added, id, wanted, region);
    return added;
  }

  void ask(port_id user, value_id id, placement_id wanted, region_id region) {
    if (flat_.values[id].constant_depth > 0) return;
    choice_port& asking = problem_.ports[user];
    if (is_made_on_demand(flat_, id)) {
      asking.broadcast = flat_.values[id].producer;
      wanted = choices_.strategies.following(flat_.producer_of(id), 1, wanted).places[0];
      id = flat_.operands(flat_.producer_of(id))[0];
    }
    asking.where = choices_.in_own_scope(id, wanted);
    asking.region = region;
    asking.hoists = note_version(id, asking.where);
    if (const std::optional<net_id> joined = nets_[flat_.outside(id)]) join(user, *joined);
  }

  void join(port_id user, net_id id) {
    net& joined = problem_.nets[id];
    (joined.last_user ? problem_.ports[*joined.last_user].next : joined.first_user) = user;
    joined.last_user = user;
    joined.dies = problem_.sites.size();
    problem_.ports[user].net = id;
  }

  /// Notes what partitioner::tile_of would make, and says how far its reshard could move out of loops.
  hoisting note_version(value_id id, placement_id wanted) {
    const value& asked = flat_.values[id];
    if (is_made_on_demand(flat_, id)) return hoisting::never;
    const bool is_there = versions_.find(id, wanted) != nullptr;
    hoisting reach = hoisting::never;
    if (asked.outer && !asked.carried) {
      region_tuple& tuple = versions_.tuple_of(flat_.producer_of(id).region);
      const bool moves_out = choices_.reshards_outside(id, wanted);
      if (moves_out && !is_there) tuple.hoisted_bytes += choices_.growth(id, wanted);
      if (!moves_out && !versions_.has_any(id)) add_version(id, {{}, versions_.entry_place(id)});
      const hoisting further = note_version(*asked.outer, moves_out ? wanted : versions_.entry_place(id));
      if (tuple.trips) reach = moves_out ? hoisting::within_limit : hoisting::without_growth;
      if (flat_.outside(id) != *asked.outer) reach = std::min(reach, further);
    }
    // An accumulator that is not given partial results comes in as it was propagated.
    if (asked.carried && !versions_.has_any(id) && flat_.placements[wanted].unreduced_axes().empty())
      add_version(id, {{}, asked.where});
    if (!is_there) add_version(id, {{}, wanted});
    return reach;
  }

  void add_version(value_id id, const version& added) { versions_.add(id, added, flat_.type_of(id).type); }

  net_id add_net(port_id source, value_id id, placement_id where, std::optional<opcode> combiner) {
    const std::uint32_t step = problem_.sites.size();
    const net_id added =
        problem_.nets.add({.array = id, .source = source, .combiner = combiner, .born = step, .dies = step});
    choice_port& giving = problem_.ports[source];
    giving.net = added;
    giving.where = where;
    giving.region = flat_.producer_of(id).region;
    return added;
  }

  void give_fixed(value_id id) {
    if (flat_.values[id].constant_depth > 0) return;
    const placement_id where = flat_.values[id].where;
    nets_[id] = add_net(problem_.ports.add({}), id, where, flat_.combiner_of(id));
    add_version(id, {{}, where, flat_.combiner_of(id)});
  }

  void give(port_id source, value_id id, placement_id where, std::optional<partial_results> parts = {}) {
    const partial_results made = parts.value_or(partial_results{});
    const net_id added = add_net(source, id, where, made.combiner);
    if (!flat_.values[id].annotated) {
      nets_[id] = added;
      return add_version(id, {.where = where, .combiner = made.combiner, .sum_count = made.sum_count});
    }
    // An annotation is obeyed at once, and its users see nothing else.
    join(problem_.ports.add({.where = flat_.values[id].where, .region = problem_.ports[source].region}), added);
    give_fixed(id);
  }

  void mark_stored() {
    for (std::uint32_t index = problem_.nets.size(); choices_.options.machine && index-- > 0;) {
      net& each = problem_.nets[net_id{index}];
      for (std::optional<port_id> id = each.first_user; id && !each.is_stored; id = problem_.ports[*id].next) {
        const std::optional<site_id> owner = problem_.ports[*id].owner;
        const site* const user = owner ? &problem_.sites[*owner] : nullptr;
        each.is_stored = user == nullptr || user->kind != site_kind::op || reads_stored_operands(user->at->code) ||
                         (is_view(user->at->code) &&
                          problem_.nets[*problem_.ports[port_of(*owner, user->asking_ports)].net].is_stored);
      }
    }
  }

  choice_graph& problem_;
  chooser& choices_;
  graph& flat_;
  version_table& versions_;
  id_vector<value_id, std::optional<net_id>> nets_;
  id_vector<value_id, std::optional<partial_results>> parts_;  // What each value could be made of.
  id_vector<region_id, region_tuple> tuples_;
};

}  // namespace first_choices_impl

void make_first_choices(choice_graph& problem, version_table& versions) {
  first_choices_impl::walker(problem, versions).run();
  versions.reset();
  problem.price_first_choices();
}

}  // namespace tessera::detail
