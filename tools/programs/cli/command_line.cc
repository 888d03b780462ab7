#include "tools/programs/cli/command_line.h"

#include <CLI/CLI.hpp>

#include "rlx/rlx.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {

struct CommandLine::Parser {
  CLI::App app;
};

CommandLine::CommandLine(const std::string& program, const std::string& description,
                         const std::string& examples)
    : parser_(std::make_unique<Parser>()) {
  CLI::App& app = parser_->app;
  app.name(program)->description(description)->footer("EXAMPLES:\n" + examples);
  app.get_formatter()->column_width(32);
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", fmt::format("{} {}", program, rlx_version()));
}

CommandLine::~CommandLine() = default;

void CommandLine::addReport(const std::string& names, const std::string& help,
                            std::function<std::string()> report) {
  const auto stop = [report = std::move(report)] { throw CLI::CallForVersion(report(), 0); };
  parser_->app.add_flag_callback(names, stop, help)->trigger_on_parse();
}

void CommandLine::addFlag(const std::string& names, const std::string& help, bool& target) {
  parser_->app.add_flag_callback(names, [&target] { target = true; }, help);
}

void CommandLine::add(const Option& option, std::function<void(const std::string&)> take) {
  const std::string name = option.names.substr(0, option.names.find(','));
  auto takeAll = [name, take = std::move(take)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        if (value.empty()) throw UsageError("the value is empty");
        take(value);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{}: {}", name, error.what()));
      }
    }
    return true;
  };
  CLI::Option* added = parser_->app.add_option(option.names, std::move(takeAll), option.help);
  added->type_name(option.value)->required(option.required);
  if (option.repeated) added->take_all();
}

void CommandLine::add(const Option& option, std::string& target) {
  add(option, [&target](const std::string& value) { target = value; });
}

void CommandLine::add(Option option, std::vector<std::string>& target) {
  option.repeated = true;
  add(option, [&target](const std::string& value) { target.push_back(value); });
}

bool CommandLine::parse(int argumentCount, const char* const* arguments) {
  try {
    parser_->app.parse(argumentCount, arguments);
    return true;
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", parser_->app.help());
  } catch (const CLI::CallForVersion& version) {
    fmt::print("{}\n", version.what());
  } catch (const CLI::ParseError& error) {
    // A misspelt option is the cause of whatever else seems to be missing.
    for (const std::string& extra : parser_->app.remaining()) {
      if (extra.starts_with('-')) throw UsageError(fmt::format("unknown option {}", extra));
    }
    throw UsageError(error.what());
  }
  return false;
}

bool CommandLine::wasGiven(const std::string& name) const {
  return parser_->app.count(name) > 0;
}

}  // namespace rlx::tools
