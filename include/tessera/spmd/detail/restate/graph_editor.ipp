#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include <tessera/hlo/views.hpp>
#include <tessera/ir/work.hpp>
#include <tessera/spmd/detail/flatten/graph_builder.hpp>
#include <tessera/spmd/detail/restate/graph_editor.hpp>

namespace tessera::detail {

bool graph_editor::may_replace(const node& at) const noexcept {
  const auto is_plain = [&](value_id id) {
    const shape& type = flat.type_of(id);
    return type.is_array() && type.element_count() > 0 &&
           flat.placements[flat.values[id].where].unreduced_axes().empty();
  };
  return at.live && at.kind == node_kind::op && at.rule && !at.pinned && !at.offloaded_by &&
         at.home == placement_id::replicated && flat.results(at).size() == 1 &&
         !flat.source.shape_of(at.source).is_tuple() && std::ranges::all_of(flat.tensors(at), is_plain);
}

draft_term graph_editor::add(draft made) {
  made.anchor = anchor_;
  drafts_.push_back(std::move(made));
  return {this, draft_id{static_cast<std::uint32_t>(drafts_.size() - 1)}};
}

draft_term graph_editor::take(value_id id) { return add({.type = flat.type_of(id), .existing = id}); }

draft_term graph_editor::make(const op& operation, std::span<const value> operands, const shape& result) {
  return add({.type = result, .operation = operation, .operands = small_vector<draft_id, 3>(operands)});
}

draft_term graph_editor::restate(std::span<const value> operands, const shape& result, std::optional<op> operation) {
  return add({.type = result,
              .operation = std::move(operation),
              .is_like_anchor = true,
              .operands = small_vector<draft_id, 3>(operands)});
}

draft_term graph_editor::join(term array, int dim, std::span<const segment> segments) {
  const std::int64_t size = segments.back().target_start + segments.back().length;
  return add({.type = array_shape(array.type(), array.sizes_with(dim, size)),
              .operation = concatenate_op{{dim}},
              .operands = small_vector<draft_id, 3>(static_cast<int>(segments.size()), array),
              .segments = {segments.begin(), segments.end()}});
}

draft_term graph_editor::bring_into(node_id loop, term outside, placement_id where) {
  return add({.type = outside.shape(), .operands = {outside}, .loop = loop, .where = where});
}

// The reshape is there to be the value's producer, and is not emitted.
void graph_editor::redefine(value_id id, term made) {
  definitions_.push_back({id, make(opcode::reshape, {made}, flat.type_of(id))});
}

class graph_editor::applier {
 public:
  applier(graph_editor& edits, const std::shared_ptr<hlo::module>& source)
      : edits_(edits),
        source_(*source),
        flat_{std::move(static_cast<graph_tables&>(edits.flat)), source, *source},
        out_(flat_, nullptr),
        scratch_(source_.add_computation("restated")),
        values_(edits.drafts_.size()) {}

  graph run() && {
    std::vector<char> is_needed(edits_.drafts_.size());
    std::vector<std::optional<value_id>> defined(edits_.drafts_.size());
    for (const definition& each : edits_.definitions_) {
      is_needed[hlo::index_of(each.last)] = 1;
      defined[hlo::index_of(each.last)] = each.id;
    }
    for (std::size_t index = is_needed.size(); index-- > 0;) {
      for (const draft_id operand : edits_.drafts_[index].operands)
        is_needed[hlo::index_of(operand)] |= is_needed[index];
    }
    std::vector<node_id> replaced;
    for (std::size_t index = 0; index < is_needed.size(); ++index) {
      if (is_needed[index] == 0) continue;
      const draft& next = edits_.drafts_[index];
      values_[index] = next.existing ? *next.existing : (next.loop ? add_input(next) : add_op(next));
      if (!defined[index]) continue;
      replaced.push_back(flat_.values[*defined[index]].producer);
      take_over(values_[index], *defined[index]);
    }
    drop(std::move(replaced));
    reorder();
    return std::move(flat_);
  }

 private:
  hlo::instruction_id instruction_for(const draft& made) {
    const hlo::instruction_id original = flat_.nodes[made.anchor].source;
    if (!made.operation) return original;
    hlo::instruction_spec spec = source_.spec_of(original);
    // The module copies from these while it grows.
    const std::vector<hlo::computation_id> callees(spec.callees.begin(), spec.callees.end());
    std::vector<hlo::raw_attribute> attributes(spec.raw_attributes.begin(), spec.raw_attributes.end());
    std::erase_if(attributes, [&](hlo::raw_attribute each) { return !made.is_like_anchor && each.name != "metadata"; });
    return source_.append(scratch_, {.op = source_.intern(*made.operation),
                                     .shape = source_.intern(made.type),
                                     .callees = std::span(callees).first(made.is_like_anchor ? callees.size() : 0),
                                     .name = spec.name,
                                     .raw_attributes = attributes,
                                     .place = spec.place,
                                     .origin = {spec.origin.instruction}});
  }

  value_id add_node(node fresh, node_id anchor, region_id region, value_span operands, const shape& type) {
    const node& at = flat_.nodes[anchor];
    const placement_id manual = flat_.values[flat_.tensors(at).back()].manual;
    for (const value_id operand : operands) ++flat_.values[operand].use_count;
    before_[anchor].push_back(flat_.nodes.next_id());
    out_.scope.region = region;
    fresh.live = true;
    return out_.add(fresh, operands, std::array{flat_.types.intern(array_shape(type.type, type.sizes))}, manual)[0];
  }

  value_id add_op(const draft& made) {
    value_list operands;
    for (const draft_id operand : made.operands) operands.push_back(values_[hlo::index_of(operand)]);
    const hlo::instruction_id source = instruction_for(made);
    node fresh{.code = source_.opcode_of(source), .source = source};
    if (!made.operation) fresh.segments = flat_.nodes[made.anchor].segments;
    if (const auto* const joins = made.operation ? made.operation->get_if<concatenate_op>() : nullptr) {
      std::vector<joined_part> parts;
      for (std::int64_t offset = 0; const value_id operand : operands) {
        const segment whole{0, offset, flat_.type_of(operand)[joins->dimensions[0]]};
        parts.push_back({made.segments.empty() ? whole : made.segments[parts.size()], operand});
        offset += whole.length;
      }
      fresh.segments = add_to_pool(flat_.segment_pool, parts);
    }
    return add_node(fresh, made.anchor, flat_.nodes[made.anchor].region, operands, made.type);
  }

  value_id add_input(const draft& made) {
    const value_id outer = values_[hlo::index_of(made.operands[0])];
    const node loop = flat_.nodes[*made.loop];
    value_id input{};
    for (const region_id region : flat_.regions_of(loop)) {  // The body is the last.
      input = add_node({.code = opcode::parameter, .kind = node_kind::region_inputs, .source = loop.source},
                       made.anchor, region, {}, made.type);
      flat_.values[input].outer = outer;
      flat_.values[input].where = made.where;
      flat_.values[input].open = {};
      flat_.regions[region].inputs.push_back(input);
    }
    value_list tensors(flat_.tensors(loop));
    tensors.insert_at(static_cast<int>(flat_.nodes[*made.loop].operand_count++), outer);
    flat_.nodes[*made.loop].tensors = add_to_pool(flat_.tensor_pool, tensors);
    ++flat_.values[outer].use_count;
    return input;
  }

  /// Makes the producer of `fresh` give `old` instead.
  void take_over(value_id fresh, value_id old) {
    const node_id producer = flat_.values[fresh].producer;
    flat_.values[old].producer = producer;
    node& at = flat_.nodes[producer];
    at.tensors = add_to_pool(flat_.tensor_pool, std::array{flat_.operands(at)[0], old});
  }

  /// Drops the nodes, and then those without effects that only they needed.
  void drop(std::vector<node_id> pending) {
    while (!pending.empty()) {
      const node_id id = pending.back();
      pending.pop_back();
      if (!std::exchange(flat_.nodes[id].live, false)) continue;
      dropped_.insert(id);
      for (const value_id operand : flat_.operands(flat_.nodes[id])) {
        const node& producer = flat_.producer_of(operand);
        const bool is_pure =
            producer.kind == node_kind::constraint || (producer.kind == node_kind::op && has_no_effect(producer.code));
        if (--flat_.values[operand].use_count == 0 && is_pure && !producer.pinned &&
            flat_.results(producer).size() == 1)
          pending.push_back(flat_.values[operand].producer);
      }
    }
  }

  void reorder() {
    for (const region_id id : flat_.regions.ids()) flat_.regions[id].schedule.clear();
    const auto list = [&](node_id id) {
      const node& at = flat_.nodes[id];
      if (dropped_.contains(id)) return;
      flat_.live_nodes.push_back(id);
      if (at.is_lowered()) flat_.regions[at.region].schedule.push_back(id);
    };
    for (const node_id id : std::exchange(flat_.live_nodes, {})) {
      if (const auto added = before_.find(id); added != before_.end()) std::ranges::for_each(added->second, list);
      list(id);
    }
  }

  graph_editor& edits_;
  hlo::module& source_;
  graph flat_;
  graph_builder out_;
  hlo::computation_id scratch_;
  std::vector<value_id> values_;  // Of each draft.
  std::unordered_map<node_id, std::vector<node_id>> before_;
  std::unordered_set<node_id> dropped_;
};

graph graph_editor::apply() && {
  for (const suggestion& each : suggestions_) flat.values[each.id].where = each.where;
  if (definitions_.empty()) return std::move(flat);
  const auto source = std::make_shared<hlo::module>(flat.source);
  if (!std::exchange(source->is_intermediate, true)) {
    for (const hlo::instruction_id id : hlo::all_instructions(*source)) source->set_origin(id, {id, true});
  }
  return applier(*this, source).run();
}

}  // namespace tessera::detail
