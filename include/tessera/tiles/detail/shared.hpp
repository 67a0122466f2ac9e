// Shared ownership of an immutable value. Unlike std::shared_ptr, it works in constant evaluation.
#pragma once

#include <type_traits>
#include <utility>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace tessera::detail {

/// Until a process starts a thread, counts need no atomic operation. std::shared_ptr relies on the same flag.
[[nodiscard]] inline bool is_single_threaded() noexcept {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

template <class T>
class shared {
 public:
  constexpr shared() noexcept = default;
  constexpr explicit shared(T&& value) : node_(new node{std::move(value)}) {}
  constexpr shared(const shared& other) noexcept : node_(other.node_) {
    if (node_ != nullptr) add_owners(1);
  }
  constexpr shared(shared&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  constexpr ~shared() {
    if (node_ != nullptr) release();
  }

  /// A default value that fill(T&) has completed where it lies.
  template <class Fill>
  [[nodiscard]] static constexpr shared build(Fill fill) {
    shared made;
    made.node_ = new node;
    fill(made.node_->value);
    return made;
  }

  constexpr shared& operator=(shared other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }

  constexpr explicit operator bool() const noexcept { return node_ != nullptr; }
  [[nodiscard]] constexpr const T& operator*() const noexcept { return node_->value; }
  [[nodiscard]] constexpr const T* operator->() const noexcept { return &node_->value; }
  [[nodiscard]] constexpr bool is_same_object(const shared& other) const noexcept { return node_ == other.node_; }

 private:
  struct node {
    T value;
    long owners = 1;
  };

  constexpr long add_owners(long change) noexcept {
    if (std::is_constant_evaluated() || is_single_threaded()) return node_->owners += change;
    return __atomic_add_fetch(&node_->owners, change, __ATOMIC_ACQ_REL);
  }

  // Out of line, so that each owner's destructor is a test and a call.
  [[gnu::noinline]] constexpr void release() noexcept {
    if (add_owners(-1) == 0) delete node_;
  }

  node* node_ = nullptr;
};

}  // namespace tessera::detail
