/* Runs the plan of model.onnxtxt from inside the executable, which then needs no other file. */
#include <rlx/rlx.h>
#include <stdio.h>

/* The assembler copies in the file that PLAN_PATH names, aligned as the runtime needs it. The
 * system then maps it with the rest of the program, and nothing is copied at run time. */
__asm__(
    ".pushsection .rodata\n"
    ".balign 64\n"
    "kPlanBegin: .incbin \"" PLAN_PATH
    "\"\n"
    "kPlanEnd:\n"
    ".popsection");
extern const char kPlanBegin[] __attribute__((visibility("hidden")));
extern const char kPlanEnd[] __attribute__((visibility("hidden")));

int main(void) {
  const float x[] = {1, -2, 3, -4};
  const int64_t shape[] = {1, 4};
  const rlx_tensor input = {RLX_FLOAT32, 2, shape, x};

  rlx_plan* plan = NULL;
  rlx_session* session = NULL;
  rlx_tensor y;
  rlx_status status = rlx_plan_from_memory(kPlanBegin, (size_t)(kPlanEnd - kPlanBegin), &plan);
  if (status == RLX_OK) status = rlx_session_create(plan, NULL, &session);
  if (status == RLX_OK) status = rlx_session_set_input(session, 0, &input);
  if (status == RLX_OK) status = rlx_session_run(session);
  if (status == RLX_OK) status = rlx_session_output(session, 0, &y);

  if (status == RLX_OK) {
    for (int64_t i = 0; i < y.shape[1]; ++i) printf("%g\n", ((const float*)y.data)[i]);
  } else {
    fprintf(stderr, "%s\n", rlx_last_error());
  }
  rlx_session_destroy(session);
  rlx_plan_destroy(plan);
  return status == RLX_OK ? 0 : 1;
}
