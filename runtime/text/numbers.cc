#include "runtime/text/numbers.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cinttypes>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <optional>

#include "runtime/system/error.h"
#include "runtime/text/quoted.h"

namespace rlx::runtime {
namespace {

/// While it lives, this thread has the C locale. <charconv> needs none, but its floats would add
/// 150 KB to the library.
class PlainLocale {
 public:
  PlainLocale() {
    static locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    if (plain == nullptr) throw std::bad_alloc();
    before_ = uselocale(plain);
  }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;
  ~PlainLocale() { uselocale(before_); }

 private:
  locale_t before_;
};

constexpr size_t kMostDigits = 32;

int format(ElementType type, uint64_t bits, char* target) {
  if (type == ElementType::Uint64) return std::snprintf(target, kMostDigits, "%" PRIu64, bits);
  if (type == ElementType::Int64) {
    return std::snprintf(target, kMostDigits, "%" PRId64, static_cast<int64_t>(bits));
  }
  const auto number = std::bit_cast<double>(bits);
  if (std::isfinite(number)) return std::snprintf(target, kMostDigits, "%.8g", number);
  return std::snprintf(target, kMostDigits, "%s",
                       std::isnan(number) ? "NaN" : (number > 0 ? "INF" : "-INF"));
}

template <typename Integer>
std::optional<uint64_t> parseInteger(const char* begin, const char* end) {
  Integer number = 0;
  const auto [stop, error] = std::from_chars(begin + (*begin == '+' ? 1 : 0), end, number);
  if (error != std::errc() || stop != end) return {};
  return static_cast<uint64_t>(number);
}

/// `*end` is a null byte.
std::optional<uint64_t> parse(ElementType type, const char* begin, const char* end) {
  char* stop = nullptr;
  errno = 0;
  const double number = std::strtod(begin, &stop);
  if (stop != end || begin == end || (errno == ERANGE && std::isinf(number))) return {};
  if (type == ElementType::Float64) return std::bit_cast<uint64_t>(number);
  if (type == ElementType::Int64) {
    if (const std::optional<uint64_t> exact = parseInteger<int64_t>(begin, end)) return exact;
    if (std::abs(number) < 0x1p63) return static_cast<uint64_t>(static_cast<int64_t>(number));
    return {};
  }
  if (const std::optional<uint64_t> exact = parseInteger<uint64_t>(begin, end)) return exact;
  if (number > -1 && number < 0x1p64) return static_cast<uint64_t>(number);
  return {};
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

}  // namespace

void formatNumbers(ElementType type, std::span<const uint64_t> numbers, StringPool& pool,
                   cpu::StringHandle* strings) {
  const PlainLocale locale;
  for (const uint64_t bits : numbers) {
    *strings++ = pool.keep(format(type, bits, pool.makeRoom(kMostDigits)));
  }
}

void parseNumbers(ElementType type, std::span<const cpu::StringHandle> strings, StringPool& pool,
                  uint64_t* numbers) {
  const PlainLocale locale;
  for (const cpu::StringHandle handle : strings) {
    char* begin = pool.makeRoom(cpu::lengthOf(handle) + 1);
    char* end = std::ranges::copy(trimmed(pool[handle]), begin).out;
    *end = '\0';
    const std::optional<uint64_t> number = parse(type, begin, end);
    if (!number) {
      fail(RLX_RUN_FAILED, "the string %s is not a number that %s holds",
           quoted(pool[handle]).c_str(), std::string(nameOf(type)).c_str());
    }
    *numbers++ = *number;
  }
}

}  // namespace rlx::runtime
