#include <algorithm>
#include <numeric>

#include <tessera/exec/detail/passes/passes.hpp>
#include <tessera/exec/detail/plan_options.hpp>
#include <tessera/report/detail/predict_memory.hpp>
#include <tessera/runtime/donation.hpp>

namespace tessera::report::detail {
namespace predict_memory_impl {

/// A buffer takes memory from step `first` to just before step `end`.
struct lifetime {
  std::size_t first = 0;
  std::size_t end = 0;
  buffer_kind kind = buffer_kind::temporary;
  std::optional<hlo::instruction_id> made_for;
  bool is_donated = false;
};

inline std::vector<lifetime> lifetimes(const hlo::module& program, const exec::plan& plan,
                                       std::span<const hlo::io_alias> aliases, std::size_t step_count) {
  const std::vector<std::size_t> last_use = exec::detail::last_uses(plan);
  std::vector<lifetime> lives(plan.buffers.size());
  for (std::size_t position = 0; position < plan.steps.size(); ++position) {
    const exec::step& next = plan.steps[position];
    for (const exec::array_ref& output : next.outputs) {
      const std::size_t id = hlo::index_of(output.buffer);
      if (plan.buffers[id].role != exec::buffer_role::temporary || lives[id].end != 0) continue;
      lives[id] = {position, std::min(last_use[id] + 1, step_count), buffer_kind::temporary, next.origin.instruction};
      if (!exec::detail::works_by_element(next)) continue;
      for (const exec::array_ref& input : next.inputs) {
        const exec::buffer& read = plan[input.buffer];
        const bool is_overwritten = read.role == exec::buffer_role::temporary && input.buffer != output.buffer &&
                                    read.offset == plan.buffers[id].offset && plan.buffers[id].size > 0;
        if (is_overwritten) lives[hlo::index_of(input.buffer)].end = position;
      }
    }
  }
  for (const exec::array_ref& result : plan.results) lives[hlo::index_of(result.buffer)].kind = buffer_kind::result;
  auto argument = plan.parameters.begin();
  for (const hlo::instruction_id id : program.parameters(program.entry())) {
    for (int left = leaf_count(program.shape_of(id)); left > 0; --left) {
      lives[hlo::index_of(argument++->buffer)] = {0, step_count, buffer_kind::argument, id};
    }
  }
  for (const hlo::io_alias& alias : aliases) {
    const exec::buffer_id old_value = plan.parameters[static_cast<std::size_t>(alias.parameter.leaf)].buffer;
    const exec::buffer_id new_value = plan.results[static_cast<std::size_t>(alias.result.leaf)].buffer;
    const std::size_t donor = hlo::index_of(old_value);
    lifetime& successor = lives[hlo::index_of(new_value)];
    lives[donor].is_donated = true;
    if (successor.kind != buffer_kind::result || successor.end == 0) continue;
    // While the argument is still read, the result needs memory of its own.
    const bool in_place = last_use[donor] == successor.first &&
                          exec::detail::may_write_over(plan, plan.steps[successor.first], old_value, new_value);
    successor.end = std::clamp(last_use[donor] + (in_place ? 0 : 1), successor.first, successor.end);
  }
  return lives;
}

}  // namespace predict_memory_impl

result<std::int64_t> bytes_on_cpu(const hlo::module& per_device, device_counts counts) {
  TESSERA_TRY_ASSIGN(const exec::plan plan,
                     exec::detail::make_plan(per_device, counts, {.shares_gathered = true, .only_measures = true}));
  return exec::detail::bytes_of_all_devices(plan);
}

result<memory_use> predict_memory(const hlo::module& per_device, device_counts counts, const source_finder& source_of) {
  TESSERA_TRY_ASSIGN(const std::vector<hlo::io_alias> aliases, aliases_with_donors(per_device));
  TESSERA_TRY_ASSIGN(const exec::plan plan, exec::detail::make_plan(per_device, counts, {.only_measures = true}));
  const std::size_t step_count = std::max<std::size_t>(plan.steps.size(), 1);
  const std::vector<predict_memory_impl::lifetime> lives =
      predict_memory_impl::lifetimes(per_device, plan, aliases, step_count);

  // The plan has put all of these into one arena, so no sum overflows.
  memory_use use{.over_time = std::vector<std::int64_t>(step_count + 1)};
  use.over_time[0] = std::ssize(plan.constants);
  for (std::size_t id = 0; id < lives.size(); ++id) {
    if (lives[id].first >= lives[id].end) continue;
    use.over_time[lives[id].first] += plan.buffers[id].size;
    use.over_time[lives[id].end] -= plan.buffers[id].size;
  }
  use.over_time.pop_back();
  std::partial_sum(use.over_time.begin(), use.over_time.end(), use.over_time.begin());
  use.peak_step = static_cast<std::size_t>(std::ranges::max_element(use.over_time) - use.over_time.begin());
  use.peak_bytes = use.over_time[use.peak_step];
  if (!plan.steps.empty()) use.peak_at = source_of(plan.steps[use.peak_step].origin.instruction);

  if (!plan.constants.empty()) use.buffers.push_back({buffer_kind::constant, std::ssize(plan.constants)});
  for (std::size_t id = 0; id < lives.size(); ++id) {
    const auto& [first, end, kind, made_for, is_donated] = lives[id];
    if (first > use.peak_step || end <= use.peak_step || plan.buffers[id].size == 0) continue;
    use.buffers.push_back({kind, plan.buffers[id].size, source_of(made_for), is_donated});
  }
  std::ranges::sort(use.buffers, {}, [](const held_buffer& each) {
    return std::tuple(-each.bytes, each.source.place.offset, each.kind);
  });
  return use;
}

}  // namespace tessera::report::detail
