// Factor rules for ops outside the vocabulary, by their custom-call target.
//
//   rule_registry rules;
//   rules.add("fused_gelu", [](const custom_call_site& call) { return elementwise_rule(call.arrays); });
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <tessera/hlo/module.hpp>
#include <tessera/ir/rules.hpp>
#include <tessera/support/result.hpp>

namespace tessera {

struct custom_call_site {
  const hlo::module& program;
  hlo::instruction_id instruction;
  op_arrays arrays;  ///< Whole arrays, not tiles.
};

class rule_registry {
 public:
  using rule_maker = std::function<result<sharding_rule>(const custom_call_site&)>;

  /// Replaces any earlier rule for the target.
  rule_registry& add(std::string target, rule_maker maker) {
    makers_.insert_or_assign(std::move(target), std::move(maker));
    return *this;
  }

  /// Null if the target has no rule.
  [[nodiscard]] const rule_maker* find(std::string_view target) const {
    const auto found = makers_.find(target);
    return found == makers_.end() ? nullptr : &found->second;
  }

 private:
  std::map<std::string, rule_maker, std::less<>> makers_;
};

}  // namespace tessera
