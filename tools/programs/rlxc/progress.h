#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/programs/cli/stopwatch.h"

namespace rlx::tools {

/// Times the steps of a compilation. On a terminal it keeps the current one on a line of standard
/// error: from the start for a large model, and for any other once the work proves slow.
class Progress {
 public:
  explicit Progress(const std::string& model);
  ~Progress() { erase(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Ends the step before.
  void start(std::string_view step);
  void setPercent(int percent);
  /// Clears the line, so that something else can be printed.
  void erase();
  void finish();

  double seconds() const { return watch_.seconds(); }
  /// A line for each finished step, in order.
  std::string timingsText() const;

 private:
  struct Step {
    std::string name;
    double start = 0;
    double end = 0;
  };

  void show(const std::string& text);

  Stopwatch watch_;
  std::vector<Step> steps_;
  double quietSeconds_;
  std::string shown_;
};

}  // namespace rlx::tools
