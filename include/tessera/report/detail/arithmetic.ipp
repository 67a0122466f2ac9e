#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include <tessera/exec/detail/lower/lowering.hpp>
#include <tessera/hlo/detail/flops.hpp>
#include <tessera/hlo/detail/text/json.hpp>
#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/hlo/rotate.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/report/detail/arithmetic.hpp>
#include <tessera/report/detail/host_memory.hpp>

namespace tessera::report::detail {
namespace arithmetic_impl {

using hlo::instruction_id;

struct attention {
  double rows = 0;  ///< Batch times heads.
  double queries = 0;
  double keys = 0;
  double key_size = 0;
  double value_size = 0;
  double kept = 1;  ///< The share of the scores that is computed.

  /// `window` is how many keys a query sees, or 0 for all.
  void mask(bool is_causal, double window) {
    const double seen = window > 0 ? std::min(window / std::max(keys, 1.0), 1.0) : 1;
    // The queries are the last of the sequence, so a short run of them sees nearly all keys.
    const double early = std::clamp(seen - 1 + (queries / std::max(keys, 1.0)), 0.0, seen);
    kept = is_causal ? seen - (early * early * keys / std::max(queries, 1.0) / 2) : seen;
  }

  /// Of so many products with the size of a key, and with that of a value.
  [[nodiscard]] double flops(int by_key, int by_value) const {
    return 2 * rows * queries * keys * kept * ((by_key * key_size) + (by_value * value_size));
  }
  [[nodiscard]] double flops(bool is_backward) const { return is_backward ? flops(3, 2) : flops(1, 1); }
};

/// The first number in the text.
inline std::optional<double> number_in(std::string_view spelled) {
  spelled.remove_prefix(std::min(spelled.find_first_of("-0123456789"), spelled.size()));
  std::int64_t number = 0;
  if (std::from_chars(spelled.data(), spelled.data() + spelled.size(), number).ec != std::errc()) return std::nullopt;
  return static_cast<double>(number);
}

class call_reader {
 public:
  call_reader(const hlo::module& program, instruction_id id)
      : program_(program),
        id_(id),
        config_(hlo::unquote(hlo::find_attribute(program.raw_attributes(id), "backend_config").value_or(""))) {
    for (const instruction_id operand : program.operands(id)) {
      const shape& given = program.shape_of(operand);
      if (given.is_array() && is_floating(given.type)) floats_.push_back(&given);
    }
  }

  [[nodiscard]] std::optional<cost::work> work(std::string_view target) const {
    std::optional<double> flops;
    double bytes = 0;
    bool is_attention = true;
    if (target.starts_with("__cudnn$fmha")) {
      flops = cudnn_attention(target.find("Backward") != std::string_view::npos);
    } else if (target == "CustomSPMDPartitioning") {
      flops = anonymous_attention();
    } else if (target.starts_with("te_fused_attn")) {
      flops = engine_attention(target.find("backward") != std::string_view::npos);
    } else if (target.starts_with("__cublas$")) {
      flops = gemm();
      is_attention = false;
    } else if (target == "tpu_custom_call") {
      flops = number_in(json({"custom_call_config", "cost_estimate", "flops"}));
      bytes = number_in(json({"custom_call_config", "cost_estimate", "bytes_accessed"})).value_or(0);
      is_attention = !flops;
      if (!flops) flops = splash_attention();
    }
    if (!flops || !std::isfinite(*flops) || *flops < 0 || bytes < 0) return std::nullopt;
    return cost::work{*flops, name_of(floats_.empty() ? element_type::f32 : floats_[0]->type), bytes,
                      is_attention && !floats_.empty() && floats_[0]->rank() > 0 ? floats_[0]->sizes.back() : 0};
  }

 private:
  /// Empty if there is no such value.
  [[nodiscard]] std::string_view json(std::initializer_list<std::string_view> path) const {
    const auto found = hlo::detail::find_in_json(config_, path);
    return found ? found->value_or("") : "";
  }

  /// Of an MLIR dictionary, as in `{attn_heads = 32 : i64}`.
  [[nodiscard]] std::optional<double> field(std::string_view name) const {
    for (const char before : {'{', ' '}) {
      const std::size_t at = config_.find(concat(before, name, " = ").view());
      if (at != std::string::npos) return number_in(std::string_view(config_).substr(at + name.size() + 1));
    }
    return std::nullopt;
  }

  [[nodiscard]] double size(std::size_t array, int dim) const {
    const shape& given = *floats_[array];
    return static_cast<double>(given[dim < 0 ? given.rank() + dim : dim]);
  }

  [[nodiscard]] bool starts_with_qkv(int least_rank) const {
    return floats_.size() >= 3 && std::ranges::all_of(std::span(floats_).first(3), [&](const shape* each) {
             return each->rank() >= least_rank && each->element_count() > 0;
           });
  }

  /// Of q, k and v that have the batch first, and then the sequence and the heads in either order.
  [[nodiscard]] attention attention_along(int sequence) const {
    return {size(0, 0) * size(0, 3 - sequence), size(0, sequence), size(1, sequence), size(0, -1), size(2, -1)};
  }

  // The config has the sizes of the whole arrays if the call was split by a rule, so it only tells which dimension is
  // the sequence.
  [[nodiscard]] std::optional<double> cudnn_attention(bool is_backward) const {
    constexpr std::string_view own = "cudnn_fmha_backend_config";
    if (!starts_with_qkv(4)) return std::nullopt;
    const std::string_view batches =
        json({own, is_backward ? "bmm1_grad_gemm2_dot_dimension_numbers" : "bmm1_dot_dimension_numbers",
              "rhs_batch_dimensions"});
    const int sequence = batches.find('1') == std::string_view::npos ? 1 : 2;
    attention made = attention_along(sequence);
    made.mask(json({own, "mask_type"}).find("CAUSAL") != std::string_view::npos,
              number_in(json({own, "sliding_window_length"})).value_or(0));
    return made.flops(is_backward);
  }

  // JAX hides its cuDNN attention behind callbacks, so only the operands tell: q, k, v and seven that may be empty, and
  // in the backward pass the statistics [batch, heads, queries], the result and its gradient.
  [[nodiscard]] std::optional<double> anonymous_attention() const {
    const auto operands = program_.operands(id_);
    const bool is_backward = operands.size() == 13;
    const std::vector<const shape*> results = leaves(program_.shape_of(id_));
    if ((operands.size() != 10 && !is_backward) || !starts_with_qkv(4) || results.empty() || results[0]->rank() != 4 ||
        size(0, 0) != size(1, 0) || size(0, -1) != size(1, -1))
      return std::nullopt;
    const shape& statistics = is_backward ? program_.shape_of(operands[10]) : *results.back();
    const int sequence = statistics.rank() == 3 && statistics[2] != (*floats_[0])[1] ? 2 : 1;
    return attention_along(sequence).flops(is_backward);
  }

  // Transformer Engine may pack its operands, and its callbacks give each device a config of its own.
  [[nodiscard]] std::optional<double> engine_attention(bool is_backward) const {
    constexpr double first_causal_mask = 2;
    const auto needed = [&](std::string_view name) { return field(name).value_or(std::nan("")); };
    const double key_size = field("qk_head_dim").value_or(needed("head_dim"));
    attention made{needed("input_batch") * needed("attn_heads"), needed("q_max_seqlen"), needed("kv_max_seqlen"),
                   key_size, field("v_head_dim").value_or(key_size)};
    made.mask(needed("mask_type") >= first_causal_mask, field("window_size_left").value_or(-1) + 1);
    return made.flops(is_backward);
  }

  // Its block sizes tell the passes apart, and its second operand is the mask, with 0 for a block that is skipped.
  [[nodiscard]] std::optional<double> splash_attention() const {
    const std::string sizes = hlo::frontend_attribute(program_.raw_attributes(id_), "kernel_metadata").value_or("");
    const auto has = [&](std::string_view key) { return sizes.find(key) != std::string::npos; };
    if (!(has("block_kv_compute") || has("block_kv_dkv") || has("block_kv_dq")) || !starts_with_qkv(2))
      return std::nullopt;
    attention made{static_cast<double>(floats_[0]->element_count()) / size(0, -1) / size(0, -2), size(0, -2),
                   size(1, -2), size(0, -1), size(2, -1)};
    if (const auto* mask = program_.op_of(program_.operands(id_)[1]).get_if<constant_op>();
        mask != nullptr && !mask->bytes.empty())
      made.kept = 1 - (static_cast<double>(std::ranges::count(mask->bytes, std::byte{})) /
                       static_cast<double>(mask->bytes.size()));
    if (has("block_kv_compute")) return made.flops(false);
    if (has("block_kv_dq")) return made.flops(2, 1);
    const auto is_part_of_dq = [&](const shape* each) { return each->rank() > floats_[0]->rank(); };
    return made.flops(std::ranges::any_of(leaves(program_.shape_of(id_)), is_part_of_dq) ? 3 : 2, 2);
  }

  [[nodiscard]] std::optional<double> gemm() const {
    const std::optional<double> dim =
        number_in(json({"gemm_backend_config", "dot_dimension_numbers", "lhs_contracting_dimensions"}));
    const std::vector<const shape*> results = leaves(program_.shape_of(id_));
    if (!dim || floats_.empty() || *dim < 0 || *dim >= floats_[0]->rank() || results.empty()) return std::nullopt;
    return 2 * size(0, static_cast<int>(*dim)) * static_cast<double>(results[0]->element_count());
  }

  const hlo::module& program_;
  instruction_id id_;
  std::string config_;
  std::vector<const shape*> floats_;
};

}  // namespace arithmetic_impl

bool leaves_operand_as_it_is(const hlo::module& program, hlo::instruction_id id) {
  const auto* const call = program.op_of(id).get_if<custom_call_op>();
  return call != nullptr && (tessera::detail::marker_of(program.op_of(id)) ||
                             (std::ranges::count(tessera::detail::identity_targets, call->custom_call_target) > 0 &&
                              !memory_move_of(program, id)));
}

bool allocates_only(const hlo::module& program, hlo::instruction_id id) {
  const auto* const call = program.op_of(id).get_if<custom_call_op>();
  return call != nullptr && call->custom_call_target == "AllocateBuffer" && program.shape_of(id).is_array();
}

std::optional<cost::work> arithmetic_of(const hlo::module& program, hlo::instruction_id id) {
  const opcode code = program.opcode_of(id);
  if (const double flops = hlo::detail::flops_of(program, id); flops > 0) {
    const element_type type = std::ranges::max(
        {program.shape_of(program.operands(id)[0]).type, program.shape_of(program.operands(id)[1]).type}, {},
        [](element_type each) { return std::pair(bit_width(each), is_floating(each)); });
    const auto precision = exec::detail::precision_of({program, id, program.op_of(id), program.shape_of(id)});
    const bool is_highest = precision && *precision != exec::detail::product_precision::usual;
    return cost::work{.flops = flops,
                      .type = name_of(type),
                      .needs_all_digits = is_highest && real_part_type(type) == element_type::f32};
  }
  if (code == opcode::fft || code == opcode::cholesky || code == opcode::triangular_solve) return std::nullopt;
  if (!is_opaque(code) || leaves_operand_as_it_is(program, id) || allocates_only(program, id) ||
      memory_move_of(program, id))
    return cost::work{};
  const auto* const call = program.op_of(id).get_if<custom_call_op>();
  if (call == nullptr) return std::nullopt;
  if (call->custom_call_target == "TopK" || call->custom_call_target == hlo::rotate_right_target) return cost::work{};
  return arithmetic_impl::call_reader(program, id).work(call->custom_call_target);
}

}  // namespace tessera::report::detail
