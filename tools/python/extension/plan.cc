#include "tools/python/extension/plan.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "tools/python/extension/text.h"

namespace rlx::python {
namespace {

std::shared_ptr<void> alignedCopy(const nb::bytes& content) {
  const size_t size = content.size();
  if (size == 0) throw Error(RLX_INVALID_PLAN, "it is empty");
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    throw Error(RLX_IO_ERROR, std::string("it can't be mapped: ") + std::strerror(errno));
  }
  std::memcpy(address, content.data(), size);
  return {address, [size](void* start) { munmap(start, size); }};
}

MappedPlan::Side sideOf(std::vector<rlx_tensor_info> tensors) {
  MappedPlan::Side side{.tensors = std::move(tensors)};
  for (size_t index = 0; index < side.tensors.size(); ++index) {
    side.indices[side.names.emplace_back(decoded(side.tensors[index].name))] = index;
  }
  return side;
}

std::optional<size_t> indexIn(const MappedPlan::Side& side, nb::handle name) {
  PyObject* index = PyDict_GetItem(side.indices.ptr(), name.ptr());
  if (index == nullptr) return std::nullopt;
  return PyLong_AsSize_t(index);
}

}  // namespace

MappedPlan MappedPlan::load(const nb::bytes& path) {
  return {nullptr, Plan::load(path.c_str())};
}

MappedPlan::MappedPlan(const nb::bytes& content)
    : MappedPlan(alignedCopy(content), content.size()) {}

MappedPlan::MappedPlan(const std::shared_ptr<void>& copy, size_t size)
    : MappedPlan(copy, Plan::fromMemory(copy.get(), size)) {}

MappedPlan::MappedPlan(std::shared_ptr<void> copy, Plan plan)
    : copy_(std::move(copy)),
      plan_(std::move(plan)),
      inputs_(sideOf(plan_.inputs())),
      outputs_(sideOf(plan_.outputs())),
      isForDevice_(std::string_view(plan_.info().target) != "cpu") {}

std::span<const uint8_t> MappedPlan::content() const {
  const void* bytes = nullptr;
  size_t size = 0;
  detail::check(rlx_plan_bytes(plan_.get(), &bytes, &size));
  return {static_cast<const uint8_t*>(bytes), size};
}

size_t MappedPlan::inputIndex(nb::handle name) const {
  const std::optional<size_t> index = indexIn(inputs_, name);
  return index ? *index : plan_.findInput(encoded(name));
}

size_t MappedPlan::outputIndex(nb::handle name) const {
  const std::optional<size_t> index = indexIn(outputs_, name);
  return index ? *index : plan_.findOutput(encoded(name));
}

}  // namespace rlx::python
