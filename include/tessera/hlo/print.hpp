// A module as HLO text that XLA accepts.
//
//   HloModule double
//
//   ENTRY %main {
//     %x = f32[8] parameter(0), sharding={devices=[2]<=[2]}
//     ROOT %add = f32[8] add(%x, %x)
//   }
#pragma once

#include <string>

#include <tessera/hlo/module.hpp>

namespace tessera::hlo {

/// Callees come before their callers. A name is kept unless it is empty, repeated within its computation or one
/// that XLA rejects. The module need not pass verify, so a faulty one can be looked at.
/// Law: print(*parse(print(m))) == print(m).
[[nodiscard]] std::string print(const module& program);

}  // namespace tessera::hlo
