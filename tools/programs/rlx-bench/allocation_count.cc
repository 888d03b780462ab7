// The program defines the malloc family itself, so that every library's calls come through here.
#include "tools/programs/rlx-bench/allocation_count.h"

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <new>

namespace {

std::atomic<int64_t> allocations = 0;
thread_local bool hasAskedForCount = false;

void countAllocation() {
  allocations.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the C library chose these names.
#pragma GCC visibility push(default)
extern "C" {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// A sanitizer owns malloc, and calls this after each allocation. It also allocates when a thread
// starts, which a worker may do in the middle of any run, so workers are left out here.
void __sanitizer_malloc_hook(const volatile void* /*pointer*/, size_t /*size*/) {
  if (hasAskedForCount) countAllocation();
}

#else

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* pointer, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* pointer);

void* malloc(size_t size) noexcept {
  countAllocation();
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) noexcept {
  countAllocation();
  return __libc_calloc(count, size);
}

void* realloc(void* pointer, size_t size) noexcept {
  countAllocation();
  return __libc_realloc(pointer, size);
}

void* memalign(size_t alignment, size_t size) noexcept {
  countAllocation();
  return __libc_memalign(alignment, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return memalign(alignment, size);
}

int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* pointer = memalign(alignment, size);
  if (pointer == nullptr) return ENOMEM;
  *result = pointer;
  return 0;
}

// Not counted, but a preloaded allocator must not be handed the C library's blocks.
void free(void* pointer) noexcept {
  __libc_free(pointer);
}

#endif
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

namespace rlx::tools {

int64_t allocationCount() {
  hasAskedForCount = true;
  return allocations.load(std::memory_order_relaxed);
}

bool allocationsAreCounted() {
  const int64_t before = allocationCount();
  void* volatile block = ::operator new(1);  // Volatile, so that the call isn't optimized away.
  ::operator delete(block);
  return allocationCount() > before;
}

}  // namespace rlx::tools
