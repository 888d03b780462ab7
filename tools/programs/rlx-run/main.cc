#include <optional>

#include "tools/programs/arrays/array_file.h"
#include "tools/programs/arrays/inputs.h"
#include "tools/programs/arrays/structures.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/program.h"
#include "tools/programs/cli/run_options.h"
#include "tools/programs/files/input_file.h"
#include "tools/programs/rlx-run/preview.h"

namespace rlx::tools {
namespace {

void requireOneArray(const std::string& path, size_t count) {
  if (count == 1) return;
  fail("{}: a .npy file holds one array, and the plan has {} outputs\n  write a .npz file", path,
       count);
}

struct StateFiles {
  std::string load;
  std::string save;
};

void loadState(Session& session, const std::string& path) {
  at(path, [&] {
    const InputFile file(path);
    const std::string saved = file.read(0, file.size());
    session.restoreState(saved.data(), saved.size());
  });
}

void saveState(const Session& session, OutputFile& file) {
  const std::vector<std::byte> saved = session.saveState();
  file.write({reinterpret_cast<const char*>(saved.data()), saved.size()});
}

void run(const RunOptions& options, const std::string& outputPath, const StateFiles& state) {
  const Plan plan = loadPlan(options.plan);
  const bool wantsNpy = outputPath.ends_with(".npy");
  if (wantsNpy && !hasStructuredOutputs(plan))
    requireOneArray(outputPath, plan.info().output_count);
  const Inputs inputs = readInputs(plan, options.inputs);
  at(options.plan, [&] { requireInputs(plan, inputs); });
  std::optional<OutputFile> file;
  if (!outputPath.empty()) {
    requireDistinct(outputPath, options.filesRead(inputs));
    requireDistinct(outputPath, state.load);
    file.emplace(outputPath);
  }
  if ((!state.load.empty() || !state.save.empty()) && plan.info().state_count == 0) {
    fail("{}: the plan has no state\n  compile it with --state", options.plan);
  }
  std::optional<OutputFile> stateFile;
  if (!state.save.empty()) {
    // It may be the file that the state came from, which is how a stream is carried on.
    requireDistinct(state.save, options.filesRead(inputs));
    if (file) requireTwoOutputs(outputPath, state.save);
    stateFile.emplace(state.save);
  }

  Session session = options.createSession(plan);
  if (!state.load.empty()) loadState(session, state.load);
  setInputs(session, inputs);
  at(options.plan, [&] { session.run(); });

  const std::vector<NamedTensor> outputs = outputsOf(session);
  if (!file) {
    for (const NamedTensor& output : outputs) fmt::print("{}", previewText(output));
  } else if (wantsNpy) {
    requireOneArray(outputPath, outputs.size());
    writeNpy(*file, outputs.front().tensor);
  } else {
    writeNpz(*file, outputs);
  }
  if (stateFile) saveState(session, *stateFile);
  if (file) file->commit();
  if (stateFile) stateFile->commit();
}

void parseAndRun(int argumentCount, const char* const* arguments) {
  CommandLine commandLine("rlx-run", "Runs a plan once, on NumPy arrays.",
                          "  rlx-run model.plan -i inputs.npz -o outputs.npz\n"
                          "  rlx-run model.plan -i input_ids=ids.npy -i attention_mask=mask.npy");
  RunOptions options;
  options.addTo(commandLine);
  std::string outputPath;
  commandLine.add({.names = "-o,--output",
                   .value = "FILE",
                   .help = "Write the outputs to a .npz file, or a sole output to a .npy file. "
                           "Without it, print each one's type, shape and first values"},
                  outputPath);
  StateFiles state;
  commandLine.add({.names = "--load-state", .value = "FILE", .help = "Start from saved state"},
                  state.load);
  commandLine.add(
      {.names = "--save-state", .value = "FILE", .help = "Save the state that the run leaves"},
      state.save);
  if (commandLine.parse(argumentCount, arguments)) run(options, outputPath, state);
}

}  // namespace
}  // namespace rlx::tools

int main(int argc, char** argv) {
  return rlx::tools::runProgram("rlx-run", [&] { rlx::tools::parseAndRun(argc, argv); });
}
