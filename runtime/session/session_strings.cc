#include "runtime/session/session_strings.h"

#include <algorithm>
#include <utility>

#include "runtime/plan/plan.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

std::string_view constantsOf(const Plan& plan) {
  const int32_t index = plan.root().stringPool();
  if (index < 0) return {};
  const auto& buffers = *plan.root().buffers();
  require(index < buffers.size() && buffers[index]->kind() == fb::BufferKind::Weights,
          "constant strings in the weights");
  return {reinterpret_cast<const char*>(plan.weights().data()) + buffers[index]->offset(),
          static_cast<size_t>(buffers[index]->size())};
}

}  // namespace

SessionStrings::SessionStrings(const Plan& plan)
    : plan_(plan),
      pool_(constantsOf(plan)),
      spare_(constantsOf(plan)),
      inputs_(plan.root().inputs()->size()),
      outputs_(plan.root().outputs()->size()) {}

bool SessionStrings::isInOutputs(std::span<const rlx_string> strings) const {
  return std::ranges::any_of(outputs_, [&](const std::vector<rlx_string>& output) {
    return overlap(std::as_bytes(strings), std::as_bytes(std::span(output))) &&
           strings.data() >= output.data() &&
           strings.data() + strings.size() <= output.data() + output.size();
  });
}

std::span<const std::byte> SessionStrings::setInput(size_t index,
                                                    std::span<const rlx_string> strings) {
  Input& input = inputs_[index];
  input.handles.resize(strings.size());
  hasTextInputs_ = true;
  input.strings = strings;
  input.isOutput = isInOutputs(strings);
  return std::as_bytes(std::span(input.handles));
}

void SessionStrings::startRun() {
  if (!hasTextInputs_) return pool_.clear();
  bool readsPool = false;
  for (uint32_t index = 0; index < inputs_.size(); ++index) {
    const Input& input = inputs_[index];
    if (input.strings.empty()) continue;
    const char* name = plan_.root().inputs()->Get(index)->name()->c_str();
    if (input.isOutput && !isInOutputs(input.strings)) {
      fail(RLX_INVALID_ARGUMENT,
           "input \"%s\" was an output, which has moved since\n  set it again after each run",
           name);
    }
    for (const rlx_string& string : input.strings) {
      if (string.size == 0) continue;
      if (string.data == nullptr || string.size > cpu::kMaxStringBytes) {
        fail(RLX_INVALID_ARGUMENT, "a string of input \"%s\" is null, or passes the limit of 2 GiB",
             name);
      }
      readsPool = readsPool || pool_.contains(string.data);
    }
  }
  if (readsPool) std::swap(pool_, spare_);
  pool_.clear();
  for (Input& input : inputs_) {
    std::ranges::transform(input.strings, input.handles.begin(), [&](const rlx_string& string) {
      return pool_.add({string.data, string.size});
    });
  }
}

const rlx_string* SessionStrings::deliver(size_t index, std::span<const cpu::StringHandle> handles,
                                          rlx_string* target) {
  outputs_[index].resize(target == nullptr ? handles.size() : 0);
  if (target == nullptr) target = outputs_[index].data();
  std::ranges::transform(handles, target, [pools = pool_.pools()](cpu::StringHandle handle) {
    const std::string_view text = pools[handle];
    return rlx_string{text.data(), text.size()};
  });
  return target;
}

}  // namespace rlx::runtime
