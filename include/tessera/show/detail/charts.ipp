#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <tessera/show/detail/charts.hpp>
#include <tessera/show/detail/printable.hpp>

namespace tessera::show::detail {
namespace charts_impl {

struct activity_look {
  std::string_view row;
  std::string_view name;
  std::string_view colour;
};

constexpr std::array<activity_look, 6> looks{{{"compute", "products", "#3b82d6"},
                                              {"compute", "other ops", "#9cc3ee"},
                                              {"compute", "loops and branches", "#8b95a3"},
                                              {"links", "collectives in a node", "#e69f00"},
                                              {"network", "collectives between nodes", "#c2410c"},
                                              {"host", "copies to and from the host", "#2f9e77"}}};

}  // namespace charts_impl

/// A column of the chart shows the fullest of its steps.
std::string memory_chart(const report::memory_use& memory) {
  constexpr std::size_t width = 900;
  constexpr double height = 200;
  const std::size_t steps = memory.over_time.size();
  const std::size_t columns = std::min(steps, width);
  const auto x_of = [](double part, std::size_t whole) { return width * part / static_cast<double>(whole); };
  std::string outline;
  for (std::size_t column = 0; column < columns; ++column) {
    const auto step = [&](std::size_t at) {
      return memory.over_time.begin() + static_cast<std::ptrdiff_t>(at * steps / columns);
    };
    const double share = static_cast<double>(*std::max_element(step(column), step(column + 1))) /
                         static_cast<double>(std::max<std::int64_t>(memory.peak_bytes, 1));
    outline += fmt::format("V{:.1f}H{:.1f}", height * (1 - share), x_of(static_cast<double>(column + 1), columns));
  }
  return fmt::format(R"(<svg viewBox="-90 -15 1010 245" role="img" aria-label="Memory over time" font-size="13">
<path d="M0 {0}{1}V{0}z" fill="#bcd6f3" stroke="#3b82d6"/><path d="M{2:.1f} 0V{0}" stroke="#c2410c" stroke-dasharray="4"/>
<g text-anchor="end"><text x="-8" y="5">{3}</text><text x="-8" y="{0}">0</text><text x="{4}" y="220">step {5}</text></g>
<text y="220">step 1</text></svg>
)",
                     height, outline, x_of(static_cast<double>(memory.peak_step) + 0.5, steps),
                     in_bytes(memory.peak_bytes), width, steps);
}

std::string timeline_figure(const report::timeline& shown) {
  constexpr double width = 900;
  constexpr std::size_t row_height = 28;
  if (shown.spans.empty()) return {};
  std::vector<std::string_view> rows;
  std::string shapes;
  std::string legend;
  const charts_impl::activity_look* last = nullptr;
  for (const auto& [kind, start, end, source] : shown.spans) {
    const charts_impl::activity_look& look = charts_impl::looks.at(static_cast<std::size_t>(kind));
    if (std::exchange(last, &look) != &look)
      legend += fmt::format(R"( <span style="color:{}">&#9632;</span> {})", look.colour, look.name);
    if (rows.empty() || rows.back() != look.row) {
      shapes += fmt::format(
          R"(<rect y="{}" width="{}" height="22" fill="#f1f4f8"/><text x="-8" y="{}" text-anchor="end">{}</text>)",
          row_height * rows.size(), width, (row_height * rows.size()) + 16, look.row);
      rows.push_back(look.row);
    }
    shapes += fmt::format(
        R"(<rect x="{:.2f}" y="{}" width="{:.2f}" height="22" fill="{}"><title>{} {}: {}</title></rect>)",
        width * start / shown.seconds, row_height * (rows.size() - 1), width * (end - start) / shown.seconds,
        look.colour, as_markup(label_of(source)), as_markup(source.op_name), in_seconds(end - start));
  }
  const std::size_t bottom = (row_height * rows.size()) + 12;
  const std::string caption = shown.loop.opcode.empty() ? "The whole run."
                                                        : fmt::format("One of the {:.0f} trips of {}, by itself.",
                                                                      shown.trips, as_markup(label_of(shown.loop)));
  return fmt::format(
      R"(<figure><figcaption>{} <small>{}</small></figcaption><svg viewBox="-90 -6 1010 {}" role="img" aria-label="Timeline" font-size="13">
{}<text y="{}">0</text><text x="{}" y="{}" text-anchor="end">{}</text></svg></figure>
)",
      caption, legend, bottom + 20, shapes, bottom, width, bottom, in_seconds(shown.seconds));
}

}  // namespace tessera::show::detail
