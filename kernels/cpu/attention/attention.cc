#include "kernels/cpu/attention/attention.h"

#include "kernels/cpu/attention/few_queries.h"
#include "kernels/cpu/attention/many_queries.h"

namespace rlx::cpu {
namespace {

bool givesNothing(const AttentionShape& shape) {
  return shape.batch == 0 || shape.heads == 0 || shape.queries == 0 || shape.valueDepth == 0;
}

/// This way also serves where there are no keys, and gives the zeros of an empty sum. Unlike the
/// other, it never needs more scratch for fewer keys.
bool hasFewQueries(const AttentionProblem& problem) {
  constexpr int64_t kFew = 4;
  return problem.shape.queries <= kFew || problem.shape.keys == 0 || problem.mayLoseKeys ||
         problem.keyRows.arePresent;
}

}  // namespace

int64_t attentionScratchBytes(const AttentionProblem& problem, Isa isa, int workers) {
  if (givesNothing(problem.shape)) return 0;
  return hasFewQueries(problem) ? attention::FewQueries(problem, isa).scratchBytes(workers)
                                : attention::ManyQueries(problem, isa, workers).scratchBytes();
}

void attend(const Context& context, const AttentionProblem& problem) {
  const AttentionShape& shape = problem.shape;
  if (givesNothing(shape)) return;
  // So few scores take less time than sharing them out.
  constexpr int64_t kFewScores = 512;
  Context chosen = context;
  if (shape.keys < kFewScores / (shape.batch * shape.heads * shape.queries)) {
    chosen.workers = nullptr;
  }
  if (hasFewQueries(problem)) {
    attention::FewQueries(problem, context.isa).run(chosen);
  } else {
    attention::ManyQueries(problem, context.isa, context.workerCount()).run(chosen);
  }
}

}  // namespace rlx::cpu
