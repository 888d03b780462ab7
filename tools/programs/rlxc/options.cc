#include "tools/programs/rlxc/options.h"

#include <algorithm>

#include "compiler/onnx/registry.h"
#include "tools/programs/cli/command_line.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/option_values.h"
#include "tools/programs/cli/program.h"
#include "tools/programs/files/input_file.h"
#include "tools/programs/rlxc/pass_options.h"

namespace rlx::tools {
namespace {

compiler::DimBounds parseBounds(std::string_view text) {
  const size_t dots = text.find("..");
  const int64_t least = parseInteger(text.substr(0, dots), 0);
  if (dots == std::string_view::npos) return {.min = least, .max = least};
  return {.min = least, .max = parseInteger(text.substr(dots + 2), least)};
}

bool isNumeric(std::string_view entry) {
  return entry.find_first_not_of("0123456789+-.") == std::string_view::npos;
}

/// An 'x' that would leave no sensible entry after it is part of a name, as in "1xmax_len".
std::vector<std::string> splitAtCrosses(std::string_view text) {
  std::vector<std::string> entries(1);
  for (size_t index = 0; index < text.size(); ++index) {
    const std::string_view rest = text.substr(index + 1);
    const bool endsName = rest.empty() || rest.starts_with('_') || rest.starts_with('x');
    if (text[index] == 'x' && (isNumeric(entries.back()) || !endsName)) {
      entries.emplace_back();
    } else {
      entries.back() += text[index];
    }
  }
  return entries;
}

std::vector<std::string> splitAtCommas(std::string_view text) {
  std::vector<std::string> entries;
  while (!text.empty()) {
    entries.emplace_back(text.substr(0, text.find(',')));
    text.remove_prefix(std::min(text.size(), entries.back().size() + 1));
    while (text.starts_with(' ')) text.remove_prefix(1);
  }
  return entries;
}

/// "1x3xheight", "1,3,height" or "[1, 3, height]". A scalar's shape is empty.
std::vector<compiler::ShapeEntry> parseShape(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  if (bracketed) text = text.substr(1, text.size() - 2);
  const bool listed = bracketed || text.empty() || text.find(',') != std::string_view::npos;
  std::vector<compiler::ShapeEntry> shape;
  for (const std::string& entry : listed ? splitAtCommas(text) : splitAtCrosses(text)) {
    if (entry.empty() || entry.starts_with('-')) {
      throw UsageError(fmt::format(
          "\"{}\" is not a shape such as 1x3x224x224, batchx128 or batch,context", text));
    }
    if (isNumeric(entry)) {
      shape.emplace_back(parseInteger(entry, 0));
    } else {
      shape.emplace_back(entry);
    }
  }
  return shape;
}

template <typename Value>
void setOnce(std::map<std::string, Value>& values, const std::string& name, Value value) {
  if (!values.emplace(name, std::move(value)).second) {
    throw UsageError(fmt::format("\"{}\" is given twice", name));
  }
}

/// Names and paths may both hold an '=', so the files that exist decide.
bool isOnlyPath(const std::string& text) {
  if (text.find('=') == std::string::npos) {
    return exists(text) || text.ends_with(".npz") || text.ends_with(".safetensors");
  }
  return exists(text) && (text.ends_with('=') || !exists(parseFileAssignment(text).value));
}

void addSignatureOptions(CommandLine& commandLine, CompilerRequest& request) {
  compiler::SignatureOptions& signature = request.options.signature;
  commandLine.add({.names = "--dim",
                   .value = "NAME=N|MIN..MAX",
                   .help = "Fix or bound a named dimension",
                   .repeated = true},
                  [&signature](const std::string& text) {
                    const auto [name, value] = parseAssignment(text);
                    setOnce(signature.dims, name, parseBounds(value));
                  });
  commandLine.add({.names = "--shape",
                   .value = "INPUT=1x3x224x224",
                   .help = "Set an input's shape. An entry may be a name; where a name holds an x, "
                           "separate the entries with commas",
                   .repeated = true},
                  [&signature](const std::string& text) {
                    const auto [name, value] = parseAssignment(text);
                    setOnce(signature.shapes, name, parseShape(value));
                  });
  commandLine.add({.names = "--const",
                   .value = "INPUT=FILE.npy|FILE",
                   .help = "Freeze an input, or replace an initializer; or do so for each that an "
                           ".npz or .safetensors file names",
                   .repeated = true},
                  [&request](const std::string& text) {
                    if (isOnlyPath(text)) {
                      request.constantArchives.push_back(text);
                      return;
                    }
                    const auto [name, file] = parseFileAssignment(text);
                    setOnce(request.constantFiles, name, file);
                  });
  commandLine.add({.names = "--output",
                   .value = "NAME",
                   .help = "Return the tensors so named, intermediate ones too"},
                  signature.outputs);
  commandLine.add({.names = "--keep-input",
                   .value = "NAME",
                   .help = "Keep an input that has an initializer as an optional input"},
                  signature.keptInputs);
  commandLine.add({.names = "--state",
                   .value = "OUTPUT=INPUT",
                   .help = "Keep an output in the session, as an input of the next run",
                   .repeated = true},
                  [&signature](const std::string& text) {
                    const auto [output, input] = parseAssignment(text);
                    signature.state.push_back({output, input});
                  });
  commandLine.add(
      {.names = "--custom-call",
       .value = "OPERATOR=FUNCTION",
       .help = "Have a function of the application compute an operator, such as my.Scale",
       .repeated = true},
      [&signature](const std::string& text) {
        const auto [type, function] = parseAssignment(text);
        setOnce(signature.customCalls, type, function);
      });
}

/// An option whose words, as in "a|b|c", stand for the enumerators of `target` in order.
template <typename Enum>
void addChoice(CommandLine& commandLine, const Option& option, Enum& target) {
  commandLine.add(option, [&target, words = option.value](const std::string& word) {
    const std::string all = "|" + words + "|";
    const size_t position = all.find("|" + word + "|");
    if (position == std::string::npos || word.find('|') != std::string::npos) {
      throw UsageError(fmt::format("\"{}\" is none of {}", word, words));
    }
    target = static_cast<Enum>(std::ranges::count(all.substr(0, position), '|'));
  });
}

std::vector<int> parseArchitectures(std::string_view text) {
  // The kernels use instructions that came with Ampere.
  constexpr int kOldest = 80;
  constexpr int kNewestThinkable = 999;
  std::vector<int> architectures;
  for (size_t start = 0; start <= text.size();) {
    std::string_view entry = text.substr(start, text.find(',', start) - start);
    start += entry.size() + 1;
    if (entry.starts_with("sm_")) entry.remove_prefix(3);
    const auto number = static_cast<int>(parseInteger(entry, kOldest, kNewestThinkable));
    if (std::ranges::count(architectures, number) == 0) architectures.push_back(number);
  }
  return architectures;
}

void addDeviceOptions(CommandLine& commandLine, compiler::CompileOptions& options) {
  commandLine.add(
      {.names = "--cuda-arch",
       .value = "sm_80,sm_90",
       .help = "CUDA: the GPUs to compile kernels for. Later ones use the oldest's PTX"},
      [&](const std::string& text) {
        options.target.cuda.architectures = parseArchitectures(text);
      });
  addChoice(
      commandLine,
      {.names = "--precision",
       .value = "fp32|tf32|fp16|bf16",
       .help =
           "What float32 products are computed from (default fp32). The CPU has bf16, on oneDNN"},
      options.target.precision);
  addChoice(commandLine,
            {.names = "--scan-on",
             .value = "auto|host|device",
             .help = "CUDA: where loops run (default auto)"},
            options.target.cuda.scanPlacement);
}

void addGenerationOptions(CommandLine& commandLine, compiler::CompileOptions& options) {
  commandLine.addFlag("--generate",
                      "Build a whole generation loop around a decoder, or a folder's graphs",
                      options.generate);
  commandLine.add(
      {.names = "--max-length",
       .value = "N",
       .help = "With --generate: the most tokens of a prompt and its continuation"},
      [&options](const std::string& text) { options.maxLength = parseInteger(text, 1); });
  addChoice(commandLine,
            {.names = "--weights",
             .value = "f32|f16|int8|int4",
             .help = "How matmul and embedding weights are stored (default f32)"},
            options.weights);
}

void addGradientOptions(CommandLine& commandLine, compiler::GradientOptions& gradient) {
  commandLine.add({.names = "--grad",
                   .value = "LOSS",
                   .help = "Add the gradients of this tensor as outputs NAME.grad"},
                  gradient.loss);
  commandLine.add({.names = "--wrt",
                   .value = "NAME,...",
                   .help = "With --grad: the inputs or initializers to differentiate by",
                   .repeated = true},
                  [&gradient](const std::string& text) {
                    for (const std::string& name : splitAtCommas(text))
                      gradient.wrt.push_back(name);
                  });
  commandLine.add(
      {.names = "--checkpoints",
       .value = "K",
       .help = "With --grad: recompute a Scan from K saved carries, not from all"},
      [&gradient](const std::string& text) { gradient.checkpoints = parseInteger(text, 1); });
}

void requireOneResult(const CompilerRequest& request) {
  if (!request.onlyChecks && request.plan.empty()) throw UsageError("-o is required");
  if (!request.onlyChecks && request.json) throw UsageError("--json needs --check");
  if (request.onlyChecks && !(request.plan.empty() && request.manifest.empty())) {
    throw UsageError("--check writes no file, so it takes neither -o nor --manifest");
  }
  if (request.json && request.options.showsAnyIr()) {
    throw UsageError("--json and the IR can't share standard output");
  }
}

void requireCompanions(const compiler::CompileOptions& options) {
  const compiler::GradientOptions& gradient = options.gradient;
  if (options.maxLength > 0 && !options.generate) throw UsageError("--max-length needs --generate");
  if (gradient.loss.empty() != gradient.wrt.empty())
    throw UsageError("--grad and --wrt need each other");
  if (gradient.checkpoints > 0 && gradient.loss.empty())
    throw UsageError("--checkpoints needs --grad");
}

/// Refuses what the target can't do, and gives a notice for each flag that changes nothing for it.
void settleTarget(const CommandLine& commandLine, compiler::CompileOptions& options) {
  compiler::Target& target = options.target;
  const auto noticeIdle = [&](std::initializer_list<std::string> flags, std::string_view reason) {
    for (const std::string& flag : flags) {
      if (commandLine.wasGiven(flag)) notice(fmt::format("{} has no effect {}", flag, reason));
    }
  };
  if (target.isCpu()) noticeIdle({"--cuda-arch", "--scan-on"}, "without --target cuda");
  if (target.isCpu() && target.precision != compiler::Precision::Float32) {
    if (target.precision != compiler::Precision::Bfloat16) {
      throw UsageError("--precision tf32 and fp16 need --target cuda; the CPU has bf16");
    }
    if (target.kernels == compiler::KernelProvider::Native) {
      noticeIdle({"--kernels"}, "with --precision bf16, which only oneDNN has on the CPU");
    }
    target.kernels = compiler::KernelProvider::OneDnn;
  }
  if (target.isCuda() && target.cuda.scanPlacement != compiler::ScanPlacement::Host) {
    noticeIdle({"--kernels", "--no-winograd"}, "with --target cuda");
    target.kernels = compiler::KernelProvider::Native;
  } else if (!options.optimize) {
    noticeIdle({"--no-winograd"}, "with -O0");
  }
  if (!options.optimize || !target.generatesCode()) {
    noticeIdle({"--print-nest", "--print-llvm"}, "on a plan that gets no machine code");
  }
  if (!options.optimize) noticeIdle({"--unroll", "--skip-pass"}, "with -O0");
}

std::string operatorList() {
  std::string list;
  for (const compiler::OperatorEntry& entry : compiler::allOperators()) {
    if (!list.empty()) list += '\n';
    list += fmt::format("{} {}", entry.domain.empty() ? "ai.onnx" : entry.domain, entry.name);
  }
  return list;
}

}  // namespace

std::optional<CompilerRequest> parseCompilerRequest(int argumentCount,
                                                    const char* const* arguments) {
  CommandLine commandLine("rlxc", "Compiles an ONNX model or a StableHLO program to a plan.",
                          "  rlxc model.onnx -o model.plan\n"
                          "  rlxc model.onnx -o model.plan --dim batch=1 --dim sequence=1..512\n"
                          "  rlxc whisper-tiny/ --generate -o whisper.plan");
  CompilerRequest request;
  compiler::CompileOptions& options = request.options;
  commandLine.add({.names = "MODEL",
                   .help = "An .onnx file, ONNX text (.onnxtxt) or StableHLO text (.mlir); with "
                           "--generate, also the folder of an export",
                   .required = true},
                  request.model);
  commandLine.add({.names = "-o", .value = "PLAN", .help = "The file to write"}, request.plan);
  commandLine.addFlag("--check", "In place of -o: only say whether it compiles",
                      request.onlyChecks);
  commandLine.addFlag("--json", "With --check: report as JSON, with a verdict for each node",
                      request.json);
  commandLine.add({.names = "--target", .value = "cpu|cuda", .help = "Where it runs (default cpu)"},
                  [&](const std::string& target) {
                    if (target != "cpu" && target != "cuda") {
                      throw UsageError(fmt::format("\"{}\" is neither cpu nor cuda", target));
                    }
                    options.target.device =
                        target == "cuda" ? compiler::Device::Cuda : compiler::Device::Cpu;
                  });
  addDeviceOptions(commandLine, options);
  addSignatureOptions(commandLine, request);
  addGenerationOptions(commandLine, options);
  addGradientOptions(commandLine, options.gradient);
  addChoice(commandLine,
            {.names = "--kernels",
             .value = "native|onednn",
             .help = "Who computes matmuls and convolutions on the CPU (default native)"},
            options.target.kernels);
  commandLine.add(
      {.names = "-O",
       .value = "LEVEL",
       .help = "-O0 makes no optional rewrite; -O1 to -O3 make all"},
      [&](const std::string& level) { options.optimize = parseInteger(level, 0, 3) > 0; });
  commandLine.add({.names = "--unroll",
                   .value = "N",
                   .help = fmt::format("Unroll loops of up to N trips where it pays (default {})",
                                       options.unrollTrips)},
                  [&](const std::string& trips) {
                    options.unrollTrips =
                        static_cast<int>(parseInteger(trips, 0, std::numeric_limits<int>::max()));
                  });
  bool noWinograd = false;
  commandLine.addFlag("--no-winograd", "Compute every convolution directly", noWinograd);
  bool noNativeCode = false;
  commandLine.addFlag("--no-native-code", "Make a CPU plan of data only", noNativeCode);
  bool nativeEverywhere = false;
  commandLine.addFlag("--native-everywhere",
                      "Make machine code even where it gains nothing, to test it",
                      nativeEverywhere);
  addPassOptions(commandLine, options);
  commandLine.add({.names = "--manifest",
                   .value = "FILE",
                   .help = "List, as JSON, the other files that the plan rests on"},
                  request.manifest);
  commandLine.addFlag("--timings", "Show the time that each step took", request.timings);
  commandLine.addReport("--list-operators", "List the operators that have an importer",
                        operatorList);
  if (!commandLine.parse(argumentCount, arguments)) return std::nullopt;
  requireOneResult(request);
  requireCompanions(options);
  options.winograd = !noWinograd;
  if (nativeEverywhere) options.target.native = compiler::NativeCoverage::Everywhere;
  if (noNativeCode) options.target.native = compiler::NativeCoverage::None;
  settleTarget(commandLine, options);
  settlePassNames(options);
  return request;
}

}  // namespace rlx::tools
