#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <utility>

#include <tessera/hlo/call_order.hpp>
#include <tessera/report/detail/advise.hpp>
#include <tessera/report/detail/axis_namer.hpp>
#include <tessera/report/detail/outcome.hpp>
#include <tessera/report/detail/written_annotations.hpp>
#include <tessera/sharding/partition_spec.hpp>
#include <tessera/spmd/propagate.hpp>

namespace tessera::report::detail {
namespace advise_impl {

// A trial is a whole partitioning, so their number falls as the module grows. Choosing by time takes longer.
constexpr std::size_t instructions_tried = 32'000;
constexpr std::size_t instructions_tried_by_time = 18'000;
constexpr std::size_t least_trials = 2;
constexpr std::size_t most_trials = 64;
constexpr std::size_t most_collectives = 4096;
constexpr std::size_t most_products = 16;

constexpr double least_saving = 0.01;
// Without a limit on memory, advice may raise the peak by so much.
constexpr double most_growth = 1.25;

/// For each instruction. JAX derives the backward pass, so no line of the user's can annotate its products. Names in a
/// callee continue those of its call.
inline std::vector<bool> backward_pass(const source_index& sources) {
  const hlo::module& program = sources.program();
  std::vector<bool> is_called_back(program.computation_count());
  std::vector<bool> found(program.instruction_count());
  const std::vector<hlo::computation_id> order = hlo::callees_first(program);
  for (const hlo::computation_id computation : std::views::reverse(order)) {
    for (const hlo::instruction_id id : program.instructions(computation)) {
      if (!is_called_back[index_of(computation)] && sources(id).op_name.find("transpose(") == std::string::npos)
        continue;
      found[index_of(id)] = true;
      for (const hlo::computation_id callee : program.callees(id)) is_called_back[index_of(callee)] = true;
    }
  }
  return found;
}

struct candidate {
  advice change;
  double hope = 0;
  std::size_t subject = 0;  ///< Only the best candidate of each is advice.
};

class adviser {
 public:
  adviser(const source_index& sources, const spmd_options& options, const explanation& found)
      : sources_(sources),
        program_(sources.program()),
        options_(options),
        found_(found),
        before_(found.sum()),
        names_(found.grid, {found.replicas, found.partitions}),
        written_(written_annotations(sources)) {
    options_.devices = found.partitions;
    for (std::size_t subject = 0; subject < written_.size(); ++subject) {
      for (const annotation_site& site : written_[subject].sites) at_instruction_[*site.source.id].push_back(subject);
    }
  }

  std::vector<advice> run(const advice_options& how) && {
    for (const collective& each :
         std::span(found_.collectives).first(std::min(found_.collectives.size(), most_collectives)))
      suggest_for(each);
    suggest_for_products();
    std::ranges::stable_sort(candidates_, std::greater(), &candidate::hope);
    const std::size_t affordable =
        (options_.machine ? instructions_tried_by_time : instructions_tried) / program_.instruction_count();
    const std::size_t trials = how.trials ? static_cast<std::size_t>(std::max(*how.trials, 0))
                                          : std::clamp(affordable, least_trials, most_trials);
    candidates_.resize(std::min(candidates_.size(), trials));

    std::vector<std::optional<summary>> outcomes(candidates_.size());
    how.for_each(candidates_.size(), [&](std::size_t index) {
      const result<summary> after = outcome_of(follow(program_, candidates_[index].change), options_);
      if (after && is_better(*after)) outcomes[index] = *after;
    });
    return best_of(outcomes);
  }

 private:
  [[nodiscard]] bool is_better(const summary& after) const {
    const auto peak = static_cast<double>(before_.peak_bytes);
    const double room =
        found_.memory_limit ? std::max(peak, static_cast<double>(*found_.memory_limit)) : most_growth * peak;
    // Without a machine there is no telling what repeated arithmetic would cost.
    return after.price() < (1 - least_saving) * before_.price() && static_cast<double>(after.peak_bytes) <= room &&
           (after.seconds || after.flops <= before_.flops);
  }

  std::vector<advice> best_of(const std::vector<std::optional<summary>>& outcomes) {
    std::multimap<double, std::size_t> by_cost;
    for (std::size_t index = 0; index < outcomes.size(); ++index) {
      if (outcomes[index]) by_cost.emplace(outcomes[index]->price(), index);
    }
    std::vector<advice> kept;
    std::vector<std::size_t> subjects;
    for (const auto& [cost, index] : by_cost) {
      if (std::ranges::count(subjects, candidates_[index].subject) > 0) continue;
      subjects.push_back(candidates_[index].subject);
      const summary& after = *outcomes[index];
      advice& added = kept.emplace_back(std::move(candidates_[index].change));
      added.saves = {
          {}, before_.bytes - after.bytes, before_.flops - after.flops, before_.peak_bytes - after.peak_bytes};
      if (after.seconds) added.saves.seconds = *before_.seconds - *after.seconds;
      added.result = written_[subjects.back()].result;
      added.content = words_for(added, written_[subjects.back()].whole->rank());
    }
    return kept;
  }

  [[nodiscard]] std::string words_for(const advice& change, int rank) const {
    constexpr std::size_t most_named = 3;
    std::vector<text> sites;
    for (const annotation_site& site : std::span(change.sites).first(std::min(change.sites.size(), most_named)))
      sites.push_back(site.leaf ? concat('%', site.source.name, '{', *site.leaf, '}') : concat('%', site.source.name));
    const bool is_argument = program_.is_parameter(*change.sites[0].source.id);
    const text name = !change.result
                          ? sites[0]
                          : concat(is_argument ? concat(sites[0], " and of ") : text(), "result ", *change.result);
    const text words = !change.from ? concat("Annotate ", name, " with ", names_.spell(*change.to, rank))
                       : !change.to ? concat("Drop the annotation of ", name, ", ", names_.spell(*change.from, rank))
                                    : concat("Change the annotation of ", name, " from ",
                                             names_.spell(*change.from, rank), " to ", names_.spell(*change.to, rank));
    text all = concat(words, '.');
    if (change.result || sites.size() > 1) {
      all << " In the module that is " << joined(sites, ", ");
      if (change.sites.size() > most_named) all << " and " << change.sites.size() - most_named << " more";
      all << '.';
    }
    return std::string(all.view());
  }

  // Candidates.

  /// In the axes of the mesh, with a closed list for each dimension.
  [[nodiscard]] std::optional<named_sharding> on_mesh(const sharding& how, int rank) const {
    const result<sharding> named = to_named(how, found_.grid);
    if (!named || named->names() == nullptr || named->has_manual_axes()) return std::nullopt;
    named_sharding closed{.mesh = found_.grid, .dims = named->names()->dims};
    closed.dims.resize(static_cast<std::size_t>(rank));
    return closed;
  }

  void suggest(std::size_t subject, std::optional<sharding> to, double hope) {
    const auto [known, is_new] = numbers_.try_emplace({subject, to ? to->hash() : 0}, candidates_.size());
    const written_annotation& given = written_[subject];
    const bool is_there = given.how.kind() != sharding_kind::unknown;
    if (is_new)
      candidates_.push_back(
          {{given.sites, is_there ? std::optional(given.how) : std::nullopt, std::move(to)}, 0, subject});
    candidates_[known->second].hope += hope;
  }

  void suggest(std::size_t subject, const std::optional<named_sharding>& to, double hope) {
    if (!to) return;
    for (int dim = 0; const dimension_sharding& each : to->dims) {
      std::int64_t tiles = 1;
      for (const axis_ref axis : each.axes) {
        // JAX has no way to name a part of an axis.
        if (axis.size != found_.grid.axes()[static_cast<std::size_t>(axis.axis)].size) return;
        tiles *= axis.size;
      }
      if ((*written_[subject].whole)[dim++] % tiles != 0) return;
    }
    const result<sharding> made = sharding::named(*to);
    if (made && !lie_alike(*made, written_[subject].how)) suggest(subject, std::optional(*made), hope);
  }

  void suggest_on_each_dim(std::size_t subject, const named_sharding& base, const axis_refs& axes, double hope) {
    for (std::size_t dim = 0; !axes.empty() && dim < base.dims.size(); ++dim) {
      named_sharding split = base;
      for (const axis_ref axis : axes) split.dims[dim].axes.push_back(axis);
      suggest(subject, split, hope);
    }
  }

  void suggest_for(const collective& each) {
    if (!each.is_counted) return;
    // Hidden collectives still take the links from others.
    const double stake = found_.time ? each.exposed_seconds + (each.seconds / 4) : static_cast<double>(each.bytes);
    axis_refs axes;
    for (const std::string& name : each.axes) {
      if (const result<axis_ref> axis = found_.grid.axis(name)) axes.push_back(*axis);
    }
    for (const annotation& blamed : each.annotations) {
      const auto subjects = at_instruction_.find(*blamed.source.id);
      if (subjects == at_instruction_.end()) continue;
      for (const std::size_t subject : subjects->second) {
        const bool is_meant = subjects->second.size() == 1 || lie_alike(written_[subject].how, blamed.how);
        if (is_meant) suggest_changes(subject, each, axes, stake);
      }
    }
  }

  void suggest_changes(std::size_t subject, const collective& each, const axis_refs& axes, double stake) {
    const written_annotation& given = written_[subject];
    const int rank = given.whole->rank();
    const bool is_argument = program_.is_parameter(*given.sites[0].source.id);
    if (!is_argument) suggest(subject, std::optional<sharding>(), stake);
    if (each.change && each.change->whole.sizes == given.whole->sizes) {
      for (const sharding& end : {each.change->from, each.change->to}) suggest(subject, on_mesh(end, rank), stake / 2);
    }
    std::optional<named_sharding> without = on_mesh(given.how, rank);
    if (!without) return;
    for (dimension_sharding& dim : without->dims) {
      axis_refs kept;
      for (const axis_ref part : dim.axes) {
        if (std::ranges::count(axes, part.axis, &axis_ref::axis) == 0) kept.push_back(part);
      }
      dim.axes = kept;
    }
    suggest(subject, without, stake / 4);
    suggest_on_each_dim(subject, *without, axes, stake / 4);
  }

  /// An annotation on the product's line would be on those of all layers.
  void add_unwritten(const redundant_work& product) {
    written_annotation added{{}, &program_.shape_of(*product.source.id), sharding::unknown()};
    for (const auto& [source, flops, whole] : found_.redundant) {
      const bool is_alike = !source.file.empty() && source.file == product.source.file &&
                            source.line == product.source.line && whole == product.whole &&
                            !is_backward_[index_of(*source.id)];
      if ((!is_alike && source.id != product.source.id) || at_instruction_.contains(*source.id)) continue;
      at_instruction_[*source.id].push_back(written_.size());
      added.sites.push_back({source});
    }
    written_.push_back(std::move(added));
  }

  void suggest_for_products() {
    if (found_.redundant.empty()) return;
    is_backward_ = backward_pass(sources_);
    spmd_options quiet = options_;
    quiet.log = {};
    const result<hlo::module> propagated = propagate(program_, quiet);
    for (const redundant_work& each :
         std::span(found_.redundant).first(std::min(found_.redundant.size(), most_products))) {
      const hlo::instruction_id id = *each.source.id;
      const shape& whole = program_.shape_of(id);
      const sharding* const present = propagated && whole.is_array() ? propagated->sharding_of(id) : nullptr;
      const std::optional<named_sharding> base = present != nullptr ? on_mesh(*present, whole.rank()) : std::nullopt;
      if (!base || is_backward_[index_of(id)]) continue;
      if (!at_instruction_.contains(id)) add_unwritten(each);
      axis_refs idle;
      for (const axis_ref axis : tessera::detail::every_axis(found_.grid)) {
        const auto uses = [&](const dimension_sharding& dim) {
          return std::ranges::count(dim.axes, axis.axis, &axis_ref::axis) > 0;
        };
        if (axis.size > 1 && std::ranges::none_of(base->dims, uses)) idle.push_back(axis);
      }
      const double stake =
          found_.time ? found_.time->products * each.flops / found_.flops : each.flops / cost::flops_per_byte;
      suggest_on_each_dim(at_instruction_[id][0], *base, idle, stake);
    }
  }

  const source_index& sources_;
  const hlo::module& program_;
  spmd_options options_;
  const explanation& found_;
  summary before_;
  axis_namer names_;
  std::vector<written_annotation> written_;
  std::unordered_map<hlo::instruction_id, std::vector<std::size_t>> at_instruction_;
  std::vector<bool> is_backward_;
  std::vector<candidate> candidates_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::size_t> numbers_;
};

}  // namespace advise_impl

std::vector<advice> advise(const source_index& sources, const spmd_options& options, const explanation& found,
                           const advice_options& how) {
  if (!found.memory || found.grid.empty() || (found.collectives.empty() && found.redundant.empty())) return {};
  return advise_impl::adviser(sources, options, found).run(how);
}

}  // namespace tessera::report::detail
