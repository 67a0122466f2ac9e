// A value, or the error that took its place.
//
//   result<int> twice(std::string_view digits) {
//     TESSERA_TRY_ASSIGN(const int value, parse_number(digits));
//     return 2 * value;
//   }
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include <tessera/support/error.hpp>
#include <tessera/support/macros.hpp>

namespace tessera {

template <class T>
class [[nodiscard]] result {
 public:
  using value_type = T;

  template <class U = T>
    requires(std::is_convertible_v<U, T> && !std::is_same_v<std::remove_cvref_t<U>, result> &&
             !std::is_same_v<std::remove_cvref_t<U>, tessera::error>)
  constexpr result(U&& value) : value_(std::in_place, std::forward<U>(value)) {}
  constexpr result(tessera::error failure) noexcept : error_(std::move(failure)) {}

  [[nodiscard]] constexpr bool has_value() const noexcept { return value_.has_value(); }
  constexpr explicit operator bool() const noexcept { return has_value(); }

  /// Requires: has_value().
  [[nodiscard]] constexpr T& operator*() & noexcept {
    TESSERA_EXPECTS(has_value());
    return *value_;
  }
  [[nodiscard]] constexpr const T& operator*() const& noexcept {
    TESSERA_EXPECTS(has_value());
    return *value_;
  }
  [[nodiscard]] constexpr T operator*() && { return std::move(**this); }
  [[nodiscard]] constexpr T* operator->() noexcept { return &**this; }
  [[nodiscard]] constexpr const T* operator->() const noexcept { return &**this; }

  /// Requires: !has_value().
  [[nodiscard]] constexpr const tessera::error& error() const& noexcept {
    TESSERA_EXPECTS(!has_value());
    return *error_;
  }
  [[nodiscard]] constexpr tessera::error error() && noexcept {
    TESSERA_EXPECTS(!has_value());
    return *std::move(error_);
  }

 private:
  std::optional<T> value_;
  std::optional<tessera::error> error_;
};

template <>
class [[nodiscard]] result<void> {
 public:
  using value_type = void;

  constexpr result() noexcept = default;
  constexpr result(tessera::error failure) noexcept : error_(std::move(failure)) {}

  [[nodiscard]] constexpr bool has_value() const noexcept { return !error_.has_value(); }
  constexpr explicit operator bool() const noexcept { return has_value(); }

  /// Requires: !has_value().
  [[nodiscard]] constexpr const tessera::error& error() const& noexcept {
    TESSERA_EXPECTS(!has_value());
    return *error_;
  }
  [[nodiscard]] constexpr tessera::error error() && noexcept {
    TESSERA_EXPECTS(!has_value());
    return *std::move(error_);
  }

 private:
  std::optional<tessera::error> error_;
};

}  // namespace tessera

/// Evaluates a result and returns its error, if it has one, from the enclosing function.
#define TESSERA_TRY(...)                                                                             \
  do {                                                                                               \
    if (auto tessera_tried = (__VA_ARGS__); !tessera_tried) return std::move(tessera_tried).error(); \
  } while (false)

/// As TESSERA_TRY, and moves the value into `target`, a declaration or a variable.
#define TESSERA_TRY_ASSIGN(target, ...) \
  TESSERA_DETAIL_TRY_ASSIGN(TESSERA_DETAIL_PASTE(tessera_tried_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define TESSERA_DETAIL_TRY_ASSIGN(tried, target, ...) \
  auto tried = (__VA_ARGS__);                         \
  if (!tried) return std::move(tried).error();        \
  target = std::move(*tried)
// NOLINTEND(bugprone-macro-parentheses)
#define TESSERA_DETAIL_PASTE(a, b) TESSERA_DETAIL_PASTE_EXPANDED(a, b)
#define TESSERA_DETAIL_PASTE_EXPANDED(a, b) a##b
