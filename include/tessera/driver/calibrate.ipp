#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include <tessera/driver/calibrate.hpp>
#include <tessera/hlo/parse.hpp>

namespace tessera::driver {
namespace detail::calibrate_impl {

// No array of all devices together grows past this.
constexpr std::int64_t most_elements = std::int64_t{1} << 27;
// Small ops are repeated, for a run of one would mostly measure the executor's start.
constexpr int most_copies = 32;

/// One op on the parameters x and y.
struct probe {
  text operand;
  text result;
  text op;
  double amount = 0;  ///< FLOPs or bytes.
};

struct sample {
  double amount = 0;
  double seconds = 0;
};

struct fitted_curve {
  double rate = 0;
  cost::curve small_ops;
};

/// Requires: there are two samples or more, by rising amount.
inline fitted_curve fit(const std::vector<sample>& samples) {
  const sample& largest = samples.back();
  const sample& second = samples[samples.size() - 2];
  const double startup = std::min(samples[0].seconds, largest.seconds / 2);
  // Caches can make the smaller op the faster, and then there is no ramp.
  const double slope =
      std::clamp((largest.seconds - second.seconds) / (largest.amount - second.amount),
                 0.8 * (largest.seconds - startup) / largest.amount, (largest.seconds - startup) / largest.amount);
  const double ramp = std::clamp(largest.seconds - startup - (slope * largest.amount), 0.0, 1.0);
  fitted_curve best{1 / slope, {std::min(startup, 1.0), ramp, ramp}};
  const auto misfit = [&](const cost::curve& tried) {
    double sum = 0;
    for (const auto [amount, seconds] : samples) sum += std::abs((tried(amount * slope) / seconds) - 1);
    return sum;
  };
  for (const sample& each : samples) {
    const cost::curve tried{best.small_ops.startup, ramp, std::min(each.amount * slope, 1.0)};
    if (misfit(tried) < misfit(best.small_ops)) best.small_ops = tried;
  }
  return best;
}

class calibrator {
 public:
  calibrator(const run_timer& time_of, const calibration_options& options) : time_of_(time_of), options_(options) {}

  result<cost::machine> run() {
    TESSERA_TRY_ASSIGN(idle_, time({text("f32[]"), text("f32[]"), text("negate(x)")}, 1));
    cost::machine made{.links = {.node_size = options_.devices}, .overlaps = false};
    for (const char* type : {"f32", "bf16", "f64"}) {
      const auto product = [&](std::int64_t side) {
        const text square = concat(type, '[', side, ',', side, ']');
        return probe{square, square, text("dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}"),
                     2.0 * static_cast<double>(side * side * side)};
      };
      TESSERA_TRY_ASSIGN(const fitted_curve found, measure(product));
      made.flops.push_back({type, found.rate, 0, found.small_ops});
    }
    const auto sum = [](std::int64_t side) {
      return probe{floats(side * side), floats(side * side), text("add(x, y)"),
                   12.0 * static_cast<double>(side * side)};
    };
    TESSERA_TRY_ASSIGN(const fitted_curve memory, measure(sum));
    made.memory_bandwidth = made.links.inside.bandwidth = memory.rate;
    made.other_ops = memory.small_ops;
    if (options_.devices > 1) TESSERA_TRY(measure_links(made.links));
    made.links.between = made.links.inside;
    TESSERA_TRY(check_valid(made));
    return made;
  }

 private:
  static text floats(std::int64_t count) { return concat("f32[", count, ']'); }

  [[nodiscard]] probe collective(cost::pattern kind, std::int64_t side) const {
    using enum cost::pattern;
    const int devices = options_.devices;
    const std::int64_t part = ceil_div(side * side, devices);
    const std::int64_t given = kind == all_gather ? part : part * devices;
    text op = concat(cost::pattern_names[static_cast<std::size_t>(kind)], "(x), ");
    if (kind == permute) {
      op << "source_target_pairs={";
      for (int device = 0; device < devices; ++device)
        op << (device == 0 ? "{" : ",{") << device << ',' << (device + 1) % devices << '}';
      op << '}';
    } else {
      op << "replica_groups={}" << (kind == all_reduce ? "" : ", dimensions={0}")
         << (kind == all_reduce || kind == reduce_scatter ? ", to_apply=sum" : "");
    }
    return {floats(given), floats(kind == reduce_scatter ? part : part * devices), op,
            static_cast<double>(cost::bytes_received(kind, 4 * given, devices))};
  }

  // A link has one rate, so it is that of the fastest pattern, and the others lose the difference on a long ramp.
  result<void> measure_links(cost::interconnect& links) {
    std::array<fitted_curve, cost::pattern_names.size()> found;
    for (std::uint8_t kind = 0; fitted_curve & each : found) {
      TESSERA_TRY_ASSIGN(each, measure([&](std::int64_t side) { return collective(cost::pattern{kind}, side); }));
      ++kind;
    }
    links.inside.bandwidth = std::ranges::max(found, {}, &fitted_curve::rate).rate;
    for (std::size_t kind = 0; const auto& [rate, own] : found) {
      const double lost = (links.inside.bandwidth / rate) - 1;
      const double knee = std::min(1.0, 1 / lost);
      links.curves[kind++] = lost == 0 ? own : cost::curve{own.startup, std::min(lost * knee, 1.0), knee};
    }
    return {};
  }

  /// Of a run with so many copies of the op: the least in any round so far.
  result<double> time(const probe& given, int copies) {
    text source =
        concat("HloModule probe, num_partitions=1, replica_count=", options_.devices,
               "\nsum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\nENTRY e {\n",
               "x = ", given.operand, " parameter(0)\ny = ", given.operand, " parameter(1)\n");
    std::vector<text> names;
    for (int copy = 0; copy < copies; ++copy)
      source << names.emplace_back(concat('r', copy)) << " = " << given.result << ' ' << given.op << '\n';
    source << "ROOT all = (" << joined(std::vector(names.size(), given.result), ", ") << ") tuple("
           << joined(names, ", ") << ")\n}";
    TESSERA_TRY_ASSIGN(const hlo::module program, hlo::parse(source));
    TESSERA_TRY_ASSIGN(const double seconds, time_of_(program));
    double& least = least_seconds_.try_emplace(std::string(source.view()), seconds).first->second;
    return least = std::min(least, seconds);
  }

  result<fitted_curve> measure(const std::function<probe(std::int64_t side)>& probe_of) {
    constexpr double shortest = 1e-8;
    std::vector<sample> samples;
    for (std::int64_t side = 8; samples.size() < 3 || (samples.back().seconds < options_.longest_seconds / 2 &&
                                                       side * side * options_.devices <= most_elements);
         side *= 2) {
      const int copies = side <= 64 ? most_copies : (side <= 256 ? 4 : 1);
      const probe next = probe_of(side);
      TESSERA_TRY_ASSIGN(const double seconds, time(next, copies));
      if (samples.empty() || next.amount > samples.back().amount)
        samples.push_back({next.amount, std::max((seconds - idle_) / copies, shortest)});
    }
    return fit(samples);
  }

  const run_timer& time_of_;
  const calibration_options& options_;
  double idle_ = 0;
  std::map<std::string, double> least_seconds_;
};

}  // namespace detail::calibrate_impl

result<cost::machine> calibrate(const run_timer& time_of, const calibration_options& options) {
  constexpr int most_devices = 4096;
  if (options.devices < 1 || options.devices > most_devices)
    return invalid_input("a calibration is for 1 to ", most_devices, " devices, not ", options.devices);
  detail::calibrate_impl::calibrator probes(time_of, options);
  for (int round = 1; round < options.rounds; ++round) TESSERA_TRY(probes.run());
  return probes.run();
}

}  // namespace tessera::driver
