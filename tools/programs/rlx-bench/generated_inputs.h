#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tools/programs/arrays/inputs.h"

namespace rlx::tools {

using DimValues = std::map<std::string, int64_t>;

/// Makes each input that was not given and has no default. Floats are uniform in [0, 1), so that
/// logarithms and roots exist. Integers and bools are 1, which serves as an index, a mask, a count
/// and a divisor. A dimension gets its value from `requested` or a given input, or else is 1.
void generateInputs(const Plan& plan, const DimValues& requested, uint64_t seed, Inputs& inputs);

/// Sets the generated integers to 0, the one index that every axis has. False if there are none.
bool zeroGeneratedIntegers(Inputs& inputs);

}  // namespace rlx::tools
