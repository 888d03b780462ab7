// Adds to a plan's description what the template can't work out: shares, ticks and rankings.
#include "tools/programs/rlx-inspect/page.h"

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

#include <fmt/format.h>

#include "tools/programs/cli/text.h"
#include "tools/programs/rlx-inspect/html_template.h"

namespace rlx::tools {
namespace {

constexpr std::string_view kTemplate =
#include "page_html.inc"
    ;

double percent(double part, double whole) {
  return whole > 0 ? 100 * part / whole : 0;
}

Json tensorRows(const Json& description) {
  Json rows = Json::array();
  for (const std::string role : {"input", "output"}) {
    for (Json tensor : description[role + "s"]) {
      const Json bounds = tensor.value("bounds", Json());
      std::vector<std::string> extents;
      for (const Json& extent : tensor["shape"]) {
        std::string& text =
            extents.emplace_back(extent.is_string() ? extent.get<std::string>() : extent.dump());
        if (!bounds.contains(text)) continue;
        text += fmt::format("={}..{}", bounds[text][0].dump(), bounds[text][1].dump());
      }
      tensor["role"] = role;
      tensor["extents"] = join(extents);
      rows.push_back(std::move(tensor));
    }
  }
  return rows;
}

/// Nests the thunks from `begin` to `end`. A long schedule is folded into parts, which a browser
/// doesn't lay out until a reader, a link or a search opens them.
void nest(Json& schedule, size_t begin, size_t end) {
  constexpr size_t kLongestUnfolded = 500;
  constexpr size_t kPartLength = 200;
  std::vector<size_t> members;
  for (size_t number = begin; number < end;) {
    members.push_back(number);
    const size_t next = number + 1 + schedule[number]["nested"].get<size_t>();
    schedule[number]["width"] = next - number;
    if (next > number + 1) {
      nest(schedule, number + 1, next);
      schedule[next - 1]["closes"].push_back(Json::object({{"is_nesting", true}}));
    }
    number = next;
  }
  if (members.size() <= kLongestUnfolded) return;
  for (size_t first = 0; first < members.size(); first += kPartLength) {
    const size_t next = first + kPartLength < members.size() ? members[first + kPartLength] : end;
    double ms = 0;
    for (size_t number = members[first]; number < next; ++number) {
      ms += schedule[number].value("ms", 0.0);
    }
    schedule[members[first]]["part"] = {{"last", next - 1}, {"part_ms", ms}};
    schedule[next - 1]["closes"].push_back(Json::object());
  }
}

Json zoomOf(size_t thunkCount, size_t factor) {
  const size_t mostLabels = 16 * factor;
  size_t step = 1;
  // 1, 2, 5, 10, 20 and so on.
  for (size_t turn = 0; thunkCount / step > mostLabels; ++turn) {
    step = turn % 3 == 1 ? step / 2 * 5 : step * 2;
  }
  Json zoom = {{"factor", factor}, {"is_first", factor == 1}};
  // A label needs room after its tick.
  for (size_t number = 0; number + step / 2 < thunkCount; number += step) {
    const double share = percent(static_cast<double>(number), static_cast<double>(thunkCount));
    zoom["ticks"].push_back({{"number", number}, {"share", share}});
  }
  return zoom;
}

Json chartOf(Json& layout, const Json& schedule) {
  // With more thunks than this, outlines would hide what they surround.
  constexpr size_t kMostSparseThunks = 300;
  constexpr size_t kMostUnzoomedThunks = 100;
  constexpr uint64_t kMostGridLines = 8;
  const uint64_t bytes = layout["bytes"];
  for (Json& buffer : layout["buffers"]) {
    const size_t first = buffer["first"];
    buffer.update({{"kind", schedule[first]["kind"]},
                   {"node", schedule[first]["node"]},
                   {"width", buffer["last"].get<size_t>() + 1 - first},
                   {"bottom", percent(buffer["offset"], layout["bytes"])},
                   {"height", percent(buffer["bytes"], layout["bytes"])}});
  }
  int levels = 0;
  for (const Json& thunk : schedule) levels = std::max(levels, thunk["depth"].get<int>());
  const bool canZoom = schedule.size() > kMostUnzoomedThunks;
  Json chart = {{"levels", levels},
                {"nesting_pixels", std::min(10 * levels, 60)},
                {"is_dense", schedule.size() > kMostSparseThunks},
                {"can_zoom", canZoom}};
  for (uint64_t offset = 0; offset <= bytes; offset += std::bit_ceil(bytes / kMostGridLines + 1)) {
    const double share = percent(static_cast<double>(offset), layout["bytes"]);
    chart["grid"].push_back({{"offset", offset}, {"share", share}});
  }
  // The style sheet has a rule for each.
  for (const size_t factor : {1, 8, 64}) {
    if (factor == 1 || canZoom) chart["zooms"].push_back(zoomOf(schedule.size(), factor));
  }
  return chart;
}

void groupSizes(Json& layout) {
  for (const bool ofInput : {true, false}) {
    Json list = {{"of_input", ofInput}};
    for (const Json& size : Json(layout["sizes"])) {
      if (size["of_input"] == ofInput) list["sizes"].push_back(size);
      if (size["source"] == "typical") layout["is_guessed"] = true;
    }
    if (list.contains("sizes")) layout["size_lists"].push_back(std::move(list));
  }
}

/// `rows` is not empty.
Json costliest(std::vector<Json> rows, double totalMs) {
  constexpr size_t kMostRows = 8;
  const auto msOf = [](const Json& row) { return row["ms"].get<double>(); };
  std::ranges::stable_sort(rows, std::greater(), msOf);
  rows.resize(std::min(rows.size(), kMostRows));
  for (Json& row : rows) {
    row.update(
        {{"share", percent(msOf(row), totalMs)}, {"bar", percent(msOf(row), msOf(rows[0]))}});
  }
  return Json::object({{"rows", rows}});
}

/// Null where no time was measured.
Json profileOf(Json& schedule) {
  double total = 0;
  double longest = 0;
  std::map<std::string, std::pair<int, double>> byKind;
  for (const Json& thunk : schedule) {
    const double ms = thunk.value("ms", 0.0);
    total += ms;
    longest = std::max(longest, ms);
    auto& [count, sum] = byKind[thunk["kind"]];
    ++count;
    sum += ms;
  }
  if (total == 0) return {};
  for (Json& thunk : schedule) thunk["bar"] = percent(thunk.value("ms", 0.0), longest);
  std::vector<Json> kinds;
  kinds.reserve(byKind.size());
  for (const auto& [kind, cost] : byKind) {
    kinds.push_back({{"kind", kind}, {"thunks", cost.first}, {"ms", cost.second}});
  }
  const Json tables =
      Json::array({costliest(kinds, total), costliest(schedule.get<std::vector<Json>>(), total)});
  return {{"total_ms", total}, {"longest_ms", longest}, {"tables", tables}};
}

}  // namespace

std::string pageHtml(Json description, const std::string& title, const std::string& summary) {
  Json layout = std::move(description["layout"]);
  Json schedule = std::move(description["schedule"]);
  for (size_t number = 0; number < schedule.size(); ++number) {
    const Json& step = layout["steps"][number];
    schedule[number].update(step);
    schedule[number].update(
        {{"number", number}, {"live_share", percent(step["live_bytes"], layout["bytes"])}});
  }
  nest(schedule, 0, schedule.size());
  groupSizes(layout);
  if (!layout["buffers"].empty()) layout["chart"] = chartOf(layout, schedule);

  Json metadata;
  for (const auto& entry : description["metadata"].items()) {
    metadata["entries"].push_back({{"key", entry.key()}, {"value", entry.value()}});
  }
  description["metadata"] = std::move(metadata);
  description["tensors"] = tensorRows(description);
  description["profile"] = profileOf(schedule);
  description["layout"] = std::move(layout);
  description["schedule"] = std::move(schedule);
  description["title"] = title;
  description["summary"] = summary;
  return fillTemplate(kTemplate, description);
}

}  // namespace rlx::tools
