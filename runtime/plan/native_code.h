#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/native_frame.h"
#include "rlx/rlx.h"
#include "runtime/system/pages.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

/// One image of a plan's machine code, in memory that can be executed and not written.
class NativeCode {
 public:
  NativeCode(const fb::NativeImage& image, Pages pages) : image_(image), pages_(std::move(pages)) {}

  native::Entry entry(uint32_t index) const;

 private:
  const fb::NativeImage& image_;
  Pages pages_;
};

/// Maps each image of a plan when a session first wants it. Threads may share it.
class NativeImages {
 public:
  struct Found {
    const NativeCode* code = nullptr;
    rlx_native_state state = RLX_NATIVE_ABSENT;
  };

  NativeImages() = default;
  NativeImages(const NativeImages&) = delete;
  NativeImages& operator=(const NativeImages&) = delete;
  ~NativeImages();

  /// The best that runs beside the kernels of `isa`.
  Found find(const fb::Plan& plan, cpu::Isa isa, bool isTrusted);

 private:
  std::array<std::atomic<NativeCode*>, static_cast<size_t>(fb::NativeIsa::MAX) + 1> mapped_{};
};

}  // namespace rlx::runtime
