#include "compiler/plan/constant_strings.h"

#include "compiler/error.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "kernels/cpu/text/handle.h"

namespace rlx::compiler {

Tensor ConstantStrings::pooled(const Tensor& strings) {
  Tensor tensor = Tensor::allocate(ElementType::String, strings.shape());
  auto* handles = tensor.mutableData<cpu::StringHandle>();
  for (const std::string_view string : stringsOf(strings)) {
    const auto [entry, isNew] =
        handles_.try_emplace(string, cpu::handleOf(bytes_.size(), string.size()));
    if (isNew) bytes_ += string;
    if (bytes_.size() > cpu::kMaxStringBytes) fail("its constant strings pass the limit of 2 GiB");
    *handles++ = entry->second;
  }
  return tensor;
}

}  // namespace rlx::compiler
