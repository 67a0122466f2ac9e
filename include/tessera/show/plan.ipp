#include <algorithm>
#include <cmath>
#include <map>

#include <tessera/show/detail/printable.hpp>
#include <tessera/show/detail/shown_report.hpp>
#include <tessera/show/plan.hpp>

namespace tessera::show {
namespace detail::plan_impl {

/// As in `[data+fsdp, -]`.
inline text axes_of(const search::planned_array& array) {
  const named_sharding* const named = array.how.names();
  if (array.how.plain_kind() == sharding_kind::replicated) return text("replicated");
  if (named == nullptr) return concat(array.how);
  text out("[");
  for (const dimension_sharding& dim : named->dims) {
    out << (&dim == named->dims.data() ? "" : ", ") << (dim.axes.empty() ? "-" : "");
    for (const axis_ref& part : dim.axes) {
      const mesh_axis& axis = named->mesh.axes()[static_cast<std::size_t>(part.axis)];
      out << (&part == dim.axes.begin() ? "" : "+") << axis.name.view();
      if (part.size != axis.size) out << ":(" << part.pre_size << ')' << part.size;
    }
  }
  out << ']';
  return out;
}

inline void add_parameters(text& out, std::span<const search::planned_array> parameters) {
  std::vector<std::pair<std::string, int>> lines;
  std::map<std::string, std::size_t> by_kind;
  for (const search::planned_array& each : parameters) {
    const text how = concat(": ", axes_of(each), "  ", array_shape(each.whole.type, each.whole.sizes));
    std::string kind = each.name;
    std::erase_if(kind, [](char letter) { return letter >= '0' && letter <= '9'; });
    const auto [known, is_new] = by_kind.emplace(kind.append(how.view()), lines.size());
    if (is_new) lines.emplace_back(printable(concat(each.name, how).view()), -1);
    ++lines[known->second].second;
  }
  for (const auto& [line, more] : lines) {
    out << "  " << line;
    if (more > 0) out << ", and " << more << " more like it";
    out << '\n';
  }
}

}  // namespace detail::plan_impl

std::string to_text(const search::plan& found) {
  using namespace detail;
  const report::summary& best = found.figures;
  text out;
  if (found.was_stopped) out << "The search was stopped. This is the best plan so far.\n";
  out << "Mesh:   " << printable(sizes_of(found.grid, true)) << ", on " << printable(found.machine) << '\n';
  out << "Time:   " << in_seconds(best.serial_seconds) << " without overlap, and "
      << in_seconds(best.seconds.value_or(0)) << " with all\n";
  out << "Memory: " << in_bytes(best.peak_bytes);
  if (found.limit) out << " of " << in_bytes(*found.limit);
  out << "\nInner values with an annotation: " << found.inner_annotations
      << (found.parameters.empty() ? "\n" : "\n\nParameters\n");
  plan_impl::add_parameters(out, found.parameters);
  if (!found.runners_up.empty()) out << "\nRunners-up\n";
  for (const auto& [grid, figures] : found.runners_up) {
    out << "  " << sizes_of(grid, true) << ": " << in_seconds(figures.serial_seconds) << ", holds "
        << in_bytes(figures.peak_bytes) << (figures.peak_bytes > found.limit.value_or(INT64_MAX) ? " (too much)" : "")
        << ", receives " << in_bytes(figures.bytes) << '\n';
  }
  return std::string(out.view());
}

}  // namespace tessera::show
