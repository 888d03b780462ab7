#include "compiler/codegen/llvm/child_process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "compiler/error.h"

namespace rlx::compiler::codegen {
namespace {

/// The size comes first, so that a result that was cut short can be told.
[[noreturn]] void serve(const std::function<std::string()>& work, int pipe) noexcept {
  const rlimit noCore = {};
  setrlimit(RLIMIT_CORE, &noCore);
  const std::string result = work();
  const size_t size = result.size();
  const std::string message =
      std::string(reinterpret_cast<const char*>(&size), sizeof size) + result;
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(pipe, rest.data(), rest.size()));
    if (count < 0) break;
    rest.remove_prefix(count);
  }
  _exit(0);
}

}  // namespace

ChildProcess::ChildProcess(const std::function<std::string()>& work) {
  std::array<int, 2> ends = {-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) == 0) process_ = fork();
  if (process_ == 0) {
    close(ends[0]);
    serve(work, ends[1]);
  }
  if (process_ < 0) error_ = errno;
  pipe_ = ends[0];
  close(ends[1]);
}

ChildProcess::~ChildProcess() {
  close(pipe_);
  if (process_ > 0) TEMP_FAILURE_RETRY(waitpid(process_, nullptr, 0));
}

std::optional<std::string> ChildProcess::result() const {
  if (process_ < 0) fail("no process could be started: {}", std::strerror(error_));
  std::string message;
  std::array<char, 16384> piece{};
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(pipe_, piece.data(), piece.size()));
    if (count <= 0) break;
    message.append(piece.data(), count);
  }
  size_t size = 0;
  if (message.size() <= sizeof size) return {};
  std::memcpy(&size, message.data(), sizeof size);
  return message.size() - sizeof size == size ? std::optional(message.substr(sizeof size))
                                              : std::nullopt;
}

}  // namespace rlx::compiler::codegen
