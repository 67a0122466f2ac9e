#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include <tessera/driver/option.hpp>

namespace tessera::driver {
namespace detail::option_impl {

template <class Number>
std::optional<Number> read_number(std::string_view digits) {
  Number value{};
  const auto [end, status] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return status == std::errc() && end == digits.data() + digits.size() ? std::optional(value) : std::nullopt;
}

error needs(std::string_view wanted, std::string_view word) {
  return invalid_input("needs ", wanted, ", not '", word, '\'');
}

result<void> assign(std::string_view word, std::string& value) {
  value = word;
  return {};
}

result<void> assign(std::string_view /*word*/, bool& value) {
  value = true;
  return {};
}

result<void> assign(std::string_view word, std::optional<std::string>& value) {
  if (word.empty()) return needs("a value", word);
  value = word;
  return {};
}

result<void> assign(std::string_view word, std::optional<int>& value) {
  value = read_number<int>(word);
  if (value && *value >= 1) return {};
  return needs(concat("a whole number from 1 to ", std::numeric_limits<int>::max()), word);
}

result<void> assign(std::string_view word, std::optional<double>& value) {
  value = read_number<double>(word);
  if (value && std::isfinite(*value) && *value >= 0) return {};
  return needs("a finite number that is not negative", word);
}

result<void> assign(std::string_view word, std::optional<byte_count>& value) {
  std::string_view digits = word;
  const auto takes = [&](char letter) {
    const bool is_there = !digits.empty() && std::tolower(static_cast<unsigned char>(digits.back())) == letter;
    digits.remove_suffix(is_there ? 1 : 0);
    return is_there;
  };
  takes('b');
  const bool is_binary = takes('i');
  const std::string_view prefixes = "kmgtp";
  const auto prefix = std::ranges::find_if(prefixes, takes);
  const auto power = static_cast<double>(prefix == prefixes.end() ? 0 : prefix - prefixes.begin() + 1);
  takes(' ');
  const double bytes = read_number<double>(digits).value_or(0) * std::pow(is_binary ? 1024 : 1000, power);
  if (!(bytes >= 1 && bytes <= 0x1p62) || (is_binary && power == 0))
    return needs("a number of bytes from 1, as in 80e9, 80GB or 24GiB", word);
  value = {static_cast<std::int64_t>(bytes)};
  return {};
}

result<void> assign(std::string_view word, std::optional<mesh>& value) {
  std::vector<mesh_axis> axes;
  do {
    const std::string_view axis = word.substr(0, word.find(','));
    word.remove_prefix(std::min(axis.size() + 1, word.size()));
    const std::size_t equals = axis.rfind('=');
    const bool has_name = equals != 0 && equals != std::string_view::npos;
    const std::optional<int> size = has_name ? read_number<int>(axis.substr(equals + 1)) : std::nullopt;
    if (!size) return needs("NAME=SIZE for each axis, as in data=2,model=4", axis);
    axes.emplace_back(axis.substr(0, equals), *size);
  } while (!word.empty());
  result<mesh> made = mesh::make(std::move(axes));
  if (!made) return std::move(made).error().with_prefix("is no mesh: ");
  value = *std::move(made);
  return {};
}

result<void> assign(std::string_view word, std::vector<std::string>& values) {
  values.emplace_back(word);
  return {};
}

}  // namespace detail::option_impl

std::string option::keyword() const {
  std::string_view last = names.substr(names.rfind(',') + 1);
  last.remove_prefix(std::min(last.find_first_not_of('-'), last.size()));
  std::string word(last);
  std::ranges::replace(word, '-', '_');
  return std::holds_alternative<std::vector<std::string>*>(value) ? word + 's' : word;
}

result<void> option::store(std::string_view word) const {
  return std::visit([&](auto* variable) { return detail::option_impl::assign(word, *variable); }, value);
}

}  // namespace tessera::driver
