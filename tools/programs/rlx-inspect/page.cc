#include "tools/programs/rlx-inspect/page.h"

#include <span>

#include <fmt/format.h>

#include "runtime/api/c_api.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/cli/text.h"
#include "tools/programs/rlx-inspect/description.h"
#include "tools/programs/rlx-inspect/html.h"

namespace rlx::tools {
namespace {

constexpr size_t kLongestOpenTable = 12;
constexpr size_t kLongestUnbrokenName = 60;

std::string nameCell(std::string_view name) {
  const char* style = name.size() > kLongestUnbrokenName ? R"( class="wide")" : "";
  return fmt::format("<td{}>{}</td>", style, escaped(name));
}

std::string tableOf(std::span<const std::string> rows) {
  return fmt::format("<table>\n<tr>{}</tr>\n</table>\n", join(rows, "</tr>\n<tr>"));
}

/// The end of a long table is folded, so that it doesn't push the rest of the page out of sight.
std::string tableSection(std::string_view title, std::span<const std::string> rows) {
  if (rows.empty()) return {};
  const size_t shown = rows.size() > kLongestOpenTable ? kLongestOpenTable / 2 : rows.size();
  std::string html = fmt::format("<h2>{}</h2>\n{}", title, tableOf(rows.first(shown)));
  if (shown == rows.size()) return html;
  return html + fmt::format("<details><summary>{} more</summary>{}</details>\n",
                            rows.size() - shown, tableOf(rows.subspan(shown)));
}

std::string signatureSection(const Plan& plan) {
  std::vector<std::string> rows;
  const auto add = [&](std::string_view role, const rlx_tensor_info& tensor) {
    rows.push_back(fmt::format(R"(<td class="heading">{}</td>{}<td class="wide">{}</td>)", role,
                               nameCell(tensor.name), escaped(typeText(tensor))));
  };
  for (const rlx_tensor_info& input : plan.inputs()) {
    add(input.optional != 0 ? "optional input" : "input", input);
  }
  for (const rlx_tensor_info& output : plan.outputs()) add("output", output);
  return tableSection("Signature", rows);
}

std::string metadataSection(const Plan& plan) {
  std::vector<std::string> rows;
  for (const auto& [key, value] : plan.metadata()) {
    rows.push_back(
        fmt::format(R"({}<td class="wide"><div>{}</div></td>)", nameCell(key), escaped(value)));
  }
  return tableSection("Metadata", rows);
}

}  // namespace

std::string pageHtml(const Plan& plan, const std::string& path, const SizesByName& dims,
                     const StoredProfile& profile) {
  const runtime::Plan& inner = *plan.get()->plan;
  const PageContent content{.thunks = plan.thunks(),
                            .sites = sitesOf(inner),
                            .layout = layOut(inner, chooseSizes(inner, dims, profile.sizes)),
                            .profile = profile};
  const rlx_plan_info info = plan.info();
  std::string html(pageHead());
  html += fmt::format("<title>{0}</title>\n</head>\n<body class=\"{1}\">\n<h1>{0}</h1>\n",
                      escaped(path.substr(path.rfind('/') + 1)), info.target);
  html += fmt::format("<p>{}: {}</p>\n", escaped(originText(info)), escaped(sizesText(info)));
  html += signatureSection(plan) + arenaSection(content) + profileSection(content);
  html += scheduleSection(content) + metadataSection(plan);
  return html + "</body>\n</html>\n";
}

}  // namespace rlx::tools
