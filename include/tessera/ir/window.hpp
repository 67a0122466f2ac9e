// What slices, pads, windows and convolutions say about each dimension.
#pragma once

#include <cstdint>

#include <tessera/support/extents.hpp>

namespace tessera {

struct slice_dim {
  std::int64_t start = 0;
  std::int64_t limit = 0;
  std::int64_t stride = 1;
};

/// Negative edge padding removes elements.
struct padding_dim {
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t interior = 0;
};

struct window_dim {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding_low = 0;
  std::int64_t padding_high = 0;
  std::int64_t base_dilation = 1;    ///< `lhs_dilate` in HLO text.
  std::int64_t window_dilation = 1;  ///< `rhs_dilate`.
  bool reversed = false;
};

/// Which dimension plays which part, as in `b01f_01io->b01f`.
struct convolution_dims {
  int input_batch = 0;
  int input_feature = 0;
  dim_list input_spatial;
  int kernel_input_feature = 0;
  int kernel_output_feature = 0;
  dim_list kernel_spatial;
  int output_batch = 0;
  int output_feature = 0;
  dim_list output_spatial;
};

}  // namespace tessera
