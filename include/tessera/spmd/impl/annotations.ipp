#include <charconv>
#include <cstdint>

#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/sharding/to_placement.hpp>
#include <tessera/spmd/detail/annotations.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera {
namespace detail {
namespace annotations {

/// The dimensions in `backend_config="unspecified_dims=[0,2]"`.
inline result<dim_set> unspecified_dims(const hlo::module& program, hlo::instruction_id id) {
  constexpr std::string_view key = "unspecified_dims=[";
  std::string_view rest = hlo::find_attribute(program.raw_attributes(id), "backend_config").value_or("");
  dim_set open;
  const std::size_t start = rest.find(key);
  if (start == std::string_view::npos) return open;
  for (rest.remove_prefix(start + key.size()); !rest.starts_with(']');) {
    int dim = 0;
    const auto [end, status] = std::from_chars(rest.data(), rest.data() + rest.size(), dim);
    if (status != std::errc() || dim < 0 || dim >= program.shape_of(id).rank()) {
      return invalid_input("unspecified_dims must list dimensions of ", program.shape_of(id));
    }
    open.add(dim);
    rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
    while (rest.starts_with(',') || rest.starts_with(' ')) rest.remove_prefix(1);
  }
  return open;
}

inline void collect_leaves(const sharding& whole, std::vector<sharding>& found) {
  if (!whole.is_tuple()) {
    found.push_back(whole);
    return;
  }
  for (const sharding& element : whole.elements()) collect_leaves(element, found);
}

/// XLA gives an empty tuple a sharding of its own, which belongs to no array.
inline void drop_those_of_empty_tuples(const shape& whole, std::vector<sharding>& shardings, std::size_t& next) {
  if (!whole.is_tuple()) {
    ++next;
  } else if (whole.elements.empty() && next < shardings.size()) {
    shardings.erase(shardings.begin() + static_cast<std::ptrdiff_t>(next));
  }
  for (const shape& element : whole.elements) drop_those_of_empty_tuples(element, shardings, next);
}

/// Places inside an unescaped attribute mean nothing in the module's text.
inline error in_attribute(error failure, std::string_view name) {
  return std::move(failure).at({}).with_prefix("in ", name, ", ");
}

}  // namespace annotations

bool is_marker_call(const hlo::module& program, hlo::instruction_id id) noexcept {
  if (program.opcode_of(id) != opcode::custom_call) return false;
  const std::string& target = program.op_of(id).as<custom_call_op>().custom_call_target;
  return target == "Sharding" || target == "xla.sdy.FuncResultSharding";
}

result<std::optional<mesh_table>> shardy_meshes(const hlo::module& program) {
  const std::optional<std::string> spelled = hlo::frontend_attribute(program.raw_attributes(), "xla.sdy.meshes");
  if (!spelled) return std::optional<mesh_table>();
  result<mesh_table> meshes = parse_shardy_meshes(*spelled);
  if (!meshes) return annotations::in_attribute(std::move(meshes).error(), "the module's xla.sdy.meshes");
  return std::optional(*std::move(meshes));
}

result<annotation_reader::leaves> annotation_reader::read_annotated(hlo::instruction_id id) {
  const hlo::module& source = graph_.source;
  TESSERA_TRY_ASSIGN(const std::vector<sharding>* const named, shardy_shardings(id));
  if (named == nullptr && !source.sharding_id_of(id)) return leaves();
  dim_set open;
  if (named == nullptr && is_marker_call(source, id)) {
    TESSERA_TRY_ASSIGN(open, annotations::unspecified_dims(source, id));
  }

  const memo_key key(reinterpret_cast<std::uintptr_t>(named), source.sharding_id_of(id).value_or(hlo::sharding_id{}),
                     source.shape_id_of(id), open.bits());
  result<pool_range> fresh = pool_range{};
  const pool_range found = converted_.get(key, [&] {
    std::vector<sharding> listed;
    if (named == nullptr) annotations::collect_leaves(*source.sharding_of(id), listed);
    if (named == nullptr && source.sharding_of(id)->is_tuple()) {
      std::size_t next = 0;
      annotations::drop_those_of_empty_tuples(source.shape_of(id), listed, next);
    }
    fresh = convert(named != nullptr ? *named : listed, source.shape_of(id), open);
    return fresh ? *fresh : pool_range{};
  });
  if (!fresh) return std::move(fresh).error().at(named != nullptr ? source_span{} : source.sharding_place_of(id));
  return found.in(pool_);
}

result<const std::vector<sharding>*> annotation_reader::shardy_shardings(hlo::instruction_id id) {
  const auto attributes = graph_.source.raw_attributes(id);
  const std::optional<std::string_view> spelled = hlo::find_attribute(attributes, "frontend_attributes");
  if (!meshes_ || !spelled) return nullptr;
  const auto [entry, is_new] = shardy_by_text_.try_emplace(*spelled);
  if (const auto listed = is_new ? hlo::frontend_attribute(attributes, "xla.sdy.sharding") : std::nullopt) {
    result<std::vector<sharding>> parsed = parse_shardy_shardings(*listed, *meshes_);
    if (!parsed) return annotations::in_attribute(std::move(parsed).error(), "xla.sdy.sharding");
    entry->second = *std::move(parsed);
  }
  return entry->second.empty() ? nullptr : &entry->second;
}

result<pool_range> annotation_reader::convert(std::span<const sharding> shardings, const shape& whole, dim_set open) {
  const std::vector<const shape*> arrays = tessera::leaves(whole);
  if (shardings.size() != 1 && shardings.size() != arrays.size()) {
    return invalid_input("there are ", shardings.size(), " shardings for ", arrays.size(), " arrays");
  }
  const pool_range added{static_cast<std::uint32_t>(pool_.size()), static_cast<std::uint32_t>(arrays.size())};
  for (std::size_t leaf = 0; leaf < arrays.size(); ++leaf) {
    TESSERA_TRY_ASSIGN(pool_.emplace_back(), convert_leaf(shardings[leaf % shardings.size()], *arrays[leaf], open));
  }
  return added;
}

result<std::optional<annotation>> annotation_reader::convert_leaf(const sharding& given, const shape& leaf,
                                                                  dim_set open) {
  if (given.kind() == sharding_kind::unknown) return std::optional<annotation>();
  TESSERA_TRY(check_fits(given, leaf.rank(), graph_.device_count));
  const std::optional<placement> where = to_placement(given, graph_.device_count);
  if (!where || !where->manual_axes().empty() || !where->unreduced_axes().empty()) {
    return unsupported("the sharding ", given, " cannot be partitioned by this build")
        .with_note("tiled, replicated and partly replicated shardings over the axes of a mesh can");
  }
  for (int dim = 0; dim < leaf.rank(); ++dim) {
    if (given.is_open(dim)) open.add(dim);
  }
  return std::optional(annotation{graph_.placements.intern(*where), open});
}

}  // namespace detail

std::optional<int> named_device_count(const hlo::module& program) {
  if (program.header.num_partitions) return program.header.num_partitions;
  for (std::uint32_t index = 0; index < program.sharding_count(); ++index) {
    if (const std::optional<int> count = program[hlo::sharding_id{index}].device_count()) return count;
  }
  std::optional<int> largest;
  if (const auto meshes = detail::shardy_meshes(program); meshes && *meshes) {
    for (const auto& [name, grid] : **meshes) largest = std::max(largest.value_or(1), grid.device_count());
  }
  return largest;
}

}  // namespace tessera
