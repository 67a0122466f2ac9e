// The bodies of tessera::spmd, for a build without CMake: include this in exactly one source file, and link nothing.
//
//   g++ -std=c++20 -O2 -Itessera/include -include tessera/src.hpp main.cpp
//
// It needs the headers of Boost and range-v3.
#pragma once

#include <tessera/hlo/impl/attribute_text.ipp>
#include <tessera/hlo/impl/builder.ipp>
#include <tessera/hlo/impl/call_order.ipp>
#include <tessera/hlo/impl/combiner.ipp>
#include <tessera/hlo/impl/device_text.ipp>
#include <tessera/hlo/impl/frontend_attributes.ipp>
#include <tessera/hlo/impl/literal_text.ipp>
#include <tessera/hlo/impl/module.ipp>
#include <tessera/hlo/impl/parse.ipp>
#include <tessera/hlo/impl/print.ipp>
#include <tessera/hlo/impl/shape_text.ipp>
#include <tessera/hlo/impl/source_text.ipp>
#include <tessera/hlo/impl/value_text.ipp>
#include <tessera/hlo/impl/verify.ipp>
#include <tessera/hlo/impl/verify_collective.ipp>
#include <tessera/ir/impl/constant.ipp>
#include <tessera/ir/impl/infer_communication.ipp>
#include <tessera/ir/impl/infer_elementwise.ipp>
#include <tessera/ir/impl/infer_movement.ipp>
#include <tessera/ir/impl/infer_reductions.ipp>
#include <tessera/ir/impl/infer_shape.ipp>
#include <tessera/ir/impl/op.ipp>
#include <tessera/ir/impl/rules.ipp>
#include <tessera/ir/impl/rules_indexing.ipp>
#include <tessera/ir/impl/shape.ipp>
#include <tessera/spmd/impl/aliases.ipp>
#include <tessera/spmd/impl/annotations.ipp>
#include <tessera/spmd/impl/attach_rules.ipp>
#include <tessera/spmd/impl/boundary.ipp>
#include <tessera/spmd/impl/combine_all_reduces.ipp>
#include <tessera/spmd/impl/factor_map.ipp>
#include <tessera/spmd/impl/flatten.ipp>
#include <tessera/spmd/impl/flatten_annotations.ipp>
#include <tessera/spmd/impl/flatten_control_flow.ipp>
#include <tessera/spmd/impl/flatten_manual.ipp>
#include <tessera/spmd/impl/flatten_wrappers.ipp>
#include <tessera/spmd/impl/halo.ipp>
#include <tessera/spmd/impl/imported.ipp>
#include <tessera/spmd/impl/indexing.ipp>
#include <tessera/spmd/impl/lower_by_rule.ipp>
#include <tessera/spmd/impl/lower_control_flow.ipp>
#include <tessera/spmd/impl/lower_dynamic_slices.ipp>
#include <tessera/spmd/impl/lower_gather_scatter.ipp>
#include <tessera/spmd/impl/lower_movement.ipp>
#include <tessera/spmd/impl/lower_structure.ipp>
#include <tessera/spmd/impl/lower_transfers.ipp>
#include <tessera/spmd/impl/lower_wrappers.ipp>
#include <tessera/spmd/impl/overlap_layout.ipp>
#include <tessera/spmd/impl/owned_windows.ipp>
#include <tessera/spmd/impl/partition.ipp>
#include <tessera/spmd/impl/placement_table.ipp>
#include <tessera/spmd/impl/program_writer.ipp>
#include <tessera/spmd/impl/propagate.ipp>
#include <tessera/spmd/impl/propagate_placements.ipp>
#include <tessera/spmd/impl/regions.ipp>
#include <tessera/spmd/impl/reshard_module.ipp>
#include <tessera/spmd/impl/step_layout.ipp>
#include <tessera/spmd/impl/strategy.ipp>
#include <tessera/spmd/impl/tiles.ipp>
