#include "tools/programs/cli/error.h"
#include "tools/programs/cli/option_values.h"
#include "tools/programs/cli/program.h"
#include "tools/programs/cli/run_options.h"
#include "tools/programs/cli/stopwatch.h"
#include "tools/programs/rlx-bench/generated_inputs.h"
#include "tools/programs/rlx-bench/report.h"
#include "tools/programs/rlx-bench/trace.h"

namespace rlx::tools {
namespace {

struct BenchOptions {
  RunOptions run;
  DimValues dims;
  double seconds = 1;
  bool profile = false;
  bool json = false;
  std::string trace;
};

double timeRun(Session& session) {
  const Stopwatch watch;
  session.run();
  return watch.seconds();
}

/// Generated integers are only a guess, so a run that their values fail gets a second one.
double timeFirstRun(Session& session, Inputs& inputs) {
  try {
    return timeRun(session);
  } catch (const Error& first) {
    if (first.status() != RLX_RUN_FAILED || !zeroGeneratedIntegers(inputs)) throw;
    try {
      const double seconds = timeRun(session);
      notice("generated integers are 0, since the run fails with 1");
      return seconds;
    } catch (const Error&) {
      fail("{}\n  generated integers don't suit this model: give real inputs with -i",
           first.what());
    }
  }
}

std::vector<InputShape> shapesOf(const Plan& plan, const Inputs& inputs) {
  std::vector<InputShape> shapes;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) continue;
    shapes.push_back({.name = plan.input(index).name, .shape = inputs[index]->array.shape()});
  }
  return shapes;
}

void bench(const BenchOptions& options) {
  const std::string& path = options.run.plan;
  const Stopwatch opening;
  const Plan plan = loadPlan(path);
  Report report = {.loadSeconds = opening.seconds()};

  Inputs inputs = readInputs(plan, options.run.inputs);
  at(path, [&] { generateInputs(plan, options.dims, options.run.seed.value_or(0), inputs); });
  report.inputs = shapesOf(plan, inputs);
  std::optional<OutputFile> trace;
  if (!options.trace.empty()) {
    requireDistinct(options.trace, options.run.filesRead(inputs));
    trace.emplace(options.trace);
  }

  const Stopwatch preparing;
  Session session = options.run.createSession(plan);
  setInputs(session, inputs);
  at(path, [&] {
    session.prepare();
    report.loadSeconds += preparing.seconds();
    report.firstRunSeconds = timeFirstRun(session, inputs);
    report.timing = timeRuns(session, options.seconds);
    report.stats = session.stats();
    if (options.profile) report.profile = profileRuns(session, options.seconds / 2);
    if (trace) traceRun(session, *trace);
  });
  if (trace) trace->commit();
  fmt::print("{}", options.json ? reportJson(report) : reportText(report));
}

void parseAndBench(int argumentCount, const char* const* arguments) {
  CommandLine commandLine("rlx-bench", "Times a plan. It generates the inputs that aren't given.",
                          "  rlx-bench model.plan --dim batch=1 --dim sequence=128 --threads 1\n"
                          "  rlx-bench model.plan -i inputs.npz --profile --trace trace.json");
  BenchOptions options;
  options.run.addTo(commandLine);
  commandLine.add({.names = "--dim",
                   .value = "NAME=N",
                   .help = "A dimension of the generated inputs (default 1); repeatable",
                   .repeated = true},
                  [&](const std::string& text) {
                    const auto [name, value] = parseAssignment(text);
                    options.dims[name] = parseInteger(value, 0);
                  });
  commandLine.add({.names = "--seconds", .value = "S", .help = "How long to run (default 1)"},
                  [&](const std::string& value) { options.seconds = parseSeconds(value); });
  commandLine.addFlag("--profile", "Then show the time by thunk and by kind", options.profile);
  commandLine.add({.names = "--trace", .value = "FILE", .help = "Write one run as a Chrome trace"},
                  options.trace);
  commandLine.addFlag("--json", "Print JSON", options.json);
  if (commandLine.parse(argumentCount, arguments)) bench(options);
}

}  // namespace
}  // namespace rlx::tools

int main(int argc, char** argv) {
  return rlx::tools::runProgram("rlx-bench", [&] { rlx::tools::parseAndBench(argc, argv); });
}
