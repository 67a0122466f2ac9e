#include <utility>

#include <tessera/report/detail/buffers.hpp>

namespace tessera::report::detail {
namespace buffers_impl {

class buffer_sharer {
 public:
  explicit buffer_sharer(kernel_program& program)
      : program_(program), last_use_(last_uses(program)), facts_(program.arrays.size()) {}

  void share_in(routine& own) {
    for (const array_id id : own.parameters) facts_[id].use = may::nothing;
    for (std::size_t leaf = 0; leaf < own.results.size(); ++leaf) {
      if (!own.donors[leaf]) continue;
      facts_[*own.donors[leaf]].use = may::update;
      facts_[storage_of(own.results[leaf])].donor = own.donors[leaf];
    }
    for (std::size_t position = 0; position < own.kernels.size(); ++position) {
      if (own.kernels[position].kind != kernel_kind::barrier) share_at(own.kernels[position], position);
    }
  }

 private:
  /// What may write over an array. A donor is kept for its result, so it lends its memory to nothing else.
  enum class may : std::uint8_t { anything, update, nothing };

  struct array_facts {
    may use = may::anything;
    std::optional<array_id> donor;
    const kernel* read_out_of_order_by = nullptr;
  };

  [[nodiscard]] array_id storage_of(array_id id) const { return program_.arrays[id].storage; }

  void share_at(kernel& writer, std::size_t position) {
    for (const array_read& read : writer.reads) {
      if (!read.is_aligned) facts_[storage_of(read.array)].read_out_of_order_by = &writer;
    }
    for (array_write& write : writer.writes) {
      const stored_array& made = program_.arrays[write.array];
      const auto take = [&](array_id given, may needed, bool may_be_read) {
        const array_id old = storage_of(given);
        const stored_array& before = program_.arrays[old];
        if (write.over || facts_[old].use > needed || last_use_[old] > position || before.is_constant ||
            before.bytes() != made.bytes() || before.is_on_host != made.is_on_host ||
            (!may_be_read && facts_[old].read_out_of_order_by == &writer))
          return;
        write.over = old;
        facts_[write.array].use = std::exchange(facts_[old].use, may::nothing);
      };
      if (write.base) take(*write.base, may::update, writer.kind != kernel_kind::loop);
      if (const std::optional<array_id> donor = facts_[write.array].donor) take(*donor, may::update, false);
      if (write.base && !write.over) write.bytes += 2 * static_cast<double>(made.bytes());
      if (writer.writes.size() > 1) continue;
      for (const array_read& read : writer.reads) take(read.array, may::anything, false);
    }
  }

  kernel_program& program_;
  id_vector<array_id, std::size_t> last_use_;
  id_vector<array_id, array_facts> facts_;
};

/// Each result of the program has memory of its own, unless that is its donor's.
inline void copy_shared_results(kernel_program& program) {
  routine& entry = program.routines[program.source.entry()];
  id_vector<array_id, char> is_taken(program.arrays.size());
  for (const array_id id : entry.parameters) is_taken[id] = 1;
  for (std::size_t leaf = 0; leaf < entry.results.size(); ++leaf) {
    const array_id shared = program.arrays[entry.results[leaf]].storage;
    stored_array copy = program.arrays[shared];
    if ((std::exchange(is_taken[shared], 1) == 0 && !copy.is_constant) || entry.donors[leaf] == shared) continue;
    copy.storage = program.arrays.next_id();
    copy.is_constant = false;
    const auto bytes = static_cast<double>(copy.bytes());
    entry.kernels.push_back({.id = copy.made_by,
                             .only_moves = true,
                             .reads = {{entry.results[leaf], bytes, true}},
                             .writes = {{copy.storage, bytes}}});
    entry.results[leaf] = program.arrays.add(copy);
  }
}

}  // namespace buffers_impl

id_vector<array_id, std::size_t> last_uses(const kernel_program& program) {
  id_vector<array_id, std::size_t> last_use(program.arrays.size());
  for (const hlo::computation_id id : program.order) {
    const routine& own = program.routines[id];
    std::size_t position = 0;
    const auto use = [&](array_id used) { last_use[program.arrays[used].storage] = position; };
    for (; position < own.kernels.size(); ++position) {
      for (const array_read& read : own.kernels[position].reads) use(read.array);
      for (const array_write& write : own.kernels[position].writes) {
        use(write.array);
        if (write.base) use(*write.base);
      }
    }
    for (const array_id result : own.results) use(result);
  }
  return last_use;
}

void share_buffers(kernel_program& program) {
  // An array comes after the one that it renames, so one sweep resolves chains of names.
  for (const array_id id : program.arrays.ids())
    program.arrays[id].storage = program.arrays[program.arrays[id].storage].storage;
  buffers_impl::copy_shared_results(program);
  buffers_impl::buffer_sharer sharer(program);
  for (const hlo::computation_id id : program.order) sharer.share_in(program.routines[id]);
}

}  // namespace tessera::report::detail
