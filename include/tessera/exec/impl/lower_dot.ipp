// Any dot as a batch of matrix products. An operand is copied only if its strides cannot spell a matrix.
#include <algorithm>
#include <numeric>
#include <utility>

#include <tessera/exec/detail/lowering.hpp>

namespace tessera::exec::detail::products {

/// Whether the last two dimensions lie by rows or by columns, as BLAS wants them.
inline bool is_matrix(const array_ref& ref) {
  const int rows = ref.rank() - 2;
  const auto lies_along = [&](int minor, int major) {
    return (ref.sizes[minor] == 1 || ref.strides[minor] == 1) &&
           (ref.sizes[major] == 1 || ref.strides[major] >= ref.sizes[minor]);
  };
  return !ref.shift && (lies_along(rows, rows + 1) || lies_along(rows + 1, rows));
}

inline array_ref with_last_two_swapped(array_ref ref) {
  std::swap(ref.sizes[ref.rank() - 2], ref.sizes.back());
  std::swap(ref.strides[ref.rank() - 2], ref.strides.back());
  return ref;
}

struct operand_dims {
  dim_list batch;
  dim_list contracting;
  dim_list free;
};

inline operand_dims dims_of(const array_ref& operand, const dim_list& batch, const dim_list& contracting,
                            const dim_list& contraction_order) {
  operand_dims dims{batch};
  for (const int index : contraction_order) dims.contracting.push_back(contracting[index]);
  for (int dim = 0; dim < operand.rank(); ++dim) {
    if (!batch.contains(dim) && !contracting.contains(dim)) dims.free.push_back(dim);
  }
  return dims;
}

/// The operand as [batch..., free, contracting].
inline array_ref as_matrices(plan_builder& out, const array_ref& operand, const operand_dims& dims, element_type type) {
  // If a copy is needed, it keeps the operand's innermost dimension innermost.
  const bool by_columns =
      std::ranges::any_of(dims.free, [&](int dim) { return operand.sizes[dim] > 1 && operand.strides[dim] == 1; });
  dim_list order = dims.batch;
  extents sizes;
  for (const int dim : dims.batch) sizes.push_back(operand.sizes[dim]);
  for (const dim_list* group :
       {by_columns ? &dims.contracting : &dims.free, by_columns ? &dims.free : &dims.contracting}) {
    order.append(*group);
    sizes.push_back(1);
    for (const int dim : *group) sizes.back() *= operand.sizes[dim];
  }
  const array_ref ordered = out.convert(transposed(operand, order), type);
  std::optional<array_ref> matrices = reshaped(ordered, sizes);
  if (!matrices || !is_matrix(*matrices)) matrices = reshaped(out.copy(ordered), sizes);
  return by_columns ? with_last_two_swapped(*matrices) : *matrices;
}

}  // namespace tessera::exec::detail::products

namespace tessera::exec::detail {

result<leaf_refs> lower_dot(plan_builder& out, const instruction& in) {
  const auto& dot = in.operation.as<dot_op>();
  const array_ref& lhs = in.operands[0];
  const array_ref& rhs = in.operands[1];
  const shape& wanted = in.result_shape;
  if (lhs.element_count() == 0 || rhs.element_count() == 0) {
    return leaf_refs{broadcast(out.convert(out.filled(element_type::u32, {}, 0), wanted.type), wanted.sizes)};
  }

  // The contracting dimensions may come in any order, so they take the one in which the larger operand has them.
  const bool lhs_leads = lhs.element_count() >= rhs.element_count();
  dim_list order(dot.lhs_contracting_dims.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::ranges::greater(), [&](int index) {
    return lhs_leads ? lhs.strides[dot.lhs_contracting_dims[index]] : rhs.strides[dot.rhs_contracting_dims[index]];
  });

  const element_type type = product_type(lhs.type, rhs.type, wanted.type);
  const array_ref a = products::as_matrices(
      out, lhs, products::dims_of(lhs, dot.lhs_batch_dims, dot.lhs_contracting_dims, order), type);
  const array_ref b = products::with_last_two_swapped(products::as_matrices(
      out, rhs, products::dims_of(rhs, dot.rhs_batch_dims, dot.rhs_contracting_dims, order), type));
  extents sizes = a.sizes;
  sizes.back() = b.sizes.back();
  const array_ref c = out.allocate(type, sizes);

  dim_list batch(a.rank() - 2, 0);
  std::iota(batch.begin(), batch.end(), 0);
  out.emit(kernel{dot_op{batch, {a.rank() - 1}, batch, {a.rank() - 2}}}, {a, b}, {c});
  return leaf_refs{out.convert(*reshaped(c, wanted.sizes), wanted.type)};
}

}  // namespace tessera::exec::detail
