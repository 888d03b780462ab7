#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

namespace rlx::compiler::codegen {

/// Runs a function in a copy of this process, whose crash is no more than a missing result.
class ChildProcess {
 public:
  /// The work must not give an empty string, nor need any other thread.
  explicit ChildProcess(const std::function<std::string()>& work);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// Waits for it. Throws CompileError if the system gave no process.
  std::optional<std::string> result() const;

 private:
  pid_t process_ = -1;
  int pipe_ = -1;
  int error_ = 0;
};

}  // namespace rlx::compiler::codegen
