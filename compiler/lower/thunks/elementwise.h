#pragma once

#include "compiler/plan/plan_builder.h"
#include "kernels/program.h"

namespace rlx::compiler {

flatbuffers::Offset<fb::Program> programTable(PlanBuilder& plan, const Program& program);

}  // namespace rlx::compiler
