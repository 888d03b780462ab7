#include "compiler/stablehlo/operations/scalar_regions.h"

#include <array>
#include <cstring>

#include "compiler/compose/reduce.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/reduction.h"

namespace rlx::compiler::stablehlo {

ScalarBody::Import onParts(const Body& body) {
  return [body](const Values& scalars) {
    Arrays arguments;
    auto next = scalars.begin();
    for (const TensorType& type : body.parameters) {
      if (scalars.end() - next < (type.isComplex ? 2 : 1)) break;
      Array& argument = arguments.emplace_back(*next++);
      if (type.isComplex) argument.imaginary = *next++;
    }
    if (next != scalars.end()) fail("its body takes too few arguments");
    Values results = partsOf(body.run(arguments));
    for (const Value result : results) {
      if (result.rank() > 0) fail("its body must give scalars, not {}", result.type().text());
    }
    return results;
  };
}

ScalarBody scalarBody(Builder& b, const Body& body) {
  std::vector<ElementType> elements;
  for (const TensorType& type : body.parameters) {
    elements.insert(elements.end(), type.isComplex ? 2 : 1, type.element);
  }
  return {b, "body", onParts(body), elements};
}

Arrays promoted(Builder& b, const Arrays& arrays, const Body& body) {
  if (body.parameters.size() != 2 * arrays.size()) {
    fail("its body takes {} arguments, but must take {}", body.parameters.size(),
         2 * arrays.size());
  }
  Arrays results;
  for (const Array& array : arrays) {
    const TensorType& type = body.parameters[results.size()];
    results.push_back(converted(b, array, type.element, type.isComplex));
  }
  return results;
}

Combiner combinerOf(Builder& b, const Body& body, const Arrays& arrays) {
  return combinerFor(b, "body", onParts(body), partsOf(arrays));
}

bool isIdentity(ScatterMode mode, Value initial) {
  const Tensor* tensor = constantOf(initial);
  if (mode == ScatterMode::Replace || tensor == nullptr || tensor->count() != 1) return false;
  const double number = identityOf(reductionOf(mode), tensor->type());
  const Tensor identity = Tensor::fromDoubles(tensor->type(), {}, std::array{number});
  return std::memcmp(tensor->data(), identity.data(), identity.denseBytes()) == 0;
}

}  // namespace rlx::compiler::stablehlo
