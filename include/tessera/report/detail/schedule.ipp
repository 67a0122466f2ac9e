#include <algorithm>
#include <limits>
#include <map>

#include <tessera/report/detail/schedule.hpp>

namespace tessera::report::detail {
namespace schedule_impl {

class lane {
 public:
  /// Takes the first idle time from `ready` on, and returns when that ends.
  double take(double ready, double seconds, std::size_t position, std::vector<time_slice>& slices) {
    double end = ready;
    for (auto gap = idle_.upper_bound(ready); seconds > 0 && gap != idle_.end();) {
      const auto [until, from] = *gap;
      const double start = std::max(from, ready);
      const bool fits = start + seconds < until;
      end = fits ? start + seconds : until;
      seconds = fits ? 0 : seconds - (until - start);
      slices.push_back({position, start, end});
      if (from < start) idle_.emplace_hint(gap, start, from);
      if (fits) gap->second = end;
      if (!fits) gap = idle_.erase(gap);
    }
    return end;
  }

 private:
  std::map<double, double> idle_{{std::numeric_limits<double>::infinity(), 0}};  // From each gap's end to its start.
};

}  // namespace schedule_impl

schedule scheduler::run(const routine& own, std::span<const kernel_time> times, int trips) {
  for (std::size_t position = own.kernels.size(); position-- > 0;) {
    const kernel& each = own.kernels[position];
    const bool is_early =
        each.kind == kernel_kind::stream && each.only_moves && feeds_transfer_[each.writes[0].array] != 0;
    if (times[position].lane == compute_lane && !is_early) continue;
    for (const array_read& read : each.reads) feeds_transfer_[read.array] = 1;
  }
  for (const array_id id : own.parameters) ready_[id] = 0;

  schedule planned;
  std::map<int, schedule_impl::lane> lanes;
  for (int trip = 0; trip < trips; ++trip) {
    for (std::size_t position = 0; position < own.kernels.size(); ++position) {
      const kernel& each = own.kernels[position];
      double ready = 0;
      for (const array_read& read : each.reads) ready = std::max(ready, ready_[read.array]);
      for (const array_write& write : each.writes) ready = std::max(ready, write.base ? ready_[*write.base] : 0);
      const auto [lane, seconds] = times[position];
      const double end = lanes[overlaps_ ? lane : compute_lane].take(ready, seconds, position, planned.slices);
      planned.seconds = std::max(planned.seconds, end);
      for (const array_write& write : each.writes) {
        // A compiler puts what a transfer waits for ahead of other work.
        const bool goes_first = overlaps_ && each.kind == kernel_kind::stream && feeds_transfer_[write.array] != 0;
        ready_[write.array] = goes_first ? ready + seconds : end;
      }
    }
    if (trip + 1 == trips) break;
    std::vector<double> handed_on;
    handed_on.reserve(own.results.size());
    for (const array_id id : own.results) handed_on.push_back(ready_[id]);
    for (std::size_t leaf = 0; leaf < handed_on.size(); ++leaf) ready_[own.parameters[leaf]] = handed_on[leaf];
  }
  return planned;
}

std::vector<double> exposed_times(const schedule& planned, std::span<const kernel_time> times) {
  std::vector<time_slice> busy;
  std::ranges::copy_if(planned.slices, std::back_inserter(busy),
                       [&](const time_slice& each) { return times[each.position].lane == compute_lane; });
  std::ranges::sort(busy, {}, &time_slice::start);
  std::vector<double> before{0};
  for (const time_slice& each : busy) before.push_back(before.back() + each.end - each.start);
  const auto busy_until = [&](double time) {
    const auto count =
        static_cast<std::size_t>(std::ranges::lower_bound(busy, time, {}, &time_slice::start) - busy.begin());
    return count == 0 ? 0 : before[count] - std::max(busy[count - 1].end - time, 0.0);
  };
  std::vector<double> exposed(times.size());
  for (const auto& [position, start, end] : planned.slices) {
    if (times[position].lane != compute_lane)
      exposed[position] += std::max(end - start - (busy_until(end) - busy_until(start)), 0.0);
  }
  return exposed;
}

}  // namespace tessera::report::detail
