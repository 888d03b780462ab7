// The arena as a map of offset against time, with strips that share its time axis.
//
// Each row is an SVG that is one unit wide for each thunk and kUnits high, stretched to fit. Labels
// are HTML, which stretching leaves alone.
#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include <fmt/format.h>

#include "tools/programs/cli/text.h"
#include "tools/programs/rlx-inspect/html.h"
#include "tools/programs/rlx-inspect/page.h"

namespace rlx::tools {
namespace {

constexpr double kUnits = 1000;
/// With more thunks than this, outlines would hide what they surround.
constexpr size_t kMostSparseThunks = 300;
constexpr size_t kMostUnzoomedThunks = 100;
/// The style sheet has a rule for each.
constexpr std::array<size_t, 3> kZooms = {1, 8, 64};

struct Row {
  int pixels = 0;
  std::string labels;
  std::string shapes;
};

/// `bottom` and `height` are shares of the row.
struct Box {
  size_t begin = 0;
  size_t end = 0;
  double bottom = 0;
  double height = 1;
};

/// It links to the schedule's line for the thunk at which it begins.
std::string boxSvg(const Box& box, std::string_view style, std::string_view tip) {
  return fmt::format(
      R"(<a href="#t{0}"><rect class="{4}" x="{0}" y="{2:.2f}" width="{1}" height="{3:.3g}">)"
      "<title>{5}</title></rect></a>\n",
      box.begin, box.end - box.begin, kUnits * (1 - box.bottom - box.height), kUnits * box.height,
      style, escaped(tip));
}

std::string labelAt(double share, std::string_view text) {
  return fmt::format(R"(<span style="bottom:{:.2f}%">{}</span>)", 100 * share, text);
}

double shareOf(int64_t bytes, const Layout& layout) {
  return static_cast<double>(bytes) / static_cast<double>(layout.arenaBytes);
}

void addOffsetAxis(Row& row, const Layout& layout) {
  constexpr int64_t kMostLines = 8;
  const auto step = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(layout.arenaBytes / kMostLines + 1)));
  std::string lines;
  for (int64_t offset = 0; offset <= layout.arenaBytes; offset += step) {
    const double share = shareOf(offset, layout);
    row.labels += labelAt(share, byteText(offset));
    lines += fmt::format("M0 {:.2f}H{}", kUnits * (1 - share), layout.steps.size());
  }
  row.shapes += fmt::format("<path class=\"grid\" d=\"{}\"/>\n", lines);
}

std::string overlaysSvg(const Layout& layout) {
  std::string live;
  std::string stages;
  for (size_t thunk = 0; thunk < layout.steps.size(); ++thunk) {
    const Layout::Step& step = layout.steps[thunk];
    live += fmt::format("M{} {:.1f}h1", thunk, kUnits * (1 - shareOf(step.liveBytes, layout)));
    if (step.opensStage) stages += fmt::format("M{} 0V{}", thunk, kUnits);
  }
  return fmt::format("<path class=\"stages\" d=\"{}\"/><path class=\"live\" d=\"{}\"/>\n", stages,
                     live);
}

Row mapRow(const PageContent& content) {
  const Layout& layout = content.layout;
  Row row{.pixels = 280};
  addOffsetAxis(row, layout);
  for (const auto& [offset, bytes, begin, end, isOutput] : layout.buffers) {
    const rlx_thunk_info& writer = content.thunks[begin];
    row.shapes += boxSvg(
        {begin, end, shareOf(offset, layout), shareOf(bytes, layout)},
        fmt::format("{}{}", familyOf(writer.kind).style, isOutput ? " output" : ""),
        fmt::format("{}{}\n{} bytes at offset {}, live from thunk {} to {}\nfirst used by {}",
                    byteText(bytes), isOutput ? ", an output" : "", bytes, offset, begin, end - 1,
                    thunkLabel(begin, writer)));
  }
  row.shapes += overlaysSvg(layout);
  return row;
}

Row nestingRow(const PageContent& content) {
  size_t levels = 0;
  for (const rlx_thunk_info& thunk : content.thunks) levels = std::max(levels, thunk.depth);
  constexpr size_t kMostPixels = 60;
  Row row{static_cast<int>(std::min(10 * levels, kMostPixels)), labelAt(0.5, "nesting")};
  for (size_t number = 0; number < content.thunks.size(); ++number) {
    const Layout::Step& step = content.layout.steps[number];
    if (step.end == number + 1) continue;
    const double height = 1 / static_cast<double>(levels);
    const double bottom = 1 - height * static_cast<double>(content.thunks[number].depth + 1);
    row.shapes += boxSvg({number, step.end, bottom, height}, "control",
                         thunkLabel(number, content.thunks[number]) + "\n" + step.detail);
  }
  return row;
}

Row hostRow(const PageContent& content) {
  Row row{10, labelAt(0.5, "on the host")};
  for (size_t number = 0; number < content.thunks.size(); ++number) {
    const Site& site = content.sites[number];
    if (!site.isFallback) continue;
    row.shapes += boxSvg({number, number + 1}, "host",
                         thunkLabel(number, content.thunks[number]) + "\n" + site.text);
  }
  return row;
}

Row timeRow(const PageContent& content) {
  if (content.profile.seconds == 0) return {};
  const auto& times = content.profile.thunks;
  const double longest = std::ranges::max(times, {}, &StoredProfile::Thunk::seconds).seconds;
  Row row{64, labelAt(0.85, durationText(longest)) + labelAt(0.15, "time")};
  for (size_t number = 0; number < times.size(); ++number) {
    const rlx_thunk_info& thunk = content.thunks[number];
    const double seconds = times[number].seconds;
    row.shapes += boxSvg({number, number + 1, 0, seconds / longest}, familyOf(thunk.kind).style,
                         thunkLabel(number, thunk) + "\n" + durationText(seconds));
  }
  return row;
}

/// The labels for one factor of zoom.
std::string thunkAxisHtml(size_t count, size_t zoom) {
  const size_t mostLabels = 16 * zoom;
  size_t step = 1;
  // 1, 2, 5, 10, 20 and so on.
  for (size_t turn = 0; count / step > mostLabels; ++turn) {
    step = turn % 3 == 1 ? step / 2 * 5 : step * 2;
  }
  std::string html = fmt::format(R"(<div class="row ticks zoom{}">)", zoom);
  // A label needs room after its tick.
  for (size_t thunk = 0; thunk + step / 2 < count; thunk += step) {
    html += fmt::format(R"(<span style="left:{:.3f}%">{}{}</span>)",
                        100 * static_cast<double>(thunk) / static_cast<double>(count),
                        thunk == 0 ? "thunk " : "", thunk);
  }
  return html + "</div>\n";
}

std::string chartHtml(const PageContent& content) {
  const size_t count = content.thunks.size();
  std::string axis;
  std::string plots;
  for (const Row& row :
       {mapRow(content), nestingRow(content), hostRow(content), timeRow(content)}) {
    if (row.shapes.empty()) continue;
    axis += fmt::format(R"(<div class="row" style="height:{}px">{}</div>)", row.pixels, row.labels);
    plots += fmt::format(
        R"(<svg class="row" style="height:{}px" viewBox="0 0 {} {}" preserveAspectRatio="none">)"
        "\n{}</svg>\n",
        row.pixels, count, kUnits, row.shapes);
  }
  std::string buttons;
  for (const size_t zoom : kZooms) {
    plots += thunkAxisHtml(count, zoom);
    if (count <= kMostUnzoomedThunks) break;
    buttons += fmt::format(R"(<input type="radio" name="zoom" id="zoom{0}"{1}>)"
                           R"(<label for="zoom{0}">zoom {0}&times;</label>)",
                           zoom, zoom == 1 ? " checked" : "");
  }
  return fmt::format(
      R"({}<div class="chart{}"><div class="axis">{}</div><div class="scroll">{}</div></div>)",
      buttons, count > kMostSparseThunks ? " dense" : "", axis, plots);
}

std::string legendHtml(const PageContent& content) {
  std::set<std::string_view> styles;
  for (const rlx_thunk_info& thunk : content.thunks) styles.insert(familyOf(thunk.kind).style);
  std::string html = "<p>";
  for (const Family& family : kFamilies) {
    if (!styles.contains(family.style)) continue;
    html += field(fmt::format("key {}", family.style), family.name) + "\n";
  }
  html += field("key output", "output") + "\n" + field("key line", "bytes live") + "\n";
  if (std::ranges::any_of(content.layout.steps, &Layout::Step::opensStage)) {
    html += field("key dashes", "new stage");
  }
  return html + "</p>\n";
}

std::string_view reasonOf(SizeSource source) {
  switch (source) {
    case SizeSource::Flag: return "given";
    case SizeSource::Profile: return "as profiled";
    case SizeSource::Bound: return "its bound";
    case SizeSource::Typical: break;
  }
  return "typical";
}

std::string sizesHtml(const Layout& layout, bool ofInputs) {
  constexpr size_t kMostInLine = 8;
  std::vector<std::string> parts;
  for (const ChosenSize& size : layout.sizes) {
    if (size.isOfInput != ofInputs) continue;
    parts.push_back(
        fmt::format("<b>{} = {}</b> ({})", escaped(size.name), size.value, reasonOf(size.source)));
  }
  if (parts.empty()) return {};
  const char* lead = ofInputs ? "Drawn at" : "Sizes that only a run would tell are taken as";
  const std::string line = fmt::format("<p>{} {}.</p>", lead, join(parts));
  if (parts.size() <= kMostInLine) return line + "\n";
  return fmt::format("<details><summary>{} {} sizes</summary>{}</details>\n", parts.size(),
                     ofInputs ? "input" : "run-time", line);
}

std::string caveatsHtml(const Layout& layout) {
  std::string html;
  if (!layout.passesChecks) {
    html += "<p class=\"alert\">The model doesn't accept inputs of these sizes.</p>\n";
  }
  if (layout.unsizedCount > 0) {
    html += fmt::format("<p class=\"alert\">Left out: {} with no possible size here.</p>\n",
                        countText(static_cast<int64_t>(layout.unsizedCount), "buffer"));
  }
  if (layout.growableCount > 0) {
    html += fmt::format("<p>Not shown: {} at the arena's far end, which the run sizes.</p>\n",
                        countText(static_cast<int64_t>(layout.growableCount), "growable buffer"));
  }
  return html;
}

}  // namespace

std::string arenaSection(const PageContent& content) {
  const Layout& layout = content.layout;
  std::string html = fmt::format(
      "<h2>Arena</h2>\n<p><b title=\"{} bytes\">{}</b> for {}, with at most {} live. A box is a "
      "buffer's place and lifetime, coloured by the thunk that first writes it.</p>\n",
      layout.arenaBytes, byteText(layout.arenaBytes),
      countText(std::ssize(layout.buffers), "buffer"), byteText(layout.peakLiveBytes));
  html += sizesHtml(layout, true) + sizesHtml(layout, false);
  const auto isGuessed = [](const ChosenSize& size) { return size.source == SizeSource::Typical; };
  if (std::ranges::any_of(layout.sizes, isGuessed)) {
    html += "<p>For other sizes, give rlx-inspect --dim NAME=N.</p>\n";
  }
  html += caveatsHtml(layout);
  if (layout.buffers.empty()) return html;
  return html + chartHtml(content) + legendHtml(content);
}

}  // namespace rlx::tools
