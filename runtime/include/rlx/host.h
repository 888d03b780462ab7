/* What a running plan exchanges with the application: custom calls, hooks and streams. The model
 * declares each by name, with an operator of the domain ai.rlx. */
#ifndef RLX_HOST_H_
#define RLX_HOST_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "rlx/rlx.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rlx_endpoint_kind {
  RLX_CUSTOM_CALL = 0,
  RLX_HOOK = 1,
  RLX_INFEED = 2,
  RLX_OUTFEED = 3
} rlx_endpoint_kind;

typedef struct rlx_endpoint_info {
  size_t struct_size;
  const char* name;
  rlx_endpoint_kind kind;
} rlx_endpoint_info;
/* rlx_plan_info counts them. */
RLX_API rlx_status rlx_plan_endpoint(const rlx_plan* plan, size_t index, rlx_endpoint_info* info);

/* ---- Custom calls. A session is given its functions in rlx_session_options. ---- */

/* A dense array for a function to fill. */
typedef struct rlx_result {
  rlx_dtype dtype;
  size_t rank;
  const int64_t* shape;
  void* data;
} rlx_result;

/* Valid during the call. No result overlaps an input. */
typedef struct rlx_call {
  size_t struct_size;
  const char* config; /* The node's attribute, null-terminated. */
  size_t config_size;
  const rlx_tensor* inputs;
  size_t input_count;
  const rlx_result* results;
  size_t result_count;
  /* Null where the arrays are in the host's memory. Otherwise they are in the device's, and the
   * function enqueues its work on this cudaStream_t, behind the work that makes its inputs. The
   * shapes are always in the host's memory. */
  void* stream;
} rlx_call;

struct rlx_function {
  const char* name;
  /* Returns null, or a message that fails the run. It is called on the thread of the run. */
  const char* (*call)(void* user, const rlx_call* call);
  void* user;
  /* Not 0: it takes the device's memory and a stream, and is never given anything else. 0: it takes
   * the host's memory, and in a CUDA plan its arrays are copied there and back. A name may have a
   * function of each sort; a call then takes the one for the memory that its arrays are in. */
  int on_device;
};

/* A plug-in is a shared library that defines this. What it returns must stay valid. */
RLX_API const rlx_function* rlx_plugin_functions(size_t* count);

/* ---- Hooks. ---- */

/* The tensor is in the host's memory, and valid during the call. A result other than 0 asks the
 * model to stop: it makes the Hook's second output false. */
typedef int (*rlx_hook)(void* user, const char* name, const rlx_tensor* tensor);
/* A null `name` stands for every hook of the plan. A null `hook`, as at first, turns it off; in a
 * CUDA plan it then costs no copy and no wait. */
RLX_API rlx_status rlx_session_set_hook(rlx_session* session, const char* name, rlx_hook hook,
                                        void* user);

/* ---- Streams. Each is a queue of a few chunks, whose length the model sets. These functions may
 * be called from any thread, during a run too. Where they wait, they give RLX_TIMED_OUT after
 * `timeout_seconds`; a negative one means no limit. ---- */

/* Copies a chunk into an Infeed's queue, and waits while that is full. Gives RLX_END_OF_STREAM if
 * the run ends meanwhile, and RLX_CANCELLED from the failure of a run until the next one starts. */
RLX_API rlx_status rlx_session_push(rlx_session* session, const char* name, const rlx_tensor* chunk,
                                    double timeout_seconds);
/* Ends the stream after the chunks pushed so far. It opens again when the run has ended. */
RLX_API rlx_status rlx_session_close(rlx_session* session, const char* name);
/* Takes the oldest chunk of an Outfeed, and waits while there is none. The chunk is valid until the
 * next pop of that stream. After a run's last chunk it gives, once, RLX_END_OF_STREAM, or
 * RLX_CANCELLED if the run failed. */
RLX_API rlx_status rlx_session_pop(rlx_session* session, const char* name, rlx_tensor* chunk,
                                   double timeout_seconds);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* RLX_HOST_H_ */
