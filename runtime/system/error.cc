#include "runtime/system/error.h"

#include <cstdarg>
#include <cstdio>

namespace rlx::runtime {

void Error::locate(std::string_view place) {
  if (located_ || place.empty()) return;
  located_ = true;
  message_ = std::string(place) + ": " + message_;
}

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): std::format would add 100 KB to the library.
void fail(rlx_status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = std::vsnprintf(nullptr, 0, format, arguments);
  va_end(arguments);
  std::string message(length, '\0');
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size() + 1, format, arguments);
  va_end(arguments);
  throw Error(status, std::move(message));
}

void failMalformed(const char* expectation) {
  fail(RLX_INVALID_PLAN, "the plan is malformed: expected %s", expectation);
}

std::string shapeText(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

}  // namespace rlx::runtime
