#include "tools/common/run_options.h"

#include "tools/common/error.h"
#include "tools/common/option_values.h"

namespace rlx::tools {

void RunOptions::addTo(CommandLine& commandLine) {
  constexpr int kMostThreads = 1024;
  commandLine.add({.names = "PLAN", .help = "A plan made by rlxc", .required = true}, plan);
  commandLine.add({.names = "-i,--input",
                   .value = "[NAME=]FILE",
                   .help = "A .npz file of inputs by name, or one input's .npy file; repeatable"},
                  inputs);
  commandLine.add(
      {.names = "--threads", .value = "N", .help = "Threads to use (default 0: every core)"},
      [this](const std::string& value) {
        threads = static_cast<int>(parseInteger(value, 0, kMostThreads));
      });
  commandLine.add({.names = "--seed", .value = "S", .help = "Seed of random draws (default 0)"},
                  [this](const std::string& value) { seed = parseSeed(value); });
  commandLine.add(
      {.names = "--timeout", .value = "SECONDS", .help = "Fail a run that takes longer than this"},
      [this](const std::string& value) { timeout = parseSeconds(value); });
}

Session RunOptions::createSession(const Plan& loaded) const {
  Session session = at(plan, [&] { return Session(loaded, {.threads = threads, .seed = seed}); });
  session.setTimeout(timeout);
  return session;
}

Plan loadPlan(const std::string& path) {
  return at(path, [&] { return Plan::load(path); });
}

}  // namespace rlx::tools
