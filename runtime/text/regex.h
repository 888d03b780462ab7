#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "runtime/regex/regex_module.h"

namespace rlx::runtime {

/// A regular expression in RE2's syntax. The first one loads the module.
class Regex {
 public:
  struct Match {
    size_t begin;
    size_t end;
  };

  /// Throws with RLX_UNAVAILABLE without the module, and RLX_INVALID_PLAN for a bad pattern.
  explicit Regex(std::string_view pattern);

  bool matchesWhole(std::string_view text) const;
  /// The longest of the first matches at or after `start`, which is at most the text's size.
  std::optional<Match> search(std::string_view text, size_t start) const;

 private:
  const RegexModule* module_;
  std::unique_ptr<void, void (*)(void*)> compiled_;
};

}  // namespace rlx::runtime
