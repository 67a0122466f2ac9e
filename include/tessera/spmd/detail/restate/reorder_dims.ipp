#include <algorithm>
#include <map>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include <tessera/ir/work.hpp>
#include <tessera/spmd/detail/restate/reorder_dims.hpp>
#include <tessera/spmd/detail/restate/tile_order.hpp>

namespace tessera::detail {
namespace reorder_dims_impl {

// Both sides are estimates, so a stretch must win clearly.
constexpr double most_cost_per_saving = 0.75;
// All stretches together look at each node only so often.
constexpr std::int64_t looks_per_node = 8;

/// What all stretches need to know of the graph.
struct surroundings {
  explicit surroundings(const graph& flat)
      : looks_left(looks_per_node * std::ssize(flat.live_nodes)), positions(flat.nodes.size()) {
    for (std::uint32_t position = 0; const node_id id : flat.live_nodes) {
      const node& at = flat.nodes[id];
      positions[id] = position++;
      if (!at.is_lowered()) continue;
      for (const value_id operand : flat.operands(at)) users[operand].push_back(id);
      // A concatenation applies these ops itself, and finds them through their values.
      for (const joined_part& part : at.segments.in(flat.segment_pool)) {
        value_id link = part.given;
        for (int left = part.mapping_ops; left > 0; link = flat.operands(flat.producer_of(link))[0]) {
          taken.insert(flat.values[link].producer);
          left -= flat.producer_of(link).kind == node_kind::op ? 1 : 0;
        }
      }
    }
  }

  std::int64_t looks_left;
  id_vector<node_id, std::uint32_t> positions;
  std::unordered_map<value_id, std::vector<node_id>> users;
  std::unordered_set<node_id> taken;  ///< Those that no further stretch may have.
};

/// An op of a stretch.
struct member {
  node_id id{};
  std::optional<native_op> native;
  small_vector<std::optional<int>, 4> dims;  ///< For each tensor, the one that is in the tile order.
};

/// Whether all elements along the dimension are equal, so that the array is in every order.
inline bool is_uniform(const graph& flat, value_id id, int dim) {
  const node& producer = flat.producer_of(flat.outside(id));
  return producer.kind == node_kind::op && producer.is_broadcast() &&
         !flat.op_of(producer).as<broadcast_op>().dimensions.contains(dim);
}

/// The op as a member that treats all elements along that dimension alike, if it does.
inline std::optional<member> as_indifferent(const graph& flat, node_id id, int tensor, int dim) {
  const node& at = flat.nodes[id];
  const factor_map& rule = flat.rule_of(at);
  const auto own = std::ranges::find(rule.entries(tensor), dim, &factor_map::entry::dim);
  if (own == rule.entries(tensor).end() || !has_no_effect(at.code) || is_literal(at.code)) return std::nullopt;
  const bool only_sums = at.code == opcode::dot || at.code == opcode::reduce;
  if (rule.kind(own->factor) != factor_kind::parallel && !(rule.kind(own->factor) == factor_kind::reduced && only_sums))
    return std::nullopt;
  // The groups of a convolution are tied to the order of its features.
  if (const auto* const conv = flat.attributes_of<convolution_op>(at);
      conv != nullptr && conv->feature_group_count * conv->batch_group_count > 1)
    return std::nullopt;
  if (std::ranges::any_of(at.segments.in(flat.segment_pool),
                          [](const joined_part& part) { return part.mapping_ops > 0; }))
    return std::nullopt;
  member found{id};
  const std::int64_t size = flat.type_of(flat.tensors(at)[tensor])[dim];
  for (int each = 0; each < static_cast<int>(at.tensors.count); ++each) {
    const auto entry = std::ranges::find(rule.entries(each), own->factor, &factor_map::entry::factor);
    const bool has_it = entry != rule.entries(each).end();
    if (has_it && (rule.size(own->factor) != size || flat.type_of(flat.tensors(at)[each])[entry->dim] != size))
      return std::nullopt;
    found.dims.push_back(has_it ? std::optional(entry->dim) : std::nullopt);
  }
  return found;
}

class stretch {
 public:
  stretch(graph_editor& edits, surroundings& around, const tile_order& order)
      : edits_(edits), flat_(edits.flat), around_(around), order_(order) {}

  /// Returns whether the stretch pays, and was written.
  bool grow_from(node_id start, native_op native) {
    add(as_member(start, native));
    std::size_t best_count = 0;
    double best_gain = 0;
    for (; !frontier_.empty() && around_.looks_left > 0;) {
      const value_id next = frontier_.top().second;
      frontier_.pop();
      grow_across(next);
      if (cost_ < most_cost_per_saving * saved_ && saved_ - cost_ > best_gain) {
        best_count = members_.size();
        best_gain = saved_ - cost_;
      }
    }
    members_.resize(best_count);
    write();
    return best_count > 0;
  }

 private:
  struct ordered_value {
    int dim = 0;
    bool is_made_so = false;
    std::uint32_t uses = 0;  ///< That take it in the tile order.
    double cost = 0;
  };

  [[nodiscard]] member as_member(node_id id, native_op native) const {
    member made{id, native, {}};
    made.dims.resize(static_cast<int>(flat_.nodes[id].tensors.count));
    made.dims[native.tensor] = native.dim;
    return made;
  }

  /// Whether the array must also exist in the order in which it is not made.
  [[nodiscard]] bool changes_order(value_id id, const ordered_value& held) const {
    if (!held.is_made_so) return held.uses > 0;
    return held.uses < flat_.values[id].use_count;
  }

  void note(const member& added, std::unordered_map<value_id, ordered_value>& values, bool prices) {
    const node& at = flat_.nodes[added.id];
    for (int tensor = 0; tensor < added.dims.size(); ++tensor) {
      const value_id id = flat_.tensors(at)[tensor];
      const bool is_result = tensor == static_cast<int>(at.operand_count);
      if (!added.dims[tensor] || (!is_result && is_uniform(flat_, id, *added.dims[tensor]))) continue;
      const auto [entry, is_new] = values.try_emplace(id, ordered_value{*added.dims[tensor]});
      ordered_value& held = entry->second;
      held.is_made_so = held.is_made_so || is_result;
      held.uses += is_result ? 0 : 1;
      if (!prices) continue;
      const auto bytes =
          static_cast<double>(flat_.tile_shape(flat_.values[id].type, flat_.values[id].where).byte_size());
      const double cost = changes_order(id, held) && !flat_.values[id].floats() ? bytes : 0;
      cost_ += cost - std::exchange(held.cost, cost);
      if (is_new && !flat_.values[id].floats()) frontier_.emplace(bytes, id);
    }
  }

  void add(member added) {
    if (added.native) saved_ += static_cast<double>(added.native->saves);
    has_.insert(added.id);
    note(added, values_, true);
    members_.push_back(std::move(added));
  }

  void try_to_add(node_id id, value_id array) {
    const node& at = flat_.nodes[id];
    --around_.looks_left;
    if (has_.contains(id) || around_.taken.contains(id) || !edits_.may_replace(at)) return;
    const auto tensors = flat_.tensors(at);
    const value& result = flat_.values[tensors.back()];
    const auto tensor = static_cast<int>(std::ranges::find(tensors, array) - tensors.begin());
    const int dim = values_.at(array).dim;
    const std::optional<native_op> native = order_.as_native(flat_, at, tensor, dim);
    const std::optional<member> found = native ? as_member(id, *native) : as_indifferent(flat_, id, tensor, dim);
    if (!found || result.constant_depth > 0 || !fits(*found)) return;
    add(*found);
  }

  /// An annotation is about the program's order, and an array is in the tile order along one dimension only.
  [[nodiscard]] bool fits(const member& added) const {
    const auto tensors = flat_.tensors(flat_.nodes[added.id]);
    if (added.dims.back() && (flat_.values[tensors.back()].annotated || flat_.values[tensors.back()].grouped))
      return false;
    std::unordered_map<value_id, int> own;
    for (int tensor = 0; tensor < added.dims.size(); ++tensor) {
      if (!added.dims[tensor]) continue;
      const auto known = values_.find(tensors[tensor]);
      if (known != values_.end() && known->second.dim != added.dims[tensor]) return false;
      if (own.try_emplace(tensors[tensor], *added.dims[tensor]).first->second != added.dims[tensor]) return false;
    }
    return flat_.type_of(tensors.back()).rank() + 8 <= max_rank;
  }

  void grow_across(value_id id) {
    try_to_add(flat_.values[id].producer, id);
    for (const node_id user : around_.users[id]) try_to_add(user, id);
  }

  void write() {
    std::ranges::sort(members_, {}, [&](const member& each) { return around_.positions[each.id]; });
    std::unordered_map<value_id, ordered_value> values;
    for (const member& each : members_) note(each, values, false);
    std::unordered_map<value_id, draft_term> ordered;
    for (const member& each : members_) {
      const node& at = flat_.nodes[each.id];
      around_.taken.insert(each.id);
      edits_.work_for(each.id);
      small_vector<draft_id, 4> operands;
      for (const value_id operand : flat_.operands(at)) {
        const std::optional<int> dim = each.dims[operands.size()];
        const bool is_ordered = dim && !is_uniform(flat_, operand, *dim);
        if (is_ordered && !ordered.contains(operand))
          ordered.emplace(operand, order_.enter(edits_.take(operand), *dim));
        operands.push_back(is_ordered ? ordered.at(operand) : edits_.take(operand));
      }
      const value_id result = flat_.results(at)[0];
      const draft_term made = each.native ? order_.write_native(edits_, at, *each.native, operands)
                                          : edits_.restate(operands, flat_.type_of(result));
      if (!each.dims.back()) {
        edits_.redefine(result, made);
        continue;
      }
      ordered.emplace(result, made);
      if (changes_order(result, values.at(result))) edits_.redefine(result, order_.leave(made, *each.dims.back()));
    }
  }

  graph_editor& edits_;
  const graph& flat_;
  surroundings& around_;
  const tile_order& order_;
  std::vector<member> members_;
  std::unordered_set<node_id> has_;
  std::unordered_map<value_id, ordered_value> values_;
  std::priority_queue<std::pair<double, value_id>> frontier_;
  double cost_ = 0;
  double saved_ = 0;
};

/// A quick test that most ops fail.
inline bool moves_split_dim(const graph& flat, const node& at) {
  if (at.code != opcode::reshape && at.code != opcode::slice && at.code != opcode::concatenate) return false;
  if (at.kind != node_kind::op || !at.live) return false;
  const factor_map& rule = flat.rule_of(at);
  for (const int tensor : {0, static_cast<int>(at.operand_count)}) {
    const placement& where = flat.placements[flat.values[flat.tensors(at)[tensor]].where];
    const std::span<const factor_map::entry> other = rule.entries(tensor == 0 ? static_cast<int>(at.operand_count) : 0);
    for (const auto [dim, factor] : rule.entries(tensor)) {
      if (where.axes(dim).empty()) continue;
      const auto there = std::ranges::find(other, factor, &factor_map::entry::factor);
      const bool is_inner = there != other.end() && there != other.begin() && there[-1].dim == there->dim;
      if (is_inner || rule.kind(factor) == factor_kind::exchanged) return true;
    }
  }
  return false;
}

}  // namespace reorder_dims_impl

void reorder_dims(graph_editor& edits) {
  using namespace reorder_dims_impl;
  const graph& flat = edits.flat;
  std::optional<surroundings> around;
  std::vector<tile_order> written;
  for (const node_id id : flat.live_nodes) {
    const node& at = flat.nodes[id];
    const bool is_pad = at.code == opcode::pad && !written.empty();
    if ((!is_pad && !moves_split_dim(flat, at)) || !edits.may_replace(at)) continue;
    const value& result = flat.values[flat.results(at)[0]];
    if (!around) around.emplace(flat);
    if (around->taken.contains(id) || result.constant_depth > 0) continue;
    const auto grow = [&](const tile_order& order, native_op native) {
      const bool is_bound = native.tensor == static_cast<int>(at.operand_count) && (result.annotated || result.grouped);
      return !is_bound && stretch(edits, *around, order).grow_from(id, native);
    };
    if (!is_pad) {
      const auto wanted = tile_order::wanted_by(flat, at, around->users[flat.operands(at)[0]]);
      if (wanted && grow(wanted->first, wanted->second) && std::ranges::count(written, wanted->first) == 0)
        written.push_back(wanted->first);
      continue;
    }
    // The gradient of slices is a sum of pads, of which none knows all the parts. They are those of the slices.
    for (int dim = 0; dim < flat.types[result.type].rank(); ++dim) {
      for (const tile_order& order : written) {
        const std::optional<native_op> native = order.as_native(flat, at, 2, dim);
        if (native && !around->taken.contains(id)) grow(order, *native);
      }
    }
  }
}

}  // namespace tessera::detail
