// What librlx_regex.so gives the runtime. No exception and no C++ library type crosses it.
#pragma once

#include <cstddef>

namespace rlx::runtime {

struct RegexModule {
  enum class Outcome : int { NoMatch, Match, OutOfMemory };

  /// Of matches that start together, the longest is found. After null, `problem` says why.
  void* (*compile)(const char* pattern, size_t size, char* problem, size_t capacity);
  void (*destroy)(void* regex);
  Outcome (*matchWhole)(const void* regex, const char* text, size_t size);
  /// Finds the first match at or after `*begin`.
  Outcome (*search)(const void* regex, const char* text, size_t size, size_t* begin, size_t* end);
};

inline constexpr const char* kRegexModuleFile = "librlx_regex.so";
/// A `const RegexModule`. The number changes with that struct.
inline constexpr const char* kRegexModuleSymbol = "rlx_regex_module_1";

}  // namespace rlx::runtime
