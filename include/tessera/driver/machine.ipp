#include <cerrno>
#include <cmath>
#include <fstream>
#include <sstream>
#include <system_error>

#include <nlohmann/json.hpp>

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
  if (!facts.contains("flops") || !facts["flops"].is_object())
    return invalid_input(R"("flops" must give a rate for each element type, as in {"bf16": 7e14, "f32": 3.5e14})");

  cost::machine cluster;
  if (facts.contains("name") && facts["name"].is_string()) cluster.name = facts["name"].get<std::string>();
  for (const auto& [type, rate] : facts["flops"].items()) {
    if (!element_type_named(type))
      return invalid_input("\"flops\" names \"", type, "\", which is no element type of HLO");
    TESSERA_TRY_ASSIGN(const double per_second, number_in(facts["flops"], type));
    cluster.flops.push_back({type, per_second});
  }
  if (facts.contains("memory_bytes")) {
    TESSERA_TRY_ASSIGN(cluster.memory_bytes, count_of(facts["memory_bytes"], "memory_bytes", 0x1p62));
  }
  TESSERA_TRY_ASSIGN(cluster.memory_bandwidth, number_in(facts, "memory_bandwidth"));
  TESSERA_TRY_ASSIGN(cluster.links, links_in(facts));
  TESSERA_TRY(check_valid(cluster));
  return cluster;
}

result<cost::machine> find_machine(const std::string& name_or_path) {
  if (std::optional<cost::machine> built_in = cost::built_in_machine(name_or_path)) return *std::move(built_in);
  std::ostringstream contents;
  errno = 0;
  if (!(contents << std::ifstream(name_or_path, std::ios::binary).rdbuf()) && errno != 0) {
    const std::string cause = std::generic_category().message(errno);
    std::vector<std::string> names;
    for (const cost::machine& each : cost::built_in_machines()) names.push_back(each.name);
    return invalid_input("cannot read the machine file ", name_or_path, ": ", cause)
        .with_note("the built-in machines are ", joined(names, ", "));
  }
  result<cost::machine> cluster = parse_machine(contents.view());
  if (!cluster) return std::move(cluster).error().with_prefix("in the machine file ", name_or_path, ", ");
  if (cluster->name.empty()) cluster->name = name_or_path;
  return cluster;
}

}  // namespace tessera::driver
