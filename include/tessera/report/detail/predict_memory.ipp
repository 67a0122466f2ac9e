#include <algorithm>
#include <numeric>
#include <tuple>

#include <tessera/exec/detail/passes/passes.hpp>
#include <tessera/exec/detail/plan_options.hpp>
#include <tessera/report/detail/array_roles.hpp>
#include <tessera/report/detail/buffers.hpp>
#include <tessera/report/detail/predict_memory.hpp>
#include <tessera/report/detail/traffic.hpp>

namespace tessera::report::detail {
namespace predict_memory_impl {

using hlo::computation_id;

/// It takes memory from the kernel at `first` to just before that at `end`.
struct buffer {
  array_id array{};
  std::size_t first = 0;
  std::size_t end = 0;
  buffer_kind kind = buffer_kind::temporary;
  bool is_donated = false;
};

/// What a routine holds beside what its caller does.
struct profile {
  std::vector<buffer> buffers;
  std::vector<std::int64_t> own;  ///< At each kernel, without what its callees hold.
  std::int64_t peak = 0;
  std::size_t peak_position = 0;
  std::int64_t host_peak = 0;
};

class predictor {
 public:
  explicit predictor(const kernel_program& program)
      : program_(program),
        last_use_(last_uses(program)),
        buffer_of_(program.arrays.size()),
        written_at_(program.arrays.size()),
        profiles_(program.routines.size()) {
    for (const computation_id id : program.order) {
      list_buffers(id);
      add_up(id);
    }
  }

  [[nodiscard]] memory_use use(const source_finder& source_of, bool finds_roles) const {
    memory_use found{.host_bytes = profiles_[program_.source.entry()].host_peak};
    held_buffer constants{.kind = buffer_kind::constant, .role = array_role::other};
    for (const array_id id : program_.arrays.ids())
      constants.bytes += program_.arrays[id].is_constant ? program_.arrays[id].bytes() : 0;
    if (constants.bytes > 0) found.buffers.push_back(constants);

    found.over_time = over_time(constants.bytes);
    found.peak_step = static_cast<std::size_t>(std::ranges::max_element(found.over_time) - found.over_time.begin());
    found.peak_bytes = found.over_time[found.peak_step];

    const auto roles = finds_roles ? roles_of(program_)
                                   : id_vector<array_id, array_role>(program_.arrays.size(), array_role::activation);
    for (std::optional<computation_id> id = program_.source.entry(); id;) {
      const profile& inside = profiles_[*id];
      for (const auto& [array, first, end, kind, is_donated] : inside.buffers) {
        const stored_array& held = program_.arrays[array];
        if (first > inside.peak_position || end <= inside.peak_position || held.bytes() == 0 || held.is_on_host)
          continue;
        const array_role role = kind == buffer_kind::argument ? array_role::argument
                                : kind == buffer_kind::result ? array_role::other
                                                              : roles[array];
        found.buffers.push_back({kind, held.bytes(), source_of(held.made_by), is_donated,
                                 array_shape(held.form->type, held.form->sizes), role});
      }
      if (program_.routines[*id].kernels.empty()) break;
      const kernel& running = program_.routines[*id].kernels[inside.peak_position];
      found.peak_at = source_of(running.id);
      id = fullest_callee(running);
    }
    for (const held_buffer& each : found.buffers) found.by_role[static_cast<std::size_t>(each.role)] += each.bytes;
    std::ranges::stable_sort(found.buffers, {}, [](const held_buffer& each) {
      return std::tuple(-each.bytes, each.source.place.offset, each.kind);
    });
    return found;
  }

 private:
  [[nodiscard]] std::optional<computation_id> fullest_callee(const kernel& caller) const {
    if (!caller.has_callees()) return std::nullopt;
    return std::ranges::max(program_.source.callees(caller.id), {},
                            [&](computation_id id) { return profiles_[id].peak; });
  }

  void list_buffers(computation_id id) {
    const routine& own = program_.routines[id];
    const bool is_entry = id == program_.source.entry();
    std::vector<buffer>& buffers = profiles_[id].buffers;
    const auto add = [&](array_id array, std::size_t first, buffer_kind kind) {
      buffer_of_[array] = buffers.size();
      buffers.push_back({array, first, last_use_[array] + 1, kind});
    };
    for (const array_id parameter : own.parameters) add(parameter, 0, buffer_kind::argument);
    for (std::size_t position = 0; position < own.kernels.size(); ++position) {
      if (own.kernels[position].kind == kernel_kind::barrier) continue;
      for (const array_write& write : own.kernels[position].writes) {
        written_at_[write.array] = position;
        if (!write.over) add(write.array, position, buffer_kind::temporary);
        if (write.over) buffers[buffer_of_[write.array] = buffer_of_[*write.over]].end = last_use_[write.array] + 1;
      }
    }
    for (std::size_t leaf = 0; leaf < own.results.size(); ++leaf) {
      const array_id result = program_.arrays[own.results[leaf]].storage;
      buffer* const donor = own.donors[leaf] ? &buffers[buffer_of_[*own.donors[leaf]]] : nullptr;
      if (donor != nullptr) donor->is_donated = true;
      if (program_.arrays[result].is_constant || buffers[buffer_of_[result]].kind == buffer_kind::argument) continue;
      buffer& held = buffers[buffer_of_[result]];
      if (is_entry) held.kind = buffer_kind::result;
      // It needs memory of its own only while the donor is still read. Without one, a caller has memory for it.
      const std::size_t free_from = donor != nullptr ? donor->end : 0;
      if (donor != nullptr || !is_entry)
        held.end = free_from <= held.first ? held.first : std::max(free_from, written_at_[result] + 1);
    }
    for (buffer& argument : std::span(buffers).first(own.parameters.size())) argument.end = is_entry ? SIZE_MAX : 0;
  }

  void add_up(computation_id id) {
    const std::vector<kernel>& kernels = program_.routines[id].kernels;
    profile& found = profiles_[id];
    const auto held = [&](bool on_host) {
      const std::size_t count = std::max<std::size_t>(kernels.size(), 1);
      std::vector<std::int64_t> bytes(count + 1);
      for (const buffer& each : found.buffers) {
        const stored_array& array = program_.arrays[each.array];
        if (array.is_on_host != on_host || each.first >= each.end) continue;
        bytes[each.first] += array.bytes();
        bytes[std::min(each.end, count)] -= array.bytes();
      }
      bytes.pop_back();
      std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
      return bytes;
    };
    found.own = held(false);
    const std::vector<std::int64_t> on_host = held(true);
    for (std::size_t position = 0; position < found.own.size(); ++position) {
      const std::optional<computation_id> callee = kernels.empty() ? std::nullopt : fullest_callee(kernels[position]);
      const std::int64_t all = found.own[position] + (callee ? profiles_[*callee].peak : 0);
      if (all > found.peak) std::tie(found.peak, found.peak_position) = std::pair(all, position);
      found.host_peak = std::max(found.host_peak, on_host[position] + (callee ? profiles_[*callee].host_peak : 0));
    }
  }

  /// A routine is spelled out at its first call, and is one step at its peak thereafter.
  [[nodiscard]] std::vector<std::int64_t> over_time(std::int64_t constant_bytes) const {
    struct frame {
      computation_id id;
      std::int64_t outside;
      std::size_t next = 0;
    };
    std::vector<std::int64_t> steps;
    id_vector<computation_id, char> is_listed(profiles_.size());
    for (std::vector<frame> open{{program_.source.entry(), constant_bytes}}; !open.empty();) {
      frame& at = open.back();
      if (at.next == profiles_[at.id].own.size()) {
        open.pop_back();
        continue;
      }
      const std::vector<kernel>& kernels = program_.routines[at.id].kernels;
      const std::optional<computation_id> callee = kernels.empty() ? std::nullopt : fullest_callee(kernels[at.next]);
      const std::int64_t bytes = at.outside + profiles_[at.id].own[at.next++];
      if (callee && std::exchange(is_listed[*callee], 1) == 0) {
        open.push_back({*callee, bytes});
      } else {
        steps.push_back(bytes + (callee ? profiles_[*callee].peak : 0));
      }
    }
    return steps;
  }

  const kernel_program& program_;
  id_vector<array_id, std::size_t> last_use_;
  id_vector<array_id, std::size_t> buffer_of_;
  id_vector<array_id, std::size_t> written_at_;
  id_vector<computation_id, profile> profiles_;
};

}  // namespace predict_memory_impl

std::int64_t bytes_on_cpu(const hlo::module& per_device, device_counts counts) {
  const result<exec::plan> plan =
      exec::detail::make_plan(per_device, counts, {.shares_gathered = true, .only_measures = true});
  return plan ? exec::detail::bytes_of_all_devices(*plan) : 0;
}

result<memory_use> predict_memory(const kernel_program& program, const source_finder& source_of, bool finds_roles) {
  std::int64_t all = 0;
  for (const array_id id : program.arrays.ids()) all = capped_sum(all, program.arrays[id].bytes());
  if (all == INT64_MAX) return unsupported("the program's arrays have 2^63 bytes or more on each device");
  return predict_memory_impl::predictor(program).use(source_of, finds_roles);
}

}  // namespace tessera::report::detail
