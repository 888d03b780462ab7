// What kernel tests share: guarded buffers, and a run on every instruction set and thread count.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <thread>
#include <vector>

#include <catch2/catch_message.hpp>
#include <catch2/catch_test_macros.hpp>

#include "kernels/cpu/context.h"

namespace rlx::testing {

/// An array between sentinel bytes, which are checked when it is destroyed. The sentinels and the
/// initial content read as NaN in every float type, so a read of either spoils the result.
template <typename T>
class Guarded {
 public:
  explicit Guarded(int64_t count)
      : count_(count), bytes_(new (kAlignment) unsigned char[totalBytes()]) {
    std::memset(bytes_, kSentinel, totalBytes());
  }
  explicit Guarded(const std::vector<T>& values) : Guarded(static_cast<int64_t>(values.size())) {
    std::ranges::copy(values, data());
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() {
    CHECK(isIntact(bytes_));
    CHECK(isIntact(bytes_ + totalBytes() - kGuardBytes));
    operator delete[](bytes_, kAlignment);
  }

  T* data() const { return reinterpret_cast<T*>(bytes_ + kGuardBytes); }
  int64_t size() const { return count_; }
  T& operator[](int64_t index) const { return data()[index]; }
  std::vector<T> values() const { return {data(), data() + count_}; }

 private:
  static constexpr size_t kGuardBytes = 256;
  static constexpr unsigned char kSentinel = 0xFF;
  static constexpr std::align_val_t kAlignment{cpu::kScratchAlignment};

  size_t totalBytes() const { return count_ * sizeof(T) + 2 * kGuardBytes; }
  static bool isIntact(const unsigned char* guard) {
    return std::all_of(guard, guard + kGuardBytes, [](auto byte) { return byte == kSentinel; });
  }

  int64_t count_;
  unsigned char* bytes_;
};

/// Starts its threads anew for each call.
class TestWorkers final : public cpu::Workers {
 public:
  explicit TestWorkers(int count) : count_(count) {}
  int count() const override { return count_; }
  void run(int64_t tasks, Task task, const void* closure) override {
    std::atomic<int64_t> next = 0;
    std::vector<std::jthread> threads;
    threads.reserve(count_);
    for (int worker = 0; worker < count_; ++worker) {
      threads.emplace_back([&, worker] {
        for (int64_t index = next++; index < tasks; index = next++) task(closure, index, worker);
      });
    }
  }

 private:
  int count_;
};

/// Calls `test(context)` for each instruction set at hand, alone and then with three workers. The
/// test supplies the scratch.
template <typename Test>
void forEachContext(const Test& test) {
  TestWorkers workers(3);
  for (int level = 0; level <= static_cast<int>(cpu::bestIsa()); ++level) {
    for (const bool threaded : {false, true}) {
      const auto isa = static_cast<cpu::Isa>(level);
      INFO("instruction set " << cpu::nameOf(isa) << (threaded ? ", threaded" : ""));
      test(cpu::Context{.isa = isa, .workers = threaded ? &workers : nullptr});
    }
  }
}

}  // namespace rlx::testing
