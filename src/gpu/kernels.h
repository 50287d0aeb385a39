// The library's kernels, as both their source and their launcher see them.
#ifndef CCL_GPU_KERNELS_H
#define CCL_GPU_KERNELS_H

#include <ccl/device/all_reduce.h>
#include <ccl/device/direct.h>
#include <ccl/device/doorbell.h>
#include <ccl/device/interpreter.h>
#include <ccl/device/span.h>
#include <ccl/device/transfers.h>

#define CCL_KERNEL_THREADS 512

// Name, engine, protocol. Those that fold have a kernel for each variant but the generic one, and
// those that copy have one for all types. The group kernel has every route.
#define CCL_STAGED_ROUTES(X, name, engine, variant)    \
  X(name##_ll, engine, CCL_PROTOCOL_LL, variant)       \
  X(name##_ll128, engine, CCL_PROTOCOL_LL128, variant) \
  X(name##_simple, engine, CCL_PROTOCOL_SIMPLE, variant)
#define CCL_FOLD_ROUTES(X, variant)                       \
  CCL_STAGED_ROUTES(X, one_shot, ONE_SHOT, variant)       \
  CCL_STAGED_ROUTES(X, two_shot, TWO_SHOT, variant)       \
  CCL_STAGED_ROUTES(X, fold_parts, FOLD_PARTS, variant)   \
  CCL_STAGED_ROUTES(X, interpreter, INTERPRETER, variant) \
  X(fold_direct, FOLD_DIRECT, CCL_PROTOCOL_DIRECT, variant)
#define CCL_COPY_ROUTES(X, variant)                     \
  CCL_STAGED_ROUTES(X, copy_parts, COPY_PARTS, variant) \
  X(copy_direct, COPY_DIRECT, CCL_PROTOCOL_DIRECT, variant)
#define CCL_ROUTES(X, variant) CCL_FOLD_ROUTES(X, variant) CCL_COPY_ROUTES(X, variant)

#define CCL_ROUTE_ENUM(name, engine, protocol, variant) CCL_ROUTE_##name,
typedef enum ccl_route {
  CCL_ROUTES(CCL_ROUTE_ENUM, generic) CCL_ROUTE_transfers,
  CCL_ROUTE_COUNT
} ccl_route;
#undef CCL_ROUTE_ENUM

// One call of one rank, or a list of transfers, for a kernel or for a CPU thread.
typedef struct ccl_launch {
  ccl_watch watch;
  ccl_job job;
  ccl_type type;
  ccl_op op;
  ccl_route route;
  bool two_shot; // For Direct, whose kernels serve both algorithms.

  union {
    ccl_mesh mesh;
    ccl_program program;
    ccl_transfer_counts transfers;
  };
  ccl_span_view span;
} ccl_launch;

// One stay of the persistent kernel. A ring names a ccl_launch, which its transfers follow.
typedef struct ccl_term {
  uint64_t number; // From 1.
  uint64_t host_desk, kernel_desk;
  uint64_t board, own_row;
  uint64_t idle_ns, timeout_ns;
} ccl_term;

// The group kernel's argument, within the 4 KiB that every runtime takes. For each launch, `words`
// holds a mask of the words in which it differs from the last, those words, and its transfers.
#define CCL_LAUNCH_WORDS (sizeof(ccl_launch) / 8)
#define CCL_BATCH_WORDS 500
typedef struct ccl_batch {
  uint64_t spilled; // Where the words are, if they did not fit here.
  uint32_t launches;
  bool eager;
  ccl_term term; // If it has a number, the kernel answers doorbells instead.
  uint64_t words[CCL_BATCH_WORDS];
} ccl_batch;

// Holds a stream back until `tally.eager_blocks` reaches `eager_blocks`.
typedef struct ccl_gate {
  ccl_watch watch;
  uint64_t eager_blocks;
} ccl_gate;

typedef union ccl_workspace {
  ccl_mesh_workspace mesh;
  ccl_interpreter_workspace interpreter;
  ccl_piece piece;
} ccl_workspace;

CCL_INLINE ccl_fold ccl_launch_fold(const ccl_launch *launch) {
  const ccl_fold fold = {
      launch->type, launch->op, false, launch->op == CCL_AVERAGE ? launch->watch.ranks : 0, 0,
      NULL,         NULL};
  return fold;
}

CCL_INLINE ccl_rounds ccl_launch_rounds(const ccl_launch *launch, ccl_protocol protocol,
                                        uint32_t track) {
  return ccl_rounds_of(ccl_team_block(), &launch->watch, &launch->mesh, protocol, track);
}

// One track of a launch. They are macros so that a kernel inlines only its own engine.
#define CCL_RUN_INTERPRETER(launch, fold, protocol, track, workspace)                         \
  ccl_interpret(ccl_team_block(), &(launch)->watch, &(launch)->program, &(launch)->job, fold, \
                protocol, track, &(workspace)->interpreter)
#define CCL_RUN_ON_MESH(algorithm, launch, fold, protocol, track, ...) \
  algorithm(ccl_launch_rounds(launch, protocol, track), &(launch)->job, fold, __VA_ARGS__)
#define CCL_RUN_ONE_SHOT(launch, fold, protocol, track, workspace) \
  CCL_RUN_ON_MESH(ccl_all_reduce_one_shot, launch, fold, protocol, track, &(workspace)->mesh)
#define CCL_RUN_TWO_SHOT(launch, fold, protocol, track, workspace) \
  CCL_RUN_ON_MESH(ccl_all_reduce_two_shot, launch, fold, protocol, track, &(workspace)->mesh)
#define CCL_RUN_FOLD_PARTS(launch, fold, protocol, track, workspace) \
  CCL_RUN_ON_MESH(ccl_fold_parts, launch, fold, protocol, track, &(workspace)->mesh)
#define CCL_RUN_COPY_PARTS(launch, fold, protocol, track, workspace) \
  CCL_RUN_ON_MESH(ccl_copy_parts, launch, fold, protocol, track, &(workspace)->mesh)
#define CCL_RUN_FOLD_DIRECT(launch, fold, protocol, track, workspace)                 \
  CCL_RUN_ON_MESH(ccl_fold_direct, launch, fold, protocol, track, &(workspace)->mesh, \
                  (launch)->two_shot)
#define CCL_RUN_COPY_DIRECT(launch, fold, protocol, track, workspace)                 \
  CCL_RUN_ON_MESH(ccl_copy_direct, launch, fold, protocol, track, &(workspace)->mesh, \
                  (launch)->two_shot)

#endif
