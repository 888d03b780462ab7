#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

namespace rlx::runtime {

/// Memory straight from the system. It costs only addresses until it is touched.
class Pages {
 public:
  Pages() = default;
  /// At least `needed` bytes, and `wanted` where the address space allows. Throws if it has
  /// neither.
  Pages(int64_t needed, int64_t wanted);
  Pages(Pages&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Pages& operator=(Pages&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Pages();

  std::span<std::byte> bytes() const { return bytes_; }
  std::byte* data() const { return bytes_.data(); }
  int64_t size() const { return std::ssize(bytes_); }

  /// Gives the memory beyond `offset` back. It stays usable, but loses its content.
  void discardFrom(int64_t offset) { discard(offset, size()); }
  /// Likewise the whole pages between two offsets.
  void discard(int64_t begin, int64_t end);
  /// For memory of which only scattered parts may ever be touched.
  void avoidHugePages();
  void makeReadOnly();
  /// And no longer writable. False where the system refuses.
  bool makeExecutable();

 private:
  std::span<std::byte> bytes_;
};

inline bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

}  // namespace rlx::runtime
