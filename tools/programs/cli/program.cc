#include "tools/programs/cli/program.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <new>
#include <system_error>

#include "tools/programs/cli/error.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

const char* programName = "rlx";

/// Allocates nothing, so that it serves in a signal handler and when memory has run out.
void writeError(std::string_view message) {
  const std::array<std::string_view, 4> parts = {programName, ": ", message, "\n"};
  for (const std::string_view part : parts) {
    if (write(STDERR_FILENO, part.data(), part.size()) < 0) return;
  }
}

void reportLostMapping(int /*signal*/) {
  writeError("a mapped file was truncated, or became unreadable, while it was in use");
  _exit(1);
}

/// A file that was opened as descriptor 1 or 2 would receive the program's messages.
void occupyClosedStandardDescriptors() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return;
  }
}

void flushStandardOutput() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "can't write to standard output");
  }
}

int reportErrors(const std::function<void()>& body) {
  try {
    body();
    flushStandardOutput();
    return 0;
  } catch (const UsageError& error) {
    writeError(fmt::format("{}\n  see {} --help", printableLines(error.what()), programName));
    return 2;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::system_error& error) {
    // A reader that has seen enough, such as `head`, needs no message.
    if (error.code().value() != EPIPE) writeError(error.what());
  } catch (const std::exception& error) {
    writeError(printableLines(error.what()));
  }
  return 1;
}

}  // namespace

int runProgram(const char* name, const std::function<void()>& body) noexcept {
  programName = name;
  occupyClosedStandardDescriptors();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, reportLostMapping);
  try {
    return reportErrors(body);
  } catch (...) {
    writeError("out of memory");
    return 1;
  }
}

void notice(std::string_view message) {
  writeError("notice: " + printableLines(message));
}

}  // namespace rlx::tools
