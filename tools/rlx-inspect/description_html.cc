#include <algorithm>

#include <fmt/format.h>

#include "tools/common/signature.h"
#include "tools/common/text.h"
#include "tools/rlx-inspect/description.h"

namespace rlx::tools {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --rule: #8884; --faint: #888; --accent: #3b82c4; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin: 2rem 0 0.4rem; }
table { border-collapse: collapse; width: 100%; }
td, .thunk { font: 13px/1.5 ui-monospace, monospace; overflow-wrap: anywhere; }
td, .thunk { border-top: 1px solid var(--rule); }
td { padding: 0.2rem 1rem 0.2rem 0; vertical-align: top; }
td:first-child, .number, .operator, p { color: var(--faint); }
.thunk { display: flex; gap: 1rem; padding: 0.15rem 0; }
.thunk > * { flex: none; }
.number, .time { width: 8ch; text-align: right; }
.kind, .operator { width: 20ch; }
.kind { font-weight: 600; }
.node { flex: 1; }
.host { color: #c2570c; flex: 1; }
meter { width: 8rem; }
summary { cursor: pointer; }
summary .kind { color: var(--accent); }
summary .kind::after { content: " \25B8"; }
details[open] > summary .kind::after { content: " \25BE"; }
.nested { margin-left: 1.5rem; border-left: 2px solid var(--accent); }
</style>
)";

/// Every name from the model passes through here, and so stays text.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : printableLines(text)) {
    switch (character) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += character;
    }
  }
  return result;
}

std::string row(std::initializer_list<std::string_view> cells) {
  std::string html = "<tr>";
  for (const std::string_view cell : cells) html += fmt::format("<td>{}</td>", escaped(cell));
  return html + "</tr>\n";
}

std::string table(std::string_view title, std::string_view rows) {
  return rows.empty() ? "" : fmt::format("<h2>{}</h2>\n<table>\n{}</table>\n", title, rows);
}

std::string field(std::string_view role, std::string_view text) {
  return fmt::format(R"(<span class="{}">{}</span>)", role, escaped(text));
}

std::string signatureHtml(const Plan& plan) {
  std::string rows;
  for (const rlx_tensor_info& input : plan.inputs()) {
    rows += row({input.optional != 0 ? "optional input" : "input", input.name, typeText(input)});
  }
  for (const rlx_tensor_info& output : plan.outputs()) {
    rows += row({"output", output.name, typeText(output)});
  }
  return table("Signature", rows);
}

std::string metadataHtml(const Plan& plan) {
  std::string rows;
  for (const auto& [key, value] : plan.metadata()) rows += row({key, value});
  return table("Metadata", rows);
}

std::string scheduleHtml(const Plan& plan, const std::vector<double>& thunkSeconds) {
  const std::vector<rlx_thunk_info> thunks = plan.thunks();
  const double longest = thunkSeconds.empty() ? 0 : std::ranges::max(thunkSeconds);
  std::string html = "<h2>Schedule</h2>\n";
  for (size_t index = 0; index < thunks.size(); ++index) {
    const rlx_thunk_info& thunk = thunks[index];
    std::string fields = field("number", std::to_string(index)) + field("kind", thunk.kind) +
                         field("operator", thunk.op_type) + field("node", thunk.node);
    if (*thunk.host_reason != '\0') {
      fields += field("host", fmt::format("on the host: {}", thunk.host_reason));
    }
    if (longest > 0) {
      fields += field("time", durationText(thunkSeconds[index]));
      fields += fmt::format(R"(<meter value="{:.3f}"></meter>)", thunkSeconds[index] / longest);
    }

    const size_t nextDepth = index + 1 < thunks.size() ? thunks[index + 1].depth : 0;
    if (nextDepth > thunk.depth) {
      html += fmt::format(R"(<details open><summary class="thunk">{}</summary>)", fields);
      html += R"(<div class="nested">)";
    } else {
      html += fmt::format(R"(<div class="thunk">{}</div>)", fields);
    }
    for (size_t depth = thunk.depth; depth > nextDepth; --depth) html += "</div></details>";
    html += '\n';
  }
  return html;
}

}  // namespace

std::string describeAsHtml(const Plan& plan, const std::string& path,
                           const std::vector<double>& thunkSeconds) {
  const rlx_plan_info info = plan.info();
  std::string html(kHead);
  html += fmt::format("<title>{0}</title>\n</head>\n<body>\n<h1>{0}</h1>\n",
                      escaped(path.substr(path.rfind('/') + 1)));
  html += fmt::format("<p>{}<br>{}</p>\n", escaped(originText(info)), escaped(sizesText(info)));
  html += signatureHtml(plan) + metadataHtml(plan) + scheduleHtml(plan, thunkSeconds);
  return html + "</body>\n</html>\n";
}

}  // namespace rlx::tools
