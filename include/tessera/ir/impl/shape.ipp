#include <algorithm>

#include <tessera/ir/shape.hpp>
#include <tessera/support/detail/hash.hpp>

namespace tessera {
namespace detail {

inline void collect_leaves(const shape& whole, std::vector<const shape*>& found) {
  if (!whole.is_tuple()) found.push_back(&whole);
  for (const shape& element : whole.elements) collect_leaves(element, found);
}

}  // namespace detail

std::uint64_t shape::hash() const noexcept {
  std::uint64_t seed = detail::hash_integers(static_cast<std::uint64_t>(type), sizes);
  if (layout) seed = detail::hash_integers(seed, layout->minor_to_major);
  for (const shape& element : elements) seed = detail::hash_mix(seed, element.hash());
  return seed;
}

bool compatible(const shape& a, const shape& b) noexcept {
  return a.type == b.type && a.sizes == b.sizes &&
         std::equal(a.elements.begin(), a.elements.end(), b.elements.begin(), b.elements.end(), compatible);
}

std::vector<const shape*> leaves(const shape& whole) {
  std::vector<const shape*> found;
  detail::collect_leaves(whole, found);
  return found;
}

int leaf_count(const shape& whole) noexcept {
  int count = whole.is_tuple() ? 0 : 1;
  for (const shape& element : whole.elements) count += leaf_count(element);
  return count;
}

void append_to(text& out, const shape& value) {
  if (value.is_tuple()) {
    out << '(' << joined(value.elements, ", ") << ')';
    return;
  }
  out << value.type << '[';
  for (int dim = 0; dim < value.rank(); ++dim) {
    out << (dim > 0 ? "," : "") << (value.dynamic_dims.contains(dim) ? "<=" : "") << value[dim];
  }
  out << ']';
  if (value.layout && (value.rank() > 0 || !value.layout->details.empty())) {
    out << '{' << joined(value.layout->minor_to_major);
    if (!value.layout->details.empty()) out << ':' << value.layout->details;
    out << '}';
  }
}

}  // namespace tessera
