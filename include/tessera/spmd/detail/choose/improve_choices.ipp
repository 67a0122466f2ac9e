#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_set>

#include <tessera/ir/work.hpp>
#include <tessera/spmd/detail/choose/improve_choices.hpp>

namespace tessera::detail {
namespace improve_choices_impl {

constexpr int most_rounds = 6;
constexpr std::int64_t least_work = 200'000;
constexpr std::int64_t work_per_port = 200;

// The cheapest sites, which together have this share of what is at stake, start no move.
constexpr double ignored_share = 0.01;
// Nor does a net that has less than this share of what is at stake at its site.
constexpr double least_share_of_net = 0.25;

// A move ends after so many steps in a row that save less than this share of its stake.
constexpr int patience = 20;
constexpr double idle_share = 1.0 / 48;
// It also ends if it would gain less than this share even if all nets ahead of it came to cost nothing.
constexpr double least_hope = 0.02;
// It takes no step that would put it behind by this many times what it has saved, or set out to save.
constexpr double most_behind = 16;
// A gain below this share of what is at stake is rounding.
constexpr double least_gain = 1e-6;

using strategy_list = small_vector<strategy, 8>;

/// A port that lies otherwise than another of its net, and where it would agree.
struct mismatch {
  double urgency = 0;
  std::uint32_t number = 0;  ///< Of equally urgent ones the latest goes first, which follows one path to its end.
  port_id at{};
  placement_id hint{};
  double price = 0;  ///< Of the net, in one of its entries.

  friend bool operator<(const mismatch& a, const mismatch& b) noexcept {
    return a.urgency != b.urgency ? a.urgency < b.urgency : a.number < b.number;
  }
};

class improver {
 public:
  explicit improver(choice_graph& problem)
      : problem_(problem),
        flat_(problem.choices.flat),
        strategies_(problem.choices.strategies),
        max_work_(problem.work() + least_work + (work_per_port * problem.ports.size())),
        weighs_all_ops_(problem.choices.options.machine || problem.memory.price > 0),
        moved_in_(problem.sites.size()),
        listed_in_(problem.nets.size()) {}

  bool run() {
    bool has_changed = false;
    for (int round = 0; round < most_rounds; ++round) {
      bool gains = false;
      for (const site_id id : starts()) {
        if (problem_.work() > max_work_) break;
        gains = improve_at(id) || gains;
      }
      if (!gains) break;
      has_changed = true;
    }
    return has_changed;
  }

 private:
  // Where moves start.

  /// What a move from the site might save at once.
  double stake_at(site_id id) {
    site& at = problem_.sites[id];
    double stake = 0;
    for (const port_id each : problem_.ports_of(id)) {
      if (const std::optional<net_id> joined = problem_.ports[each].net) stake += problem_.nets[*joined].price.cost;
    }
    const bool is_op = at.kind == site_kind::op;
    const bool has_halos = is_op && !flat_.rule_of(*at.at).is_pointwise() &&
                           flat_.rule_of(*at.at).exchanges(flat_.placements[at.now.assignment]);
    const bool leaves_idle = weighs_all_ops_ && !flat_.placements[at.now.assignment].replicated_axes().empty();
    if (stake == 0 && !has_halos && !leaves_idle) return 0;
    if (!at.own_cost) at.own_cost = problem_.own_cost(id, at.now);
    return stake + *at.own_cost;
  }

  /// The dearest first.
  std::vector<site_id> starts() {
    std::vector<std::pair<double, site_id>> found;
    for (const site_id id : problem_.sites.ids()) {
      if (const double stake = stake_at(id); stake > 0) found.emplace_back(-stake, id);
    }
    std::ranges::sort(found);
    double to_ignore = 0;
    for (const auto& [negated, id] : found) to_ignore -= ignored_share * negated;
    for (; !found.empty() && -found.back().first < to_ignore; found.pop_back()) to_ignore += found.back().first;
    const auto ids = std::views::values(found);
    return {ids.begin(), ids.end()};
  }

  /// A hash of the site, of its nets, and of the first few sites along each.
  std::uint64_t surroundings_of(site_id id) const {
    constexpr int depth = 2;
    std::uint64_t seed = 0;
    const auto add_port = [&](const choice_port& each) {
      const site* const owner = each.owner ? &problem_.sites[*each.owner] : nullptr;
      const std::uint64_t rule = owner != nullptr && owner->at->rule ? hlo::index_of(*owner->at->rule) + 1 : 0;
      const std::uint64_t code = owner != nullptr ? static_cast<std::uint64_t>(owner->at->code) : 0;
      seed = hash_mix(seed, (rule << 40U) ^ (code << 32U) ^ hlo::index_of(each.where));
      if (each.net) seed = hash_mix(seed, std::bit_cast<std::uint64_t>(problem_.nets[*each.net].price.cost));
      return owner;
    };
    for (const port_id start : problem_.ports_of(id)) {
      const bool asks = hlo::index_of(start) < problem_.sites[id].ports.first + problem_.sites[id].asking_ports;
      const choice_port* at = &problem_.ports[start];
      add_port(*at);
      for (int step = 0; step < depth && at->net; ++step) {
        const net& joined = problem_.nets[*at->net];
        const std::optional<port_id> across = asks ? joined.source : joined.first_user;
        if (joined.last_user) add_port(problem_.ports[*joined.last_user]);
        const site* const next = across ? add_port(problem_.ports[*across]) : nullptr;
        if (next == nullptr) break;
        at = &problem_.ports[port_id{next->ports.first + (asks ? 0 : next->ports.count - 1)}];
      }
    }
    return seed;
  }

  bool improve_at(site_id id) {
    const double stake = stake_at(id);
    const std::uint64_t surroundings = surroundings_of(id);
    if (stake == 0 || hopeless_.contains(surroundings)) return false;
    for (const strategy& first : first_steps(id, stake)) {
      if (problem_.work() <= max_work_ && move(id, first, stake)) return true;
    }
    hopeless_.insert(surroundings);
    return false;
  }

  /// The choices that agree with a neighbour, and for an op that is dear in itself, those that no neighbour suggests.
  strategy_list first_steps(site_id id, double stake) {
    constexpr int most_hints = 8;
    const site& at = problem_.sites[id];
    strategy_list found;
    const auto offer = [&](std::span<const strategy> more) {
      for (const strategy& each : more) {
        if (each != at.now && !found.contains(each)) found.push_back(each);
      }
    };
    for (const port_id own : problem_.ports_of(id) | std::views::take(most_hints)) {
      const choice_port& here = problem_.ports[own];
      if (!here.net) continue;
      const net& joined = problem_.nets[*here.net];
      if (joined.price.cost < least_share_of_net * stake && !weighs_all_ops_) continue;
      small_vector<placement_id, most_hints> hints;
      const auto add_hint = [&](placement_id where) {
        if (where != here.where && !hints.contains(where)) hints.push_back(where);
      };
      add_hint(problem_.ports[joined.source].where);
      int seen = 0;
      for (std::optional<port_id> user = joined.first_user; user && seen++ < most_hints;
           user = problem_.ports[*user].next)
        add_hint(problem_.ports[*user].where);
      for (const placement_id hint : hints) offer(agreeing(own, hint));
      // Partial results are cheaper to scatter than to finish everywhere.
      if (own != joined.source && is_partial(problem_.ports[joined.source].where) && at.kind == site_kind::op)
        offer(strategies_.rearranged(*at.at, at.now));
    }
    const bool may_be_dear = at.at->code == opcode::reshape || !is_view(at.at->code);
    if (at.kind == site_kind::op && may_be_dear && (weighs_all_ops_ || !flat_.rule_of(*at.at).is_pointwise()))
      offer(strategies_.rearranged(*at.at, at.now));
    return found;
  }

  // One move.

  [[nodiscard]] bool is_partial(placement_id where) const { return !flat_.placements[where].unreduced_axes().empty(); }

  /// The choices of the port's site under which it comes closest to `hint`.
  strategy_list agreeing(port_id id, placement_id hint) {
    const choice_port& here = problem_.ports[id];
    const site& at = problem_.sites[*here.owner];
    const auto tensor = static_cast<int>(hlo::index_of(id) - at.ports.first);
    const bool asks = tensor < static_cast<int>(at.asking_ports);
    if (flat_.placements.holder_of(hint)) return {};
    const placement_id manual = flat_.values[problem_.nets[*here.net].array].manual;
    if (manual != placement_id::replicated && flat_.placements.order_of(hint) != flat_.placements.order_of(manual))
      return {};
    if (flat_.placements[hint].manual_axes().size() != flat_.placements[manual].manual_axes().size()) return {};

    placement_id tiling = is_partial(hint) ? flat_.placements.finished(hint) : hint;
    if (here.broadcast) {
      const node& broadcast = flat_.nodes[*here.broadcast];
      const placement_id taken = at.kind == site_kind::op ? at.now.places[tensor] : at.now.assignment;
      hint = tiling =
          strategies_.adapted(broadcast, strategies_.following(broadcast, 1, taken), 0, tiling)[0].places[1];
    }
    if (at.kind != site_kind::op) {
      const bool keeps_parts = at.kind == site_kind::accumulator && tensor > 0;
      return {strategy{keeps_parts ? hint : tiling}};
    }

    strategy_list found;
    if (hint != tiling && (asks ? at.passed.contains(tensor) : !at.passed.empty())) {
      if (const std::optional<strategy> way = passing(at, tensor, hint)) found.push_back(*way);
    }
    if (flat_.rule_of(*at.at).is_pointwise()) {
      found.push_back(strategies_.following(*at.at, tensor, tiling));
      return found;
    }
    const bool can_spread = forecast_of(*at.at).can_spread;
    for (const strategy& way : strategies_.adapted(*at.at, at.now, tensor, asks ? tiling : hint)) {
      found.push_back(way);
      if (can_spread && flat_.rule_of(*at.at).exchanges(flat_.placements[way.assignment]))
        found.push_back(strategies_.spreading(*at.at, way));
    }
    return found;
  }

  std::optional<strategy> passing(const site& at, int tensor, placement_id partial) {
    if (tensor >= static_cast<int>(at.asking_ports)) {
      const strategy plain = strategies_.following(*at.at, tensor, flat_.placements.finished(partial));
      placement taken = flat_.placements[plain.places[at.passed[0]]];
      for (const digit axis : flat_.placements[partial].unreduced_axes()) taken.add_unreduced(axis);
      partial = flat_.placements.intern(taken, flat_.placements.order_of(partial));
    }
    return strategies_.passing_unreduced(*at.at, at.passed, partial);
  }

  /// Lists the ports that the last step has left in disagreement.
  void push_mismatches(site_id id, const choice_graph::mark& before) {
    for (const auto& [changed, earlier] : problem_.repriced_since(before)) {
      const net& joined = problem_.nets[changed];
      const bool is_broken = joined.price.faults > earlier.faults;
      if (joined.price.cost == 0 && !is_broken && !weighs_all_ops_) continue;
      const double urgency = is_broken ? std::numeric_limits<double>::infinity() : joined.price.cost - earlier.cost;
      const auto ports = problem_.ports_of(id);
      const choice_port* const own = &problem_.ports[*std::ranges::find(
          ports, std::optional(changed), [&](port_id each) { return problem_.ports[each].net; })];
      double unlisted = joined.price.cost;
      const auto push = [&](port_id other) {
        const choice_port& each = problem_.ports[other];
        if (!each.owner || moved_in_[*each.owner] == move_count_ || each.where == own->where) return;
        ahead_ += unlisted;
        frontier_.push_back({urgency, pushed_++, other, own->where, std::exchange(unlisted, 0)});
        std::ranges::push_heap(frontier_, std::less());
      };
      const bool is_listed = joined.crowd && std::exchange(listed_in_[changed], move_count_) == move_count_ &&
                             own != &problem_.ports[joined.source];
      for (std::optional<port_id> user = joined.first_user; user && !is_listed; user = problem_.ports[*user].next)
        push(*user);
      push(joined.source);
    }
  }

  /// The cheapest of the choices, with its own cost. Nothing if all are barred, or if the present one is as good.
  std::optional<std::pair<strategy, double>> best_of(site_id id, const strategy_list& ways) {
    std::optional<std::pair<strategy, double>> best;
    double least = std::numeric_limits<double>::infinity();
    for (const strategy& way : ways) {
      const bool stays = way == problem_.sites[id].now;
      const std::optional<double> own = stays ? 0 : problem_.own_cost(id, way);
      if (!own) continue;
      if (ways.size() == 1) return stays ? std::nullopt : std::optional(std::pair(way, *own));
      const choice_graph::mark before = problem_.now();
      if (!stays) problem_.choose(id, way, *own);
      const double cost = problem_.change().cost;
      problem_.undo(before);
      if (cost >= least) continue;
      least = cost;
      best = stays ? std::nullopt : std::optional(std::pair(way, *own));
    }
    return best;
  }

  bool move(site_id start, const strategy& first, double stake) {
    const choice_graph::mark origin = problem_.now();
    choice_graph::mark best = origin;
    ++move_count_;
    frontier_.clear();
    ahead_ = 0;
    double saved = 0;
    int idle_steps = 0;

    const auto step = [&](site_id id, const strategy_list& ways) {
      ++idle_steps;
      const auto chosen = best_of(id, ways);
      if (!chosen) return;
      const choice_graph::mark before = problem_.now();
      problem_.choose(id, chosen->first, chosen->second);
      const double cost = problem_.change().cost;
      const bool mends = problem_.change().faults < before.change.faults;
      if (!mends && cost - origin.change.cost > most_behind * std::max(stake, saved)) return problem_.undo(before);
      moved_in_[id] = move_count_;
      if (before.change.cost - cost > idle_share * stake) {
        saved += before.change.cost - cost;
        idle_steps = 0;
      }
      if (problem_.is_feasible() && cost < best.change.cost - (least_gain * stake)) best = problem_.now();
      push_mismatches(id, before);
    };

    step(start, {first});
    while (!frontier_.empty() && idle_steps < patience && problem_.work() <= max_work_) {
      const double hope = best.change.cost - (problem_.change().cost - ahead_);
      if (hope < least_hope * stake && problem_.change().faults <= 0) break;
      std::ranges::pop_heap(frontier_, std::less());
      const mismatch next = frontier_.back();
      frontier_.pop_back();
      ahead_ -= next.price;
      // All that could mend a fault has been tried.
      if (problem_.change().faults > 0 && next.urgency != std::numeric_limits<double>::infinity()) break;
      const choice_port& behind = problem_.ports[next.at];
      if (moved_in_[*behind.owner] != move_count_ && behind.where != next.hint)
        step(*behind.owner, agreeing(next.at, next.hint));
    }
    problem_.undo(best);
    problem_.commit();
    return best.sites > origin.sites;
  }

  choice_graph& problem_;
  graph& flat_;
  strategy_table& strategies_;
  std::int64_t max_work_;
  bool weighs_all_ops_;  // Whether a move may pay where nothing is sent.
  std::uint32_t move_count_ = 0;
  std::uint32_t pushed_ = 0;
  id_vector<site_id, std::uint32_t> moved_in_;  // A move changes each site once.
  id_vector<net_id, std::uint32_t> listed_in_;  // The users of a crowded net call each other once in a move.
  std::vector<mismatch> frontier_;              // A heap.
  double ahead_ = 0;                            // The sum of its prices.
  // The surroundings from which no move gained. Layers repeat, and so would the failures.
  std::unordered_set<std::uint64_t> hopeless_;
};

}  // namespace improve_choices_impl

bool improve_choices(choice_graph& problem) { return improve_choices_impl::improver(problem).run(); }

}  // namespace tessera::detail
