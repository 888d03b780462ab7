#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <span>
#include <vector>

#include "rlx/rlx.hpp"

namespace rlx::python {

namespace nb = nanobind;

/// A plan whose bytes stay readable, so that it can be saved or pickled after its file is gone.
/// Unlike Python's mmap, it holds no descriptor open.
class MappedPlan {
 public:
  /// The inputs or the outputs.
  struct Side {
    std::vector<rlx_tensor_info> tensors;
    std::vector<nb::str> names;
    nb::dict indices;
  };

  MappedPlan(int descriptor, size_t size);
  explicit MappedPlan(const nb::bytes& content);

  const Plan& plan() const { return plan_; }
  std::span<const uint8_t> content() const {
    return {static_cast<const uint8_t*>(mapping_.get()), size_};
  }
  const Side& inputs() const { return inputs_; }
  const Side& outputs() const { return outputs_; }
  bool isForDevice() const { return isForDevice_; }

  /// For an unknown name, these throw the runtime's explanation.
  size_t inputIndex(nb::handle name) const;
  size_t outputIndex(nb::handle name) const;

 private:
  MappedPlan(std::shared_ptr<void> mapping, size_t size);

  std::shared_ptr<void> mapping_;
  size_t size_;
  Plan plan_;
  Side inputs_;
  Side outputs_;
  bool isForDevice_;
};

}  // namespace rlx::python
