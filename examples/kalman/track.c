/* Reads positions "x y" from standard input, and prints the states that kalman.plan estimates. */
#include <rlx/rlx.h>
#include <stdio.h>

enum { kMostSteps = 100000 };

int main(void) {
  static float seen[kMostSteps][2];
  int64_t steps = 0;
  for (float x, y; scanf("%f %f", &x, &y) == 2; ++steps) {
    if (steps == kMostSteps) {
      fprintf(stderr, "there are over %d positions\n", kMostSteps);
      return 1;
    }
    seen[steps][0] = x;
    seen[steps][1] = y;
  }
  const int64_t shape[] = {steps, 2};
  const float noise = 0.25F;
  const rlx_tensor inputs[] = {{RLX_FLOAT32, 2, shape, seen}, {RLX_FLOAT32, 0, NULL, &noise}};

  rlx_plan* plan = NULL;
  rlx_session* session = NULL;
  rlx_tensor states;
  rlx_status status = rlx_plan_load("kalman.plan", &plan);
  if (status == RLX_OK) status = rlx_session_create(plan, NULL, &session);
  if (status == RLX_OK) status = rlx_session_set_input(session, 0, &inputs[0]);
  if (status == RLX_OK) status = rlx_session_set_input(session, 1, &inputs[1]);
  if (status == RLX_OK) status = rlx_session_run(session);
  if (status == RLX_OK) status = rlx_session_output(session, 0, &states);
  if (status != RLX_OK) fprintf(stderr, "%s\n", rlx_last_error());
  for (int64_t step = 0; status == RLX_OK && step < steps; ++step) {
    const float* state = (const float*)states.data + 4 * step;
    printf("%g %g %g %g\n", state[0], state[1], state[2], state[3]);
  }
  rlx_session_destroy(session);
  rlx_plan_destroy(plan);
  return status != RLX_OK;
}
