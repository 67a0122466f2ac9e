#include <tessera/exec/scheduler.hpp>

namespace tessera::exec {

scheduler::scheduler(const plan& steps)
    : plan_(&steps), positions_(static_cast<std::size_t>(steps.grid.device_count())) {
  std::size_t counters = 0;
  for (const step& next : steps.steps) {
    first_counter_.push_back(counters);
    if (const auto* meeting = std::get_if<collective>(&next.work)) counters += meeting->groups->members.size();
  }
  arrivals_ = std::vector<std::atomic<std::size_t>>(counters);
}

void scheduler::rewind() noexcept {
  for (std::size_t& position : positions_) position = 0;
  for (std::atomic<std::size_t>& count : arrivals_) count.store(0, std::memory_order_relaxed);
  failed_ = false;
  failure_.reset();
}

bool scheduler::arrive(std::size_t position, int group, std::size_t group_size) noexcept {
  // Each arrival releases its device's writes, and the last acquires them all.
  std::atomic<std::size_t>& count = arrivals_[first_counter_[position] + static_cast<std::size_t>(group)];
  return (count.fetch_add(1, std::memory_order_acq_rel) + 1) % group_size == 0;
}

bool scheduler::note(result<void> done, std::size_t position) {
  if (done) return true;
  if (!failed_.exchange(true)) failure_ = std::move(done).error().or_at(plan_->steps[position].origin.place);
  return false;
}

result<void> scheduler::outcome() {
  if (failure_) return *failure_;
  for (std::size_t device = 0; device < positions_.size(); ++device) {
    if (positions_[device] == plan_->steps.size()) continue;
    const step& stuck = plan_->steps[positions_[device]];
    return invalid_input("deadlock: device ", device, " waits at the ", std::get<collective>(stuck.work).code, " %",
                         stuck.origin.name, " for devices that never arrive")
        .at(stuck.origin.place)
        .with_note("all members of a group must reach their collectives in the same order");
  }
  return {};
}

}  // namespace tessera::exec
