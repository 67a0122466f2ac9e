// Counts drafts exactly: each is written into the module and partitioned.
#pragma once

#include <tessera/search/detail/annotator.hpp>
#include <tessera/search/detail/mesh_walk.hpp>

namespace tessera::search::detail {

struct trial {
  draft drafted;
  coverage inner = coverage::none;
  annotations written;
  report::summary figures;
};

/// It refers to all that it is given. Its effort goes by the module's size, and not by the clock.
class trials {
 public:
  /// Requires: the options have a machine.
  trials(const annotator& writer, const spmd_options& options, const search_options& searching, std::int64_t limit);

  /// Counts the first few that differ, and gives the best of those. Only the first is counted after a stop.
  result<trial> try_best(std::span<const draft> drafts);

  /// Counts every way to split the parameters and results on these meshes, if there are few.
  void try_all_boundaries(std::span<const mesh_sizes> meshes);

  /// The best, without the inner annotations that it can spare. Requires: there is one.
  [[nodiscard]] trial pruned_best() const;

  /// The best first.
  [[nodiscard]] std::span<const trial> ranking() const noexcept { return ranking_; }

  [[nodiscard]] bool fits(const trial& tried) const noexcept { return tried.figures.peak_bytes <= limit_; }

 private:
  /// Those that could be partitioned, the best first, or the error of one if none could.
  [[nodiscard]] result<std::vector<trial>> counted(std::vector<trial> batch) const;
  [[nodiscard]] trial trial_of(const draft& drafted, coverage inner) const;
  void rank(std::vector<trial>& all) const;
  void keep(std::span<const trial> batch);

  const annotator& writer_;
  const spmd_options& options_;
  const search_options& searching_;
  std::int64_t limit_;
  std::size_t affordable_;  ///< How many partitions one step may take.
  std::vector<trial> ranking_;
};

}  // namespace tessera::search::detail
