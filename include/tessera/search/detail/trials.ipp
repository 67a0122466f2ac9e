#include <algorithm>
#include <cmath>
#include <set>

#include <tessera/report/detail/outcome.hpp>
#include <tessera/search/detail/trials.hpp>

namespace tessera::search::detail {
namespace trials_impl {

constexpr std::size_t instructions_per_step = 60'000;
constexpr std::size_t most_drafts = 10;
constexpr std::size_t most_prunings = 48;

/// An annotation that gains less than this part of the time is not worth reading.
constexpr double negligible = 1e-4;

/// Appends `partly` with each way to split the holders from the first on. It gives up past `most`.
inline bool add_all_splits(const site_graph& program, const estimates& costs, std::span<const std::size_t> holders,
                           std::size_t axis, draft& partly, std::vector<draft>& found, std::size_t most) {
  if (holders.empty()) {
    found.push_back(partly);
    return found.size() <= most;
  }
  if (axis == costs.axis_count()) return add_all_splits(program, costs, holders.subspan(1), 0, partly, found, most);
  const site& holder = program.sites[holders[0]];
  axis_roles& factors = partly.factors[holders[0]];
  // The last is `copied`, which the earlier axes rely on.
  for (int factor = holder.factors.size() - 1; factor >= copied; --factor) {
    factors[axis] = factor;
    if (costs.allows(holder, factors) && !add_all_splits(program, costs, holders, axis + 1, partly, found, most))
      return false;
  }
  return true;
}

}  // namespace trials_impl

trials::trials(const annotator& writer, const spmd_options& options, const search_options& searching,
               std::int64_t limit)
    : writer_(writer),
      options_(options),
      searching_(searching),
      limit_(limit),
      affordable_(trials_impl::instructions_per_step / std::max<std::size_t>(writer.flat.nodes.size(), 10)) {}

trial trials::trial_of(const draft& drafted, coverage inner) const {
  return {drafted, inner, writer_.of(drafted, estimates(drafted.sizes, *options_.machine), inner)};
}

void trials::rank(std::vector<trial>& all) const {
  std::ranges::stable_sort(all, {}, [&](const trial& each) {
    return std::pair(std::max(each.figures.peak_bytes, limit_), each.figures.serial_seconds);
  });
}

void trials::keep(std::span<const trial> batch) {
  ranking_.insert(ranking_.end(), batch.begin(), batch.end());
  rank(ranking_);
}

result<std::vector<trial>> trials::counted(std::vector<trial> batch) const {
  if (searching_.progress) searching_.progress(concat("counting ", batch.size(), " plans exactly").view());
  std::vector<result<report::summary>> outcomes(batch.size(), invalid_input("the search was stopped"));
  searching_.for_each(batch.size(), [&](std::size_t index) {
    if ((index == 0 && ranking_.empty()) || !searching_.stops())
      outcomes[index] = report::detail::outcome_of(writer_.write(batch[index].written), options_);
  });
  std::vector<trial> found;
  for (auto outcome = outcomes.begin(); trial & each : batch) {
    if (*outcome) found.emplace_back(std::move(each)).figures = **outcome;
    ++outcome;
  }
  if (found.empty()) return outcomes.front().error();
  rank(found);
  return found;
}

result<trial> trials::try_best(std::span<const draft> drafts) {
  const std::size_t count = std::clamp<std::size_t>(affordable_ / 3, 2, trials_impl::most_drafts);
  std::vector<trial> batch;
  std::vector<double> estimated;
  for (const draft& each : drafts) {
    const auto is_same = [&](double other) { return std::abs(other - each.seconds) <= 1e-6 * other; };
    if (estimated.size() == count || std::ranges::any_of(estimated, is_same)) continue;
    estimated.push_back(each.seconds);
    for (const coverage inner : {coverage::anchors, coverage::all, coverage::none}) {
      if (inner != coverage::none || affordable_ >= 3 * count) batch.push_back(trial_of(each, inner));
    }
  }
  TESSERA_TRY_ASSIGN(batch, counted(std::move(batch)));
  keep(batch);
  return std::move(batch.front());
}

void trials::try_all_boundaries(std::span<const mesh_sizes> meshes) {
  const site_graph& program = writer_.program;
  std::set<std::size_t> free;
  for (const auto* ends : {&program.parameters, &program.results}) {
    for (const port_ref holder : *ends) {
      if (!program.sites[holder.site].fixed) free.insert(holder.site);
    }
  }
  if (free.size() > 16) return;
  const std::vector<std::size_t> holders(free.begin(), free.end());
  std::vector<draft> drafts;
  for (const mesh_sizes& sizes : meshes) {
    draft partly{sizes, std::vector(program.sites.size(), unsplit)};
    if (!trials_impl::add_all_splits(program, estimates(sizes, *options_.machine), holders, 0, partly, drafts,
                                     affordable_))
      return;
  }
  std::vector<trial> batch;
  batch.reserve(drafts.size());
  for (const draft& each : drafts) batch.push_back(trial_of(each, coverage::none));
  if (const auto all = counted(std::move(batch))) keep(std::span(*all).first(1));
}

trial trials::pruned_best() const {
  trial best = ranking_.front();
  const double allowed = best.figures.serial_seconds * (1 + trials_impl::negligible);
  std::set<std::size_t> distinct;
  for (const inner_annotation& each : best.written.inner) distinct.insert(each.site);
  const std::vector<std::size_t> sites(distinct.begin(), distinct.end());

  // Ranges of sites are dropped, and one that cannot be spared is halved.
  std::vector<std::span<const std::size_t>> ranges{sites};
  const std::size_t most = sites.empty() ? 0 : std::clamp<std::size_t>(affordable_, 1, trials_impl::most_prunings);
  for (std::size_t next = 0; next < std::min(ranges.size(), most); ++next) {
    const std::span<const std::size_t> range = ranges[next];
    trial fewer = best;
    std::erase_if(fewer.written.inner,
                  [&](const inner_annotation& each) { return std::ranges::binary_search(range, each.site); });
    const auto outcome = counted({std::move(fewer)});
    if (outcome && fits(outcome->front()) && outcome->front().figures.serial_seconds <= allowed) {
      best = outcome->front();
    } else if (range.size() > 1) {
      ranges.insert(ranges.end(), {range.first(range.size() / 2), range.subspan(range.size() / 2)});
    }
  }
  return best;
}

}  // namespace tessera::search::detail
