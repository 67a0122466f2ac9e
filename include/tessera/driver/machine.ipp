#include <cerrno>
#include <cmath>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include <nlohmann/json.hpp>

#include <tessera/cost/built_in_machines.hpp>
#include <tessera/driver/machine.hpp>
#include <tessera/ir/element_type.hpp>

namespace tessera::driver {
namespace detail::machine_impl {

using nlohmann::json;

result<double> number_in(const json& facts, const std::string& key) {
  if (!facts.contains(key))
    return invalid_input("it lacks the key \"", key, '"').with_note("docs/reference/machines.md has the keys");
  if (!facts[key].is_number()) return invalid_input('"', key, "\" must be a number, but is ", facts[key].type_name());
  return facts[key].get<double>();
}

result<std::int64_t> count_of(const json& given, std::string_view key, double most) {
  const double number = given.is_number() ? given.get<double>() : 0;
  if (number >= 1 && number <= most && number == std::floor(number)) return static_cast<std::int64_t>(number);
  return invalid_input('"', key, "\" must hold whole numbers from 1 to ", static_cast<std::int64_t>(most));
}

text built_in_names() {
  std::vector<std::string> names;
  for (const cost::machine& each : cost::built_in_machines()) names.push_back(each.name);
  return concat("the built-in machines are ", joined(names, ", "));
}

/// Empty if the key is missing.
result<json> object_in(const json& facts, const std::string& key) {
  if (!facts.contains(key)) return json::object();
  if (!facts[key].is_object()) return invalid_input('"', key, "\" must be an object, but is ", facts[key].type_name());
  return facts[key];
}

/// Calls `visit` with the name of each curve, and the curve.
void for_each_curve(auto& cluster, const auto& visit) {
  for (auto& rate : cluster.flops) visit(rate.type, rate.small_ops);
  visit("other", cluster.other_ops);
  for (std::size_t kind = 0; auto& each : cluster.links.curves) visit(std::string(cost::pattern_names[kind++]), each);
}

result<void> read_curves(const json& facts, cost::machine& cluster) {
  TESSERA_TRY_ASSIGN(const json curves, object_in(facts, "curves"));
  for (const auto& entry : curves.items()) {
    cost::curve* named = nullptr;
    for_each_curve(cluster,
                   [&](const std::string& name, cost::curve& each) { named = name == entry.key() ? &each : named; });
    if (named == nullptr) {
      return invalid_input("\"curves\" names \"", entry.key(), '"')
          .with_note("it may name the types of \"flops\", other, ", joined(cost::pattern_names, ", "));
    }
    TESSERA_TRY_ASSIGN(const json times, object_in(curves, entry.key()));
    TESSERA_TRY_ASSIGN(named->startup, number_in(times, "startup"));
    TESSERA_TRY_ASSIGN(named->ramp, number_in(times, "ramp"));
    TESSERA_TRY_ASSIGN(named->knee, number_in(times, "knee"));
  }
  return {};
}

result<bool> flag_in(const json& facts, const std::string& key, bool otherwise) {
  if (facts.contains(key) && !facts[key].is_boolean()) return invalid_input('"', key, "\" must be true or false");
  return facts.value(key, otherwise);
}

result<cost::interconnect> links_in(const json& facts) {
  constexpr double most_devices = 1 << 24;
  cost::interconnect links;
  if (facts.contains("torus")) {
    if (!facts["torus"].is_array() || std::ssize(facts["torus"]) > cost::max_torus_rank)
      return invalid_input("\"torus\" must be a list of up to ", cost::max_torus_rank, " sizes, as in [16, 16]");
    for (const json& given : facts["torus"]) {
      TESSERA_TRY_ASSIGN(const std::int64_t size, count_of(given, "torus", most_devices / links.node_size));
      links.torus.push_back(static_cast<int>(size));
      links.node_size *= links.torus.back();
    }
  }
  if (links.torus.empty() || facts.contains("node_size")) {
    TESSERA_TRY(number_in(facts, "node_size"));
    TESSERA_TRY_ASSIGN(const std::int64_t size, count_of(facts["node_size"], "node_size", most_devices));
    links.node_size = static_cast<int>(size);
  }
  if (facts.contains("wraps_from")) {
    TESSERA_TRY_ASSIGN(const std::int64_t size, count_of(facts["wraps_from"], "wraps_from", most_devices));
    links.least_wrapping = static_cast<int>(size);
  }
  TESSERA_TRY_ASSIGN(links.is_sliced, flag_in(facts, "sliced", false));
  TESSERA_TRY_ASSIGN(links.inside.bandwidth, number_in(facts, "link_bandwidth"));
  TESSERA_TRY_ASSIGN(links.inside.latency, number_in(facts, "link_latency"));
  TESSERA_TRY_ASSIGN(links.between.bandwidth, number_in(facts, "network_bandwidth"));
  TESSERA_TRY_ASSIGN(links.between.latency, number_in(facts, "network_latency"));
  return links;
}

}  // namespace detail::machine_impl

result<cost::machine> parse_machine(std::string_view json) {
  using namespace detail::machine_impl;
  nlohmann::json facts;
  try {
    facts = nlohmann::json::parse(json);
  } catch (const nlohmann::json::exception& failure) {
    const std::string_view said = failure.what();
    return invalid_input(said.substr(said.find("] ") + 2));
  }
  if (!facts.is_object()) return invalid_input("it must be a JSON object, but is ", facts.type_name());
  if (facts.contains("base")) {
    const std::optional<cost::machine> base =
        cost::built_in_machine(facts["base"].is_string() ? facts["base"].get<std::string>() : "");
    if (!base) return invalid_input("\"base\" must name a built-in machine").with_note(built_in_names());
    const nlohmann::json changes = std::exchange(facts, nlohmann::json::parse(print_machine(*base)));
    // A misspelt key would leave the base's figure in force. A TPU has every key.
    const nlohmann::json known = nlohmann::json::parse(print_machine(*cost::built_in_machine("v5p")));
    for (const auto& entry : changes.items()) {
      if (!known.contains(entry.key()) && entry.key() != "base" && entry.key() != "curves")
        return invalid_input('"', entry.key(), "\" is no key of a machine")
            .with_note("docs/reference/machines.md has the keys");
    }
    facts.erase("name");
    if (changes.contains("torus")) facts.erase("node_size");
    facts.merge_patch(changes);
  }
  if (!facts.contains("flops") || !facts["flops"].is_object())
    return invalid_input(R"("flops" must give a rate for each element type, as in {"bf16": 7e14, "f32": 3.5e14})");

  cost::machine cluster;
  if (facts.contains("name") && facts["name"].is_string()) cluster.name = facts["name"].get<std::string>();
  TESSERA_TRY_ASSIGN(const nlohmann::json peaks, object_in(facts, "peak_flops"));
  for (const auto& [type, rate] : facts["flops"].items()) {
    if (!element_type_named(type))
      return invalid_input("\"flops\" names \"", type, "\", which is no element type of HLO");
    TESSERA_TRY_ASSIGN(const double per_second, number_in(facts["flops"], type));
    TESSERA_TRY_ASSIGN(const double peak, peaks.contains(type) ? number_in(peaks, type) : 0.0);
    cluster.flops.push_back({type, per_second, peak});
  }
  if (facts.contains("memory_bytes")) {
    TESSERA_TRY_ASSIGN(cluster.memory_bytes, count_of(facts["memory_bytes"], "memory_bytes", 0x1p62));
  }
  TESSERA_TRY_ASSIGN(cluster.memory_bandwidth, number_in(facts, "memory_bandwidth"));
  TESSERA_TRY_ASSIGN(cluster.links, links_in(facts));
  if (facts.contains("host_bandwidth")) {
    TESSERA_TRY_ASSIGN(cluster.host_bandwidth, number_in(facts, "host_bandwidth"));
  }
  TESSERA_TRY_ASSIGN(cluster.overlaps, flag_in(facts, "overlaps", true));
  for (const auto& [key, share] :
       {std::pair("attention_share", &cluster.attention_share), {"all_digits_share", &cluster.all_digits_share}}) {
    TESSERA_TRY_ASSIGN(*share, facts.contains(key) ? number_in(facts, key) : 1.0);
  }
  if (facts.contains("matrix_width")) {
    TESSERA_TRY_ASSIGN(const std::int64_t width, count_of(facts["matrix_width"], "matrix_width", 1 << 20));
    cluster.matrix_width = static_cast<int>(width);
  }
  TESSERA_TRY(read_curves(facts, cluster));
  TESSERA_TRY(check_valid(cluster));
  return cluster;
}

std::string print_machine(const cost::machine& cluster) {
  nlohmann::json facts{{"name", cluster.name}};
  for (const cost::flop_rate& each : cluster.flops) {
    facts["flops"][each.type] = each.per_second;
    if (each.peak != 0) facts["peak_flops"][each.type] = each.peak;
  }
  if (cluster.memory_bytes) facts["memory_bytes"] = *cluster.memory_bytes;
  facts["memory_bandwidth"] = cluster.memory_bandwidth;
  if (cluster.host_bandwidth) facts["host_bandwidth"] = *cluster.host_bandwidth;
  const cost::interconnect& links = cluster.links;
  facts["node_size"] = links.node_size;
  for (const int size : links.torus) facts["torus"].push_back(size);
  if (links.least_wrapping > 0) facts["wraps_from"] = links.least_wrapping;
  if (links.is_sliced) facts["sliced"] = true;
  facts.update({{"link_bandwidth", links.inside.bandwidth},
                {"link_latency", links.inside.latency},
                {"network_bandwidth", links.between.bandwidth},
                {"network_latency", links.between.latency},
                {"attention_share", cluster.attention_share},
                {"all_digits_share", cluster.all_digits_share},
                {"matrix_width", cluster.matrix_width},
                {"overlaps", cluster.overlaps}});
  detail::machine_impl::for_each_curve(cluster, [&](const std::string& name, const cost::curve& each) {
    if (each.startup > 0 || each.ramp > 0)
      facts["curves"][name] = {{"startup", each.startup}, {"ramp", each.ramp}, {"knee", each.knee}};
  });
  return facts.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

result<cost::machine> find_machine(const std::string& name_or_path) {
  if (std::optional<cost::machine> built_in = cost::built_in_machine(name_or_path)) return *std::move(built_in);
  std::ostringstream contents;
  errno = 0;
  if (!(contents << std::ifstream(name_or_path, std::ios::binary).rdbuf()) && errno != 0) {
    const std::string cause = std::generic_category().message(errno);
    return invalid_input("cannot read the machine file ", name_or_path, ": ", cause)
        .with_note(detail::machine_impl::built_in_names());
  }
  result<cost::machine> cluster = parse_machine(contents.view());
  if (!cluster) return std::move(cluster).error().with_prefix("in the machine file ", name_or_path, ", ");
  if (cluster->name.empty()) cluster->name = name_or_path;
  return cluster;
}

}  // namespace tessera::driver
