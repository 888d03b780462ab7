#include "runtime/text/quoted.h"

#include "kernels/cpu/text/characters.h"
#include "runtime/system/error.h"

namespace rlx::runtime {

std::string quoted(std::string_view text) {
  constexpr size_t kMostBytes = 80;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string shown = "\"";
  while (!text.empty() && shown.size() < kMostBytes) {
    const auto [code, bytes] = cpu::firstCharacter(text);
    const bool isPlain = code != cpu::kNotUtf8 && code >= ' ' && (code < 0x7F || code >= 0xA0);
    for (const char byte : text.substr(0, bytes)) {
      if (isPlain) {
        shown += byte;
      } else {
        shown += {'\\', 'x', kDigits[byte >> 4 & 0xF], kDigits[byte & 0xF]};
      }
    }
    text.remove_prefix(bytes);
  }
  return shown + (text.empty() ? "\"" : "...\"");
}

void failNotUtf8(std::string_view text) {
  fail(RLX_RUN_FAILED, "the string %s is not UTF-8", quoted(text).c_str());
}

}  // namespace rlx::runtime
