#pragma once

#include <map>
#include <vector>

#include "compiler/lower/thunks/forest_tables.h"

namespace rlx::compiler {

/// A node leads `inside` if any of its tests holds. It has at least one.
struct Decision {
  std::vector<cpu::KeyTest> tests;
  size_t inside;
  size_t outside;
};

/// Turns the tests of a forest into tests of keys.
class ForestKeys {
 public:
  /// Fills the columns and the bounds of `tables`, which must outlive it.
  ForestKeys(const ForestSpec& forest, bool isFloat64, ForestTables& tables);

  Decision decisionOf(const TreeNodeSpec& node) const;

 private:
  bool isFloat64_;
  const ForestTables& tables_;
  std::map<int64_t, uint32_t> columnOfFeature_;
};

}  // namespace rlx::compiler
