#include "compiler/onnx/graph/item_case.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/onnx/graph/errors.h"

namespace rlx::compiler {
namespace {

using Forms = std::vector<ItemForm>;

struct Branch {
  std::unique_ptr<Region> region;
  Forms forms;
};

/// Its results are held in `forms`, or each in its own form where that is null.
Branch buildBranch(Builder& b, const std::function<Items()>& body, const Forms* forms) {
  Branch branch;
  try {
    branch.region = b.buildRegion({}, [&](const Values& /*parameters*/) {
      Values values;
      for (const Item& item : body()) {
        branch.forms.push_back(forms != nullptr ? forms->at(branch.forms.size()) : formOf(item));
        flattenItem(b, item, branch.forms.back(), values);
      }
      return values;
    });
  } catch (const FatalError&) {
    throw;
  } catch (const RankConflict&) {
    throw;
  } catch (const CompileError& error) {
    branch.region = failingRegion(b, error.what());
  }
  return branch;
}

Forms commonForms(const std::vector<Branch>& branches, const std::vector<int64_t>& typed) {
  Forms common = branches[typed.front()].forms;
  for (const int64_t branch : typed) {
    const Forms& forms = branches[branch].forms;
    if (forms.size() != common.size()) {
      fail("one branch gives {} values and another {}", common.size(), forms.size());
    }
    std::ranges::transform(common, forms, common.begin(), commonForm);
  }
  return common;
}

/// Where every branch gives the same as that result, it is made outside of them, so that constants
/// and Dims stay known. Otherwise null.
Value sharedResult(Builder& b, const std::vector<Region*>& regions, size_t result) {
  const Value first = regions.front()->results[result];
  const auto holdsForAll = [&](const auto& isSame) {
    return std::ranges::all_of(regions, [&](Region* region) {
      const Value other = region->results[result];
      return other.type() == first.type() && isSame(other);
    });
  };
  if (first.region() != regions.front() &&
      holdsForAll([&](Value other) { return other == first; })) {
    return first;
  }
  if (const Tensor* tensor = constantOf(first)) {
    const bool isShared = holdsForAll([&](Value other) {
      return constantOf(other) != nullptr && constantOf(other)->identity() == tensor->identity();
    });
    return isShared ? constant(b, *tensor) : Value();
  }
  // Dims that two branches share can't depend on a symbol of either.
  const auto* dims = producedBy<DimValues>(first);
  if (dims == nullptr || regions.size() < 2) return {};
  const bool isShared = holdsForAll([&](Value other) { return knownDims(other) == dims->values; });
  return isShared ? b.add(*dims, {}) : Value();
}

Values mergeBranches(Builder& b, Value index, std::vector<Branch> branches) {
  Regions regions;
  std::vector<Region*> typed;
  for (Branch& branch : branches) {
    if (branch.region->failure.empty()) typed.push_back(branch.region.get());
    regions.push_back(std::move(branch.region));
  }
  Values results(typed.empty() ? 0 : typed.front()->results.size());
  for (size_t result = 0; result < results.size(); ++result) {
    results[result] = sharedResult(b, typed, result);
  }
  for (Region* region : typed) {
    Values own;
    for (size_t result = 0; result < results.size(); ++result) {
      if (!results[result]) own.push_back(region->results[result]);
    }
    region->results = own;
  }
  const Values chosen = buildCase(b, index, std::move(regions));
  auto next = chosen.begin();
  for (Value& result : results) {
    if (!result) result = *next++;
  }
  return results;
}

}  // namespace

Items buildItemCase(Builder& b, Value index, int64_t count,
                    const std::function<Items(int64_t)>& branch) {
  std::optional<Dim> choice;
  if (const std::optional<Shape> dims = knownDims(index)) choice = clamp(dims->at(0), 0, count - 1);
  if (choice && choice->isConstant()) return branch(choice->constant());

  std::vector<Branch> branches;
  std::vector<int64_t> typed;
  for (int64_t number = 0; number < count; ++number) {
    branches.push_back(buildBranch(b, [&] { return branch(number); }, nullptr));
    if (branches.back().region->failure.empty()) typed.push_back(number);
  }
  if (typed.empty()) throw CompileError(branches.back().region->failure, true);
  if (choice && typed.size() == 1) {
    // Shapes choose, and only one choice can work, so this is a check like any other on shapes.
    for (int64_t number = 0; number < count; ++number) {
      if (number == typed.front()) continue;
      b.require(negation(isEqual(*choice, number)), branches[number].region->failure);
    }
    return branch(typed.front());
  }

  const Forms forms = commonForms(branches, typed);
  for (const int64_t number : typed) {
    if (branches[number].forms == forms) continue;
    branches[number] = buildBranch(b, [&] { return branch(number); }, &forms);
  }
  const Values values = mergeBranches(b, index, std::move(branches));
  std::span<const Value> rest = values;
  Items items;
  for (const ItemForm& form : forms) items.push_back(takeItem(form, rest));
  return items;
}

}  // namespace rlx::compiler
