// Generators of the ops that the partitioner restates: indexing at known indices, and tiles that are not one interval.

#include <algorithm>

#include "sketch.hpp"

namespace tessera::testing {
namespace {

/// Most often one that every sharding divides.
std::int64_t even_size(sketcher& s) {
  std::int64_t devices = 1;
  for (const digit axis : s.mesh_axes()) devices *= axis.size;
  return s.one_in(5) || devices > 12 ? s.between(2, 9) : devices * s.between(1, 2);
}

/// Indices into a dimension of `size`: regular ones, repeats, permutations, and now and then one out of range.
dim_list known_table(sketcher& s, int size, int count) {
  const int kind = s.below(6);
  const int stride = s.one_of({1, 1, 1, 2, 3, -1, -2});
  const int start = stride > 0 ? s.one_of({0, 0, 0, 1, 2}) : size - s.between(1, 2);
  const dim_list blocks = s.permutation(ceil_div(size, 2));
  const dim_list shuffled = s.permutation(size);
  dim_list table;
  for (int at = 0; at < count; ++at) {
    if (kind <= 1) table.push_back(start + (at * stride));
    if (kind == 2) table.push_back(at * size / count);
    if (kind == 3) table.push_back((2 * blocks[(at / 2) % blocks.size()]) + (at % 2));
    if (kind == 4) table.push_back(shuffled[at % size]);
    if (kind == 5) table.push_back(at ^ 1);
  }
  return table;
}

/// One component of the index vectors, of the sizes `batch`.
int known_component(sketcher& s, const extents& batch, int size) {
  const shape all = array_shape(element_type::s32, batch);
  if (s.one_in(6)) return s.parameter(all);
  if (batch.empty() || s.one_in(6)) return s.splat(all, concat(s.between(-1, size / 2)));
  const int along = s.below(batch.size());
  const shape line = array_shape(element_type::s32, {batch[along]});
  int table = s.one_in(2) ? s.add(line, "iota", {}, ", iota_dimension=0")
                          : s.add(line, "constant", {},
                                  concat('{', joined(known_table(s, size, static_cast<int>(batch[along]))), '}'));
  if (s.one_in(4)) table = s.add(line, "reverse", {table}, ", dimensions={0}");
  if (s.one_in(4)) table = s.add(line, s.one_of({"subtract", "divide", "multiply"}), {table, s.splat(line, "2")});
  if (s.one_in(2)) {
    const int is_negative =
        s.add(array_shape(element_type::pred, line.sizes), "compare", {table, s.splat(line, "0")}, ", direction=LT");
    table = s.add(line, "select", {is_negative, s.add(line, "add", {table, s.splat(line, concat(size))}), table});
  }
  return s.add(all, "broadcast", {table}, listed("dimensions", dim_list{along}));
}

/// An op that does not care about the order along `dim`, and keeps it. Others come in between now and then.
int indifferent_op(sketcher& s, int x, int dim) {
  const shape type = s.type_of(x);
  switch (s.below(7)) {
    case 0: return s.add(type, "negate", {x});
    case 1: return s.add(type, "maximum", {x, s.array_like(type)});
    case 2:
      return s.add(type, "add",
                   {x, s.add(type, "broadcast", {s.parameter(array_shape(type.type, {type[dim]}))},
                             listed("dimensions", dim_list{dim}))});
    case 3: return s.tamed(s.add(type, "add", {x, s.add(type, "iota", {}, concat(", iota_dimension=", dim))}));
    case 4: return s.add(type, "reverse", {x}, listed("dimensions", dim_list{s.below(2)}));
    default: {
      const int weight = s.parameter(array_shape(type.type, {type[1 - dim], type[1 - dim]}));
      const std::vector<int> operands = dim == 0 ? std::vector{x, weight} : std::vector{weight, x};
      return s.tamed(s.add(type, "dot", operands, ", lhs_contracting_dims={1}, rhs_contracting_dims={0}"));
    }
  }
}

int indifferent_ops(sketcher& s, int x, int dim) {
  for (int count = s.between(0, 3); count > 0; --count) x = indifferent_op(s, x, dim);
  return x;
}

}  // namespace

void known_indexing(sketcher& s) {
  shape operand = array_shape(element_type::f32);
  for (int rank = s.between(1, 3); rank > 0; --rank)
    operand.sizes.push_back(rank == 3 ? s.between(1, 3) : even_size(s));
  extents batch;
  for (int rank = s.between(0, 2); rank > 0; --rank) {
    const std::int64_t size = operand[s.below(operand.rank())];
    batch.push_back(
        s.one_of<std::int64_t>({size, size, size, 2 * size, ceil_div(size, 2), std::max<std::int64_t>(size - 2, 1)}));
  }
  dim_list indexed;
  dim_list collapsed;
  extents window = operand.sizes;
  std::vector<int> index_columns;
  extents column = batch;
  column.push_back(1);
  for (const int dim : s.permutation(operand.rank())) {
    if (!indexed.empty() && s.one_in(3)) continue;
    indexed.push_back(dim);
    window[dim] = batch.empty() || s.one_in(6) ? s.between(1, operand[dim]) : 1;
    if (window[dim] == 1 && !s.one_in(4)) collapsed.push_back(dim);
    index_columns.push_back(s.add(array_shape(element_type::s32, column), "reshape",
                                  {known_component(s, batch, static_cast<int>(operand[dim]))}));
  }
  std::ranges::sort(collapsed);
  column.back() = indexed.size();
  const int indices = s.add(array_shape(element_type::s32, column), "concatenate", index_columns,
                            listed("dimensions", dim_list{batch.size()}));

  shape slices = array_shape(operand.type, batch);
  dim_list window_dims;
  for (int dim = 0; dim < operand.rank(); ++dim) {
    if (collapsed.contains(dim)) continue;
    window_dims.push_back(s.between(window_dims.empty() ? 0 : window_dims.back() + 1, slices.rank()));
    slices.sizes.insert_at(window_dims.back(), window[dim]);
  }
  const text vector_dim = concat(", index_vector_dim=", batch.size());
  const int array = s.one_in(6) ? s.splat(operand, "0") : s.array_like(operand);
  if (s.one_in(2)) {
    s.add(slices, "gather", {array, indices},
          concat(listed("offset_dims", window_dims), listed("collapsed_slice_dims", collapsed),
                 listed("start_index_map", indexed), vector_dim, listed("slice_sizes", window)));
    return;
  }
  // Which of two updates of one element wins is not defined.
  const std::string reducer = batch.empty() && s.one_in(2)
                                  ? s.computation("{\n  old = f32[] parameter(0)\n  ROOT new = f32[] parameter(1)\n}\n")
                                  : s.reducer(s.one_of({"add", "maximum"}), operand.type);
  s.tamed(s.add(operand, "scatter", {array, indices, s.array_like(slices)},
                concat(listed("update_window_dims", window_dims), listed("inserted_window_dims", collapsed),
                       listed("scatter_dims_to_operand_dims", indexed), vector_dim, ", to_apply=", reducer)));
}

void flattened_stretch(sketcher& s) {
  const shape several = array_shape(element_type::f32, {s.one_of({2, 4, 6}), even_size(s), s.between(2, 4)});
  const shape flat = array_shape(several.type, {several[0] * several[1], several[2]});
  const int last = indifferent_ops(s, s.add(flat, "reshape", {s.array_like(several)}), 0);
  if (!s.one_in(3)) s.add(several, "reshape", {last});
  if (s.one_in(3)) {
    const int other = s.add(flat, "reshape", {s.parameter(several)});
    s.tamed(s.add(array_shape(flat.type, {flat[1], flat[1]}), "dot", {last, other},
                  ", lhs_contracting_dims={0}, rhs_contracting_dims={0}"));
  }
}

void joined_stretch(sketcher& s) {
  const std::int64_t row_count = s.between(6, 16);
  extents bounds{0};
  for (int parts = s.between(2, 3); parts > 0; --parts) bounds.push_back(bounds.back() + even_size(s));
  const shape whole = array_shape(element_type::f32, {row_count, bounds.back()});
  const auto part_type = [&](int part) {
    return array_shape(whole.type, {row_count, bounds[part + 1] - bounds[part]});
  };
  const auto product = [&](const shape& type, int a, int b) {
    return s.tamed(s.add(type, "dot", {a, b}, ", lhs_contracting_dims={1}, rhs_contracting_dims={0}"));
  };

  std::vector<int> parts;
  if (s.one_in(3)) {
    for (int part = 0; part + 1 < bounds.size(); ++part) parts.push_back(s.parameter(part_type(part)));
  } else {
    const int input = s.parameter(array_shape(whole.type, {row_count, 2}));
    const int fused = indifferent_ops(s, product(whole, input, s.parameter(array_shape(whole.type, {2, whole[1]}))), 1);
    for (int part = 0; part + 1 < bounds.size(); ++part)
      parts.push_back(s.add(part_type(part), "slice", {fused},
                            concat(", slice={[0:", row_count, "], [", bounds[part], ':', bounds[part + 1], "]}")));
    for (int& part : parts) part = s.add(s.type_of(part), "abs", {part});
  }
  int all = 0;
  if (s.one_in(2)) {
    all = s.add(whole, "concatenate", parts, ", dimensions={1}");
  } else {
    for (int part = 0; part + 1 < bounds.size(); ++part) {
      const int padded = s.add(whole, "pad", {parts[part], s.scalar(whole.type, "1")},
                               concat(", padding=0_0x", bounds[part], '_', whole[1] - bounds[part + 1]));
      all = part == 0 ? padded : s.add(whole, "add", {all, padded});
    }
  }
  const int last = indifferent_ops(s, all, 1);
  product(array_shape(whole.type, {row_count, 2}), last, s.parameter(array_shape(whole.type, {whole[1], 2})));
}

void microbatch_loop(sketcher& s) {
  const std::int64_t length = even_size(s);
  const int trips = s.between(2, 4);
  const shape batch = array_shape(element_type::f32, {length * trips, 3});
  const shape piece = array_shape(batch.type, {length, 3});
  const shape sum = array_shape(batch.type, {3, 3});
  const shape state = tuple_shape({array_shape(element_type::s32), sum, batch});
  const text opening = concat("{\n  t = ", state, " parameter(0)\n  i = s32[] get-tuple-element(t), index=0\n");
  const std::string condition = s.computation(concat(opening, "  n = s32[] constant(", trips + s.below(2),
                                                     ")\n  ROOT less = pred[] compare(i, n), direction=LT\n}\n"));
  const std::string body = s.computation(concat(
      opening, "  total = ", sum, " get-tuple-element(t), index=1\n  x = ", batch, " get-tuple-element(t), index=2\n",
      "  zero = s32[] constant(0)\n  one = s32[] constant(1)\n  step = s32[] constant(", length - (s.one_in(4) ? 1 : 0),
      ")\n", "  start = s32[] multiply(i, step)\n  some = ", piece,
      " dynamic-slice(x, start, zero), dynamic_slice_sizes={", length, ",3}\n", "  g = ", sum,
      " dot(some, some), lhs_contracting_dims={0}, rhs_contracting_dims={0}\n",
      "  by = f32[] constant(2)\n  scale = ", sum, " broadcast(by), dimensions={}\n  scaled = ", sum, ' ',
      s.one_of({"multiply", "divide", "maximum"}), "(g, scale)\n", "  more = ", sum,
      " add(total, scaled)\n  j = s32[] add(i, one)\n  ROOT next = ", state, " tuple(j, more, x)\n}\n"));
  const int first = s.add(state, "tuple", {s.scalar(element_type::s32, "0"), s.array_like(sum), s.array_like(batch)});
  const int loop = s.add(state, "while", {first}, concat(", condition=", condition, ", body=", body));
  s.tamed(s.add(sum, "get-tuple-element", {loop}, ", index=1"));
}

}  // namespace tessera::testing
