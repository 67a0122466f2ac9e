#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/report/detail/source_index.hpp>

namespace tessera::report::detail {

source_index::source_index(const hlo::module& program)
    : program_(program), frames_(program.header.stack_frame_tables) {}

source_op source_index::operator()(std::optional<hlo::instruction_id> id) const {
  if (!id) return {};
  const std::string_view metadata = hlo::find_attribute(program_.raw_attributes(*id), "metadata").value_or("");
  const hlo::detail::stack_frame position = frames_.position_in(metadata, true);
  return {.name = std::string(program_.name_of(*id)),
          .opcode = std::string(program_.op_of(*id).name()),
          .place = program_.place_of(*id),
          .op_name = hlo::unquote(hlo::detail::field_of(metadata, "op_name=")),
          .file = hlo::unquote(position.file),
          .line = position.line,
          .id = id};
}

}  // namespace tessera::report::detail
