// solve_contest INSTANCE.json SECONDS: runs the search's solver on an instance of the ASPLOS/EuroSys 2025 contest on
// intra-operator parallelism (google/iopddl), and prints the strategies as its last line.
#include <chrono>
#include <exception>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>

#include <nlohmann/json.hpp>

#include <tessera/driver/explain.hpp>
#include <tessera/search/solver.hpp>

namespace {

using tessera::search::choice_problem;

// The contest writes about 1e18 for "never", beside which real costs would be lost to rounding.
constexpr double never = 1e15;

/// Instances have up to 100 million numbers, too many for a tree of JSON values.
class instance_reader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  choice_problem problem{.never = never};

  bool key(string_t& name) override {
    if (name == "nodes" || name == "edges") (depth_ == 2 ? part_ : list_) = name;
    if (depth_ > 2 || name == "usage_limit") list_ = name;
    row_ = 0;
    return true;
  }
  bool start_object(std::size_t /*count*/) override { return ++depth_ > 0; }
  bool end_object() override { return --depth_ >= 0; }
  bool start_array(std::size_t /*count*/) override { return ++depth_ > 0; }
  bool end_array() override {
    if (--depth_ == 4) take_row();
    return true;
  }
  bool number_unsigned(number_unsigned_t value) override {
    if (list_ == "usage_limit") problem.limit = static_cast<std::int64_t>(value);
    if (depth_ == 5) numbers_.push_back(std::min(static_cast<double>(value), never));
    return true;
  }
  bool number_integer(number_integer_t /*value*/) override { return false; }
  bool number_float(number_float_t /*value*/, const string_t& /*spelled*/) override { return false; }
  bool string(string_t& /*value*/) override { return true; }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return false; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*why*/) override {
    return false;
  }

 private:
  template <class Item>
  Item& next_of(std::vector<Item>& items) {
    if (row_ == items.size()) items.emplace_back();
    return items[row_++];
  }

  void take_row() {
    const auto number = [&](std::size_t index) { return static_cast<int>(numbers_.at(index)); };
    if (part_ == "edges") {
      tessera::search::choice_edge& edge = next_of(problem.edges);
      if (list_ == "costs") edge.costs = numbers_;
      if (list_ == "nodes") std::tie(edge.first, edge.second) = std::pair(number(0), number(1));
    } else {
      tessera::search::choice_node& node = next_of(problem.nodes);
      if (list_ == "costs") node.costs = numbers_;
      node.holdings.resize(1);
      tessera::search::holding& held = node.holdings[0];
      if (list_ == "usages") held.bytes.assign(numbers_.begin(), numbers_.end());
      if (list_ == "intervals") std::tie(held.first, held.end) = std::pair(number(0), std::max(number(0), number(1)));
    }
    numbers_.clear();
  }

  int depth_ = 0;
  std::string part_;
  std::string list_;
  std::size_t row_ = 0;
  std::vector<double> numbers_;
};

int run(const char* path, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  instance_reader reader;
  if (std::ifstream file(path); !nlohmann::json::sax_parse(file, &reader))
    throw std::runtime_error("that is no instance");
  const auto found = tessera::search::solve(reader.problem,
                                            {.work = INT64_MAX,
                                             .should_stop = [&] { return std::chrono::steady_clock::now() > deadline; },
                                             .streams = static_cast<int>(std::thread::hardware_concurrency()),
                                             .for_each = tessera::driver::on_all_cores});
  if (!found) throw std::runtime_error(std::string(found.error().message()));
  std::cout << "cost " << found->cost << ", at least " << found->lower_bound << (found->fits ? "" : "; it does not fit")
            << '\n'
            << nlohmann::json(found->strategies) << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: solve_contest INSTANCE.json SECONDS");
  return run(argv[1], std::stod(argv[2]));
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 2;
}
