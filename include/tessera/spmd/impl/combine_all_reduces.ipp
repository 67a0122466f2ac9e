#include <algorithm>
#include <optional>
#include <vector>

#include <tessera/spmd/detail/combine_all_reduces.hpp>
#include <tessera/spmd/detail/tables.hpp>

namespace tessera::detail {
namespace combining {

using hlo::instruction_id;

// Each flush goes over what waits once for each all-reduce in a chain of them.
constexpr std::size_t max_waiting = 512;
constexpr std::int64_t fewest_per_batch = 16;

struct slot {
  instruction_id id{};
  bool joins_previous = false;
};

/// Finds a new order for one computation, in which those to be combined stand side by side.
class batcher {
 public:
  batcher(const hlo::module& program, std::int64_t max_bytes)
      : program_(program), max_bytes_(max_bytes), is_waiting_(program.instruction_count()) {}

  std::vector<slot> reorder(hlo::computation_id computation) {
    order_.reserve(program_.instructions(computation).size());
    for (const instruction_id id : program_.instructions(computation)) {
      const bool depends = !waiting_.empty() && has_waiting_operand(id);
      if (waiting_.size() < max_waiting && (is_candidate(id) || (depends && is_light(id)))) {
        waiting_.push_back(id);
        is_waiting_[id] = 1;
        continue;
      }
      if (depends) flush();
      order_.push_back({id});
    }
    flush();
    return std::exchange(order_, {});
  }

 private:
  [[nodiscard]] bool is_small(instruction_id id) const {
    return program_.shape_of(id).is_array() && program_.shape_of(id).byte_size() <= max_bytes_ / fewest_per_batch;
  }

  /// Those that the partitioner made have no name, and nothing else that combining could lose.
  [[nodiscard]] bool is_candidate(instruction_id id) const {
    return program_.opcode_of(id) == opcode::all_reduce && program_.name_of(id).empty() && is_small(id) &&
           program_.op_of(id).as<all_reduce_op>().use_global_device_ids && program_.raw_attributes(id).empty();
  }

  [[nodiscard]] bool is_light(instruction_id id) const {
    const opcode code = program_.opcode_of(id);
    const bool is_plain = is_elementwise(code) || code == opcode::broadcast || code == opcode::reshape ||
                          code == opcode::transpose || code == opcode::reduce;
    return is_plain && is_small(id) &&
           std::ranges::all_of(program_.operands(id), [&](instruction_id operand) { return is_small(operand); });
  }

  [[nodiscard]] bool has_waiting_operand(instruction_id id) const {
    return std::ranges::any_of(program_.operands(id),
                               [&](instruction_id operand) { return is_waiting_[operand] != 0; });
  }

  [[nodiscard]] bool are_alike(instruction_id a, instruction_id b) const {
    return program_.callees(a)[0] == program_.callees(b)[0] &&
           program_.op_of(a).as<all_reduce_op>().replica_groups == program_.op_of(b).as<all_reduce_op>().replica_groups;
  }

  void release(instruction_id id, bool joins_previous) {
    order_.push_back({id, joins_previous});
    is_waiting_[id] = 0;
  }

  void flush() {
    std::vector<instruction_id> ready;
    while (!waiting_.empty()) {
      ready.clear();
      for (const instruction_id id : waiting_) {
        if (has_waiting_operand(id)) continue;
        is_candidate(id) ? ready.push_back(id) : release(id, false);
      }
      for (const instruction_id first : ready) {
        std::int64_t bytes = 0;
        if (is_waiting_[first] == 0) continue;
        for (const instruction_id other : ready) {
          if (is_waiting_[other] == 0 || !are_alike(first, other) ||
              bytes + program_.shape_of(other).byte_size() > max_bytes_)
            continue;
          bytes += program_.shape_of(other).byte_size();
          release(other, other != first);
        }
      }
      std::erase_if(waiting_, [&](instruction_id id) { return is_waiting_[id] == 0; });
    }
  }

  const hlo::module& program_;
  std::int64_t max_bytes_;
  id_vector<instruction_id, char> is_waiting_;
  std::vector<instruction_id> waiting_;
  std::vector<slot> order_;
};

/// Writes the module again in the new orders. Interned values and computations keep their handles.
class rewriter {
 public:
  explicit rewriter(const hlo::module& program) : old_(program), copies_(program.instruction_count()) {
    fresh_.header = old_.header;
    fresh_.set_entry(old_.entry());
    fresh_.reserve(old_.instruction_count() + (old_.instruction_count() / 8));
    for (const hlo::raw_attribute attribute : old_.raw_attributes()) fresh_.add_raw_attribute(attribute);
    for (std::uint32_t index = 0; index < old_.op_count(); ++index) fresh_.intern(old_[hlo::op_id{index}]);
    for (std::uint32_t index = 0; index < old_.shape_count(); ++index) fresh_.intern(old_[hlo::shape_id{index}]);
    for (std::uint32_t index = 0; index < old_.sharding_count(); ++index) fresh_.intern(old_[hlo::sharding_id{index}]);
  }

  void add_computation(hlo::computation_id id, std::span<const slot> order) {
    fresh_.add_computation(old_.name_of(id));
    for (std::size_t first = 0, end = 0; first < order.size(); first = end) {
      for (end = first + 1; end < order.size() && order[end].joins_previous;) ++end;
      add_batch(id, order.subspan(first, end - first));
    }
    fresh_.set_root(id, copies_[old_.root(id)]);
  }

  hlo::module finish() && { return std::move(fresh_); }

 private:
  void add_batch(hlo::computation_id parent, std::span<const slot> batch) {
    hlo::instruction_spec spec = old_.spec_of(batch[0].id);
    operands_.clear();
    for (const slot member : batch) {
      for (const instruction_id operand : old_.operands(member.id)) operands_.push_back(copies_[operand]);
    }
    spec.operands = operands_;
    if (batch.size() == 1) {
      copies_[batch[0].id] = fresh_.append(parent, spec);
      return;
    }
    shape all;
    for (const slot member : batch) all.elements.push_back(old_.shape_of(member.id));
    spec.shape = fresh_.intern(all);
    spec.sharding.reset();
    const instruction_id combined = fresh_.append(parent, spec);
    for (std::size_t index = 0; index < batch.size(); ++index) {
      const instruction_id id = batch[index].id;
      const hlo::op_id element = fresh_.intern(get_tuple_element_op{static_cast<int>(index)});
      copies_[id] = fresh_.append(parent, {element, old_.shape_id_of(id), {&combined, 1}, {}, old_.sharding_id_of(id)});
    }
  }

  const hlo::module& old_;
  hlo::module fresh_;
  id_vector<instruction_id, instruction_id> copies_;
  std::vector<instruction_id> operands_;
};

}  // namespace combining

void combine_all_reduces(hlo::module& program, std::int64_t max_bytes) {
  if (max_bytes <= 0) return;
  combining::batcher batcher(program, max_bytes);
  std::vector<std::vector<combining::slot>> orders;
  bool combines = false;
  for (std::uint32_t index = 0; index < program.computation_count(); ++index) {
    orders.push_back(batcher.reorder(hlo::computation_id{index}));
    combines = combines || std::ranges::any_of(orders.back(), &combining::slot::joins_previous);
  }
  if (!combines) return;
  combining::rewriter rewriter(program);
  for (std::uint32_t index = 0; index < program.computation_count(); ++index) {
    rewriter.add_computation(hlo::computation_id{index}, orders[index]);
  }
  program = std::move(rewriter).finish();
}

}  // namespace tessera::detail
