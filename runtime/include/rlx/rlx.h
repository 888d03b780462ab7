/* The rlx runtime: loads a plan made by rlxc, and runs it.
 *
 * A plan is immutable and may be shared between threads. No function aborts, prints or throws: one
 * that can fail returns a status, and rlx_last_error() then says why.
 *
 * A session serves one call at a time. Meanwhile any thread may cancel it and use its streams, and
 * a callback of its run may also describe it, set its hooks and save its state. It must not be
 * destroyed. Any other call is refused with RLX_INVALID_ARGUMENT or, if it returns nothing, takes
 * effect afterwards.
 *
 * A program built against this header works with every later library of the same soname. Functions,
 * enumerators and fields are only added, never changed or removed. A struct that starts with
 * `struct_size` may gain fields at its end, and no other struct does. Zero it, then set that field
 * to its sizeof, which RLX_INIT does; a field left at zero has its default.
 */
#ifndef RLX_RLX_H_
#define RLX_RLX_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RLX_API __attribute__((visibility("default")))
#ifdef __cplusplus
#define RLX_INIT(type)                \
  [] {                                \
    type value = {};                  \
    value.struct_size = sizeof(type); \
    return value;                     \
  }()
#else
#define RLX_INIT(type) ((type){.struct_size = sizeof(type)})
#endif

typedef enum rlx_status {
  RLX_OK = 0,
  RLX_INVALID_ARGUMENT = 1, /* A bad call, or an input of the wrong type or shape. */
  RLX_IO_ERROR = 2,
  RLX_INVALID_PLAN = 3,
  RLX_OUT_OF_MEMORY = 4, /* Also a caller's arena or output buffer that is too small. */
  RLX_RUN_FAILED = 5,    /* The data was at fault, as with an index out of range. */
  RLX_CANCELLED = 6,
  RLX_TIMED_OUT = 7,
  RLX_UNAVAILABLE = 8, /* The plan needs a module or a device that isn't there. */
  RLX_END_OF_STREAM = 9
} rlx_status;

/* Numbered as in ONNX. An element narrower than a byte takes a whole byte, in its low bits. */
typedef enum rlx_dtype {
  RLX_FLOAT32 = 1,
  RLX_UINT8 = 2,
  RLX_INT8 = 3,
  RLX_UINT16 = 4,
  RLX_INT16 = 5,
  RLX_INT32 = 6,
  RLX_INT64 = 7,
  RLX_STRING = 8, /* An element is an rlx_string. */
  RLX_BOOL = 9,
  RLX_FLOAT16 = 10,
  RLX_FLOAT64 = 11,
  RLX_UINT32 = 12,
  RLX_UINT64 = 13,
  RLX_COMPLEX64 = 14, /* The real part, then the imaginary one. */
  RLX_COMPLEX128 = 15,
  RLX_BFLOAT16 = 16,
  RLX_FLOAT8_E4M3FN = 17,
  RLX_FLOAT8_E4M3FNUZ = 18,
  RLX_FLOAT8_E5M2 = 19,
  RLX_FLOAT8_E5M2FNUZ = 20,
  RLX_UINT4 = 21,
  RLX_INT4 = 22,
  RLX_FLOAT4_E2M1FN = 23,
  RLX_FLOAT8_E8M0FNU = 24,
  RLX_UINT2 = 25,
  RLX_INT2 = 26
} rlx_dtype;

/* UTF-8 that may hold null bytes, and need not end in one. A run copies the bytes of its inputs'
 * strings into memory of the session, apart from the arena. Those of an output lie there or in the
 * plan, and are valid until the session is next run or destroyed. */
typedef struct rlx_string {
  const char* data;
  size_t size;
} rlx_string;

typedef struct rlx_function rlx_function; /* In rlx/host.h. */
typedef struct rlx_plan rlx_plan;
typedef struct rlx_pool rlx_pool;
typedef struct rlx_session rlx_session;

/* Why this thread's last failed call failed. Valid until its next failed call. */
RLX_API const char* rlx_last_error(void);
RLX_API const char* rlx_version(void);
/* NumPy's name for the type, such as "float32". */
RLX_API const char* rlx_dtype_name(rlx_dtype dtype);
RLX_API size_t rlx_dtype_size(rlx_dtype dtype);

/* ---- Plans. Every string and array that they hand out lives as long as the plan. ---- */

/* Verifies the header and the schedule. A file of up to 8 MiB is read. A larger one is mapped and
 * kept open, and runs fail with RLX_IO_ERROR once its content has changed. To outlast its
 * truncation the library then handles SIGBUS, and passes every other one to the handler before. */
RLX_API rlx_status rlx_plan_load(const char* path, rlx_plan** plan);
/* Uses the bytes where they lie: they must be aligned to 64, and outlive the plan and its sessions.
 */
RLX_API rlx_status rlx_plan_from_memory(const void* bytes, size_t size, rlx_plan** plan);
/* Sessions keep what they need of a plan alive, so it may be destroyed before them. */
RLX_API void rlx_plan_destroy(rlx_plan* plan);
/* Compares the weights with their checksum, on every core. Otherwise the first session does. */
RLX_API rlx_status rlx_plan_verify_weights(const rlx_plan* plan);
/* The whole plan, as a file holds it. */
RLX_API rlx_status rlx_plan_bytes(const rlx_plan* plan, const void** bytes, size_t* size);

typedef struct rlx_plan_info {
  size_t struct_size;
  uint32_t format_version;
  const char* target; /* "cpu" or "cuda". */
  const char* compiler_version;
  uint64_t model_hash;
  size_t input_count;
  size_t output_count;
  size_t metadata_count;
  size_t thunk_count; /* Nested ones too. */
  size_t host_thunk_count;
  int64_t weight_bytes;
  int64_t arena_bytes; /* Of tensors, without scratch; -1 unless shapes are static or bounded. */
  int64_t peak_live_bytes;    /* The most bytes live at one thunk; -1 likewise. */
  size_t state_count;         /* Tensors that a session keeps from run to run. */
  size_t endpoint_count;      /* See rlx/host.h. */
  int64_t native_code_bytes;  /* For all instruction sets together. */
  int64_t native_arena_bytes; /* As arena_bytes, where the plan's machine code runs. */
  size_t cache_count;         /* Tensors of a language model's cache, which is state too. */
} rlx_plan_info;
RLX_API rlx_status rlx_plan_describe(const rlx_plan* plan, rlx_plan_info* info);

typedef struct rlx_dim {
  int64_t min; /* Equal to max for a fixed extent. */
  int64_t max; /* INT64_MAX where there is no bound. */
  /* Empty for a fixed extent. Inputs with the same name must agree. An output's may be a formula.
   */
  const char* name;
} rlx_dim;

typedef struct rlx_tensor_info {
  size_t struct_size;
  const char* name;
  rlx_dtype dtype;
  size_t rank;
  const rlx_dim* dims;
  int optional; /* An input with a default, which need not be set. */
} rlx_tensor_info;
RLX_API rlx_status rlx_plan_input(const rlx_plan* plan, size_t index, rlx_tensor_info* info);
RLX_API rlx_status rlx_plan_output(const rlx_plan* plan, size_t index, rlx_tensor_info* info);
/* For an unknown name, the error lists the known ones or says how the input became a constant. */
RLX_API rlx_status rlx_plan_find_input(const rlx_plan* plan, const char* name, size_t* index);
RLX_API rlx_status rlx_plan_find_output(const rlx_plan* plan, const char* name, size_t* index);
/* The ONNX model's metadata. A plan takes and gives only tensors, so an input or output NAME of
 * another kind has an entry too, "ai.rlx.input:NAME" or "ai.rlx.output:NAME", with one of these:
 *   "sequence": NAME.elements is a vector. NAME.table, of int64, has a row for each tensor: where
 * it starts in that vector, then its extents, then -1 for each axis that it lacks. "map": NAME.keys
 * and NAME.values are vectors of one length. "optional sequence", "optional": a sequence, or the
 * tensor NAME. An input may be left unset. An output has a bool NAME.present, and means nothing
 * unless that is true. */
RLX_API rlx_status rlx_plan_metadata(const rlx_plan* plan, size_t index, const char** key,
                                     const char** value);

/* Thunks are numbered in program order, a control thunk before those nested in it. */
typedef struct rlx_thunk_info {
  size_t struct_size;
  const char* kind;               /* Such as "MatMul". */
  const char* node;               /* The name of the ONNX node that it came from. */
  const char* op_type;            /* That node's operator. */
  size_t depth;                   /* How many control thunks enclose it. */
  const char* host_reason;        /* In a device plan, why it runs on the host; otherwise empty. */
  int has_native_code;            /* Which then does the work of the thunks nested in it too. */
  const char* interpreted_reason; /* Of a loop that has none, why; otherwise empty. */
} rlx_thunk_info;
RLX_API rlx_status rlx_plan_thunk(const rlx_plan* plan, size_t index, rlx_thunk_info* info);

/* ---- Thread pools, for sessions that should share their threads. ---- */

/* `threads` counts the calling one; 0 means the cores that affinity and cgroup limits allow. Idle
 * threads spin for `spin_microseconds` (negative: the default) and then sleep. */
RLX_API rlx_status rlx_pool_create(int threads, int spin_microseconds, rlx_pool** pool);
/* Sessions keep their pool alive. */
RLX_API void rlx_pool_destroy(rlx_pool* pool);

/* ---- Sessions. ---- */

/* Whether a plan's machine code may run. It can do all that a program can. Without it the plan is
 * only data, and gives the same answers within rounding. */
typedef enum rlx_native_policy {
  RLX_NATIVE_IF_EXECUTABLE = 0, /* Only from a file that this process could execute. */
  RLX_NATIVE_ALWAYS = 1,
  RLX_NATIVE_NEVER = 2
} rlx_native_policy;

typedef struct rlx_session_options {
  size_t struct_size;
  int threads;    /* As for rlx_pool_create. Ignored where `pool` is set. */
  rlx_pool* pool; /* While one session uses it, the others work on their own thread. */
  /* Of random draws. With 0, unless `has_seed` is set, the session takes one from the system, and
   * another in a forked child. */
  uint64_t seed;
  /* The caller's memory for tensors and scratch, aligned to 64. It never grows: a run that needs
   * more fails, naming the bytes needed. Null: the session reserves its own. */
  void* arena;
  size_t arena_size;

  /* The rest concerns CUDA plans, whose `arena` is device memory. The calling thread's current
   * device stays as it is. */
  int device;
  void* stream; /* A cudaStream_t that outlives the session. Null: the session makes its own. */
  /* An output for which no memory is set is left on the device, and not copied to the host. */
  int outputs_on_device;

  /* For custom calls: functions, and the paths of plug-ins that have more. See rlx/host.h. */
  const rlx_function* functions;
  size_t function_count;
  const char* const* plugins;
  size_t plugin_count;

  int has_seed; /* `seed` is meant, even if it is 0. */
  /* Otherwise a plan's first session compares the weights with their checksum, on its threads. */
  int skip_weight_verification;
  rlx_native_policy native_code;
} rlx_session_options;

/* `options` may be null. */
RLX_API rlx_status rlx_session_create(const rlx_plan* plan, const rlx_session_options* options,
                                      rlx_session** session);
RLX_API void rlx_session_destroy(rlx_session* session);

/* A dense row-major array, aligned to its element size. For a CUDA plan, inputs and outputs may
 * each be in the host's memory, which every run copies, or in the device's. */
typedef struct rlx_tensor {
  rlx_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const void* data;
} rlx_tensor;

/* The shape is copied; the data is read where it lies by every later run, and never written.
 * It may be an output of this session's last run: the next run then copies it first.
 * A null `tensor` unsets the input, so that an optional one has its default again. */
RLX_API rlx_status rlx_session_set_input(rlx_session* session, size_t index,
                                         const rlx_tensor* tensor);
/* Has later runs write the output here. It may overlap inputs, which only a run that succeeds then
 * overwrites, but no other output and not the arena. With null `data`, as at first, the output lies
 * in the arena. */
RLX_API rlx_status rlx_session_set_output(rlx_session* session, size_t index, void* data,
                                          size_t capacity_bytes);
/* Does ahead of time what a run with new input shapes would do first. Never required. */
RLX_API rlx_status rlx_session_prepare(rlx_session* session);
/* Allocates nothing at sizes that it has seen. The session stays usable after a failure. */
RLX_API rlx_status rlx_session_run(rlx_session* session);
/* The two halves of rlx_session_run. The first returns once the work is on the session's stream,
 * though it waits wherever the host needs a result; a CPU plan has then run. The second waits for
 * all that was enqueued, and reports its failure. Until then inputs must not change. */
RLX_API rlx_status rlx_session_enqueue(rlx_session* session);
RLX_API rlx_status rlx_session_wait(rlx_session* session);
/* An output of the last run, valid until the session is next prepared, run or destroyed. After
 * rlx_session_prepare it gives the shape with null data, unless that depends on the run. */
RLX_API rlx_status rlx_session_output(const rlx_session* session, size_t index, rlx_tensor* tensor);

/* State, which `rlxc --state` declares, starts as its input's initializer or as zeros, and changes
 * only when a run succeeds. That of `rlxc --generate` is the model's cache, which saves time and
 * is never needed. A run that fails leaves the part of it that its prompt began with. */
RLX_API void rlx_session_reset_state(rlx_session* session);
/* Sets `size`, and writes that many bytes unless `bytes` is null. */
RLX_API rlx_status rlx_session_save_state(const rlx_session* session, void* bytes, size_t capacity,
                                          size_t* size);
/* Refuses, and changes nothing, unless the bytes are whole and were saved for the same plan. */
RLX_API rlx_status rlx_session_restore_state(rlx_session* session, const void* bytes, size_t size);

/* Restarts the random streams. */
RLX_API void rlx_session_set_seed(rlx_session* session, uint64_t seed);
/* Each later run fails with RLX_TIMED_OUT once it has taken this long; 0 means no limit. */
RLX_API void rlx_session_set_timeout(rlx_session* session, double seconds);
/* From any thread: the run in progress, or else the next one, fails with RLX_CANCELLED. */
RLX_API void rlx_session_cancel(rlx_session* session);

typedef enum rlx_native_state {
  RLX_NATIVE_ABSENT = 0, /* The plan has no machine code. */
  RLX_NATIVE_IN_USE = 1,
  RLX_NATIVE_UNTRUSTED = 2, /* The policy forbids it. */
  RLX_NATIVE_UNSUITED = 3,  /* It is for other instruction sets. */
  RLX_NATIVE_REFUSED = 4    /* The system gives no executable memory. */
} rlx_native_state;

typedef struct rlx_session_stats {
  size_t struct_size;
  int64_t arena_bytes;   /* The most that tensors have needed so far. */
  int64_t scratch_bytes; /* What kernels have needed above that; a caller's arena needs the sum. */
  int64_t arena_growths; /* How often the session has taken more memory from the system. */
  int threads;
  const char* instruction_set;
  rlx_native_state native_code;
  int has_run_native_code;
  int64_t cache_bytes; /* The room that the last run asked for in a language model's cache. */
} rlx_session_stats;
RLX_API rlx_status rlx_session_describe(const rlx_session* session, rlx_session_stats* stats);

/* One execution of one thunk. A control thunk's time includes the thunks nested in it. */
typedef struct rlx_thunk_event {
  size_t thunk; /* For rlx_plan_thunk. */
  int64_t start_ns;
  int64_t duration_ns;
  int64_t flops; /* 0 where they aren't counted. */
  int64_t bytes; /* Of its operands. */
} rlx_thunk_event;
typedef void (*rlx_profiler)(void* user, const rlx_thunk_event* event);
/* Has later runs call `profiler` after each thunk, which slows them. Null turns it off. */
RLX_API void rlx_session_set_profiler(rlx_session* session, rlx_profiler profiler, void* user);
/* Why the last run of a device's thunk took a plain kernel, many times slower than a library's.
 * Empty if it didn't. The text lives as long as the session. */
RLX_API const char* rlx_session_slow_path(const rlx_session* session, size_t thunk);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* RLX_RLX_H_ */
