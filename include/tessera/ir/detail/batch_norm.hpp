// Batch normalization as elementwise ops and sums, for whoever can write those.
//
// `Arrays` works on values of two shapes, that of the input and one number for each feature. It has
//   apply(code, a), apply(code, a, b)   an elementwise op
//   per_feature(number)                 a constant
//   spread(features)                    a broadcast to the input's shape
//   total(array)                        the sum for each feature
#pragma once

#include <span>
#include <vector>

#include <tessera/ir/op.hpp>

namespace tessera::detail {

/// The results of any of the three ops. `count` is the number of elements that share a feature.
template <class Arrays, class Value>
std::vector<Value> expand_batch_norm(Arrays& arrays, const op& operation, std::span<const Value> operands,
                                     double count) {
  using enum opcode;
  const auto each = [&](opcode code, const Value& array, const Value& features) {
    return arrays.apply(code, array, arrays.spread(features));
  };
  const auto averaged = [&](const Value& sum) { return arrays.apply(divide, sum, arrays.per_feature(count)); };
  const auto inverse_deviation = [&](const Value& variance) {
    const auto epsilon = static_cast<double>(operation.as<batch_norm_op>().epsilon);
    return arrays.apply(rsqrt, arrays.apply(add, variance, arrays.per_feature(epsilon)));
  };
  const Value& input = operands[0];
  const Value& scale = operands[1];

  if (operation.code() == batch_norm_grad) {
    const Value& gradient = operands[4];
    const Value inverse = inverse_deviation(operands[3]);
    const Value normal = each(multiply, each(subtract, input, operands[2]), inverse);
    const Value of_scale = arrays.total(arrays.apply(multiply, gradient, normal));
    const Value of_offset = arrays.total(gradient);
    const Value centered = each(subtract, gradient, averaged(of_offset));
    const Value projected = arrays.apply(subtract, centered, each(multiply, normal, averaged(of_scale)));
    return {each(multiply, projected, arrays.apply(multiply, scale, inverse)), of_scale, of_offset};
  }

  // The variance is taken around the mean, since the mean of the squares less the square of the mean cancels.
  const bool trains = operation.code() == batch_norm_training;
  const Value mean = trains ? averaged(arrays.total(input)) : operands[3];
  const Value centered = each(subtract, input, mean);
  const Value variance = trains ? averaged(arrays.total(arrays.apply(multiply, centered, centered))) : operands[4];
  const Value factor = arrays.apply(multiply, scale, inverse_deviation(variance));
  const Value output = each(add, each(multiply, centered, factor), operands[2]);
  if (!trains) return {output};
  return {output, mean, variance};
}

}  // namespace tessera::detail
