#include <algorithm>
#include <numeric>
#include <ranges>
#include <tuple>
#include <vector>

#include <tessera/hlo/detail/trip_count.hpp>
#include <tessera/match/price.hpp>
#include <tessera/report/detail/predict_time.hpp>
#include <tessera/report/detail/schedule.hpp>
#include <tessera/report/detail/traffic.hpp>

namespace tessera::report::detail {
namespace predict_time_impl {

using hlo::computation_id;

// Each set of a torus's dimensions has a lane after these.
enum : std::uint8_t { to_host_lane = compute_lane + 1, to_device_lane, network_lane, link_lane };

constexpr std::size_t most_loops_shown = 4;
constexpr double least_share_shown = 0.05;
constexpr double spans_in_view = 1000;
// Deep nests of long loops stop short of infinity.
constexpr double longest = 1e100;

struct timed_routine {
  std::vector<kernel_time> times;
  schedule first;
  double further = 0;           ///< What another trip adds.
  double computing = 0;         ///< In one trip.
  std::vector<double> exposed;  ///< Each kernel's share of the time in which nothing is computed.
  bool is_body = false;
  double calls = 0;
  double runs = 0;
  std::optional<hlo::instruction_id> loop;
};

class predictor {
 public:
  predictor(const kernel_program& program, device_counts counts, const cost::machine& cluster)
      : program_(program),
        source_(program.source),
        counts_(counts),
        cluster_(cluster),
        links_(cluster.links.for_job(counts.total())),
        scheduler_(program, cluster.overlaps),
        routines_(program.routines.size()),
        found_{{cluster.name}, id_vector<hlo::instruction_id, transfer_time>(source_.instruction_count())} {}

  result<forecast> run(const source_finder& source_of) && {
    for (const computation_id id : program_.order) {
      for (const kernel& each : program_.routines[id].kernels) {
        if (each.kind == kernel_kind::loop) routines_[source_.callees(each.id).back()].is_body = true;
      }
    }
    for (const computation_id id : program_.order) TESSERA_TRY(time_routine(id));
    timed_routine& entry = routines_[source_.entry()];
    entry.calls = entry.runs = 1;
    found_.time.seconds = entry.first.seconds;
    for (const computation_id id : std::views::reverse(program_.order)) add_up(id);
    found_.time.share_of_peak = found_.time.seconds > 0 ? at_peak_ / found_.time.seconds : 0;
    if (source_of) add_timelines(source_of);
    return std::move(found_);
  }

 private:
  [[nodiscard]] double trips_of(const kernel& loop) const {
    return static_cast<double>(hlo::detail::trip_count(source_, loop.id).value_or(hlo::detail::guessed_trips));
  }

  [[nodiscard]] computation_id slowest_callee(const kernel& caller) const {
    return std::ranges::max(source_.callees(caller.id), {},
                            [&](computation_id id) { return routines_[id].first.seconds; });
  }

  /// Of so many calls, which make so many trips in all.
  [[nodiscard]] static double seconds_of(const timed_routine& timed, double calls, double runs) {
    return std::min((calls * timed.first.seconds) + ((runs - calls) * timed.further), longest);
  }

  result<kernel_time> time_of_collective(hlo::instruction_id id) const {
    TESSERA_TRY_ASSIGN(const std::int64_t bytes, bytes_received(source_, id, counts_));
    kernel_time slowest{link_lane};
    const auto take = [&](const cost::transfer& sent) {
      const double seconds = cost::seconds_of(sent, links_);
      if (seconds <= slowest.seconds) return;
      const cost::footprint group = footprint_of(links_, sent);
      int dims = 0;
      for (const cost::torus_line& line : group.lines) dims = (2 * dims) + (line.members > 1 ? 1 : 0);
      slowest = {group.nodes > 1 ? network_lane : link_lane + dims, seconds};
    };
    if (bytes == 0) return slowest;
    if (const digit anyone{counts_.total(), 1}; receives_data(source_.opcode_of(id))) {
      take({.bytes = static_cast<double>(bytes), .axes = {&anyone, 1}});
    } else {
      TESSERA_TRY(match::for_each_transfer(source_.op_of(id), bytes, counts_, take));
    }
    return slowest;
  }

  /// That of a loop is to set its variables. Slices and updates of the host's arrays are part of the copies from and to
  /// there.
  [[nodiscard]] cost::work work_of(const kernel& each) const {
    cost::work work = each.work;
    if (work.bytes > 0) return work;
    for (const array_write& write : each.writes)
      work.bytes += program_.arrays[write.array].is_on_host ? 0 : write.bytes;
    if (work.bytes == 0 || each.has_callees()) return work;
    for (const array_read& read : each.reads) work.bytes += read.bytes;
    return work;
  }

  result<kernel_time> time_of(const kernel& each) {
    if (const std::string_view type = each.work.type; each.work.flops > 0 && cluster_.products_of(type).type != type)
      found_.assumptions.emplace(
          concat("The machine has no rate for ", type, ", so it is taken to be that of f32.").view());
    switch (each.kind) {
      case kernel_kind::collective: return time_of_collective(each.id);
      case kernel_kind::to_host:
      case kernel_kind::to_device:
        if (!cluster_.host_bandwidth)
          found_.assumptions.insert("The machine has no host_bandwidth, so copies to and from the host take no time.");
        return kernel_time{each.kind == kernel_kind::to_host ? to_host_lane : to_device_lane,
                           cluster_.host_bandwidth ? each.writes[0].bytes / *cluster_.host_bandwidth : 0};
      case kernel_kind::call:
      case kernel_kind::branches: return kernel_time{.seconds = routines_[slowest_callee(each)].first.seconds};
      case kernel_kind::loop: {
        const double trips = trips_of(each);
        return kernel_time{.seconds = cluster_.seconds_of(work_of(each)) +
                                      (trips * routines_[source_.callees(each.id)[0]].first.seconds) +
                                      seconds_of(routines_[source_.callees(each.id)[1]], std::min(trips, 1.0), trips)};
      }
      default: return kernel_time{.seconds = cluster_.seconds_of(work_of(each))};
    }
  }

  result<void> time_routine(computation_id id) {
    const routine& own = program_.routines[id];
    timed_routine& timed = routines_[id];
    for (const kernel& each : own.kernels) {
      TESSERA_TRY_ASSIGN(const kernel_time time, time_of(each));
      timed.times.push_back({time.lane, std::min(time.seconds, longest)});
      if (time.lane == compute_lane) timed.computing += timed.times.back().seconds;
    }
    timed.first = scheduler_.run(own, timed.times, 1);
    const schedule& steady = timed.is_body ? scheduler_.run(own, timed.times, 2) : timed.first;
    if (timed.is_body) timed.further = std::max(steady.seconds - timed.first.seconds, timed.computing);
    timed.exposed = exposed_times(steady, timed.times);
    const double all = std::accumulate(timed.exposed.begin(), timed.exposed.end(), 0.0);
    for (double& share : timed.exposed) share = all > 0 ? share / all : 0;
    return {};
  }

  void count_calls(const kernel& caller, double runs) {
    const auto add = [&](computation_id id, double calls, double trips) {
      routines_[id].calls = std::min(routines_[id].calls + (runs * calls), longest);
      routines_[id].runs = std::min(routines_[id].runs + (runs * trips), longest);
    };
    if (caller.kind != kernel_kind::loop) return add(slowest_callee(caller), 1, 1);
    const double trips = trips_of(caller);
    add(source_.callees(caller.id)[0], trips, trips);
    add(source_.callees(caller.id)[1], std::min(trips, 1.0), trips);
    routines_[source_.callees(caller.id)[1]].loop = caller.id;
  }

  void add_up(computation_id id) {
    const timed_routine& timed = routines_[id];
    const double idle = std::max(seconds_of(timed, timed.calls, timed.runs) - (timed.runs * timed.computing), 0.0);
    step_time& time = found_.time;
    for (std::size_t position = 0; const kernel& each : program_.routines[id].kernels) {
      const double seconds = timed.runs * timed.times[position].seconds;
      const double exposed = idle * timed.exposed[position++];
      if (each.has_callees()) {
        count_calls(each, timed.runs);
        if (each.kind == kernel_kind::loop) time.memory += timed.runs * cluster_.seconds_of(work_of(each));
      } else if (each.kind == kernel_kind::collective) {
        time.collectives += seconds;
        time.exposed_collectives += exposed;
        found_.transfers[each.id].seconds += seconds;
        found_.transfers[each.id].exposed += exposed;
      } else if (each.kind == kernel_kind::to_host || each.kind == kernel_kind::to_device) {
        time.host_transfers += seconds;
        time.exposed_host_transfers += exposed;
      } else {
        (each.kind == kernel_kind::product ? time.products : time.memory) += seconds;
        at_peak_ += timed.runs * cluster_.seconds_at_peak(each.work);
      }
    }
  }

  [[nodiscard]] static activity activity_of(const kernel& each, int lane) {
    if (each.kind == kernel_kind::collective) return lane == network_lane ? activity::network : activity::links;
    if (lane != compute_lane) return activity::host_transfer;
    if (each.has_callees()) return activity::control_flow;
    return each.kind == kernel_kind::product ? activity::products : activity::memory;
  }

  [[nodiscard]] timeline timeline_of(computation_id id, const source_finder& source_of) const {
    const timed_routine& timed = routines_[id];
    const std::vector<kernel>& kernels = program_.routines[id].kernels;
    const auto kind_of = [&](const time_slice& each) {
      return activity_of(kernels[each.position], timed.times[each.position].lane);
    };
    std::vector<time_slice> slices = timed.first.slices;
    std::ranges::sort(slices, {}, [&](const time_slice& each) { return std::pair(kind_of(each), each.start); });

    timeline shown{source_of(timed.loop), timed.runs, timed.first.seconds};
    const double grain = shown.seconds / spans_in_view;
    for (auto first = slices.begin(); first != slices.end();) {
      // A joined span is as long as its slices together, so that the picture keeps their share.
      auto last = first;
      auto largest = first;
      double seconds = 0;
      for (; last != slices.end() && kind_of(*last) == kind_of(*first) &&
             (last == first || last->end - first->start < 2 * grain);
           ++last) {
        seconds += last->end - last->start;
        if (last->end - last->start > largest->end - largest->start) largest = last;
      }
      shown.spans.push_back(
          {kind_of(*first), first->start, first->start + seconds, source_of(kernels[largest->position].id)});
      first = last;
    }
    return shown;
  }

  void add_timelines(const source_finder& source_of) {
    const auto share_of = [&](computation_id id) {
      return seconds_of(routines_[id], routines_[id].calls, routines_[id].runs) / found_.time.seconds;
    };
    std::vector<computation_id> loops;
    std::ranges::copy_if(program_.order, std::back_inserter(loops),
                         [&](computation_id id) { return routines_[id].loop && share_of(id) >= least_share_shown; });
    std::ranges::stable_sort(loops, std::greater(), share_of);
    loops.resize(std::min(loops.size(), most_loops_shown));
    found_.time.timelines.push_back(timeline_of(source_.entry(), source_of));
    for (const computation_id id : loops) found_.time.timelines.push_back(timeline_of(id, source_of));
  }

  const kernel_program& program_;
  const hlo::module& source_;
  device_counts counts_;
  const cost::machine& cluster_;
  cost::interconnect links_;
  scheduler scheduler_;
  id_vector<computation_id, timed_routine> routines_;
  forecast found_;
  double at_peak_ = 0;
};

}  // namespace predict_time_impl

result<forecast> predict_time(const kernel_program& program, device_counts counts, const cost::machine& cluster,
                              const source_finder& source_of) {
  return predict_time_impl::predictor(program, counts, cluster).run(source_of);
}

}  // namespace tessera::report::detail
