#include <algorithm>

#include <tessera/report/detail/array_flow.hpp>
#include <tessera/report/detail/array_roles.hpp>

namespace tessera::report::detail {

id_vector<array_id, array_role> roles_of(const kernel_program& program) {
  using enum array_flow::direction;
  const array_flow flow(program);
  const auto moves = [](const kernel& each) { return each.only_moves; };
  const auto computes = [](const kernel& each) { return !each.only_moves; };
  const auto is_product = [](const kernel& each) { return each.kind == kernel_kind::product; };
  const auto is_light = [](const kernel& each) { return each.kind != kernel_kind::product; };

  const auto from_argument = flow.reach(program.entry().parameters, forwards, moves);
  const auto is_computed = flow.reach(flow.ends_of(forwards, computes), forwards, moves);
  const auto feeds_product = flow.reach(flow.ends_of(backwards, is_product), backwards, is_light);
  const auto updates_argument = [&](const kernel& each) {
    return !each.only_moves && each.kind == kernel_kind::stream && !each.writes.empty() &&
           feeds_product[each.writes[0].array] == 0 && std::ranges::any_of(each.reads, [&](const array_read& read) {
             return read.is_aligned && from_argument[read.array] != 0 && is_computed[read.array] == 0;
           });
  };
  const auto feeds_update = flow.reach(flow.ends_of(backwards, updates_argument), backwards, is_light);
  const bool has_products = !flow.ends_of(forwards, is_product).empty();

  id_vector<array_id, array_role> roles(program.arrays.size(), array_role::activation);
  for (const array_id id : program.arrays.ids()) {
    if (from_argument[id] != 0 && is_computed[id] == 0) {
      roles[id] = array_role::copy;
    } else if (has_products && feeds_update[id] != 0 && feeds_product[id] == 0) {
      roles[id] = array_role::gradient;
    }
  }
  return roles;
}

}  // namespace tessera::report::detail
