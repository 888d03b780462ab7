// The schedule as nested lines, and the tables of a profile.
#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include <fmt/format.h>

#include "tools/programs/cli/text.h"
#include "tools/programs/rlx-inspect/html.h"
#include "tools/programs/rlx-inspect/page.h"

namespace rlx::tools {
namespace {

/// A schedule that is longer is shown in folded parts, which a browser doesn't lay out until a
/// reader, a link or a search opens them.
constexpr size_t kLongestUnfolded = 500;
constexpr size_t kPartLength = 200;
constexpr size_t kCostliestRows = 8;

std::string barHtml(std::string_view kind, double share) {
  return fmt::format(R"(<span class="bar {}"><i style="width:{:.1f}%"></i></span>)",
                     familyOf(kind).style, 100 * share);
}

std::string kindHtml(std::string_view kind) {
  return field(fmt::format("kind {}", familyOf(kind).style), kind);
}

class ScheduleWriter {
 public:
  explicit ScheduleWriter(const PageContent& content)
      : content_(content), steps_(content.layout.steps) {
    for (const StoredProfile::Thunk& thunk : content.profile.thunks) {
      longest_ = std::max(longest_, thunk.seconds);
    }
  }

  std::string write() && {
    html_ =
        R"(<div class="thunk heading"><span class="number">#</span><span class="kind">kind</span>)";
    html_ += field("node", "ONNX node") + field("detail", "result") + field("site", "runs on");
    if (longest_ > 0) html_ += field("calls", "calls") + field("time", "time") + field("bar", "");
    html_ += "</div>\n";
    writeSchedule(0, steps_.size());
    return std::move(html_);
  }

 private:
  double secondsOf(size_t begin, size_t end) const {
    double seconds = 0;
    for (size_t thunk = begin; thunk < end; ++thunk) {
      seconds += content_.profile.thunks[thunk].seconds;
    }
    return seconds;
  }

  void writeSchedule(size_t begin, size_t end) {
    std::vector<size_t> members;
    for (size_t thunk = begin; thunk < end; thunk = steps_[thunk].end) members.push_back(thunk);
    if (members.size() <= kLongestUnfolded) {
      for (const size_t thunk : members) writeThunk(thunk);
      return;
    }
    for (size_t first = 0; first < members.size(); first += kPartLength) {
      writePart(std::span(members).subspan(first, std::min(kPartLength, members.size() - first)));
    }
  }

  void writePart(std::span<const size_t> members) {
    const size_t begin = members.front();
    const size_t end = steps_[members.back()].end;
    html_ += fmt::format(R"(<details class="part"><summary>{} to {}{}, from {}</summary>)", begin,
                         end - 1, longest_ > 0 ? ", " + durationText(secondsOf(begin, end)) : "",
                         escaped(content_.thunks[begin].node));
    for (const size_t thunk : members) writeThunk(thunk);
    html_ += "</details>\n";
  }

  void writeThunk(size_t number) {
    const Layout::Step& step = steps_[number];
    if (!step.opens.empty()) html_ += fmt::format(R"(<div class="opens">{}</div>)", step.opens);
    if (step.end == number + 1) {
      html_ += fmt::format("<div class=\"thunk\" id=\"t{}\">{}</div>\n", number, fieldsOf(number));
      return;
    }
    html_ += fmt::format(
        "<details open><summary class=\"thunk\" id=\"t{}\">{}</summary><div class=\"nested\">\n",
        number, fieldsOf(number));
    writeSchedule(number + 1, step.end);
    html_ += "</div></details>\n";
  }

  std::string fieldsOf(size_t number) const {
    const rlx_thunk_info& thunk = content_.thunks[number];
    const Site& site = content_.sites[number];
    std::string html = field("number", std::to_string(number)) + kindHtml(thunk.kind);
    html += fmt::format(R"(<span class="node">{} {}</span>)", escaped(thunk.node),
                        field("operator", thunk.op_type));
    html += field("detail", steps_[number].detail);
    html += field(site.isFallback ? "site alert" : "site", site.text);
    if (longest_ == 0) return html;
    const auto& [seconds, calls] = content_.profile.thunks[number];
    html += field("calls", fmt::format("{:.6g}", calls)) + field("time", durationText(seconds));
    return html + barHtml(thunk.kind, seconds / longest_);
  }

  const PageContent& content_;
  const std::vector<Layout::Step>& steps_;
  double longest_ = 0;
  std::string html_;
};

struct Cost {
  std::string_view kind;
  std::string noteHtml;
  double seconds = 0;
};

std::string costliestHtml(std::vector<Cost> costs, double totalSeconds) {
  std::ranges::stable_sort(costs, std::greater(), &Cost::seconds);
  costs.resize(std::min(costs.size(), kCostliestRows));
  std::string html = "<table>\n";
  for (const auto& [kind, noteHtml, seconds] : costs) {
    html +=
        fmt::format(R"(<tr><td>{}</td><td class="wide">{}</td><td class="figure">{}</td>)"
                    "<td class=\"figure\">{:.1f}%</td><td>{}</td></tr>\n",
                    kindHtml(kind), noteHtml, durationText(seconds), 100 * seconds / totalSeconds,
                    barHtml(kind, seconds / costs.front().seconds));
  }
  return html + "</table>\n";
}

}  // namespace

std::string profileSection(const PageContent& content) {
  const StoredProfile& profile = content.profile;
  if (profile.seconds == 0) return {};
  std::vector<Cost> thunks;
  std::map<std::string_view, std::vector<double>> secondsByKind;
  for (size_t number = 0; number < content.thunks.size(); ++number) {
    const rlx_thunk_info& thunk = content.thunks[number];
    const double seconds = profile.thunks[number].seconds;
    const std::string link = fmt::format(R"(<a href="#t{0}">#{0}</a> )", number);
    thunks.push_back({thunk.kind, link + escaped(thunk.node), seconds});
    secondsByKind[thunk.kind].push_back(seconds);
  }
  std::vector<Cost> kinds;
  kinds.reserve(secondsByKind.size());
  for (const auto& [kind, seconds] : secondsByKind) {
    kinds.push_back({kind, countText(std::ssize(seconds), "thunk"),
                     std::accumulate(seconds.begin(), seconds.end(), 0.0)});
  }
  return fmt::format(
      "<h2>Profile</h2>\n<p><b>{}</b> a run. The costliest kinds and thunks; a loop's time leaves "
      "out its body's.</p>\n<div class=\"columns\">\n{}{}</div>\n",
      durationText(profile.seconds), costliestHtml(std::move(kinds), profile.seconds),
      costliestHtml(std::move(thunks), profile.seconds));
}

std::string scheduleSection(const PageContent& content) {
  return fmt::format("<h2>Schedule</h2>\n<div class=\"schedule\">\n{}</div>\n",
                     ScheduleWriter(content).write());
}

}  // namespace rlx::tools
