// Covers a row with vectors that stay inside it.
#if defined(RLX_KERNELS_CPU_ALGEBRA_PIECES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RLX_KERNELS_CPU_ALGEBRA_PIECES_INL_H
#undef RLX_KERNELS_CPU_ALGEBRA_PIECES_INL_H
#else
#define RLX_KERNELS_CPU_ALGEBRA_PIECES_INL_H
#endif

#include <cstdint>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Calls `body(tag, at)` for whole vectors, then vectors of 16 bytes, then single elements, from
/// `at` up to `end`. Rows here are often short and are read again at once, which masked stores
/// would stall.
template <typename T, typename Body>
HWY_INLINE void forEachPiece(int64_t at, int64_t end, const Body& body) {
  const auto cover = [&](auto tag) HWY_ATTR {
    const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
    for (; at + lanes <= end; at += lanes) body(tag, at);
  };
  if constexpr (HWY_MAX_BYTES > 16) cover(hn::ScalableTag<T>());
  cover(hn::CappedTag<T, 16 / sizeof(T)>());
  cover(hn::CappedTag<T, 1>());
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
