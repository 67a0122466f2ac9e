// The small containers that the partitioner's passes share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <tessera/support/detail/hash.hpp>
#include <tessera/support/detail/interner.hpp>
#include <tessera/support/small_vector.hpp>

namespace tessera::detail {

/// A vector indexed by one kind of handle.
template <class Id, class T>
class id_vector {
 public:
  id_vector() = default;
  explicit id_vector(std::size_t count, const T& filler = T{}) : values_(count, filler) {}

  [[nodiscard]] T& operator[](Id id) noexcept { return values_[static_cast<std::size_t>(id)]; }
  [[nodiscard]] const T& operator[](Id id) const noexcept { return values_[static_cast<std::size_t>(id)]; }
  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(values_.size()); }
  [[nodiscard]] Id next_id() const noexcept { return Id{size()}; }
  void reserve(std::size_t count) { values_.reserve(count); }

  Id add(T value) {
    values_.push_back(std::move(value));
    return Id{size() - 1};
  }

 private:
  std::vector<T> values_;
};

/// Consecutive elements of a pool. Unlike a span it survives the pool's growth.
struct pool_range {
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  template <class T>
  [[nodiscard]] std::span<const T> in(const std::vector<T>& pool) const noexcept {
    return {pool.data() + first, count};
  }
};

/// Requires: `values` is not part of the pool.
template <class T, class Values>
pool_range add_to_pool(std::vector<T>& pool, const Values& values) {
  const pool_range added{static_cast<std::uint32_t>(pool.size()), static_cast<std::uint32_t>(values.size())};
  for (const T& value : values) pool.push_back(value);
  return added;
}

/// A list of handles and other small numbers.
class memo_key {
 public:
  template <class... Words>
  explicit memo_key(Words... words) {
    (add(words), ...);
  }

  template <class Word>
  void add(Word word) {
    if constexpr (sizeof(Word) > sizeof(std::uint32_t)) words_.push_back(static_cast<std::uint32_t>(word >> 32U));
    words_.push_back(static_cast<std::uint32_t>(word));
  }

  [[nodiscard]] std::span<const std::uint32_t> words() const noexcept { return words_; }

 private:
  small_vector<std::uint32_t, 12> words_;
};

/// Remembers answers. Layers repeat, so nearly every question has been asked before.
template <class Answer>
class memo {
 public:
  /// `compute` may use this memo for other keys.
  template <class Compute>
  Answer get(const memo_key& key, Compute compute) {
    const auto fresh = static_cast<std::uint32_t>(entries_.size());
    const std::uint32_t index = table_.find_or_add(hash_integers(0, key.words()), fresh, [&](std::uint32_t known) {
      return std::ranges::equal(entries_[known].key.in(words_), key.words());
    });
    if (index == fresh) {
      entries_.push_back({add_to_pool(words_, key.words()), Answer{}});
      Answer answer = compute();
      entries_[index].answer = std::move(answer);
    }
    return entries_[index].answer;
  }

 private:
  struct entry {
    pool_range key;
    Answer answer;
  };

  index_table table_;
  std::vector<entry> entries_;
  std::vector<std::uint32_t> words_;
};

}  // namespace tessera::detail
