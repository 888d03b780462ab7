#include "tools/provider/compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include <nlohmann/json.hpp>

#include "tools/cache/cache_folder.h"
#include "tools/provider/ort_api.h"

namespace rlx::provider {
namespace {

namespace fs = std::filesystem;

constexpr int kModelDescriptor = 3;
constexpr int kPlanDescriptor = 5;

std::string pathOf(int descriptor) {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

fs::path findProgram() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&findProgram), &library);
  std::error_code unreachable;
  return fs::canonical(library.dli_fname, unreachable).parent_path().parent_path() / "bin" / "rlxc";
}

/// Found when the library is loaded, since the application may change its folder later.
const fs::path kProgram = findProgram();

/// Nothing unless the text is a whole report of `rlxc --check --json` that refuses the model.
std::optional<Refusal> refusalIn(const std::string& text) {
  try {
    const nlohmann::json report = nlohmann::json::parse(text);
    Refusal refusal{report.at("error")};
    for (const nlohmann::json& node : report.at("nodes")) {
      refusal.nodes.push_back(node.at("refusal").is_null() ? "" : node.at("refusal"));
    }
    return refusal;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::optional<Plan> planAt(const std::string& path) {
  try {
    Plan plan = Plan::load(path);
    plan.verifyWeights();
    return plan;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// It only spares processes from compiling the same model at once.
class Lock {
 public:
  explicit Lock(std::string path)
      : path_(std::move(path)), file_(File::open(path_, O_CREAT | O_RDWR)) {
    flock(file_.descriptor(), LOCK_EX);
  }
  ~Lock() {
    unlink(path_.c_str());
    // Closing is not enough where a forked child has the file open too.
    flock(file_.descriptor(), LOCK_UN);
  }

 private:
  std::string path_;
  File file_;
};

void makePrivateFolder(const fs::path& folder) {
  fs::create_directories(folder.parent_path());
  mkdir(folder.c_str(), S_IRWXU);
}

}  // namespace

/// One model, in the files that the program is given.
struct Compiler::Job {
  struct Printed {
    std::string output;
    std::string errors;
  };

  /// The status is not asked: an application that ignores SIGCHLD has none kept. What the program
  /// has written tells whether it succeeded.
  Printed run(std::vector<std::string> words) const {
    words.insert(words.begin(), flags.begin(), flags.end());
    words.insert(words.begin(), kProgram);
    words.push_back(pathOf(kModelDescriptor));
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    const File output = File::inMemory();
    const File errors = File::inMemory();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, model.descriptor(), kModelDescriptor);
    posix_spawn_file_actions_adddup2(&actions, weights.descriptor(), Weights::kDescriptor);
    posix_spawn_file_actions_adddup2(&actions, plan.descriptor(), kPlanDescriptor);
    pid_t child = 0;
    const int cause =
        posix_spawn(&child, kProgram.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause != 0) throw Failure(kProgram.string() + " can't be started: " + std::strerror(cause));
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
    return {output.content(), errors.content()};
  }

  Printed check() const { return run({"--check", "--json"}); }

  const std::vector<std::string>& flags;
  File model;
  File weights;
  File plan = File::inMemory();
};

Compiler::Compiler(std::vector<std::string> flags, fs::path folder)
    : flags_(std::move(flags)), folder_(std::move(folder)) {
  if (access(kProgram.c_str(), X_OK) != 0) {
    throw Failure(kProgram.string() +
                  " is missing\n  keep the provider in the folder that it came in");
  }
  if (folder_.empty()) return;
  File::open(kProgram, O_RDONLY).read([&](std::string_view piece) { identity_.add(piece); });
  const fs::path codeGenerator = kProgram.parent_path().parent_path() / "lib" / "librlx_llvm.so";
  identity_.addPart(access(codeGenerator.c_str(), F_OK) == 0 ? "code" : "data");
  for (const std::string& flag : flags_) identity_.addPart(flag);
}

void Compiler::requireValidFlags(const std::vector<std::string>& flags) {
  if (flags.empty()) return;
  // An empty model gets a report too, unless the command line is at fault.
  const Job::Printed printed = Job{flags, File::inMemory(), File::inMemory()}.check();
  if (printed.output.empty()) throw Failure(printed.errors, ORT_INVALID_ARGUMENT);
}

std::optional<Compiler::Outcome> Compiler::cached(const std::string& stem) const {
  if (const std::optional<Plan> plan = planAt(stem + ".plan")) {
    touch(stem + ".json");
    return *plan;
  }
  const std::string verdicts = stem + ".verdicts";
  if (access(verdicts.c_str(), R_OK) != 0) return std::nullopt;
  touch(verdicts);
  return refusalIn(File::open(verdicts, O_RDONLY).content());
}

std::optional<Compiler::Outcome> Compiler::compileIntoCache(const Job& job,
                                                            const std::string& stem) const {
  job.run({"-o", stem + ".plan"});
  if (const std::optional<Plan> plan = planAt(stem + ".plan")) {
    File::open(stem + ".json", O_CREAT | O_WRONLY);
    cache::makeRoom(folder_);
    return *plan;
  }
  const std::string report = job.check().output;
  const std::optional<Refusal> refusal = refusalIn(report);
  if (refusal) writeWhole(stem + ".verdicts", 0600, [&](const File& file) { file.write(report); });
  return refusal;
}

Compiler::Outcome Compiler::compile(const std::string& model, const Weights& weights) const {
  const auto newJob = [&] { return Job{flags_, File::inMemory(model), weights.copyInMemory()}; };
  if (!folder_.empty()) {
    const std::string stem =
        folder_ / Digest(identity_).addPart(model).addPart(weights.digest()).text();
    try {
      if (std::optional<Outcome> found = cached(stem)) return *found;
      makePrivateFolder(folder_);
      const Lock lock(stem + ".lock");
      if (std::optional<Outcome> found = cached(stem)) return *found;
      if (std::optional<Outcome> made = compileIntoCache(newJob(), stem)) return *made;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it is done without.
    }
  }
  const Job job = newJob();
  const std::string errors = job.run({"-o", pathOf(kPlanDescriptor)}).errors;
  if (const std::optional<Plan> plan = planAt(job.plan.path())) return *plan;
  if (const std::optional<Refusal> refusal = refusalIn(job.check().output)) return *refusal;
  throw Failure(errors.empty() ? "rlxc was ended by a signal" : errors);
}

}  // namespace rlx::provider
