// Decides what to rewrite in a program, without changing it. For each all-reduce and all-gather it finds the
// dynamic-slices that read the result, matches each, and keeps the replacements if together they cost less:
//
//   sum = all-reduce(x);  y = dynamic-slice(sum, id * 4)        y = reduce-scatter(x), and `sum` is left unused
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tessera/ir/detail/mesh_groups.hpp>
#include <tessera/match/collectives.hpp>
#include <tessera/match/detail/rewrite_padded_gather.hpp>
#include <tessera/match/detail/rewrite_recipe.hpp>
#include <tessera/match/price.hpp>
#include <tessera/match/rewrite_choice.hpp>

namespace tessera::match {

/// A dynamic-slice of a collective's result that stays as it is.
template <class Op>
struct left_alone {
  Op slice;
  error reason;
};

namespace detail {

/// Whether one permutation of the members leads from each of the groups to its reordered counterpart.
/// Requires: all groups have one size.
[[nodiscard]] inline bool are_reordered_alike(const replica_groups& given, const replica_groups& reordered) {
  if (given.iota_rows() && reordered.iota_rows()) return true;  // They differ in the order of their digits.
  std::unordered_map<int, int> places;
  for (int group = 0; group < given.group_count(); ++group) {
    for (int index = 0; index < given.group_size(group); ++index) places[given.member(group, index)] = index;
  }
  for (int group = 1; group < reordered.group_count(); ++group) {
    for (int index = 0; index < reordered.group_size(group); ++index) {
      if (places[reordered.member(group, index)] != places[reordered.member(0, index)]) return false;
    }
  }
  return true;
}

template <class Ir>
struct slice_rewrite {
  slice_path<Ir> path;
  recipe steps;
  int rewrite_counts::* kind = nullptr;
};

template <class Ir>
struct collective_rewrite {
  ir_op_t<Ir> collective;
  std::vector<slice_rewrite<Ir>> slices;
  std::vector<int> needed_results;  ///< Those that still have a use afterwards.
};

template <class Ir>
struct rewrite_plan {
  std::vector<collective_rewrite<Ir>> rewrites;  ///< In the program's order.
  std::vector<ir_op_t<Ir>> unused;               ///< What the rewrites leave without a use, users first.
  std::vector<left_alone<ir_op_t<Ir>>> others;
  std::int64_t free_channel = 1;
};

/// Whether the op can be part of an offset or of a path, and has no effect beside its result.
[[nodiscard]] constexpr bool is_plain(opcode code) noexcept {
  return is_elementwise(code) || is_literal(code) || is_device_id(code) || only_moves_elements(code) ||
         reinterprets_shape(code);
}

template <rewritable_ir Ir>
class rewrite_planner {
  using traits = ir_traits<Ir>;
  using op_type = ir_op_t<Ir>;
  using value_type = ir_value_t<Ir>;
  using key_set = std::unordered_set<std::uint64_t>;

 public:
  rewrite_planner(const Ir& ir, const graph<Ir>& program, const rewrite_choice& choice,
                  const std::function<bool(op_type)>& is_pinned)
      : ir_(ir), program_(program), choice_(choice), is_pinned_(is_pinned) {
    for (const value_type output : traits::outputs(ir)) outputs_.insert(traits::key(output));
  }

  rewrite_plan<Ir> plan() && {
    for (const op_type node : traits::ops(ir_)) {
      const op what = program_.op_of(node);
      plan_.free_channel = tessera::detail::channel_above(what, plan_.free_channel);
      switch (what.code()) {
        case opcode::all_gather:
        case opcode::all_reduce: consider(node, what.code()); break;
        case opcode::all_gather_done:
        case opcode::all_reduce_done: refuse_asynchronous(node); break;
        default: break;
      }
    }
    find_unused();
    return std::move(plan_);
  }

 private:
  /// The dynamic-slices of a value past reshapes, bitcasts and pads.
  struct readers {
    std::vector<op_type> slices;
    bool has_others = false;
  };

  [[nodiscard]] bool is_pinned(op_type node) const { return is_pinned_ && is_pinned_(node); }
  [[nodiscard]] value_type result_of(op_type node) const { return program_.results(node)[0]; }

  [[nodiscard]] readers readers_of(value_type whole) const {
    readers found;
    std::vector<value_type> values{whole};
    for (std::size_t next = 0; next < values.size(); ++next) {
      const value_type value = values[next];
      const bool is_dead_end = next != 0 && program_.users(value).empty();
      found.has_others = found.has_others || is_dead_end || outputs_.contains(traits::key(value));
      for (const op_type user : program_.users(value)) {
        const op what = program_.op_of(user);
        const auto is_value = [&](value_type operand) { return traits::key(operand) == traits::key(value); };
        const auto reads_array = [&] {
          const std::vector<value_type> operands = program_.operands(user);
          return is_value(operands[0]) && std::ranges::count_if(operands, is_value) == 1;
        };
        if (what.code() == opcode::dynamic_slice && reads_array()) {
          found.slices.push_back(user);
        } else if ((reinterprets_shape(what.code()) || is_pad(what.code())) && reads_array()) {
          values.push_back(result_of(user));
        } else {
          found.has_others = true;
        }
      }
    }
    return found;
  }

  void refuse_asynchronous(op_type done) {
    for (const value_type whole : program_.results(done)) {
      for (const op_type slice : readers_of(whole).slices) {
        plan_.others.push_back({slice, unsupported("the collective is asynchronous")});
      }
    }
  }

  void consider(op_type collective, opcode code) {
    collective_rewrite<Ir> all{collective};
    int index = 0;
    for (const value_type whole : program_.results(collective)) {
      if (!replace_readers(whole, code, all.slices)) all.needed_results.push_back(index);
      ++index;
    }
    if (!all.slices.empty()) plan_.rewrites.push_back(std::move(all));
  }

  /// Adds the rewrites that pay, and says whether they leave the value without a use.
  bool replace_readers(value_type whole, opcode code, std::vector<slice_rewrite<Ir>>& chosen) {
    const readers found = readers_of(whole);
    std::vector<slice_rewrite<Ir>> matched;
    for (const op_type slice : found.slices) {
      result<slice_rewrite<Ir>> rewrite = rewrite_of(slice, code);
      if (rewrite) {
        matched.push_back(*std::move(rewrite));
      } else {
        plan_.others.push_back({slice, std::move(rewrite).error()});
      }
    }
    result<void> frees;
    if (found.has_others || matched.size() != found.slices.size()) {
      frees = unsupported("the ", code, " would have to stay for its other uses");
    } else if (!matched.empty()) {
      frees = check_price(matched, code);
    }
    for (slice_rewrite<Ir>& rewrite : matched) {
      const bool pays = frees || rewrite.kind == &rewrite_counts::own_slices;
      pays ? chosen.push_back(std::move(rewrite)) : plan_.others.push_back({rewrite.path.slice, frees.error()});
    }
    return frees.has_value();
  }

  [[nodiscard]] result<double> price_with(const op& collective, const shape& input) const {
    TESSERA_TRY_ASSIGN(const std::int64_t received, bytes_received(collective, input.byte_size(), program_.counts()));
    return price_of(collective, received, program_.counts(), choice_.prices());
  }

  [[nodiscard]] bool leaves_some_out(const op& collective) const {
    const auto* permute = collective.get_if<collective_permute_op>();
    return permute != nullptr &&
           permute->source_target_pairs.size() < ids_of(*mode_of(collective), program_.counts()).axis.size;
  }

  [[nodiscard]] result<void> check_price(const std::vector<slice_rewrite<Ir>>& matched, opcode code) const {
    const slice_path<Ir>& path = matched[0].path;
    TESSERA_TRY_ASSIGN(const double before, price_with(program_.op_of(path.collective), program_.shape_of(path.input)));
    double after = 0;
    bool has_rounds = false;
    bool spares_devices = false;
    for (const slice_rewrite<Ir>& rewrite : matched) {
      for (const recipe::step& step : rewrite.steps.steps()) {
        if (!is_collective(step.operation.code())) continue;
        TESSERA_TRY_ASSIGN(const double price, price_with(step.operation, rewrite.steps.shape_of(step.operands[0])));
        after += price;
        spares_devices = spares_devices || leaves_some_out(step.operation);
      }
      has_rounds = has_rounds || rewrite.kind == &rewrite_counts::padded_gathers;
    }
    // At the same price, several rounds are worth it only if they take load off some device.
    if (after < before || after == 0 || (after == before && (!has_rounds || spares_devices))) return {};
    return unsupported("getting the slices would cost no less than the ", code, " does");
  }

  [[nodiscard]] result<slice_rewrite<Ir>> rewrite_of(op_type slice, opcode code) const {
    const options allowed{.allow_multiple_users = true,
                          .allow_multiple_split_dims = true,
                          .allow_bitcasts = true,
                          .min_rank = choice_.min_rank};
    const bool is_padded = is_pad(program_.op_of(program_.definition_of(program_.operands(slice)[0])->source).code());
    TESSERA_TRY_ASSIGN(slice_rewrite<Ir> found, is_reduction(code) ? as_reduce_scatter(slice, allowed)
                                                : is_padded        ? as_pieces(slice, allowed)
                                                                   : as_block(slice, allowed));
    for (const recipe::step& step : found.steps.steps()) {
      if (!traits::can_make(step.operation.code())) return unsupported("the IR cannot make ", step.operation.code());
      if (!tessera::detail::has_groups_of(step.operation, limits_of(ir_).mesh_axes)) {
        return unsupported("the IR can only make groups of whole mesh axes");
      }
    }
    if (is_pinned(slice) || is_pinned(found.path.collective) ||
        std::ranges::any_of(found.path.between, [&](op_type node) { return is_pinned(node); })) {
      return unsupported("an op on the way is pinned in place, as by a control dependency");
    }
    return found;
  }

  [[nodiscard]] result<slice_rewrite<Ir>> as_reduce_scatter(op_type slice, const options& allowed) const {
    TESSERA_TRY_ASSIGN(reduce_scatter_spec<Ir> spec, match_reduce_scatter(program_, slice, allowed));
    if (!choice_.reduce_scatters) return unsupported("reduce-scatters are turned off");
    if (choice_.keeps_groups_alike && spec.reordered_groups &&
        is_floating(real_part_type(program_.shape_of(spec.path.input).type)) &&
        !are_reordered_alike(spec.path.groups.devices, *spec.reordered_groups)) {
      return unsupported("its groups would add their terms in different orders");
    }
    std::vector<view_op> views;
    views.reserve(spec.path.between.size());
    for (const op_type view : spec.path.between) {
      views.push_back({program_.op_of(view).code(), program_.shape_of(program_.operands(view)[0]),
                       program_.shape_of(result_of(view))});
    }
    const op sum = program_.op_of(spec.path.collective);
    const int dim = spec.split.split_dims.size() == 1 ? spec.split.split_dims[0] : 0;
    const shape part = program_.shape_of(result_of(slice));
    recipe steps = reduce_scatter_recipe(
        program_.shape_of(spec.path.input), views, spec.split,
        scatter_like(sum.as<all_reduce_op>(), spec.reordered_groups, program_.counts(), dim), part);
    return slice_rewrite<Ir>{std::move(spec.path), std::move(steps), &rewrite_counts::reduce_scatters};
  }

  [[nodiscard]] result<slice_rewrite<Ir>> as_block(op_type slice, const options& allowed) const {
    const shape part = program_.shape_of(result_of(slice));
    if (result<own_slice_spec<Ir>> own = match_own_slice(program_, slice, allowed)) {
      if (!choice_.own_slices) return unsupported("cancelling all-gathers is turned off");
      recipe steps = block_recipe(program_.shape_of(own->path.input), nullptr, own->view, part);
      // An annotation needs a value of its own, since the input may have another.
      if (steps.steps().empty() && traits::annotation(ir_, result_of(slice))) {
        steps.add(traits::can_make(opcode::copy) ? opcode::copy : opcode::reshape, {recipe::input}, part);
      }
      return slice_rewrite<Ir>{std::move(own->path), std::move(steps), &rewrite_counts::own_slices};
    }
    TESSERA_TRY_ASSIGN(permuted_slice_spec<Ir> spec, match_permuted_slice(program_, slice, allowed));
    if (!choice_.permuted_slices) return unsupported("collective-permutes are turned off");
    recipe steps = block_recipe(program_.shape_of(spec.path.input), &spec.permute, spec.view, part);
    return slice_rewrite<Ir>{std::move(spec.path), std::move(steps), &rewrite_counts::permuted_slices};
  }

  [[nodiscard]] result<slice_rewrite<Ir>> as_pieces(op_type slice, const options& allowed) const {
    TESSERA_TRY_ASSIGN(padded_gather_spec<Ir> spec, match_padded_gather(program_, slice, allowed));
    if (!choice_.padded_gathers) return unsupported("rewriting padded all-gathers is turned off");
    TESSERA_TRY_ASSIGN(recipe steps, padded_gather_recipe(program_.shape_of(spec.path.input), spec.pieces, spec.dim,
                                                          program_.op_of(program_.definition_of(spec.padding)->source),
                                                          program_.shape_of(result_of(slice)), program_.counts()));
    return slice_rewrite<Ir>{std::move(spec.path), std::move(steps), &rewrite_counts::padded_gathers};
  }

  /// The replaced slices, then whatever only they used, and the collectives that go or lose results.
  void find_unused() {
    key_set kept = outputs_;
    for (const collective_rewrite<Ir>& rewrite : plan_.rewrites) {
      for (const value_type input : program_.operands(rewrite.collective)) kept.insert(traits::key(input));
      for (const slice_rewrite<Ir>& each : rewrite.slices) {
        plan_.unused.push_back(each.path.slice);
        kept.insert(traits::key(result_of(each.path.slice)));
      }
    }
    std::unordered_map<std::uint64_t, std::size_t> lost_uses;
    for (std::size_t next = 0; next < plan_.unused.size(); ++next) {
      for (const value_type operand : program_.operands(plan_.unused[next])) {
        const std::uint64_t key = traits::key(operand);
        if (++lost_uses[key] != program_.users(operand).size() || kept.contains(key)) continue;
        const auto defined = program_.definition_of(operand);
        if (!defined || is_pinned(defined->source)) continue;
        if (is_plain(program_.op_of(defined->source).code())) plan_.unused.push_back(defined->source);
      }
    }
    for (auto rewrite = plan_.rewrites.rbegin(); rewrite != plan_.rewrites.rend(); ++rewrite) {
      const bool stays = rewrite->needed_results.size() == program_.results(rewrite->collective).size();
      if (!stays) plan_.unused.push_back(rewrite->collective);
    }
  }

  const Ir& ir_;
  const graph<Ir>& program_;
  const rewrite_choice& choice_;
  const std::function<bool(op_type)>& is_pinned_;
  key_set outputs_;
  rewrite_plan<Ir> plan_;
};

}  // namespace detail
}  // namespace tessera::match
