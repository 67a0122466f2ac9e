// Gives each distinct value a small dense number.
#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

namespace tessera::detail {

/// An open-addressing set of numbers whose keys live elsewhere. It stores each number with part of its key's hash.
class index_table {
 public:
  /// The number in the table for which `matches` holds; failing that, adds and returns `fresh`.
  template <class Matches>
  std::uint32_t find_or_add(std::uint64_t hash, std::uint32_t fresh, Matches matches) {
    if (2 * count_ >= slots_.size()) rehash(slots_.empty() ? 64 : 4 * slots_.size());
    const std::uint32_t tag = static_cast<std::uint32_t>(hash) | occupied;
    for (std::size_t place = tag;; ++place) {
      slot& candidate = slots_[place & (slots_.size() - 1)];
      if (candidate.tag == tag && matches(candidate.index)) return candidate.index;
      if (candidate.tag == 0) {
        candidate = {tag, fresh};
        ++count_;
        return fresh;
      }
    }
  }

  void reserve(std::size_t count) {
    std::size_t size = 64;
    while (size <= 2 * count) size *= 2;
    if (size > slots_.size()) rehash(size);
  }

 private:
  static constexpr std::uint32_t occupied = 1U << 31U;

  struct slot {
    std::uint32_t tag = 0;
    std::uint32_t index = 0;
  };

  void rehash(std::size_t size) {
    for (const slot& old : std::exchange(slots_, std::vector<slot>(size))) {
      if (old.tag == 0) continue;
      std::size_t place = old.tag;
      while (slots_[place & (size - 1)].tag != 0) ++place;
      slots_[place & (size - 1)] = old;
    }
  }

  std::vector<slot> slots_;
  std::size_t count_ = 0;
};

/// `T` has hash() and ==, and `Id` is an enum. References to interned values stay valid as more are added.
template <class T, class Id>
class interner {
 public:
  interner() = default;
  interner(const interner& other) : values_(other.values_), table_(other.table_) {
    for (const T& value : values_) addresses_.push_back(&value);
  }
  interner(interner&&) noexcept = default;
  ~interner() = default;

  interner& operator=(interner other) noexcept {
    values_.swap(other.values_);
    addresses_.swap(other.addresses_);
    table_ = std::move(other.table_);
    return *this;
  }

  Id intern(const T& value) {
    const std::uint32_t index =
        table_.find_or_add(value.hash(), size(), [&](std::uint32_t known) { return *addresses_[known] == value; });
    if (index == size()) addresses_.push_back(&values_.emplace_back(value));
    return Id{index};
  }

  [[nodiscard]] const T& operator[](Id id) const noexcept { return *addresses_[static_cast<std::uint32_t>(id)]; }
  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(addresses_.size()); }

 private:
  std::deque<T> values_;
  std::vector<const T*> addresses_;  // Indexing a deque divides.
  index_table table_;
};

}  // namespace tessera::detail
