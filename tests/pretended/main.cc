// Runs a CUDA plan on the pretended device, once for each file of inputs, all in one session:
//
//   pretended-run PLAN STEP...
//
// A step is INPUTS.npz, whose outputs go to INPUTS.npz.outputs; or `stop=N`, after which the hook
// "token" has a callback that ends each run at its Nth call; or `stop=`, which removes it; or
// `refuse-loops`, after which the device records no loop. Each run prints a line of JSON that
// counts what the device was asked to do.
#include <algorithm>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/pretended_device.h"
#include "tools/programs/arrays/array_file.h"
#include "tools/programs/cli/json.h"
#include "tools/programs/cli/program.h"

namespace rlx::testing {
namespace {

class Runner {
 public:
  explicit Runner(const char* path)
      : plan_(std::make_shared<const runtime::Plan>(path)),
        session_(plan_, {.seed = 0, .openDevice = PretendedDevice::open}) {}

  void stopAt(const std::string& call) {
    lastCall_ = call.empty() ? 0 : std::stoi(call);
    session_.endpoints().setHook("token", call.empty() ? nullptr : countCall, this);
  }

  void run(const std::string& path) {
    const std::vector<tools::NamedArray> arrays = tools::readArrays(path);
    for (uint32_t index = 0; index < plan_->inputCount(); ++index) {
      const std::string name = plan_->root().inputs()->Get(index)->name()->str();
      const auto given = std::ranges::find(arrays, name, &tools::NamedArray::name);
      const rlx_tensor tensor = given != arrays.end() ? given->array.view() : rlx_tensor{};
      session_.setInput(index, given != arrays.end() ? &tensor : nullptr);
    }
    PretendedDevice::counts = {};
    calls_ = 0;
    session_.run();
    writeOutputs(path + ".outputs");
    const PretendedDevice::Counts& counts = PretendedDevice::counts;
    const tools::Json report = {{"waits", counts.waits},
                                {"replays", counts.replays},
                                {"recorded_loops", counts.recordedLoops},
                                {"calls", calls_}};
    std::cout << tools::jsonText(report, -1) << '\n';
  }

 private:
  static int countCall(void* user, const char* /*name*/, const rlx_tensor* /*tokens*/) {
    Runner& runner = *static_cast<Runner*>(user);
    return ++runner.calls_ == runner.lastCall_ ? 1 : 0;
  }

  void writeOutputs(const std::string& path) const {
    std::vector<tools::NamedTensor> outputs;
    outputs.reserve(plan_->outputCount());
    for (uint32_t index = 0; index < plan_->outputCount(); ++index) {
      outputs.push_back(
          {plan_->root().outputs()->Get(index)->name()->str(), session_.output(index)});
    }
    tools::OutputFile file(path);
    tools::writeNpz(file, outputs);
    file.commit();
  }

  std::shared_ptr<const runtime::Plan> plan_;
  runtime::Session session_;
  int calls_ = 0;
  int lastCall_ = 0;
};

void runSteps(std::span<char*> arguments) {
  if (arguments.empty()) throw std::invalid_argument("give a plan, and then the steps");
  Runner runner(arguments.front());
  for (const std::string step : arguments.subspan(1)) {
    if (step.starts_with("stop=")) {
      runner.stopAt(step.substr(step.find('=') + 1));
    } else if (step == "refuse-loops") {
      PretendedDevice::refusals.loops = true;
    } else {
      runner.run(step);
    }
  }
}

}  // namespace
}  // namespace rlx::testing

int main(int count, char** arguments) {
  return rlx::tools::runProgram(
      "pretended-run", [&] { rlx::testing::runSteps(std::span(arguments, count).subspan(1)); });
}
