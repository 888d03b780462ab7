#include "runtime/plan/native_code.h"

#include <algorithm>
#include <memory>

#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

bool runsBeside([[maybe_unused]] fb::NativeIsa image, [[maybe_unused]] cpu::Isa isa) {
#if defined(__x86_64__)
  return (image == fb::NativeIsa::Avx2 && isa >= cpu::Isa::Avx2) ||
         (image == fb::NativeIsa::Avx512 && isa == cpu::Isa::Avx512);
#elif defined(__aarch64__)
  return image == fb::NativeIsa::Neon;
#else
  return false;
#endif
}

}  // namespace

native::Entry NativeCode::entry(uint32_t index) const {
  require(index < image_.entries()->size() && image_.entries()->Get(index) < image_.bytes()->size(),
          "a function inside its image");
  return reinterpret_cast<native::Entry>(pages_.data() + image_.entries()->Get(index));
}

NativeImages::~NativeImages() {
  for (const std::atomic<NativeCode*>& code : mapped_) delete code.load();
}

NativeImages::Found NativeImages::find(const fb::Plan& plan, cpu::Isa isa, bool isTrusted) {
  if (plan.nativeCode() == nullptr || plan.target() != fb::Target::Cpu) return {};
  const fb::NativeImage* best = nullptr;
  for (const fb::NativeImage* image : *plan.nativeCode()) {
    if (runsBeside(image->isa(), isa) && (best == nullptr || image->isa() > best->isa())) {
      best = image;
    }
  }
  if (best == nullptr) return {.state = RLX_NATIVE_UNSUITED};
  if (!isTrusted) return {.state = RLX_NATIVE_UNTRUSTED};

  std::atomic<NativeCode*>& slot = mapped_[static_cast<size_t>(best->isa())];
  if (slot.load() == nullptr) {
    // A copy, so that what runs is what the checksum covered, whatever becomes of the file.
    Pages pages(best->bytes()->size(), 0);
    std::copy_n(best->bytes()->data(), best->bytes()->size(),
                reinterpret_cast<uint8_t*>(pages.data()));
    if (!pages.makeExecutable()) return {.state = RLX_NATIVE_REFUSED};
    auto* code = new NativeCode(*best, std::move(pages));
    NativeCode* none = nullptr;
    if (!slot.compare_exchange_strong(none, code)) delete code;
  }
  return {slot.load(), RLX_NATIVE_IN_USE};
}

}  // namespace rlx::runtime
