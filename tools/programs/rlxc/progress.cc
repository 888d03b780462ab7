#include "tools/programs/rlxc/progress.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <limits>

#include <fmt/format.h>

#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

double quietSecondsFor(const std::string& model) {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb")) {
    return std::numeric_limits<double>::infinity();
  }
  constexpr off_t kLargeModel = off_t{16} << 20U;
  struct stat status = {};
  return stat(model.c_str(), &status) == 0 && status.st_size >= kLargeModel ? 0 : 0.3;
}

}  // namespace

Progress::Progress(const std::string& model) : quietSeconds_(quietSecondsFor(model)) {}

void Progress::start(std::string_view step) {
  const double now = seconds();
  if (!steps_.empty()) steps_.back().end = now;
  steps_.push_back({.name = std::string(step), .start = now, .end = now});
  show(steps_.back().name);
}

void Progress::setPercent(int percent) {
  show(fmt::format("{} {}%", steps_.back().name, percent));
}

void Progress::show(const std::string& text) {
  if (text == shown_ || seconds() < quietSeconds_) return;
  std::fprintf(stderr, "%srlxc: %s", kEraseLine, text.c_str());
  shown_ = text;
}

void Progress::erase() {
  if (!shown_.empty()) std::fputs(kEraseLine, stderr);
  shown_.clear();
}

void Progress::finish() {
  if (!steps_.empty()) steps_.back().end = seconds();
  erase();
}

std::string Progress::timingsText() const {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(steps_.size());
  for (const auto& [name, start, end] : steps_) {
    rows.push_back({"  " + name, durationText(end - start),
                    fmt::format("{:.1f}%", 100 * (end - start) / steps_.back().end)});
  }
  return tableText(rows, "<>>");
}

}  // namespace rlx::tools
