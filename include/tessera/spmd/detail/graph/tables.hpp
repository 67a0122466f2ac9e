// The small containers that the partitioner's passes share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <tessera/hlo/views.hpp>
#include <tessera/support/detail/hash.hpp>
#include <tessera/support/detail/interner.hpp>
#include <tessera/support/small_vector.hpp>

namespace tessera::detail {

/// A vector indexed by one kind of handle. Those of the graph grow only while it is built.
template <class Id, class T>
class id_vector {
 public:
  id_vector() = default;
  explicit id_vector(std::size_t count, const T& filler = T{}) : values_(count, filler) {}

  [[nodiscard]] T& operator[](Id id) noexcept { return values_[static_cast<std::size_t>(id)]; }
  [[nodiscard]] const T& operator[](Id id) const noexcept { return values_[static_cast<std::size_t>(id)]; }
  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(values_.size()); }
  [[nodiscard]] Id next_id() const noexcept { return Id{size()}; }
  [[nodiscard]] auto ids() const { return hlo::detail::handles_below<Id>(size()); }
  void reserve(std::size_t count) { values_.reserve(count); }

  Id add(T value) {
    values_.push_back(std::move(value));
    return Id{size() - 1};
  }

 private:
  std::vector<T> values_;
};

/// A list whose elements never change, and to which a span or a reference stays valid however it grows: the arrays
/// that it has outgrown are kept, and together are smaller than the present one.
template <class T>
class pool {
 public:
  [[nodiscard]] const T& operator[](std::size_t index) const noexcept { return values_[index]; }
  [[nodiscard]] const T& back() const noexcept { return values_.back(); }
  [[nodiscard]] const T* data() const noexcept { return values_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return values_.size(); }

  /// Ends all spans and references.
  void clear() noexcept { values_.clear(); }

  [[gnu::noinline]] void reserve(std::size_t count) {
    if (count <= values_.capacity()) return;
    std::vector<T> larger;
    larger.reserve(std::max(count, 2 * values_.capacity()));
    larger.assign(values_.begin(), values_.end());
    outgrown_.push_back(std::exchange(values_, std::move(larger)));
  }

  void push_back(const T& value) {
    if (values_.size() == values_.capacity()) reserve(size() + 64);
    values_.push_back(value);
  }

 private:
  std::vector<T> values_;
  std::vector<std::vector<T>> outgrown_;
};

/// Consecutive elements of a pool, in half the bytes of a span.
struct pool_range {
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  template <class T>
  [[nodiscard]] std::span<const T> in(const pool<T>& all) const noexcept {
    return {all.data() + first, count};
  }
};

/// Appends to a pool, or to a vector of which `values` is no part.
template <class List, class Values>
pool_range add_to_pool(List& all, const Values& values) {
  const pool_range added{static_cast<std::uint32_t>(all.size()), static_cast<std::uint32_t>(values.size())};
  for (const auto& value : values) all.push_back(value);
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
    if constexpr (sizeof(Word) > sizeof(std::uint32_t)) add(static_cast<std::uint32_t>(word >> 32U));
    if (size_ < short_.size()) {
      short_[size_++] = static_cast<std::uint32_t>(word);
    } else {
      add_to_long(static_cast<std::uint32_t>(word));
    }
  }

  [[nodiscard]] std::span<const std::uint32_t> words() const noexcept {
    return long_.empty() ? std::span(short_).first(size_) : std::span(long_);
  }

 private:
  // Out of line, so that making a short key is only its stores.
  [[gnu::noinline]] void add_to_long(std::uint32_t word) {
    if (long_.empty()) long_.assign(short_.begin(), short_.end());
    long_.push_back(word);
  }

  std::array<std::uint32_t, 16> short_{};
  std::size_t size_ = 0;
  std::vector<std::uint32_t> long_;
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
  pool<std::uint32_t> words_;
};

/// Two or three handles or small numbers.
struct short_key {
  std::uint64_t first_two;
  std::uint32_t third;

  template <class A, class B, class C = int>
  short_key(A a, B b, C c = 0) noexcept
      : first_two((std::uint64_t{static_cast<std::uint32_t>(a)} << 32U) | static_cast<std::uint32_t>(b)),
        third(static_cast<std::uint32_t>(c)) {}

  friend bool operator==(short_key, short_key) = default;
};

/// A memo for the questions that every node asks, whose keys need neither a pool nor a loop.
template <class Answer>
class short_memo {
 public:
  /// `compute` may not use this memo.
  template <class Compute>
  Answer get(short_key key, Compute compute) {
    const auto fresh = static_cast<std::uint32_t>(entries_.size());
    const std::uint32_t index = table_.find_or_add(hash_mix(hash_mix(0, key.first_two), key.third), fresh,
                                                   [&](std::uint32_t known) { return entries_[known].first == key; });
    if (index == fresh) entries_.emplace_back(key, compute());
    return entries_[index].second;
  }

 private:
  index_table table_;
  std::vector<std::pair<short_key, Answer>> entries_;
};

}  // namespace tessera::detail
