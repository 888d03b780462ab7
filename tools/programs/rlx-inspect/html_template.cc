#include "tools/programs/rlx-inspect/html_template.h"

#include <ranges>
#include <vector>

#include <fmt/format.h>

#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

std::string textOf(const Json& value, std::string_view form) {
  constexpr std::string_view kCount = "count ";
  if (form == "size") return byteText(value.get<int64_t>());
  if (form == "time") return durationText(value.get<double>() / 1000);
  if (form == "tenths") return fmt::format("{:.1f}", value.get<double>());
  if (form.starts_with(kCount)) {
    const auto count = value.is_array() ? std::ssize(value) : value.get<int64_t>();
    return countText(count, form.substr(kCount.size()));
  }
  if (value.is_number_float()) return fmt::format("{:.6g}", value.get<double>());
  return value.is_string() ? printableLines(value.get_ref<const std::string&>()) : value.dump();
}

bool isSet(const Json& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.empty() && value != false && value != 0;
}

/// Removes and returns what comes before `mark`, and removes the mark.
std::string_view takeUpTo(std::string_view& text, std::string_view mark) {
  const std::string_view taken = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(text.size(), taken.size() + mark.size()));
  return taken;
}

class Filler {
 public:
  void fill(std::string_view html, const Json& scope) {
    scopes_.push_back(&scope);
    while (output += takeUpTo(html, "{{"), !html.empty()) {
      std::string_view tag = takeUpTo(html, "}}");
      if (tag.starts_with('#') || tag.starts_with('^')) {
        const std::string_view key = tag.substr(1);
        fillSection(takeUpTo(html, fmt::format("{{{{/{}}}}}", key)), find(key), tag[0] == '#');
      } else {
        const Json& value = find(takeUpTo(tag, "|"));
        appendEscaped(textOf(value, tag));
      }
    }
    scopes_.pop_back();
  }

  std::string output;

 private:
  const Json& find(std::string_view key) const {
    static const Json absent;
    for (const Json* scope : std::views::reverse(scopes_)) {
      if (const auto found = scope->find(key); found != scope->end()) return *found;
    }
    return absent;
  }

  void fillSection(std::string_view body, const Json& value, bool ifSet) {
    if (isSet(value) != ifSet) return;
    if (!ifSet || !value.is_array()) return fill(body, value);
    for (const Json& element : value) fill(body, element);
  }

  void appendEscaped(std::string_view text) {
    for (const char character : text) {
      const bool isMarkup = std::string_view("&<>\"'").find(character) != std::string_view::npos;
      output += isMarkup ? fmt::format("&#{};", int{character}) : std::string(1, character);
    }
  }

  std::vector<const Json*> scopes_;
};

}  // namespace

std::string fillTemplate(std::string_view html, const Json& values) {
  Filler filler;
  filler.fill(html, values);
  return std::move(filler.output);
}

}  // namespace rlx::tools
