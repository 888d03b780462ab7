#include "tools/programs/cli/run_options.h"

#include "tools/programs/cli/error.h"
#include "tools/programs/cli/option_values.h"
#include "tools/programs/cli/program.h"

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
  commandLine.add(
      {.names = "--seed", .value = "S", .help = "Seed of random draws (default: a new one)"},
      [this](const std::string& value) { seed = parseSeed(value); });
  commandLine.add(
      {.names = "--timeout", .value = "SECONDS", .help = "Fail a run that takes longer than this"},
      [this](const std::string& value) { timeout = parseSeconds(value); });
  commandLine.add({.names = "--plugin",
                   .value = "LIBRARY",
                   .help = "A library with functions for custom calls"},
                  plugins);
  commandLine.addFlag("--no-verify-weights", "Don't compare the weights with their checksum",
                      skipsVerification);
  commandLine.add(
      {.names = "--native-code",
       .value = "always|never",
       .help = "Whether to run the plan's machine code (default: if its file is executable)"},
      [this](const std::string& word) {
        if (word != "always" && word != "never") {
          throw UsageError(fmt::format("\"{}\" is none of always|never", word));
        }
        nativeCode = word == "always" ? RLX_NATIVE_ALWAYS : RLX_NATIVE_NEVER;
      });
}

Session RunOptions::createSession(const Plan& loaded) const {
  for (const rlx_endpoint_info& endpoint : loaded.endpoints()) {
    if (endpoint.kind != RLX_INFEED && endpoint.kind != RLX_OUTFEED) continue;
    fail("{}: the plan has the stream \"{}\", which only an application can serve", plan,
         endpoint.name);
  }
  SessionOptions settings{.threads = threads,
                          .seed = seed,
                          .verifyWeights = !skipsVerification,
                          .nativeCode = nativeCode};
  for (const std::string& path : plugins) settings.plugins.push_back(path.c_str());
  Session session = at(plan, [&] { return Session(loaded, settings); });
  session.setTimeout(timeout);
  const rlx_native_state state = session.stats().native_code;
  if (state == RLX_NATIVE_UNTRUSTED && nativeCode != RLX_NATIVE_NEVER) {
    notice(
        fmt::format("{} is not executable, so its machine code is not used. If you trust it as a "
                    "program, chmod +x would make it faster",
                    plan));
  } else if (state == RLX_NATIVE_REFUSED) {
    notice("the system gives no executable memory, so the plan's machine code is not used");
  }
  return session;
}

std::vector<std::string> RunOptions::filesRead(const Inputs& read) const {
  std::vector<std::string> files = inputs;  // Among them may be an archive with no array.
  files.push_back(plan);
  files.insert(files.end(), plugins.begin(), plugins.end());
  for (const std::optional<Input>& input : read) {
    if (input) files.push_back(input->file);
  }
  return files;
}

Plan loadPlan(const std::string& path) {
  return at(path, [&] { return Plan::load(path); });
}

}  // namespace rlx::tools
