#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include <tessera/hlo/call_order.hpp>
#include <tessera/hlo/detail/tuples.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/ir/detail/wrappers.hpp>
#include <tessera/report/detail/arithmetic.hpp>
#include <tessera/report/detail/buffers.hpp>
#include <tessera/report/detail/fusion.hpp>
#include <tessera/report/detail/host_memory.hpp>
#include <tessera/report/detail/kernels.hpp>
#include <tessera/report/detail/traffic.hpp>
#include <tessera/runtime/donation.hpp>
#include <tessera/spmd/detail/finish/shorten_lives.hpp>

namespace tessera::report::detail {
namespace kernels_impl {

using hlo::computation_id;
using hlo::instruction_id;
using tessera::detail::pool_range;

enum class value_id : std::uint32_t {};

constexpr int most_fused_reads = 32;
constexpr int max_inlining_depth = 32;
// Calls that multiply would never end, so inlining may make the program only so many times as long.
constexpr std::int64_t max_inlining_growth = 64;
// A value that several kernels read is stored if computing it again would read this much more than it has.
constexpr double reread_slack = 1.25;
constexpr double remade_growth = 64;

/// An array of the module, which may not have been stored.
struct value {
  const shape* form = nullptr;
  instruction_id made_by{};
  small_vector<array_read, 2> reads;  ///< What it takes to compute it.
  bool only_moves = true;
  bool is_whole_view = false;  ///< Whether it is all of its one array, in some order.

  [[nodiscard]] double bytes() const { return static_cast<double>(bytes_in(*form)); }
  [[nodiscard]] double bytes_read() const {
    return std::transform_reduce(reads.begin(), reads.end(), 0.0, std::plus(), std::mem_fn(&array_read::bytes));
  }
};

class builder {
 public:
  explicit builder(kernel_program& out)
      : out_(out),
        source_(out.source),
        demands_(demands_of(source_)),
        leaves_(source_.instruction_count()),
        inlined_sizes_(source_.computation_count()),
        inlining_room_(max_inlining_growth * static_cast<std::int64_t>(source_.instruction_count())) {
    if (hlo::find_attribute(source_.raw_attributes(), "is_scheduled") != "true")
      orders_ = tessera::detail::short_lived_orders(source_, tessera::detail::compilers_patience);
  }

  void run() {
    const std::vector<computation_id> order = hlo::callees_first(source_);
    for (const computation_id id : order) {
      for (const instruction_id each : source_.instructions(id)) {
        const bool calls = is_call(source_.opcode_of(each));
        inlined_sizes_[id] = capped_sum(inlined_sizes_[id], 1 + (calls ? inlined_size(each) : 0));
        if (is_control_flow(source_.opcode_of(each))) request(source_.callees(each));
      }
    }
    out_.routines[source_.entry()].is_used = true;
    // A loop must know which arrays its body changes, but a call needs nothing of its callee.
    std::erase_if(wanted_ = order, [&](computation_id id) { return !out_.routines[id].is_used; });
    for (std::size_t next = 0; next < wanted_.size(); ++next)
      build(wanted_[next]);  // NOLINT(*-loop-convert): it grows.
    std::erase_if(out_.order = order, [&](computation_id id) { return !out_.routines[id].is_used; });
  }

 private:
  using value_list = small_vector<value_id, 4>;

  [[nodiscard]] std::int64_t inlined_size(instruction_id call) const {
    return std::min(inlined_sizes_[source_.callees(call)[0]], inlining_room_ + 1);
  }

  void request(std::span<const computation_id> callees) {
    for (const computation_id id : callees) {
      if (!std::exchange(out_.routines[id].is_used, true)) wanted_.push_back(id);
    }
  }

  void build(computation_id id) {
    own_ = &out_.routines[id];
    value_list arguments;
    for (const instruction_id parameter : source_.parameters(id)) {
      for (const shape* leaf : leaves(source_.shape_of(parameter)))
        arguments.push_back(value_of(own_->parameters.emplace_back(add_array(leaf, parameter))));
    }
    for (const value_id result : walk(id, arguments, 0)) own_->results.push_back(store(result));
    own_->donors.resize(own_->results.size());
  }

  // Arrays and values.

  array_id add_array(const shape* form, instruction_id made_by) {
    first_versions_.add(out_.arrays.next_id());
    return out_.arrays.add({.form = form, .made_by = made_by, .storage = out_.arrays.next_id()});
  }

  void set_base(array_write& write, std::optional<array_id> base) {
    write.base = base;
    if (base) first_versions_[write.array] = first_versions_[*base];
  }

  value_id value_of(array_id id) {
    const stored_array& array = out_.arrays[id];
    return values_.add({array.form, array.made_by, {{id, static_cast<double>(array.bytes()), true}}, true, true});
  }

  /// With `in_any_order`, a transpose is left to the user, as a library's product takes one.
  array_id store(value_id id, bool in_any_order = false) {
    value& given = values_[id];
    if (given.is_whole_view && (in_any_order || given.reads[0].is_aligned)) return given.reads[0].array;
    const array_id stored = add_array(given.form, given.made_by);
    kernel& added = own_->kernels.emplace_back(kernel{.id = given.made_by, .only_moves = given.only_moves});
    for (const array_read& read : given.reads) added.reads.push_back(read);
    added.writes.push_back({stored, given.bytes()});
    given = {given.form, given.made_by, {{stored, given.bytes(), true}}, true, true};
    return stored;
  }

  template <class Reads>
  void add_reads(Reads& reads, value_id from, double share, bool stays_aligned) const {
    for (array_read read : values_[from].reads) {
      read = {read.array, read.bytes * share, read.is_aligned && stays_aligned};
      const auto recent = std::span(reads.begin(), reads.end()).last(std::min(reads.size(), 2 * most_fused_reads));
      const auto known = std::ranges::find(recent, read.array, &array_read::array);
      if (known == recent.end()) {
        reads.push_back(read);
      } else {
        *known = {read.array, std::max(known->bytes, read.bytes), known->is_aligned && read.is_aligned};
      }
    }
  }

  /// Gives the kernel a new array for each leaf, and adds it.
  value_list finish(kernel&& made, const shape& results) {
    value_list found;
    for (const shape* leaf : leaves(results)) {
      made.writes.push_back({add_array(leaf, made.id), static_cast<double>(bytes_in(*leaf))});
      found.push_back(value_of(made.writes.back().array));
    }
    own_->kernels.push_back(std::move(made));
    return found;
  }

  // Instructions.

  [[nodiscard]] std::span<const value_id> leaves_of(instruction_id id) const { return leaves_[id].in(pool_); }

  value_list walk(computation_id computation, std::span<const value_id> arguments, int depth) {
    for (const instruction_id parameter : source_.parameters(computation)) {
      const auto count = static_cast<std::size_t>(leaf_count(source_.shape_of(parameter)));
      leaves_[parameter] = add_to_pool(pool_, arguments.first(count));
      arguments = arguments.subspan(count);
    }
    for (const instruction_id id :
         orders_.empty() ? source_.instructions(computation) : orders_[index_of(computation)]) {
      const auto operands = source_.operands(id);
      if (const auto* element = source_.op_of(id).get_if<get_tuple_element_op>()) {
        const auto [first, count] = tuples_.element(source_.shape_of(operands[0]), element->index);
        leaves_[id] = {leaves_[operands[0]].first + static_cast<std::uint32_t>(first),
                       static_cast<std::uint32_t>(count)};
      } else if (!source_.is_parameter(id)) {
        const auto given =
            hlo::detail::leaves_of_all<value_list>(operands, [&](instruction_id each) { return leaves_of(each); });
        leaves_[id] = add_to_pool(pool_, add(id, given, depth));
      }
    }
    return value_list(leaves_of(source_.root(computation)));
  }

  value_list add(instruction_id id, const value_list& operands, int depth) {
    const opcode code = source_.opcode_of(id);
    const shape& results = source_.shape_of(id);
    if (code == opcode::constant) return add_constant(id);
    if (code == opcode::opt_barrier) return add_barrier(id, operands);
    if (is_fusible(code) && results.is_array()) return {add_fused(id, operands)};
    if (is_tuple_op(code) || forwards_operand(code) || is_fusible(code) || start_of(code) ||
        leaves_operand_as_it_is(source_, id))
      return passed_on(id, operands);
    if (allocates_only(source_, id)) return {values_.add({&results, id})};
    if (repeats_callees(code)) return add_loop(id, operands);
    if (ends_fusion(code)) return add_stream(id, operands);

    // Most starts give their operands, their results and a context.
    const bool has_context = is_start(code) && !is_transfer(code) && results.is_tuple() &&
                             code != opcode::all_reduce_start && results.elements.size() > 1;
    const shape& made = has_context ? results.elements[code == opcode::copy_start ? 0 : 1] : results;
    value_list found =
        is_call(code) || runs_one_callee(code) ? add_call(id, operands, made, depth) : add_whole(id, operands, made);
    if (!has_context) return found;
    value_list all;
    for (const shape& element : results.elements) {
      for (const value_id each : &element == &made ? found : unstored(element, id)) all.push_back(each);
    }
    return all;
  }

  value_list unstored(const shape& whole, instruction_id id) {
    value_list found;
    for (const shape* leaf : leaves(whole)) found.push_back(values_.add({leaf, id}));
    return found;
  }

  value_list passed_on(instruction_id id, std::span<const value_id> operands) {
    const opcode code = source_.opcode_of(id);
    if (start_of(code) && !forwards_operand(code) && !is_transfer(code)) {
      const shape& started = source_.shape_of(source_.operands(id)[0]);
      const int first =
          started.is_tuple() ? tuples_.element(started, tessera::detail::element_when_done(code)).first : 0;
      operands = operands.subspan(static_cast<std::size_t>(first));
    }
    const auto count = static_cast<std::size_t>(leaf_count(source_.shape_of(id)));
    return count <= operands.size() ? value_list(operands.first(count)) : unstored(source_.shape_of(id), id);
  }

  value_list add_constant(instruction_id id) {
    const shape& whole = source_.shape_of(id);
    if (!whole.is_tuple() && whole.rank() == 0) return unstored(whole, id);  // It is in the code.
    const bool is_elided = source_.op_of(id).as<constant_op>().elided;
    const std::uint64_t key =
        is_elided ? index_of(id) : ((index_of(source_.op_id_of(id)) + 1) << 32U) | index_of(source_.shape_id_of(id));
    const auto [known, is_new] = constants_.try_emplace(key, out_.arrays.size());
    value_list found;
    for (std::uint32_t next = known->second; const shape* leaf : leaves(whole)) {
      if (is_new) out_.arrays[add_array(leaf, id)].is_constant = true;
      found.push_back(value_of(array_id{next++}));
    }
    return found;
  }

  value_id add_fused(instruction_id id, const value_list& operands) {
    const opcode code = source_.opcode_of(id);
    value made{.form = &source_.shape_of(id), .made_by = id};
    made.only_moves = !is_elementwise(code) || is_conversion(code) || code == opcode::copy;
    const bool keeps_order = is_elementwise(code) || reinterprets_shape(code) || folds_into_product(id, operands);
    for (const value_id operand : operands) {
      const value& given = values_[operand];
      const bool picks = operand == operands[0] && (reads_at_indices(code) || code == opcode::slice);
      const double share = picks ? std::min(made.bytes() / std::max(given.bytes(), 1.0), 1.0) : 1;
      add_reads(made.reads, operand, share, keeps_order && given.form->element_count() == made.form->element_count());
      made.only_moves = made.only_moves && (given.only_moves || given.form->rank() == 0);
    }
    if (renames_dimensions(code) || reinterprets_shape(code)) {
      made.is_whole_view = values_[operands[0]].is_whole_view;
      return values_.add(std::move(made));
    }
    double held = 0;
    for (const array_read& read : made.reads) {
      if (!source_.is_parameter(out_.arrays[read.array].made_by)) held += read.bytes;
    }
    // What is stored only when it is needed keeps its operands alive until then.
    const demand asked = demands_[index_of(id)];
    const bool is_stored = made.reads.size() > most_fused_reads || (asked == demand::stored && held >= made.bytes()) ||
                           (asked != demand::one_kernel && made.bytes_read() > reread_slack * made.bytes());
    const value_id added = values_.add(std::move(made));
    if (is_stored) store(added);
    return added;
  }

  /// A product can write its result in any order of the dimensions.
  [[nodiscard]] bool folds_into_product(instruction_id id, const value_list& operands) const {
    return source_.opcode_of(id) == opcode::transpose && values_[operands[0]].is_whole_view &&
           is_product(source_.opcode_of(values_[operands[0]].made_by));
  }

  value_list add_stream(instruction_id id, const value_list& operands) {
    const opcode code = source_.opcode_of(id);
    const int updated = updates_in_place(code) ? leaf_count(source_.shape_of(id)) : 0;
    small_vector<std::optional<array_id>, 2> bases;
    for (int index = 0; index < updated; ++index) bases.push_back(stored_unless_constant(operands[index]));
    kernel made{.id = id, .only_moves = only_moves_elements(code)};
    for (int index = updated; index < operands.size(); ++index) {
      add_reads(made.reads, operands[index], 1, false);
      const value& given = values_[operands[index]];
      made.only_moves = made.only_moves && (given.only_moves || given.form->rank() == 0);
    }
    value_list found = finish(std::move(made), source_.shape_of(id));
    for (int index = 0; index < updated; ++index) {
      array_write& write = own_->kernels.back().writes[index];
      set_base(write, bases[index]);
      if (write.base)
        write.bytes = values_[code == opcode::scatter ? operands[updated + 1 + index] : operands[1]].bytes();
    }
    return found;
  }

  /// An op that updates an array can fill that itself, if nothing need be read for it.
  std::optional<array_id> stored_unless_constant(value_id id) {
    return values_[id].reads.empty() ? std::nullopt : std::optional(store(id));
  }

  void read_whole(kernel& reader, array_id id, bool is_aligned = false) const {
    reader.reads.push_back({id, static_cast<double>(out_.arrays[id].bytes()), is_aligned});
  }

  value_list add_whole(instruction_id id, const value_list& operands, const shape& results) {
    const opcode code = synchronous_form(source_.opcode_of(id));
    kernel made{.id = id, .work = arithmetic_of(source_, id).value_or(cost::work{})};
    if (transfer_of(code)) {
      made.kind = kernel_kind::collective;
    } else if (const std::optional<kernel_kind> move = memory_move_of(source_, id)) {
      made.kind = *move;
    } else if (made.work.flops > 0) {
      made.kind = kernel_kind::product;
    }
    made.only_moves = made.kind == kernel_kind::collective ? !has_reducer(code)
                                                           : code == opcode::copy || made.kind >= kernel_kind::to_host;
    for (const value_id operand : operands) {
      const bool is_immediate = values_[operand].reads.empty() && values_[operand].form->rank() == 0;
      // What is made from next to nothing, as a one-hot array is, is made again for each product.
      const bool is_remade =
          is_product(code) && values_[operand].bytes_read() * remade_growth < values_[operand].bytes();
      const value_id taken = is_remade ? values_.add(values_[operand]) : operand;
      if (!is_immediate) read_whole(made, store(taken, is_product(code)), code == opcode::all_reduce);
    }
    return finish(std::move(made), results);
  }

  value_list add_barrier(instruction_id id, const value_list& operands) {
    kernel made{.kind = kernel_kind::barrier, .id = id, .only_moves = true};
    value_list found = operands;
    for (value_id& each : found) {
      const std::optional<array_id> base = stored_unless_constant(each);
      if (!base) continue;
      made.writes.push_back({add_array(values_[each].form, out_.arrays[*base].made_by)});
      set_base(made.writes.back(), base);
      out_.arrays[made.writes.back().array].storage = out_.arrays[*base].storage;
      each = value_of(made.writes.back().array);
    }
    own_->kernels.push_back(std::move(made));
    return found;
  }

  value_list add_call(instruction_id id, const value_list& operands, const shape& results, int depth) {
    const opcode code = source_.opcode_of(id);
    if (is_call(code) && depth < max_inlining_depth && inlined_size(id) <= inlining_room_) {
      const computation_id callee = source_.callees(id)[0];
      inlining_room_ -= std::ssize(source_.instructions(callee));
      value_list found = walk(callee, operands, depth + 1);
      for (int index = 0; code == opcode::fusion && index < found.size(); ++index) store(found[index]);
      return found;
    }
    request(source_.callees(id));
    kernel made{.kind = is_call(code) ? kernel_kind::call : kernel_kind::branches, .id = id};
    for (const value_id operand : operands) read_whole(made, store(operand));
    for (int index = is_call(code) ? 0 : 1; index < made.reads.size(); ++index)
      made.arguments.emplace_back(made.reads[index].array);
    value_list found = finish(std::move(made), results);
    if (!is_call(code)) update_through(own_->kernels.back());
    return found;
  }

  /// A result that some branch passes on or updates is an update of that argument in all of them.
  void update_through(kernel& branches) {
    std::unordered_map<array_id, std::size_t> updated_as;
    for (const bool assigns : {false, true}) {
      auto argument = branches.arguments.begin();
      for (const computation_id id : source_.callees(branches.id)) {
        routine& branch = out_.routines[id];
        std::unordered_map<array_id, array_id> given;
        for (const array_id parameter : branch.parameters) {
          const array_id outside = given[parameter] = **argument++;
          if (const auto leaf = updated_as.find(outside); assigns && leaf != updated_as.end())
            branch.donors[leaf->second] = parameter;
        }
        for (int leaf = 0; !assigns && leaf < branches.writes.size(); ++leaf) {
          const auto first = given.find(first_versions_[branch.results[static_cast<std::size_t>(leaf)]]);
          if (first != given.end() && !branches.writes[leaf].base && updated_as.try_emplace(first->second, leaf).second)
            set_base(branches.writes[leaf], first->second);
        }
      }
    }
  }

  value_list add_loop(instruction_id id, const value_list& operands) {
    routine& body = out_.routines[source_.callees(id).back()];
    kernel made{.kind = kernel_kind::loop, .id = id};
    value_list found = operands;
    for (int index = 0; index < operands.size(); ++index) {
      const auto leaf = static_cast<std::size_t>(index);
      body.donors[leaf] = body.parameters[leaf];
      if (out_.arrays[body.results[leaf]].storage == body.parameters[leaf]) {
        // A compiler moves a broadcast into the loop.
        const bool is_stored = values_[operands[index]].bytes_read() >= values_[operands[index]].bytes();
        made.arguments.push_back(is_stored ? std::optional(store(operands[index])) : std::nullopt);
        for (const array_read& read : values_[operands[index]].reads) read_whole(made, read.array);
        continue;
      }
      const std::optional<array_id> base = made.arguments.emplace_back(stored_unless_constant(operands[index]));
      const value& first = values_[operands[index]];
      made.writes.push_back({add_array(first.form, id), base ? 0 : first.bytes()});
      set_base(made.writes.back(), base);
      found[index] = value_of(made.writes.back().array);
    }
    own_->kernels.push_back(std::move(made));
    return found;
  }

  kernel_program& out_;
  const hlo::module& source_;
  std::vector<demand> demands_;
  std::vector<std::vector<instruction_id>> orders_;
  id_vector<instruction_id, pool_range> leaves_;
  tessera::detail::pool<value_id> pool_;
  id_vector<value_id, value> values_;
  id_vector<array_id, array_id> first_versions_;  // What each array is a chain of updates of.
  hlo::detail::leaf_index tuples_;
  std::unordered_map<std::uint64_t, std::uint32_t> constants_;  // The first array of each.
  id_vector<computation_id, std::int64_t> inlined_sizes_;
  std::int64_t inlining_room_;
  std::vector<computation_id> wanted_;
  routine* own_ = nullptr;
};

}  // namespace kernels_impl

result<kernel_program> kernels_of(const hlo::module& per_device) {
  kernel_program program{.source = per_device,
                         .routines = id_vector<hlo::computation_id, routine>(per_device.computation_count())};
  kernels_impl::builder(program).run();
  TESSERA_TRY_ASSIGN(const std::vector<hlo::io_alias> aliases, aliases_with_donors(per_device));
  routine& entry = program.routines[per_device.entry()];
  for (const hlo::io_alias& alias : aliases)
    entry.donors[static_cast<std::size_t>(alias.result.leaf)] =
        entry.parameters[static_cast<std::size_t>(alias.parameter.leaf)];
  find_host_arrays(program);
  share_buffers(program);
  return program;
}

}  // namespace tessera::report::detail
