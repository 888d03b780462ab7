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

std::shared_ptr<void> map(size_t size, int protection, int flags, int descriptor) {
  if (size == 0) throw Error(RLX_INVALID_PLAN, "it is empty");
  void* address = mmap(nullptr, size, protection, MAP_PRIVATE | flags, descriptor, 0);
  if (address == MAP_FAILED) {
    throw Error(RLX_IO_ERROR, std::string("it can't be mapped: ") + std::strerror(errno));
  }
  return {address, [size](void* start) { munmap(start, size); }};
}

std::shared_ptr<void> alignedCopy(const nb::bytes& content) {
  std::shared_ptr<void> copy = map(content.size(), PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1);
  std::memcpy(copy.get(), content.data(), content.size());
  return copy;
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

MappedPlan::MappedPlan(int descriptor, size_t size)
    : MappedPlan(map(size, PROT_READ, 0, descriptor), size) {}

MappedPlan::MappedPlan(const nb::bytes& content)
    : MappedPlan(alignedCopy(content), content.size()) {}

MappedPlan::MappedPlan(std::shared_ptr<void> mapping, size_t size)
    : mapping_(std::move(mapping)),
      size_(size),
      plan_(Plan::fromMemory(mapping_.get(), size)),
      inputs_(sideOf(plan_.inputs())),
      outputs_(sideOf(plan_.outputs())),
      isForDevice_(std::string_view(plan_.info().target) != "cpu") {}

size_t MappedPlan::inputIndex(nb::handle name) const {
  const std::optional<size_t> index = indexIn(inputs_, name);
  return index ? *index : plan_.findInput(encoded(name));
}

size_t MappedPlan::outputIndex(nb::handle name) const {
  const std::optional<size_t> index = indexIn(outputs_, name);
  return index ? *index : plan_.findOutput(encoded(name));
}

}  // namespace rlx::python
