#include <algorithm>
#include <utility>

#include <tessera/hlo/shardy.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/report/detail/traffic.hpp>
#include <tessera/report/detail/written_annotations.hpp>
#include <tessera/report/meshes.hpp>
#include <tessera/sharding/partition_spec.hpp>

namespace tessera::report {
namespace detail::on_mesh_impl {

using hlo::instruction_id;

inline std::int64_t tiles_along(const dimension_sharding& dim) {
  std::int64_t tiles = 1;
  for (const axis_ref axis : dim.axes) tiles *= axis.size;
  return tiles;
}

/// `grid`, after those axes of `own` that it lacks.
inline result<mesh> with_all_axes(const mesh& own, const mesh& grid) {
  std::vector<mesh_axis> axes;
  for (const mesh_axis& axis : own.axes()) {
    if (!grid.axis(axis.name.view())) axes.emplace_back(axis.name.view(), 1);
  }
  for (const mesh_axis& axis : grid.axes()) {
    if (!own.axis(axis.name.view())) {
      return invalid_input("the module's mesh has no axis '", axis.name.view(), '\'')
          .with_note("it is ", own, "; give its axes other sizes");
    }
    axes.push_back(axis);
  }
  return mesh::make(std::move(axes), grid.devices());
}

class mover {
 public:
  mover(const hlo::module& program, mesh from, mesh to)
      : program_(program), from_(std::move(from)), to_(std::move(to)), shardy_(program), moved_(program) {}

  result<hlo::module> run() && {
    for (const instruction_id id : hlo::all_instructions(program_)) {
      if (result<void> done = move(id); !done)
        return std::move(done).error().or_at(program_.place_of(id)).with_prefix('%', program_.name_of(id), ": ");
    }
    moved_.header.num_partitions = to_.device_count();
    if (!shardy_.header()) return std::move(moved_);
    hlo::shardy_header& header = moved_.header.shardy.emplace(*shardy_.header());
    TESSERA_TRY_ASSIGN(const mesh_table meshes, std::exchange(header.meshes, mesh_table()));
    for (const auto& [name, grid] : meshes) TESSERA_TRY(header.meshes->add(name.view(), grid == from_ ? to_ : grid));
    const signature ends = hlo::signature_of(program_, program_.entry());
    TESSERA_TRY(move(header.tuple_args_shardings, tuple_shape(ends.parameters)));
    TESSERA_TRY(move(header.tuple_results_shardings, ends.result));
    return std::move(moved_);
  }

 private:
  result<void> move(instruction_id id) {
    const opcode code = program_.opcode_of(id);
    const auto marker = tessera::detail::marker_of(program_.op_of(id));
    const sharding* const spelled = program_.sharding_of(id);
    if ((marker && is_manual_boundary(*marker)) || code == opcode::partition_id ||
        (transfer_of(code) && channel_of(program_.op_of(id))) || (spelled != nullptr && spelled->has_manual_axes())) {
      return unsupported("a manual region has the shapes and groups of ", from_, " written into it")
          .with_note("export the module again on the other mesh");
    }
    const shape& whole = program_.shape_of(id);
    if (const hlo::shardy_annotations& given = shardy_[id]; !given.shardings || !given.shardings->empty()) {
      hlo::shardy_annotations own = given;
      TESSERA_TRY(move(own.shardings, whole));
      moved_.set_shardy(id, std::move(own));
      moved_.set_sharding(id, std::nullopt);
    } else if (spelled != nullptr) {
      hlo::shardy_list own = spelled->is_tuple() ? std::vector(spelled->elements().begin(), spelled->elements().end())
                                                 : std::vector{*spelled};
      const auto elements = hlo::tuple_operands(program_, id);
      for (std::size_t leaf = 0; leaf < own->size(); ++leaf)
        name_as(underlying_array(program_, elements && elements->size() == own->size() ? (*elements)[leaf] : id),
                (*own)[leaf]);
      TESSERA_TRY(move(own, whole));
      moved_.set_sharding(id, moved_.intern(spelled->is_tuple() ? sharding::tuple(*own) : own->front()));
    }
    return {};
  }

  /// Tiles do not tell where an axis of size 1 lies, but the marker that they repeat does.
  void name_as(instruction_id array, sharding& repeated) {
    const hlo::shardy_list& named = shardy_[array].shardings;
    if (named && named->size() == 1 && lie_alike(named->front(), repeated)) repeated = named->front();
  }

  result<void> move(hlo::shardy_list& listed, const shape& whole) const {
    if (!listed) return listed.error();
    const std::vector<const shape*> arrays = leaves(whole);
    for (std::size_t leaf = 0; leaf < listed->size(); ++leaf) {
      TESSERA_TRY(move((*listed)[leaf], listed->size() == arrays.size() ? *arrays[leaf] : shape()));
    }
    return {};
  }

  result<void> move(sharding& how, const shape& whole) const {
    if (how.names() != nullptr ? how.names()->mesh.axes().empty() : how.plain_kind() != sharding_kind::tiled) return {};
    const bool is_named = how.names() != nullptr && how.names()->mesh == from_;
    TESSERA_TRY_ASSIGN(const sharding given, is_named ? result<sharding>(how) : to_named(how, from_));
    named_sharding named = *given.names();
    named.mesh = to_;
    for (axis_refs* const axes : {&named.replicated, &named.unreduced}) TESSERA_TRY(move(*axes));
    for (int dim = 0; dimension_sharding & each : named.dims) {
      const std::int64_t size = dim < whole.rank() ? whole[dim] : 0;
      const bool was_even = size % tiles_along(each) == 0;
      TESSERA_TRY(move(each.axes));
      if (was_even && size % tiles_along(each) != 0) {
        return invalid_input("dimension ", dim, " of ", array_shape(whole.type, whole.sizes), " cannot be split ",
                             tiles_along(each), " ways")
            .with_note("the sizes of the axes that split it must multiply to a divisor of ", size);
      }
      ++dim;
    }
    TESSERA_TRY_ASSIGN(how, sharding::named(std::move(named)));
    return {};
  }

  result<void> move(axis_refs& parts) const {
    for (axis_ref& part : parts) {
      const mesh_axis& axis = from_.axes()[static_cast<std::size_t>(part.axis)];
      TESSERA_TRY_ASSIGN(part, part.size == axis.size ? to_.axis(axis.name.view())
                                                      : to_.sub_axis(axis.name.view(), part.pre_size, part.size));
    }
    return {};
  }

  const hlo::module& program_;
  mesh from_;
  mesh to_;
  hlo::shardy_reader shardy_;
  hlo::module moved_;
};

}  // namespace detail::on_mesh_impl

std::optional<mesh> named_mesh(const hlo::module& program) {
  std::optional<mesh> largest;
  const auto consider = [&](const mesh& grid) {
    if (!grid.axes().empty() && (!largest || grid.device_count() > largest->device_count())) largest = grid;
  };
  hlo::shardy_reader shardy(program);
  if (shardy.header() && shardy.header()->meshes) {
    for (const auto& [name, grid] : *shardy.header()->meshes) consider(grid);
  }
  // A sharding may also spell its mesh in place.
  const auto consider_all = [&](std::span<const sharding> listed) {
    for (const sharding& each : listed) consider(each.names() != nullptr ? each.names()->mesh : mesh());
  };
  for (const hlo::instruction_id id : hlo::all_instructions(program)) {
    if (largest) break;
    if (const hlo::shardy_list& listed = shardy[id].shardings) consider_all(*listed);
    if (const sharding* const given = program.sharding_of(id))
      consider_all(given->is_tuple() ? given->elements() : std::span(given, 1));
  }
  return largest;
}

result<hlo::module> on_mesh(const hlo::module& program, const mesh& grid) {
  const std::optional<mesh> own = named_mesh(program);
  if (!own) {
    return invalid_input("the module names no mesh, so there is no telling which axes its tiles follow")
        .with_note("export it with Shardy's annotations");
  }
  if (grid.axes().empty()) return invalid_input("the mesh must have axes");
  TESSERA_TRY_ASSIGN(mesh all, detail::on_mesh_impl::with_all_axes(*own, grid));
  const auto splitting = [](const mesh& of) {
    std::vector<mesh_axis> axes;
    std::ranges::copy_if(of.axes(), std::back_inserter(axes), [](const mesh_axis& axis) { return axis.size > 1; });
    return axes;
  };
  if (splitting(*own) == splitting(grid) && (grid.is_in_natural_order() || grid == *own)) return program;
  return detail::on_mesh_impl::mover(program, *own, std::move(all)).run();
}

spmd_options detail::options_on(const mesh& grid, spmd_options options) {
  options.devices = grid.device_count();
  if (options.boundary_mesh) options.boundary_mesh = grid;
  return options;
}

}  // namespace tessera::report
