#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <span>
#include <vector>

#include "rlx/rlx.hpp"

namespace rlx::python {

namespace nb = nanobind;

/// A plan whose bytes stay readable, so that it can be saved or pickled after its file is gone.
class MappedPlan {
 public:
  /// The inputs or the outputs.
  struct Side {
    std::vector<rlx_tensor_info> tensors;
    std::vector<nb::str> names;
    nb::dict indices;
  };

  static MappedPlan load(const nb::bytes& path);
  explicit MappedPlan(const nb::bytes& content);

  const Plan& plan() const { return plan_; }
  /// Throws where its file has been changed.
  std::span<const uint8_t> content() const;
  const Side& inputs() const { return inputs_; }
  const Side& outputs() const { return outputs_; }
  bool isForDevice() const { return isForDevice_; }

  /// For an unknown name, these throw the runtime's explanation.
  size_t inputIndex(nb::handle name) const;
  size_t outputIndex(nb::handle name) const;

 private:
  MappedPlan(const std::shared_ptr<void>& copy, size_t size);
  MappedPlan(std::shared_ptr<void> copy, Plan plan);

  std::shared_ptr<void> copy_;  ///< Of a plan that was given as bytes.
  Plan plan_;
  Side inputs_;
  Side outputs_;
  bool isForDevice_;
};

}  // namespace rlx::python
