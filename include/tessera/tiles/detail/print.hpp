// Prints tile assignments. The characters gather on the stack, so that a text grows once for many numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <tessera/support/text.hpp>
#include <tessera/tiles/detail/digit_arithmetic.hpp>

namespace tessera::detail {

/// The eight decimal digits of a number below 10^8, one in each byte, with the most significant in the lowest. Each
/// step splits all groups of digits at once; the multiplications and shifts divide by 100 and by 10.
[[nodiscard]] constexpr std::uint64_t spread_decimal(unsigned value) noexcept {
  const std::uint64_t fours = (value / 10'000) | (std::uint64_t{value % 10'000} << 32U);
  const std::uint64_t hundreds = ((fours * 10'486) >> 20U) & 0x0000'007f'0000'007fU;
  const std::uint64_t twos = hundreds | ((fours - (hundreds * 100)) << 16U);
  const std::uint64_t tens = ((twos * 103) >> 10U) & 0x000f'000f'000f'000fU;
  return tens | ((twos - (tens * 10)) << 8U);
}

/// Writes a number and returns its end. Up to ten characters are overwritten, however short it is.
[[gnu::always_inline]] constexpr char* write_decimal(char* next, unsigned value) noexcept {
  if (value < 10) {
    *next = static_cast<char>('0' + value);
    return next + 1;
  }
  if (value < 100) {
    next[0] = static_cast<char>('0' + (value / 10));
    next[1] = static_cast<char>('0' + (value % 10));
    return next + 2;
  }
  constexpr unsigned nine_digits = 100'000'000;
  const bool is_long = value >= nine_digits;
  if (is_long) [[unlikely]] {
    if (value >= 10 * nine_digits) *next++ = static_cast<char>('0' + (value / (10 * nine_digits)));
    *next++ = static_cast<char>('0' + (value / nine_digits % 10));
    value %= nine_digits;
  }
  const std::uint64_t digits = spread_decimal(value);
  const int zeros = is_long ? 0 : __builtin_ctzll(digits) / 8;
  const std::uint64_t characters = (digits | 0x3030'3030'3030'3030U) >> (8 * zeros);
  const auto put = [&](int place) { next[place] = static_cast<char>(characters >> (8 * place)); };
  put(0), put(1), put(2), put(3), put(4), put(5), put(6), put(7);  // One store, which a loop does not become.
  return next + (8 - zeros);
}

/// The most characters of a number with its comma.
inline constexpr int max_number_length = 11;

/// Writes numbers with commas between them, and returns their end.
/// Requires: none is negative, and there is room for max_number_length characters for each.
constexpr char* write_numbers(char* next, const int* first, const int* last) noexcept {
  if (first == last) return next;
  for (; first != last; ++first) {
    next = write_decimal(next, static_cast<unsigned>(*first));
    *next++ = ',';
  }
  return next - 1;
}

constexpr void append_range(text& out, const char* first, const char* last) {
  out << std::string_view(first, static_cast<std::size_t>(last - first));
}

/// As `joined`. Requires: no number is negative.
constexpr void append_numbers(text& out, int_span numbers) {
  constexpr int batch = 128;
  char buffer[batch * max_number_length];
  for (const int* first = numbers.begin(); first != numbers.end();) {
    const int* const last = numbers.end() - first > batch ? first + batch : numbers.end();
    const char* const end = write_numbers(buffer, first, last);
    append_range(out, buffer, last == numbers.end() ? end : end + 1);
    first = last;
  }
}

/// `[2,3]0,4,3,2,1,5`.
constexpr void append_list(text& out, int_span dims, int_span devices) {
  out << '[';
  append_numbers(out, dims);
  out << ']';
  // Distinct devices take at least this much, and the devices 0..n-1 exactly.
  std::int64_t length = static_cast<std::int64_t>(out.view().size()) + (2 * std::int64_t{devices.size()}) - 1;
  for (std::int64_t power = 10; power < devices.size(); power *= 10) length += devices.size() - power;
  if (devices.size() > 16 && length < 1 << 30) out.reserve(static_cast<int>(length) + 32);  // A sharding adds a little.
  append_numbers(out, devices);
}

inline constexpr int max_order_length = (2 * max_digits * max_number_length) + 5;

/// Writes XLA's spelling of an iota's device order, as in `[2,4]T(1,0)`, and returns its end.
constexpr char* write_iota_order(char* next, axis_span digits) noexcept {
  *next++ = '[';
  if (digits.size() <= 1) {
    next = write_decimal(next, static_cast<unsigned>(index_count(digits)));
    *next++ = ']';
    return next;
  }
  int reshape[max_digits];
  int permutation[max_digits];
  for (std::size_t slot = 0; slot < digits.size(); ++slot) {
    permutation[slot] = place_in_device(digits, digits[slot]);
    reshape[permutation[slot]] = digits[slot].size;
  }
  next = write_numbers(next, reshape, reshape + digits.size());
  *next++ = ']';
  *next++ = 'T';
  *next++ = '(';
  next = write_numbers(next, permutation, permutation + digits.size());
  *next++ = ')';
  return next;
}

constexpr void append_iota_order(text& out, axis_span digits) {
  char buffer[max_order_length];
  append_range(out, buffer, write_iota_order(buffer, digits));
}

/// `[4,2]<=[2,4]T(1,0)`.
constexpr void append_iota(text& out, int_span dims, axis_span digits) {
  constexpr int buffered_rank = 16;
  char buffer[(buffered_rank * max_number_length) + 4 + max_order_length];
  char* next = buffer;
  if (dims.size() <= buffered_rank) {
    *next++ = '[';
    next = write_numbers(next, dims.begin(), dims.end());
  } else {
    append_numbers(out << '[', dims);
  }
  *next++ = ']';
  *next++ = '<';
  *next++ = '=';
  append_range(out, buffer, write_iota_order(next, digits));
}

}  // namespace tessera::detail
