// The program as a problem of choices, with what each set of choices costs in all.
//
// A *site* is where a choice is made: an op's strategy, or the placement in which a loop carries a value or a barrier
// hands one on. A site has a *port* for each of its arrays. A *net* joins the port that gives a value to those
// that ask for it, and costs the reshards between them, each placement once:
//
//   x, split by rows --+--> dot 1 asks for it whole        one all-gather, which dot 2 shares
//                      +--> dot 2 asks for it whole
//                      +--> add asks for it by rows        nothing
//
// A port without a site is fixed, by an annotation or by a lowering that goes its own way. Costs count each trip of a
// loop, but a reshard that moves out of the loop only once.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <tessera/spmd/detail/choose/passing.hpp>
#include <tessera/spmd/detail/ops/op_rules.hpp>

namespace tessera::detail {

enum class site_id : std::uint32_t {};
enum class port_id : std::uint32_t {};
enum class net_id : std::uint32_t {};

/// How choices weigh memory.
struct memory_policy {
  /// No choice makes a tile larger than this, or than twice the largest that the ops choose for themselves.
  std::int64_t allowed_tile_bytes = 0;
  bool charges_growth = true;  ///< Whether a tile that grows costs something, the more the longer it lives.
  double price = 0;            ///< Of holding a byte for the whole run, in bytes sent.
};

/// A sum over sites and nets.
struct tally {
  double cost = 0;
  int faults = 0;                  ///< Ports that ask for what cannot be had, such as partial results that are not.
  std::int64_t hoisted_bytes = 0;  ///< By how much reshards that moved out of loops make those larger.

  tally& operator+=(const tally& more) noexcept {
    return *this = {cost + more.cost, faults + more.faults, hoisted_bytes + more.hoisted_bytes};
  }
  friend tally operator-(const tally& a, const tally& b) noexcept {
    return {a.cost - b.cost, a.faults - b.faults, a.hoisted_bytes - b.hoisted_bytes};
  }
};

enum class site_kind : std::uint8_t {
  op,
  hand_over,    ///< Its ports are the operand and the result.
  carry,        ///< Its ports are the first value, the next one, the inputs of the body and condition, and the result.
  accumulator,  ///< A carry that may be unreduced, but for its first value.
};

/// The choice of a site that is no op is the `assignment` of a strategy without `places`.
struct site {
  const node* at = nullptr;
  site_kind kind = site_kind::op;
  small_vector<int, 2> passed;  ///< The operands that an op could take as partial results.
  pool_range ports;
  std::uint32_t asking_ports = 0;  ///< The first so many ask, and the others give.
  strategy first;                  ///< As it chose for itself.
  strategy now;
  std::optional<double> own_cost;  ///< Of `now`, once it is known.
};

/// How far a reshard for a port may move out of the loops around it.
enum class hoisting : std::uint8_t { never, without_growth, within_limit };

struct choice_port {
  std::optional<site_id> owner;
  std::optional<net_id> net;  ///< Nothing for a constant, which costs nothing anywhere.
  placement_id where{};       ///< Of the net's array.
  region_id region{};
  /// If the site takes a broadcast of the net's array, that op.
  std::optional<node_id> broadcast;
  std::optional<port_id> next;  ///< That asks on the same net.
  hoisting hoists = hoisting::never;
  /// For a result of the program: whether it may also be returned as it is given, if the same digits split that.
  bool is_free = false;
};

struct net {
  value_id array{};
  port_id source{};
  std::optional<port_id> first_user;
  std::optional<port_id> last_user;
  std::optional<opcode> combiner = opcode::add;
  std::uint32_t born = 0;  ///< In sites before it.
  std::uint32_t dies = 0;
  /// If it has many users, where those are counted that ask alike, so that a change takes no look at them all.
  std::optional<std::uint32_t> crowd;
  bool is_stored = false;  ///< Whether a user needs it in memory, so that its op cannot be fused away.
  tally price;
};

class choice_graph {
 public:
  choice_graph(chooser& known, const memory_policy& policy);

  chooser& choices;
  const memory_policy& memory;
  id_vector<site_id, site> sites;
  id_vector<port_id, choice_port> ports;
  id_vector<net_id, net> nets;
  std::vector<port_id> results;       ///< Those that ask for the program's results.
  id_vector<region_id, double> runs;  ///< How often each region runs.

  /// To be called once all of the above is there.
  void price_first_choices();

  [[nodiscard]] auto ports_of(site_id id) const {
    const pool_range own = sites[id].ports;
    return std::views::iota(own.first, own.first + own.count) |
           std::views::transform([](std::uint32_t index) { return port_id{index}; });
  }

  /// Where a port that asks gets its array.
  [[nodiscard]] placement_id received_at(const choice_port& user) const;

  /// What the site costs by itself under a choice: its halos, arithmetic and memory. Nothing if the choice is barred.
  [[nodiscard]] std::optional<double> own_cost(site_id id, const strategy& way);

  /// Makes a choice, and adds what that changes to `change`.
  /// Requires: `cost` is own_cost of it.
  void choose(site_id id, const strategy& way, double cost);

  /// Since the first choices.
  [[nodiscard]] const tally& change() const noexcept { return change_; }

  /// Whether the present choices can be emitted as they are priced.
  [[nodiscard]] bool is_feasible() const noexcept {
    return change_.faults <= 0 && change_.hoisted_bytes <= hoisting_room_;
  }

  /// A point that `undo` can go back to, until `commit`.
  struct mark {
    std::size_t sites = 0;
    std::size_t nets = 0;
    tally change;
  };
  [[nodiscard]] mark now() const noexcept { return {site_trail_.size(), net_trail_.size(), change_}; }
  void undo(const mark& earlier);
  void commit() noexcept {
    site_trail_.clear();
    net_trail_.clear();
  }

  /// The nets that were priced anew since a mark, with their prices before.
  [[nodiscard]] std::span<const std::pair<net_id, tally>> repriced_since(const mark& earlier) const noexcept {
    return std::span(net_trail_).subspan(earlier.nets);
  }

  /// How many ports have been looked at so far, as a measure of time that is the same on every run.
  [[nodiscard]] std::int64_t work() const noexcept { return work_; }

  /// Where a port of the site is under a choice.
  [[nodiscard]] placement_id place_under(const site& at, const strategy& way, std::uint32_t index);

 private:
  struct earlier_choice {
    site_id id{};
    strategy way;
    std::optional<double> cost;
  };

  using user_kind = std::tuple<region_id, placement_id, hoisting, bool, bool>;
  struct alike_users {
    choice_port model;
    int count = 0;
  };

  void count_user(const choice_port& user, int change);
  /// Returns whether that is elsewhere.
  bool move_port(port_id id, placement_id where);
  tally price_of(const net& joined);
  double cost_of_work(const site& at, const strategy& way);
  double exchange_cost(const site& at, const strategy& way);
  std::optional<double> cost_of_memory(const site& at, const strategy& way);

  tally change_;
  std::int64_t max_tile_bytes_ = 0;
  std::int64_t hoisting_room_ = 0;
  std::int64_t work_ = 0;
  double byte_cost_ = 0;
  std::vector<std::map<user_kind, alike_users>> crowds_;
  std::vector<earlier_choice> site_trail_;
  std::vector<std::pair<net_id, tally>> net_trail_;
  short_memo<double> exchange_costs_;
  short_memo<double> flops_;
};

}  // namespace tessera::detail
