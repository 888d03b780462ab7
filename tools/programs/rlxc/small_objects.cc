// The program's operator new, for the thread that compiles.
//
// Each pass frees a graph of small objects and builds another. The C library's heap scatters those
// more with every pass, until each step of a large graph misses the cache. Here objects of one size
// fill a slab in order, and a slab is used again only when most of it is free.
#include "tools/programs/rlxc/small_objects.h"

#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace rlx::tools {
namespace {

constexpr size_t kGrain = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
constexpr size_t kLargestObject = 512;
constexpr size_t kSlabBytes = size_t{32} << 10U;

struct alignas(kGrain) Slab {
  size_t objectBytes;
  size_t usedBytes = sizeof(Slab);  ///< What lies beyond has never been handed out.
  size_t liveBytes = 0;
  void* freed = nullptr;  ///< Each freed object points to the next.
  Slab* next = nullptr;
  bool isOpen = true;  ///< In its size's list.
};

struct Heap {
  std::byte* begin = nullptr;
  size_t bytes = 0;
  size_t usedBytes = 0;
  std::array<Slab*, kLargestObject / kGrain + 1> open{};  ///< By size. The first is being filled.
};

constinit Heap heap;
constinit thread_local bool ownsHeap = false;

/// Null where the heap is full.
void* takeSmall(size_t grains) {
  for (Slab*& slab = heap.open[grains];; slab = slab->next) {
    if (slab == nullptr) {
      if (heap.usedBytes + kSlabBytes > heap.bytes) return nullptr;
      slab = new (heap.begin + heap.usedBytes) Slab{grains * kGrain};
      heap.usedBytes += kSlabBytes;
    }
    void* object = slab->freed;
    if (object != nullptr) {
      slab->freed = *static_cast<void**>(object);
    } else if (slab->usedBytes + slab->objectBytes <= kSlabBytes) {
      object = reinterpret_cast<std::byte*>(slab) + slab->usedBytes;
      slab->usedBytes += slab->objectBytes;
    } else {
      slab->isOpen = false;
      continue;
    }
    slab->liveBytes += slab->objectBytes;
    return object;
  }
}

[[maybe_unused]] void* take(size_t bytes) {
  const bool isSmall = ownsHeap && bytes > 0 && bytes <= kLargestObject;
  void* object = isSmall ? takeSmall((bytes + kGrain - 1) / kGrain) : nullptr;
  if (object == nullptr) object = std::malloc(bytes > 0 ? bytes : 1);
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

[[maybe_unused]] void release(void* object) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(object) - reinterpret_cast<uintptr_t>(heap.begin);
  if (offset >= heap.bytes) return std::free(object);
  if (!ownsHeap) return;  // Too few cross threads to be worth a lock.
  Slab& slab =
      *std::launder(reinterpret_cast<Slab*>(heap.begin + offset / kSlabBytes * kSlabBytes));
  *static_cast<void**>(object) = slab.freed;
  slab.freed = object;
  slab.liveBytes -= slab.objectBytes;
  if (slab.liveBytes == 0) {
    slab.freed = nullptr;
    slab.usedBytes = sizeof(Slab);
  }
  if (slab.isOpen || slab.liveBytes > kSlabBytes / 2) return;
  slab.isOpen = true;
  slab.next = heap.open[slab.objectBytes / kGrain];
  heap.open[slab.objectBytes / kGrain] = &slab;
}

}  // namespace

void keepSmallObjectsTogether(size_t bytes) {
  constexpr size_t kOrdinaryBytes = size_t{4} << 20U;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return;
  heap.begin = static_cast<std::byte*>(pages);
  heap.bytes = bytes;
  ownsHeap = true;
  // Only a large graph repays the clearing of huge pages.
  if (bytes > kOrdinaryBytes)
    madvise(heap.begin + kOrdinaryBytes, bytes - kOrdinaryBytes, MADV_HUGEPAGE);
}

}  // namespace rlx::tools

// A sanitizer must see every object.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* operator new(size_t bytes) {
  return rlx::tools::take(bytes);
}

void operator delete(void* object) noexcept {
  rlx::tools::release(object);
}

void operator delete(void* object, size_t /*bytes*/) noexcept {
  rlx::tools::release(object);
}
#endif
