/* Runs a plan on the numbers of the command line, as one float32 row, and prints its output. */
#include <rlx/rlx.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostNumbers = 64 };

int main(int argc, char** argv) {
  if (argc < 3 || argc > 2 + kMostNumbers) {
    fprintf(stderr, "usage: run_plan PLAN NUMBER...\n");
    return 2;
  }
  float x[kMostNumbers];
  for (int i = 2; i < argc; ++i) x[i - 2] = strtof(argv[i], NULL);
  const int64_t shape[] = {1, argc - 2};
  const rlx_tensor input = {RLX_FLOAT32, 2, shape, x};

  rlx_plan* plan = NULL;
  rlx_session* session = NULL;
  rlx_tensor y;
  rlx_status status = rlx_plan_load(argv[1], &plan);
  if (status == RLX_OK) status = rlx_session_create(plan, NULL, &session);
  if (status == RLX_OK) status = rlx_session_set_input(session, 0, &input);
  if (status == RLX_OK) status = rlx_session_run(session);
  if (status == RLX_OK) status = rlx_session_output(session, 0, &y);

  const int isRow = status == RLX_OK && y.dtype == RLX_FLOAT32 && y.rank == 2 && y.shape[0] == 1;
  if (isRow) {
    for (int64_t i = 0; i < y.shape[1]; ++i) printf("%g\n", ((const float*)y.data)[i]);
  } else {
    fprintf(stderr, "%s\n", status == RLX_OK ? "the output is no float32 row" : rlx_last_error());
  }
  rlx_session_destroy(session);
  rlx_plan_destroy(plan);
  return isRow ? 0 : 1;
}
