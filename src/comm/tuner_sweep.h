// Measures what the tuner chooses between. All ranks run the same sweep, and hold the same figures.
#ifndef CCL_COMM_TUNER_SWEEP_H
#define CCL_COMM_TUNER_SWEEP_H

#include "comm/comm.h"
#include "tuning/fit.h"

// Times calls on *twins*: comms of the same ranks, whose connections go when they do.
typedef struct ccl_stopwatch {
  ccl_comm *comm;
  ccl_memory memory;
  uint64_t bytes; // Of the input, and of the output that follows it.
  ccl_gpu *gpu;
  ccl_gpu_visit visit;
  void *stream;
  void *allocation;
  char *buffers;
  uint64_t *gpu_ns; // In GPU memory: when the last run began and ended.
  uint32_t tracks;  // What the twins' callback answers.
} ccl_stopwatch;

typedef struct ccl_twin {
  ccl_comm *comm;
  const ccl_tuner *tuner;
  ccl_window *window;
  char *direct_buffers; // NULL where the ranks cannot reach each other's.
} ccl_twin;

// tuner_stopwatch.c. Both start zeroed but for a stopwatch's first three fields, and are closed
// even after a failure. A `buffer_bytes` of 0 is the comm's own setting.
ccl_status ccl_twin_open(ccl_stopwatch *watch, size_t buffer_bytes, ccl_twin *twin);
ccl_status ccl_twin_offer_direct(const ccl_stopwatch *watch, ccl_twin *twin);
// Returns `status`. A failure ends the peers' waits, and its message becomes the comm's.
ccl_status ccl_twin_close(const ccl_stopwatch *watch, ccl_twin *twin, ccl_status status);
void ccl_stopwatch_close(ccl_stopwatch *watch);
bool ccl_comm_is_twin(const ccl_comm *comm);

// One candidate at one size.
typedef struct ccl_trial {
  uint64_t least_ps; // So far, or a guess.
  uint32_t count;
  uint64_t ps[CCL_MAX_TUNING_ROUNDS];
} ccl_trial;

// This rank's time for one call, as the mean of a run that `trial` says how long to make.
ccl_status ccl_stopwatch_time(ccl_stopwatch *watch, const ccl_twin *twin, ccl_choice choice,
                              uint64_t bytes, const ccl_trial *trial, uint64_t *ps);
// Makes each time that of the slowest rank.
ccl_status ccl_twin_pool(const ccl_twin *twin, uint64_t *ps, uint32_t count);

static inline void ccl_trial_add(ccl_trial *trial, uint64_t ps) {
  if (!trial->count || ps < trial->least_ps) trial->least_ps = ps;
  trial->ps[trial->count++] = ps;
}

// Noise only ever adds time, but the least of all is often luck.
static inline uint64_t ccl_trial_ps(ccl_trial *trial) {
  return ccl_quartile(trial->ps, trial->count, 1);
}

// A sweep, with its config's defaults filled in.
typedef struct ccl_sweep {
  ccl_tuning_config config;
  bool quick; // Only candidates that the model thinks likely, and no other channels or buffers.
  ccl_stopwatch watch;
  ccl_twin twin;
  uint32_t stages, stages_done;
  ccl_tuning_table table; // What it has found: one section.
} ccl_sweep;

static inline void ccl_sweep_advance(const ccl_sweep *sweep, double share_of_stage) {
  if (sweep->config.progress)
    sweep->config.progress(sweep->config.state,
                           (sweep->stages_done + share_of_stage) / sweep->stages);
}

// The nearest size that a float32 call can have.
static inline uint64_t ccl_sweep_size(const ccl_traits *traits, ccl_collective collective,
                                      uint64_t bytes) {
  const uint64_t parts = ccl_parts_in_size(traits, collective);
  const uint64_t unit = parts * (bytes / parts >= CCL_KIB ? CCL_PACK_BYTES : sizeof(float));
  return collective == CCL_BARRIER ? 0 : ccl_max_u64(bytes / unit * unit, unit);
}

// tuner_race.c: times the candidates, and adds their costs to the table. Each collective is a
// stage.
ccl_status ccl_sweep_race(ccl_sweep *sweep);

// tuner_sweep.c. The caller gives `config` and `quick`, and releases `table`. A failure is the
// comm's first error.
ccl_status ccl_sweep_run(ccl_comm *comm, ccl_sweep *sweep);

#endif
