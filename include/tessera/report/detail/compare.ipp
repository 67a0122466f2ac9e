#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <tuple>

#include <tessera/report/detail/traffic.hpp>
#include <tessera/report/explain.hpp>

namespace tessera::report {

comparison compare(const explanation& ours, const explanation& theirs) {
  std::map<std::tuple<opcode, std::vector<std::string>, std::int64_t>, paired_collectives> pairs;
  for (const explanation* const program : {&ours, &theirs}) {
    for (const collective& each : program->collectives) {
      if (!each.is_counted || each.arrays.empty()) continue;
      const std::int64_t all = detail::bytes_in(tuple_shape(each.arrays));
      // The arrays of an all-to-all are the pieces of one.
      const bool is_whole = each.code == opcode::all_to_all || each.arrays.size() == 1;
      for (const shape& array : std::span(each.arrays).first(is_whole ? 1 : each.arrays.size())) {
        const std::int64_t size = is_whole ? all : detail::bytes_in(array);
        const double share = static_cast<double>(size) / static_cast<double>(std::max<std::int64_t>(all, 1));
        const std::int64_t bytes =
            is_whole ? each.bytes : std::llround(std::min(share * static_cast<double>(each.bytes), 0x1p62));
        paired_collectives& pair =
            pairs
                .try_emplace({each.code, each.axes, size}, paired_collectives{each.code, each.axes, array, each.source})
                .first->second;
        paired_collectives::side& own = program == &ours ? pair.ours : pair.theirs;
        own = {detail::capped_sum(own.runs, each.runs), detail::capped_sum(own.bytes, bytes)};
        // Its place is in the other module's text.
        if (pair.ours.runs == 0) pair.source.place = {};
      }
    }
  }
  comparison found{theirs.sum()};
  for (auto& [key, pair] : pairs) found.collectives.push_back(std::move(pair));
  std::ranges::stable_sort(found.collectives, std::greater(), [](const paired_collectives& each) {
    return std::pair(std::abs(each.ours.bytes - each.theirs.bytes), each.ours.bytes);
  });
  return found;
}

}  // namespace tessera::report
