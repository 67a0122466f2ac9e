#include <algorithm>
#include <map>

#include <tessera/report/detail/arithmetic.hpp>
#include <tessera/runtime/donation.hpp>
#include <tessera/search/detail/sites.hpp>
#include <tessera/spmd/detail/graph/carried.hpp>

namespace tessera::search::detail {
namespace sites_impl {

using tessera::detail::factor_map;
using tessera::detail::node;
using tessera::detail::node_kind;
using tessera::detail::placement_id;
using tessera::detail::region_id;

/// The share of its bytes that a fused op is charged. With none, nothing would speak for splitting it.
constexpr double fused_share = 0.02;

inline bool is_view(opcode code) {
  return code == opcode::reshape || code == opcode::transpose || code == opcode::broadcast || code == opcode::slice ||
         code == opcode::dynamic_slice || code == opcode::copy || code == opcode::bitcast;
}

inline bool is_fused(opcode code) { return is_view(code) || is_cheap(code) || code == opcode::concatenate; }

inline bool has_window(opcode code) {
  return code == opcode::convolution || code == opcode::reduce_window || code == opcode::select_and_scatter;
}

class builder {
 public:
  explicit builder(const graph& flat) : flat_(flat), is_visited_(flat.regions.size()), fused_in_(flat.values.size()) {
    out_.values.resize(flat.values.size());
  }

  result<site_graph> run() && {
    add_groups();
    const std::vector<value_id> parameters = flat_.parameter_leaves();
    for (const value_id id : parameters) {
      out_.parameters.push_back(add_holder(id, true));
      at(out_.parameters.back()).argument += bytes_of(id);
      if (matters(id)) ports_of(id) = value_ports{out_.parameters.back()};
    }
    visit(region_id::entry, 1);

    const std::vector<value_id>& outputs = flat_.entry().outputs;
    std::vector<std::optional<std::size_t>> donors(outputs.size());
    TESSERA_TRY_ASSIGN(const std::vector<hlo::io_alias> aliases, aliases_with_donors(flat_.source));
    for (const hlo::io_alias& each : aliases) donors[static_cast<std::size_t>(each.result.leaf)] = each.parameter.leaf;
    for (auto donor = donors.begin(); const value_id id : outputs) {
      const std::optional<std::size_t> parameter = *donor++;
      const bool shares = parameter && flat_.type_of(parameters[*parameter]).sizes == flat_.type_of(id).sizes;
      const port_ref holder = shares ? out_.parameters[*parameter] : add_holder(id, true);
      if (!shares) at(holder).argument += bytes_of(id);
      fix_if_given(holder, id);
      connect(id, holder, 1, true);
      out_.results.push_back(holder);
    }
    return std::move(out_);
  }

 private:
  port& at(port_ref which) { return out_.sites[which.site].ports[which.port]; }
  std::optional<value_ports>& ports_of(value_id id) { return out_.values[hlo::index_of(id)]; }

  [[nodiscard]] double bytes_of(value_id id) const {
    const shape& type = flat_.type_of(id);
    return type.rank() == 0 ? 0 : static_cast<double>(type.byte_size());
  }

  [[nodiscard]] bool matters(value_id id) const {
    return bytes_of(id) > 0 && !flat_.values[id].floats() && flat_.values[id].manual == placement_id::replicated;
  }

  /// The first annotation of any array that a holder keeps decides for all.
  void fix_if_given(port_ref holder, value_id id) {
    site& own = out_.sites[holder.site];
    if (own.fixed || !is_given(flat_, id)) return;
    own.given = flat_.declared_placement(id);
    own.fixed = flat_.placements[own.given];
  }

  /// The members of a shard group share one.
  port_ref add_holder(value_id id, bool must_divide) {
    if (const auto known = group_holders_.find(id); known != group_holders_.end()) return known->second;
    site& holder = out_.sites.emplace_back(site{.ports = {port{.bytes = bytes_of(id)}}});
    for (const std::int64_t size : flat_.type_of(id).sizes) {
      holder.ports[0].roles.push_back(holder.factors.size());
      holder.factors.push_back({size, must_divide});
    }
    fix_if_given({out_.sites.size() - 1, 0}, id);
    return {out_.sites.size() - 1, 0};
  }

  void add_groups() {
    for (const std::vector<value_id>& members : flat_.equal_groups) {
      for (const value_id id : members) {
        if (flat_.type_of(id).sizes != flat_.type_of(members[0]).sizes) continue;
        const port_ref holder = add_holder(members[0], true);
        group_holders_[members[0]] = group_holders_[id] = holder;
        fix_if_given(holder, id);
      }
    }
  }

  void connect(value_id id, port_ref user, double runs, bool needs_it_stored) {
    id = flat_.outside(id);
    std::optional<value_ports>& source = ports_of(id);
    if (!source) return;
    out_.links.push_back({source->made, user, runs});
    if (!source->used) source->used = user;
    if (const std::optional<port_ref> fused = fused_in_[hlo::index_of(id)]; fused && needs_it_stored) {
      at(*fused).streamed = 2 * at(*fused).bytes;
      at(*fused).temporary = at(*fused).bytes;
    }
  }

  /// Its later users take the value from a holder.
  port_ref hold(value_id id, double runs) {
    const port_ref holder = add_holder(id, false);
    const bool is_anchor = ports_of(id) && ports_of(id)->is_anchor;
    at(holder).temporary = fused_share * bytes_of(id);
    connect(id, holder, runs, false);
    if (matters(id)) ports_of(id) = value_ports{holder, std::nullopt, is_anchor};
    return holder;
  }

  void visit(region_id id, double runs) {
    if (is_visited_[hlo::index_of(id)]) return;
    is_visited_[hlo::index_of(id)] = true;
    for (const auto next : flat_.regions[id].schedule) {
      const node& op = flat_.nodes[next];
      if (op.is_parameter()) continue;
      if (op.is_loop()) {
        add_loop(op, runs);
      } else if (!flat_.regions_of(op).empty()) {
        add_callees(op, runs);
      } else if (op.code == opcode::opt_barrier && flat_.operands(op).size() == flat_.results(op).size()) {
        for (auto operand = flat_.operands(op).begin(); const value_id result : flat_.results(op))
          ports_of(result) = ports_of(flat_.outside(*operand++));
      } else if (std::ranges::any_of(flat_.tensors(op), [&](value_id each) { return matters(each); })) {
        add_op(op, runs);
      }
    }
  }

  void add_loop(const node& loop, double runs) {
    const auto carried = carried_by(flat_, loop);
    std::vector<port_ref> holders;
    for (const auto& each : carried) {
      const port_ref holder = holders.emplace_back(add_holder(each.result, false));
      at(holder).temporary = bytes_of(each.result);
      if (const std::optional<value_id> first = flat_.values[each.in_body].outer) connect(*first, holder, runs, true);
      for (const value_id id : {each.in_condition, each.in_body, each.result}) {
        if (matters(id)) ports_of(id) = value_ports{holder};
      }
    }
    const double trips = runs * static_cast<double>(flat_.trips_of(loop));
    for (const region_id callee : flat_.regions_of(loop)) visit(callee, trips);
    for (auto holder = holders.begin(); const auto& each : carried) {
      connect(each.next, *holder++, trips, true);
      if (std::optional<value_ports>& next = ports_of(each.next)) next->is_anchor = true;
    }
  }

  /// Of a conditional, or of a call whose callee is shared.
  void add_callees(const node& call, double runs) {
    const auto operands = flat_.operands(call);
    std::vector<port_ref> holders;
    for (const region_id callee : flat_.regions_of(call)) {
      const auto& [source, inputs, schedule, outputs] = flat_.regions[callee];
      for (std::size_t index = 0; inputs.size() == operands.size() && index < inputs.size(); ++index) {
        if (flat_.values[inputs[index]].outer || !matters(inputs[index])) continue;
        const std::optional<value_ports> known = ports_of(inputs[index]);
        connect(operands[index], known ? known->made : hold(inputs[index], runs), runs, true);
      }
      visit(callee, runs);
      for (std::size_t index = 0; index < std::min(outputs.size(), flat_.results(call).size()); ++index) {
        if (index == holders.size()) holders.push_back(hold(flat_.results(call)[index], runs));
        connect(outputs[index], holders[index], runs, true);
      }
    }
  }

  /// Only the major factor of a dimension is offered, for a minor one can be split only after all of that.
  void add_factors(const node& op, site& made) const {
    const factor_map& rule = flat_.rule_of(op);
    for (int factor = 0; factor < rule.factor_count(); ++factor) {
      if (rule.kind(factor) == factor_kind::whole || rule.size(factor) < 2) continue;
      const bool is_reduced = rule.kind(factor) == factor_kind::reduced;
      site_factor offered{rule.size(factor), is_reduced};
      if (rule.kind(factor) == factor_kind::exchanged)
        offered.sends = has_window(op.code) ? exchange::halo : exchange::everything;
      std::vector<int> roles;
      bool is_major = true;
      for (int tensor = 0; tensor < std::ssize(made.ports); ++tensor) {
        const auto entries = rule.entries(tensor);
        const auto own = std::ranges::find(entries, factor, &factor_map::entry::factor);
        const bool is_result = tensor >= static_cast<int>(op.operand_count);
        roles.push_back(own != entries.end() ? own->dim : (is_result && is_reduced ? partial : copied));
        for (auto other = entries.begin(); own != entries.end() && other != entries.end(); ++other) {
          if (other == own || other->dim != own->dim || rule.size(other->factor) == 1) continue;
          offered.must_divide = true;
          is_major = is_major && own < other;
        }
      }
      if (!is_major) continue;
      made.factors.push_back(offered);
      for (auto role = roles.begin(); port & each : made.ports) each.roles.push_back(*role++);
    }
    if (op.code != opcode::add && op.code != opcode::reshape && op.code != opcode::transpose) return;
    if (!std::ranges::all_of(flat_.operands(op), [&](value_id id) { return matters(id); })) return;
    made.factors.push_back({0});
    for (port& each : made.ports) each.roles.push_back(partial);
  }

  void add_op(const node& op, double runs) {
    const bool fuses = op.kind != node_kind::op || is_fused(op.code);
    const bool is_update = op.code == opcode::dynamic_update_slice;
    site made{.runs = runs};
    if (op.kind == node_kind::op || op.kind == node_kind::opaque)
      made.work = report::detail::arithmetic_of(flat_.source, op.source).value_or(cost::work());
    for (const value_id id : flat_.tensors(op)) {
      const bool is_result = made.ports.size() >= op.operand_count;
      const double bytes = bytes_of(id);
      double share = 1;
      if (fuses) share = is_result ? fused_share : 0;
      if (is_update) share = made.ports.size() == 1 ? 2 : 0;
      made.ports.push_back({.bytes = bytes, .streamed = share * bytes, .temporary = is_result ? share * bytes : 0});
    }
    if (op.rule && op.kind != node_kind::opaque) add_factors(op, made);
    const bool computes = made.work.flops > 0;
    out_.sites.push_back(std::move(made));

    port_ref next{out_.sites.size() - 1, 0};
    for (const value_id id : flat_.operands(op)) {
      connect(id, next, runs, !fuses && !is_reduction(op.code));
      ++next.port;
    }
    for (const value_id id : flat_.results(op)) {
      if (matters(id)) ports_of(id) = value_ports{next, std::nullopt, computes};
      if (fuses) fused_in_[hlo::index_of(id)] = next;
      if (is_view(op.code) && op.operand_count > 0)
        fused_in_[hlo::index_of(id)] = fused_in_[hlo::index_of(flat_.outside(flat_.operands(op)[0]))];
      if (matters(id) && (flat_.values[id].use_count > 1 || flat_.values[id].grouped || is_given(flat_, id)))
        hold(id, runs);
      ++next.port;
    }
  }

  const graph& flat_;
  site_graph out_;
  std::vector<bool> is_visited_;
  std::map<value_id, port_ref> group_holders_;
  /// By value: the port of the op that must write it to memory, if a user cannot fuse with that op.
  std::vector<std::optional<port_ref>> fused_in_;
};

}  // namespace sites_impl

bool is_given(const graph& flat, value_id id) {
  const auto& known = flat.values[id];
  bool says_something = flat.declared_placement(id) != tessera::detail::placement_id::replicated;
  for (int dim = 0; dim < flat.type_of(id).rank(); ++dim) says_something = says_something || !known.open.contains(dim);
  return known.annotated && says_something;
}

result<site_graph> sites_of(const graph& flat) { return sites_impl::builder(flat).run(); }

}  // namespace tessera::search::detail
