#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "options.hpp"

namespace tessera::python {
namespace {

using word_list = std::vector<std::string>;

// Each turns a Python value into the words that a command line would have for an option of that type.

word_list words_for(const bool* /*type*/, nb::handle value, std::string_view name) {
  if (!nb::isinstance<nb::bool_>(value)) throw_type_error(name, "True or False", value);
  return word_list(nb::cast<bool>(value) ? 1 : 0);
}

word_list words_for(const std::optional<int>* /*type*/, nb::handle value, std::string_view name) {
  if (!nb::hasattr(value, "__index__") || nb::isinstance<nb::bool_>(value)) throw_type_error(name, "an integer", value);
  return {nb::str(value.attr("__index__")()).c_str()};
}

word_list words_for(const std::optional<double>* /*type*/, nb::handle value, std::string_view name) {
  if (!nb::hasattr(value, "__float__") || nb::isinstance<nb::bool_>(value)) throw_type_error(name, "a number", value);
  return {nb::repr(value.attr("__float__")()).c_str()};
}

word_list words_for(const std::optional<driver::byte_count>* /*type*/, nb::handle value, std::string_view name) {
  if (nb::isinstance<nb::str>(value)) return {bytes_of(value, name)};
  return words_for(static_cast<const std::optional<double>*>(nullptr), value, name);
}

word_list words_for(const word_list* /*type*/, nb::handle value, std::string_view name) {
  if (!nb::hasattr(value, "items")) throw_type_error(name, "a mapping", value);
  word_list words;
  for (const nb::handle item : value.attr("items")()) {
    words.push_back(bytes_of(item[0], concat("a key of ", name)) + '=' +
                    bytes_of(item[1], concat("a value of ", name)));
  }
  return words;
}

template <class Text>
word_list words_for(const Text* /*type*/, nb::handle value, std::string_view name) {
  return {bytes_of(nb::hasattr(value, "__fspath__") ? value.attr("__fspath__")() : nb::borrow(value), name)};
}

void store(const driver::option& described, nb::handle value, std::string_view name) {
  if (value.is_none()) return;
  // A mesh has more than its words on a command line could say: any names, and an order of devices.
  if (std::optional<mesh>* const* const grid = std::get_if<std::optional<mesh>*>(&described.value)) {
    **grid = mesh_from(value);
    return;
  }
  const auto convert = [&](const auto* type) { return words_for(type, value, name); };
  for (const std::string& word : std::visit(convert, described.value)) {
    result<void> stored = described.store(word);
    if (!stored) throw_error(std::move(stored).error().with_prefix(name, ' '));
  }
}

template <class Number>
std::optional<Number> number_from(nb::handle value, std::string_view name) {
  std::optional<Number> number;
  store({.value = &number}, value, name);
  return number;
}

std::vector<driver::option> describe(driver::device_options& counts, driver::partition_options& partitioning) {
  std::vector<driver::option> options;
  counts.describe_counts_to(options);
  partitioning.describe_to(options);
  return options;
}

word_list keywords_of(const std::vector<driver::option>& options) {
  word_list keywords(options.size());
  std::ranges::transform(options, keywords.begin(), &driver::option::keyword);
  return keywords;
}

result<void> write_dump(const std::string& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  if (!file) return invalid_input("cannot write ", path, ": ", std::generic_category().message(errno));
  return {};
}

}  // namespace

void read_keywords(const nb::kwargs& keywords, const std::vector<driver::option>& options) {
  const word_list known = keywords_of(options);
  for (const auto [key, value] : keywords) {
    const std::string name = bytes_of(key, "a keyword");
    const auto found = std::ranges::find(known, name);
    if (found == known.end()) {
      const nb::str message = nb::str("unexpected keyword argument {!r}; the options are {}");
      throw nb::type_error(message.format(key, spelled(joined(known, ", "))).c_str());
    }
    store(options[found - known.begin()], value, name);
  }
}

std::optional<int> count_from(nb::handle value, std::string_view name) { return number_from<int>(value, name); }
std::optional<double> amount_from(nb::handle value, std::string_view name) { return number_from<double>(value, name); }

partitioner_call::partitioner_call(const held_module& held, const nb::kwargs& keywords) : held_(held) {
  driver::partition_options given;
  read_keywords(keywords, describe(counts, given));
  const auto keep = [this](source_span place, std::string_view message) {
    warnings_.emplace_back(message);
    places_.push_back(place);
  };
  how = value_of(given.for_partitioner(counts, {keep, write_dump}));
}

void partitioner_call::pass_on_warnings() {
  if (warnings_.empty()) return;
  const std::vector<text> messages = std::exchange(warnings_, {});
  const std::vector<source_span> places = std::exchange(places_, {});
  const std::vector<text> notes = held_.origin_notes(places);
  const line_index lines(held_.source());
  for (std::size_t index = 0; index < places.size(); ++index)
    warn(concat(lines.spell(places[index]), ": ", messages[index], notes[index]));
}

void bind_options(nb::module_& package) {
  driver::device_options counts;
  driver::partition_options partitioning;
  package.attr("option_keywords") = tuple_of(keywords_of(describe(counts, partitioning)), &str_of);
}

}  // namespace tessera::python
