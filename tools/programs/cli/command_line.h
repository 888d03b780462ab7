#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace rlx::tools {

struct Option {
  std::string names;  ///< Such as "-o,--out". Without a dash it is a positional argument.
  std::string value;  ///< What the help calls the value, such as "FILE".
  std::string help;
  bool required = false;
  bool repeated = false;
};

/// The options of one program. It keeps CLI11, which is slow to compile, in one translation unit.
/// Whatever is given as a target must live until `parse` returns.
class CommandLine {
 public:
  CommandLine(const std::string& program, const std::string& description,
              const std::string& examples);
  ~CommandLine();

  void addFlag(const std::string& names, const std::string& help, bool& target);
  /// A flag that, like --version, only prints something and needs no other argument.
  void addReport(const std::string& names, const std::string& help,
                 std::function<std::string()> report);
  /// Calls `take` for each value. It throws a UsageError for a bad one.
  void add(const Option& option, std::function<void(const std::string&)> take);
  void add(const Option& option, std::string& target);
  void add(Option option, std::vector<std::string>& target);

  /// False where it printed the help or the version, so that nothing is left to do.
  bool parse(int argumentCount, const char* const* arguments);
  /// After `parse`: whether the option of that name was among the arguments.
  bool wasGiven(const std::string& name) const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace rlx::tools
