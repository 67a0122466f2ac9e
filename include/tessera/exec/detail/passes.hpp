// What is done to the steps after lowering.
#pragma once

#include <optional>
#include <span>

#include <tessera/exec/plan.hpp>

namespace tessera::exec::detail {

/// Whether `ref` is all of its buffer, in order and in the type that was written.
[[nodiscard]] inline bool is_whole(const plan& draft, const array_ref& ref) noexcept {
  const buffer& holder = draft[ref.buffer];
  return is_dense(ref) && ref.offset == 0 && ref.type == holder.type && ref.byte_size() == holder.size;
}

/// Drops the steps that no result needs, and joins loops with the loops that read them.
void fuse_loops(plan& draft);

/// The steps as one function of `parameters`, unless one of them is more than an op on those scalars.
[[nodiscard]] std::optional<scalar_function> fuse_scalars(const plan& draft, std::span<const step> steps,
                                                          std::span<const array_ref> parameters,
                                                          std::span<const array_ref> results);

/// Gives each buffer in use its offset in the arena.
result<void> assign_buffers(plan& draft);

}  // namespace tessera::exec::detail
