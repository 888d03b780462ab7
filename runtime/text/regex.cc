#include "runtime/text/regex.h"

#include <dlfcn.h>

#include <array>
#include <new>

#include "runtime/system/error.h"
#include "runtime/system/module.h"
#include "runtime/text/quoted.h"

namespace rlx::runtime {
namespace {

const RegexModule* loadModule() {
  const void* entry = loadModuleEntry(kRegexModuleFile, kRegexModuleSymbol);
  if (entry != nullptr) return static_cast<const RegexModule*>(entry);
  fail(RLX_UNAVAILABLE,
       "the plan has a regular expression, whose module can't be loaded: %s\n"
       "  put %s, and the folder rlx that comes with it, beside the runtime",
       dlerror(), kRegexModuleFile);
}

bool isMatch(RegexModule::Outcome outcome) {
  if (outcome == RegexModule::Outcome::OutOfMemory) throw std::bad_alloc();
  return outcome == RegexModule::Outcome::Match;
}

}  // namespace

Regex::Regex(std::string_view pattern)
    : module_(loadModule()), compiled_(nullptr, module_->destroy) {
  std::array<char, 256> problem{};
  compiled_.reset(module_->compile(pattern.data(), pattern.size(), problem.data(), problem.size()));
  if (compiled_) return;
  fail(RLX_INVALID_PLAN, "the regular expression %s is not in RE2's syntax: %s",
       quoted(pattern).c_str(), problem.data());
}

bool Regex::matchesWhole(std::string_view text) const {
  return isMatch(module_->matchWhole(compiled_.get(), text.data(), text.size()));
}

std::optional<Regex::Match> Regex::search(std::string_view text, size_t start) const {
  Match match{start, start};
  const auto outcome =
      module_->search(compiled_.get(), text.data(), text.size(), &match.begin, &match.end);
  return isMatch(outcome) ? std::optional(match) : std::nullopt;
}

}  // namespace rlx::runtime
