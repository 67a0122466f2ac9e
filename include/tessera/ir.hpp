// Element types, shapes, the op vocabulary and what an IR must offer.
#pragma once

#include <tessera/ir/attributes.hpp>
#include <tessera/ir/concepts.hpp>
#include <tessera/ir/constant.hpp>
#include <tessera/ir/device_counts.hpp>
#include <tessera/ir/element_type.hpp>
#include <tessera/ir/infer_shape.hpp>
#include <tessera/ir/op.hpp>
#include <tessera/ir/opcode.hpp>
#include <tessera/ir/reduction.hpp>
#include <tessera/ir/rule.hpp>
#include <tessera/ir/rules.hpp>
#include <tessera/ir/scalar_semantics.hpp>
#include <tessera/ir/shape.hpp>
#include <tessera/ir/small_float.hpp>
#include <tessera/ir/term.hpp>
#include <tessera/ir/window.hpp>
#include <tessera/ir/work.hpp>
#include <tessera/ir/writer.hpp>
