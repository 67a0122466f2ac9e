#include <algorithm>
#include <deque>
#include <ranges>
#include <vector>

#include <tessera/hlo/control_dependencies.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/ir/work.hpp>
#include <tessera/spmd/detail/finish/shorten_lives.hpp>
#include <tessera/spmd/detail/graph/tables.hpp>

namespace tessera::detail {
namespace shorten_lives_impl {

using hlo::instruction_id;

// Making a constant when it is needed recurses this deep.
constexpr int max_constant_depth = 16;

// An array with up to so many users left is taken to be freed by each of them in part.
constexpr int most_sharers = 4;

class scheduler {
 public:
  scheduler(const hlo::module& program, int patience)
      : program_(program), patience_(patience), facts_(program.instruction_count()) {}

  std::vector<instruction_id> reorder(hlo::computation_id computation) {
    const std::span<const instruction_id> given = program_.instructions(computation);
    for (const instruction_id id : given) note(id);
    ++facts_[program_.root(computation)].uses_left;
    for (const instruction_id id : std::views::reverse(given)) note_lasting_bytes(id);
    for (const instruction_id id : given) {
      // A barrier starts a recomputation, which is there to save memory.
      if (program_.opcode_of(id) == opcode::opt_barrier) run_eager();
      // A constant that nothing needs yet waits for its first user.
      if (facts_[id].constant_depth == 0 || facts_[id].users.empty() || program_.is_parameter(id)) run(id);
      while (!eager_.empty() && facts_[eager_.front()].has_run) eager_.pop_front();
      if (!eager_.empty() && products_ - facts_[eager_.front()].eager_since >= patience_) run_eager();
    }
    for (const instruction_id id : given) run(id);
    return std::exchange(order_, {});
  }

 private:
  struct instruction_facts {
    std::vector<instruction_id> users;
    int uses_left = 0;
    int operands_left = 0;
    int constant_depth = 0;          ///< Above 0 if it needs nothing that is computed.
    std::int64_t lasting_bytes = 0;  ///< The least that its result becomes through ops that need nothing else.
    int eager_since = 0;             ///< In products.
    bool has_run = false;
  };

  [[nodiscard]] bool may_move(instruction_id id) const {
    const opcode code = program_.opcode_of(id);
    const bool is_own_collective = is_collective(code) && !program_.origin_of(id).is_copy;
    return has_no_effect(code) || is_own_collective || is_device_id(code) || code == opcode::get_tuple_element;
  }

  void note(instruction_id id) {
    instruction_facts& own = facts_[id];
    int deepest = 0;
    for (const instruction_id operand : program_.operands(id)) {
      facts_[operand].users.push_back(id);
      ++facts_[operand].uses_left;
      own.operands_left += facts_[operand].constant_depth == 0 ? 1 : 0;
      deepest = std::max(deepest, facts_[operand].constant_depth);
    }
    const opcode code = program_.opcode_of(id);
    const bool is_light = is_cheap(code) || is_literal(code) || is_device_id(code);
    if (own.operands_left == 0 && is_light && may_move(id) && deepest < max_constant_depth)
      own.constant_depth = deepest + 1;
  }

  [[nodiscard]] std::int64_t bytes_of(instruction_id id) const {
    const shape& held = program_.shape_of(id);
    return held.is_array() && facts_[id].constant_depth == 0 && !program_.is_parameter(id) ? held.byte_size() : 0;
  }

  void note_lasting_bytes(instruction_id id) {
    instruction_facts& own = facts_[id];
    own.lasting_bytes = bytes_of(id);
    if (own.uses_left != 1 || own.users.empty()) return;
    const instruction_id user = own.users[0];
    if (facts_[user].operands_left == 1 && may_move(user) && program_.shape_of(user).is_array())
      own.lasting_bytes = std::min(own.lasting_bytes, facts_[user].lasting_bytes);
  }

  void consider(instruction_id id) {
    if (facts_[id].has_run || facts_[id].operands_left > 0 || facts_[id].constant_depth > 0 || !may_move(id)) return;
    std::int64_t owed = program_.opcode_of(id) == opcode::get_tuple_element ? 0 : facts_[id].lasting_bytes;
    for (const instruction_id operand : program_.operands(id)) {
      const int sharers = facts_[operand].uses_left;
      if (owed > 0 && sharers <= most_sharers) owed -= bytes_of(operand) / sharers;
    }
    if (owed > 0) return;
    if (facts_[id].eager_since == 0) facts_[id].eager_since = products_;
    eager_.push_back(id);
  }

  void run_eager() {
    while (!eager_.empty()) {
      const instruction_id next = eager_.back();
      eager_.pop_back();
      run(next);
    }
  }

  void run(instruction_id id) {
    if (std::exchange(facts_[id].has_run, true)) return;
    for (const instruction_id operand : program_.operands(id)) run(operand);
    order_.push_back(id);
    if (is_product(program_.opcode_of(id))) ++products_;
    for (const instruction_id operand : program_.operands(id)) {
      // Its last users may now free it.
      const auto uses_left = --facts_[operand].uses_left;
      if (uses_left > most_sharers || uses_left == 0) continue;
      for (const instruction_id user : facts_[operand].users) consider(user);
    }
    if (facts_[id].constant_depth > 0) return;
    for (const instruction_id user : facts_[id].users) {
      if (--facts_[user].operands_left == 0) consider(user);
    }
  }

  const hlo::module& program_;
  int patience_;
  int products_ = 1;
  id_vector<instruction_id, instruction_facts> facts_;
  std::vector<instruction_id> order_;
  std::deque<instruction_id> eager_;
};

}  // namespace shorten_lives_impl

std::vector<std::vector<hlo::instruction_id>> short_lived_orders(const hlo::module& per_device, int patience) {
  shorten_lives_impl::scheduler lives(per_device, patience);
  std::vector<std::vector<hlo::instruction_id>> orders;
  for (const hlo::computation_id id : hlo::computations(per_device)) {
    const std::span<const hlo::instruction_id> given = per_device.instructions(id);
    const auto is_ordered = [&](hlo::instruction_id each) {
      return hlo::find_attribute(per_device.raw_attributes(each), hlo::control_predecessors_attribute).has_value();
    };
    orders.push_back(std::ranges::any_of(given, is_ordered) ? std::vector(given.begin(), given.end())
                                                            : lives.reorder(id));
  }
  return orders;
}

void shorten_lives(hlo::module& per_device, int patience) {
  // A root may have been only the last.
  for (const hlo::computation_id id : hlo::computations(per_device)) per_device.set_root(id, per_device.root(id));
  per_device.rearrange(short_lived_orders(per_device, patience));
}

}  // namespace tessera::detail
