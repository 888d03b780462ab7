#include "runtime/regex/regex_module.h"

#include <cstdio>
#include <memory>
#include <new>

#include <re2/re2.h>

namespace rlx::runtime {
namespace {

using Outcome = RegexModule::Outcome;

void* compile(const char* pattern, size_t size, char* problem, size_t capacity) try {
  RE2::Options options;
  options.set_longest_match(true);
  options.set_log_errors(false);
  auto regex = std::make_unique<RE2>(absl::string_view(pattern, size), options);
  if (regex->ok()) return regex.release();
  std::snprintf(problem, capacity, "%s", regex->error().c_str());
  return nullptr;
} catch (const std::bad_alloc&) {
  std::snprintf(problem, capacity, "out of memory");
  return nullptr;
}

void destroy(void* regex) {
  delete static_cast<RE2*>(regex);
}

Outcome matchWhole(const void* regex, const char* text, size_t size) try {
  const bool matches =
      static_cast<const RE2*>(regex)->Match({text, size}, 0, size, RE2::ANCHOR_BOTH, nullptr, 0);
  return matches ? Outcome::Match : Outcome::NoMatch;
} catch (const std::bad_alloc&) {
  return Outcome::OutOfMemory;
}

Outcome search(const void* regex, const char* text, size_t size, size_t* begin, size_t* end) try {
  absl::string_view found;
  if (!static_cast<const RE2*>(regex)->Match({text, size}, *begin, size, RE2::UNANCHORED, &found,
                                             1)) {
    return Outcome::NoMatch;
  }
  *begin = found.data() - text;
  *end = *begin + found.size();
  return Outcome::Match;
} catch (const std::bad_alloc&) {
  return Outcome::OutOfMemory;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the runtime looks it up by this name.
extern "C" [[gnu::visibility("default")]] const RegexModule rlx_regex_module_1 = {
    compile, destroy, matchWhole, search};

}  // namespace rlx::runtime
