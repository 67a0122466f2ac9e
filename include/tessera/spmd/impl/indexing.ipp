#include <tessera/spmd/detail/indexing.hpp>
#include <tessera/spmd/device_index.hpp>

namespace tessera::detail {

hlo::instruction_id global_index(program_writer& writer, const extents& sizes, int dim, axis_span axes) {
  const shape indices = array_shape(index_type_for(sizes[dim] * index_count(axes)), sizes);
  const hlo::instruction_id local = writer.make(iota_op{dim}, {}, indices);
  if (axes.empty()) return local;
  return writer.apply(opcode::add, local,
                      emit_index_along(writer, axes, writer.device_count(), sizes[dim], indices.type));
}

hlo::instruction_id mask_padding(program_writer& writer, hlo::instruction_id padded, int dim, std::int64_t size,
                                 axis_span axes, hlo::instruction_id filler) {
  const extents& sizes = writer.shape_of(padded).sizes;
  if (sizes[dim] * index_count(axes) == size) return padded;
  const hlo::instruction_id indices = global_index(writer, sizes, dim, axes);
  const hlo::instruction_id limit = writer.integer(writer.shape_of(indices).type, size);
  return writer.select(writer.compare(comparison_direction::lt, indices, limit), padded, filler);
}

hlo::instruction_id on_first_device(program_writer& writer, hlo::instruction_id kept, axis_span axes, opcode combiner) {
  if (axes.empty()) return kept;
  const hlo::instruction_id position = emit_index_along(writer, axes, writer.device_count(), 1, element_type::s32);
  const hlo::instruction_id is_first =
      writer.compare(comparison_direction::eq, position, writer.integer(element_type::s32, 0));
  return writer.select(is_first, kept, writer.identity(combiner, writer.shape_of(kept).type));
}

}  // namespace tessera::detail
