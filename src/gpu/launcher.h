// One rank's loaded kernels, and the order of its launches.
#ifndef CCL_GPU_LAUNCHER_H
#define CCL_GPU_LAUNCHER_H

#include "base/ledger.h"
#include "gpu/gpu.h"
#include "gpu/kernels.h"

// GPU memory for groups that outgrow a kernel's argument. Graphs may use every one ever made.
typedef struct ccl_spill {
  struct ccl_spill *smaller;
  void *memory;
  size_t words;
} ccl_spill;

// Spills come in multiples of this, and a launcher starts with one.
#define CCL_FIRST_SPILL_BYTES (8 * 128ULL * CCL_BATCH_WORDS)

typedef struct ccl_launcher {
  ccl_gpu *gpu;
  void *modules[CCL_VARIANT_COUNT];
  void *kernels[CCL_VARIANT_COUNT][CCL_ROUTE_COUNT]; // NULL where the group kernel serves.
  void *group, *spiller, *gate, *escort_ender, *clock_reader, *time_storer;
  uint32_t resident_blocks; // How many blocks of any kernel the GPU holds at once.
  void *last_stream;        // Of the last eager launch. Only compared: it may be gone.
  pthread_t last_thread;
  uint64_t eager_blocks; // Launched so far.
  void *joining_event;
  bool has_captured;
  void *captured_event; // Follows the last captured launch, which was in this capture and stream.
  unsigned long long last_capture;
  void *last_captured_stream;
  ccl_spill *spill;
  ccl_ledger *ledger; // Pays for spills, unless it is NULL.
} ccl_launcher;

// A launch, and how it is to be launched. It has a block for each track.
typedef struct ccl_work {
  ccl_launch launch;
  const ccl_transfer *transfers; // For CCL_ROUTE_transfers.
  void *kernel;                  // From ccl_launcher_kernel.
  uint32_t threads;
  // On a CPU:
  bool borrows;        // It touches buffers that other threads lend.
  bool through_kernel; // It first tries to read peers' buffers through the system's kernel.
} ccl_work;

// For a graph or a doorbell, whose runs have no number.
static inline void ccl_work_make_replayable(ccl_work *work) {
  work->launch.watch.signature.sequence = 0;
  work->launch.span.label[1] |= CCL_REPLAYED;
}

static inline void *ccl_native_stream(ccl_stream stream) {
  return stream == CCL_STREAM_DEFAULT ? NULL : stream;
}

// Loads every kernel now, since a load while a peer's kernel spins can deadlock.
ccl_status ccl_launcher_open(ccl_launcher *launcher, ccl_gpu *gpu, ccl_reporter *reporter);
void ccl_launcher_close(ccl_launcher *launcher);

// The kernel of a launch's own, or NULL.
void *ccl_launcher_kernel(const ccl_launcher *launcher, const ccl_launch *launch);

// Runs the works in order, in one kernel, in `streams[0]`. The other streams wait for it, and it
// for them. Several works, or transfers, need ccl_batch_reserve first.
ccl_status ccl_launcher_launch(ccl_launcher *launcher, ccl_reporter *reporter, ccl_work *works,
                               size_t count, const ccl_stream *streams, size_t stream_count);

// Runs an empty kernel in the stream, and waits for it. Ranks that share a GPU need this after
// set-up: CUDA may hold a stream's next kernel behind those that other streams have queued.
ccl_status ccl_launcher_settle(ccl_launcher *launcher, ccl_reporter *reporter, void *stream,
                               const ccl_watch *watch);

// Has the GPU write one stamp, and waits for that.
ccl_status ccl_launcher_stamp(ccl_launcher *launcher, ccl_reporter *reporter, ccl_span_view view);

// Queues a kernel that stores the GPU's time. The thread must be visiting the GPU. Returns the
// runtime's code.
int ccl_launcher_store_time(const ccl_launcher *launcher, void *stream, uint64_t *ns);

// Waits for this rank's kernels alone. False if that cannot be done, as when graphs may be running.
bool ccl_launcher_drain(const ccl_launcher *launcher, const ccl_watch *watch);

// batch.c: makes room for these works' group, so that launching it allocates nothing.
ccl_status ccl_batch_reserve(ccl_launcher *launcher, ccl_reporter *reporter, const ccl_work *works,
                             size_t count);
ccl_status ccl_batch_grow(ccl_launcher *launcher, ccl_reporter *reporter, size_t words);
// Launches the group kernel on `grid`, whose function it sets.
int ccl_batch_launch(const ccl_launcher *launcher, ccl_gpu_grid grid, const ccl_work *works,
                     size_t count, bool eager);

#endif
