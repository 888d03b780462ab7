#include "tools/programs/rlxc/pass_options.h"

#include <algorithm>
#include <optional>

#include "compiler/passes/pipeline.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/program.h"

namespace rlx::tools {
namespace {

using compiler::PassEntry;

std::optional<PassEntry> findPass(const compiler::CompileOptions& options, std::string_view name) {
  const std::vector<PassEntry> passes = compiler::passList(options);
  const auto found = std::ranges::find(passes, name, &PassEntry::name);
  return found != passes.end() ? std::optional(*found) : std::nullopt;
}

/// Hyphens spare a name its quotes in a shell.
std::string withSpaces(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return letter == '-' || letter == '_'; }, ' ');
  return name;
}

/// Empty, after a notice, for a pass that only another target runs.
std::optional<PassEntry> passNamed(std::string_view flag, const std::string& name,
                                   const compiler::CompileOptions& options) {
  if (const std::optional<PassEntry> pass = findPass(options, name)) return pass;
  for (const compiler::Device device : {compiler::Device::Cpu, compiler::Device::Cuda}) {
    if (!findPass({.target = {.device = device}}, name)) continue;
    notice(fmt::format("{} \"{}\" has no effect: this target doesn't run that pass", flag, name));
    return {};
  }
  std::string names;
  for (const PassEntry& pass : compiler::passList(options)) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", pass.name);
  }
  throw UsageError(fmt::format("{}: no pass is named \"{}\"\n  the passes: {}", flag, name, names));
}

}  // namespace

void addPassOptions(CommandLine& commandLine, compiler::CompileOptions& options) {
  commandLine.add({.names = "--skip-pass",
                   .value = "NAME",
                   .help = "Leave out an optional pass, named as --timings lists it"},
                  options.skippedPasses);
  commandLine.addFlag("--print-ir", "Print the final IR on standard output", options.showsFinalIr);
  commandLine.add({.names = "--print-ir-after",
                   .value = "NAME",
                   .help = "Print the IR after that pass, or after \"import\""},
                  options.showsIrAfter);
  commandLine.addFlag("--print-nest", "Print the loop nests that become machine code",
                      options.showsNests);
  commandLine.addFlag("--print-llvm", "Print them as LLVM IR", options.showsLlvm);
  commandLine.addFlag("--verify-ir", "Verify the IR after every pass", options.verifyEachPass);
}

void settlePassNames(compiler::CompileOptions& options) {
  for (std::string& name : options.skippedPasses) {
    name = withSpaces(name);
    const std::optional<PassEntry> pass = passNamed("--skip-pass", name, options);
    if (pass && pass->isRequired) {
      throw UsageError(fmt::format("--skip-pass: no plan can be made without \"{}\"", name));
    }
  }
  for (std::string& name : options.showsIrAfter) {
    name = withSpaces(name);
    if (name != "import") passNamed("--print-ir-after", name, options);
  }
}

}  // namespace rlx::tools
