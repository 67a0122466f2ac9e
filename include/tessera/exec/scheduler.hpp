// Takes every device through a plan, on any number of threads, without one ever waiting for another.
//
//   exec::scheduler progress(steps);
//   TESSERA_TRY(progress.run(kernels, collectives, tasks));
//
// A device is a position in the plan. Its task runs steps until it meets a collective, and then ends, unless it is
// the last of its group to arrive: that one makes the exchange and resumes the others. So 512 devices run on two cores.
// Each device takes its own branches.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include <tessera/exec/plan.hpp>

namespace tessera::exec {

/// Holds the devices' memory and runs loops and kernels, and reads the input of a jump. It is called for several
/// devices at once.
template <class T>
concept backend = requires(T& kernels, std::size_t step, int device) {
  { kernels.execute(step, device) } -> std::same_as<result<void>>;
  { kernels.choice(step, device) } -> std::same_as<std::int32_t>;
};

/// Makes a collective's exchange within one group, all of whose members stand at that step. It is called for several
/// groups at once.
template <class T>
concept communicator = requires(T& collectives, std::size_t step, int group) {
  { collectives.exchange(step, group) } -> std::same_as<result<void>>;
};

/// Runs tasks, which may add more, in any order; `wait` returns when none is left. tbb::task_group is a model.
template <class T>
concept task_runner = requires(T& tasks, void (*task)()) {
  tasks.run(task);
  tasks.wait();
};

class scheduler {
 public:
  /// Refers to the plan.
  explicit scheduler(const plan& steps);

  /// One whole run, which allocates nothing. The first error ends it, and devices that wait for one another in vain
  /// are an error too.
  template <backend Backend, communicator Communicator, task_runner Tasks>
  result<void> run(Backend& kernels, Communicator& collectives, Tasks& tasks) {
    rewind();
    const driver<Backend, Communicator, Tasks> drive{*this, kernels, collectives, tasks};
    for (int device = plan_->grid.device_count(); device-- > 0;) drive.resume(device);
    tasks.wait();
    return outcome();
  }

 private:
  template <class Backend, class Communicator, class Tasks>
  struct driver {
    scheduler& self;
    Backend& kernels;
    Communicator& collectives;
    Tasks& tasks;

    void resume(int device) const {
      tasks.run([this, device] { advance(device); });
    }

    void advance(int device) const {
      const std::vector<step>& steps = self.plan_->steps;
      std::size_t& position = self.positions_[device];
      while (position < steps.size() && !self.failed_.load(std::memory_order_relaxed)) {
        if (const auto* fork = std::get_if<jump>(&steps[position].work)) {
          const std::size_t last = fork->targets.size() - 1;
          const std::size_t chosen = last == 0 ? 0 : static_cast<std::uint32_t>(kernels.choice(position, device));
          position = fork->targets[chosen < last ? chosen : last];
          continue;
        }
        const auto* meeting = std::get_if<collective>(&steps[position].work);
        if (meeting == nullptr) {
          if (!self.note(kernels.execute(position, device), position)) return;
          ++position;
          continue;
        }
        const int group = meeting->groups->group_of[device];
        const std::vector<int>& members = meeting->groups->members[group];
        if (!self.arrive(position, group, members.size())) return;
        if (!self.note(collectives.exchange(position, group), position)) return;
        for (const int member : members) {
          ++self.positions_[member];
          if (member != device) resume(member);
        }
      }
    }
  };

  void rewind() noexcept;

  /// Whether the group is now complete.
  bool arrive(std::size_t position, int group, std::size_t group_size) noexcept;

  /// Whether the step went well. If not, the run ends with its error.
  bool note(result<void> done, std::size_t position);

  result<void> outcome();

  const plan* plan_;
  std::vector<std::size_t> positions_;
  std::vector<std::size_t> first_counter_;  // For each step, where its groups' counters start in arrivals_.
  std::vector<std::atomic<std::size_t>> arrivals_;
  std::atomic<bool> failed_ = false;
  std::optional<error> failure_;
};

}  // namespace tessera::exec
