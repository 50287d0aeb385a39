// Times one candidate. On a GPU the calls are replayed from a graph and timed by the GPU's clock:
// ranks' launches can be further apart than a whole run is long.
#include "comm/tuner_sweep.h"

// A run is long enough to dwarf reading the clock, and short enough that most
// runs escape interruption.
#define CPU_RUN_PS UINT64_C(60000000)
#define GPU_RUN_PS UINT64_C(100000000)
#define MOST_CALLS_IN_RUN 128

#define STOPWATCH_ALIGNMENT 4096

static void answer_with_tracks(void *state, const ccl_tuning_query *query,
                               ccl_tuning_choice *choice) {
  const ccl_stopwatch *const watch = state;
  if (query->memory == watch->memory) choice->channels = (int)watch->tracks;
}

bool ccl_comm_is_twin(const ccl_comm *comm) {
  return comm->settings.comm.tuner == answer_with_tracks;
}

static ccl_status check_runtime(const ccl_stopwatch *watch, const ccl_twin *twin, int error) {
  return ccl_gpu_check(watch->gpu, ccl_comm_reporter(twin->comm), error, "time a collective");
}

static ccl_status finish_stream(const ccl_stopwatch *watch, const ccl_twin *twin) {
  CCL_TRY(check_runtime(watch, twin, watch->gpu->runtime.await_stream(watch->stream)));
  return ccl_comm_check(twin->comm);
}

// Zeros stay zeros however often they are summed.
static ccl_status allocate_timed_buffers(ccl_stopwatch *watch, const ccl_twin *twin) {
  ccl_reporter *const reporter = ccl_comm_reporter(twin->comm);
  watch->bytes = ccl_round_up(watch->bytes, STOPWATCH_ALIGNMENT);
  const size_t bytes = 2 * watch->bytes + STOPWATCH_ALIGNMENT + 2 * sizeof *watch->gpu_ns;
  if (watch->memory == CCL_MEMORY_HOST) {
    watch->allocation = ccl_allocate(reporter, 1, bytes);
    if (!watch->allocation) return CCL_OUT_OF_MEMORY;
  } else {
    watch->gpu = ccl_gpu_retain(twin->comm->spaces[CCL_MEMORY_GPU].gpu);
    watch->visit = ccl_gpu_begin(watch->gpu);
    CCL_TRY(check_runtime(watch, twin, watch->visit.error));
    CCL_TRY(check_runtime(
        watch, twin,
        watch->gpu->runtime.create_stream(&watch->stream, CCL_GPU_STREAM_NON_BLOCKING)));
    CCL_TRY(ccl_gpu_allocate(watch->gpu, reporter, bytes, NULL, false, &watch->allocation));
  }
  watch->buffers = CCL_AT(char, ccl_round_up(CCL_ADDRESS(watch->allocation), STOPWATCH_ALIGNMENT));
  watch->gpu_ns = CCL_AT(uint64_t, CCL_ADDRESS(watch->buffers) + 2 * watch->bytes);
  // Pages that were never written may all be one page.
  for (size_t i = 0; !watch->gpu && i < 2 * watch->bytes; i += STOPWATCH_ALIGNMENT)
    ((volatile char *)watch->buffers)[i] = 0;
  return CCL_SUCCESS;
}

static ccl_status make_twin(ccl_stopwatch *watch, size_t buffer_bytes, ccl_comm **twin) {
  ccl_comm *const comm = watch->comm;
  const ccl_comm_config config = {
      .size = sizeof config,
      .buffer_bytes = buffer_bytes,
      .memory = watch->memory,
      .device = watch->memory == CCL_MEMORY_GPU ? ccl_comm_choose_device(comm, -1) : 0,
      .schedule_paths = "",
      .tuner = answer_with_tracks,
      .tuner_state = watch,
      .tuning_file = "",
      .autotune = CCL_OFF};
  ccl_settings settings;
  CCL_TRY(ccl_comm_inherit_settings(comm, &config, comm->party.size, &settings));
  settings.comm.algorithm = CCL_ALGORITHM_AUTO;
  settings.comm.protocol = CCL_PROTOCOL_AUTO;
  ccl_bootstrap *bootstrap = NULL;
  CCL_TRY(ccl_bootstrap_split(&comm->party, 0, 0, &bootstrap));
  const ccl_status status = ccl_comm_make(bootstrap, &settings, twin);
  if (status != CCL_SUCCESS) ccl_report(ccl_comm_reporter(comm), "%s", bootstrap->reporter.message);
  ccl_bootstrap_destroy(bootstrap);
  return status;
}

ccl_status ccl_twin_open(ccl_stopwatch *watch, size_t buffer_bytes, ccl_twin *twin) {
  CCL_TRY(make_twin(watch, buffer_bytes, &twin->comm));
  twin->tuner = &twin->comm->spaces[watch->memory].tuner;
  if (!watch->buffers) CCL_TRY(allocate_timed_buffers(watch, twin));
  // No kernel may start to spin while a rank on the same GPU still allocates.
  CCL_TRY(ccl_barrier(twin->comm, NULL));
  if (!watch->gpu) return CCL_SUCCESS;
  CCL_TRY(ccl_barrier(twin->comm, watch->stream));
  CCL_TRY(finish_stream(watch, twin));
  return ccl_barrier(twin->comm, NULL);
}

ccl_status ccl_twin_offer_direct(const ccl_stopwatch *watch, ccl_twin *twin) {
  const ccl_traits *const traits = &twin->tuner->traits;
  if (traits->hosts > 1 || twin->comm->settings.comm.zero_copy == CCL_OFF) return CCL_SUCCESS;
  twin->direct_buffers = watch->buffers;
  if (traits->one_process) return CCL_SUCCESS;
  const ccl_window_config config = {.size = sizeof config,
                                    .bytes = 2 * watch->bytes,
                                    .memory = watch->memory,
                                    .device = watch->gpu ? watch->gpu->device.ordinal : 0,
                                    .base = watch->gpu ? watch->buffers : NULL};
  CCL_TRY(ccl_comm_create_window(twin->comm, &config, &twin->window));
  return ccl_window_get_address(twin->window, twin->comm->party.index, 0, config.bytes,
                                (void **)&twin->direct_buffers);
}

ccl_status ccl_twin_close(const ccl_stopwatch *watch, ccl_twin *twin, ccl_status status) {
  if (!twin->comm) return status;
  if (status == CCL_SUCCESS) status = ccl_barrier(twin->comm, NULL);
  char message[CCL_MESSAGE_BYTES] = "";
  ccl_comm_last_error(twin->comm, message, sizeof message);
  if (status != CCL_SUCCESS && *message)
    ccl_report(ccl_comm_reporter(watch->comm), "tuning failed (%.400s)", message);
  ccl_comm_fail(twin->comm, status);
  ccl_window_destroy(twin->window);
  ccl_comm_destroy(twin->comm);
  *twin = (ccl_twin){0};
  return status;
}

void ccl_stopwatch_close(ccl_stopwatch *watch) {
  if (!watch->gpu) {
    ccl_release(ccl_comm_reporter(watch->comm)->context, watch->allocation);
    return;
  }
  if (watch->stream) watch->gpu->runtime.destroy_stream(watch->stream);
  ccl_gpu_release(watch->gpu, watch->allocation);
  ccl_gpu_end(watch->gpu, &watch->visit);
  ccl_gpu_close(watch->gpu);
}

static ccl_status start_often(ccl_plan *plan, uint64_t calls) {
  while (calls-- > 0) CCL_TRY(ccl_plan_start(plan));
  return CCL_SUCCESS;
}

static ccl_status time_on_host(const ccl_twin *twin, ccl_plan *plan, uint64_t calls, uint64_t *ns) {
  CCL_TRY(ccl_barrier(twin->comm, NULL));
  CCL_TRY(start_often(plan, 1 + calls / 4));
  const uint64_t start_ns = ccl_host_now_ns();
  CCL_TRY(start_often(plan, calls));
  *ns = ccl_host_now_ns() - start_ns;
  return CCL_SUCCESS;
}

static ccl_status store_time(const ccl_stopwatch *watch, const ccl_twin *twin, uint64_t *gpu_ns) {
  return check_runtime(watch, twin,
                       ccl_launcher_store_time(&twin->comm->launcher, watch->stream, gpu_ns));
}

// The barrier takes up the wait for the last rank's launch.
static ccl_status queue_run(const ccl_stopwatch *watch, const ccl_twin *twin, ccl_plan *plan,
                            uint64_t calls) {
  CCL_TRY(ccl_barrier(twin->comm, watch->stream));
  CCL_TRY(start_often(plan, 1));
  CCL_TRY(store_time(watch, twin, &watch->gpu_ns[0]));
  CCL_TRY(start_often(plan, calls));
  return store_time(watch, twin, &watch->gpu_ns[1]);
}

static ccl_status capture_run(const ccl_stopwatch *watch, const ccl_twin *twin, ccl_plan *plan,
                              uint64_t calls, void **replay) {
  const ccl_gpu_runtime *const runtime = &watch->gpu->runtime;
  CCL_TRY(
      check_runtime(watch, twin, runtime->begin_capture(watch->stream, CCL_GPU_CAPTURE_RELAXED)));
  const ccl_status status = queue_run(watch, twin, plan, calls);
  void *graph = NULL;
  int error = runtime->end_capture(watch->stream, &graph);
  if (!error && status == CCL_SUCCESS) error = runtime->instantiate(replay, graph, 0);
  if (graph) runtime->destroy_graph(graph);
  CCL_TRY(status);
  return check_runtime(watch, twin, error);
}

static ccl_status time_replay(const ccl_stopwatch *watch, const ccl_twin *twin, void *replay,
                              uint64_t *ns) {
  const ccl_gpu_runtime *const runtime = &watch->gpu->runtime;
  // The first replay uploads the graph, and warms the caches.
  for (int turn = 0; turn < 2; turn++) {
    CCL_TRY(ccl_barrier(twin->comm, NULL));
    CCL_TRY(check_runtime(watch, twin, runtime->replay(replay, watch->stream)));
    CCL_TRY(finish_stream(watch, twin));
  }
  uint64_t times_ns[2] = {0};
  CCL_TRY(check_runtime(
      watch, twin, runtime->download(times_ns, watch->gpu_ns, sizeof times_ns, watch->stream)));
  CCL_TRY(finish_stream(watch, twin));
  *ns = times_ns[1] - times_ns[0];
  return CCL_SUCCESS;
}

static ccl_status time_on_gpu(const ccl_stopwatch *watch, const ccl_twin *twin, ccl_plan *plan,
                              uint64_t calls, uint64_t *ns) {
  void *replay = NULL;
  ccl_status status = capture_run(watch, twin, plan, calls, &replay);
  if (status == CCL_SUCCESS) status = time_replay(watch, twin, replay, ns);
  if (status == CCL_SUCCESS) status = ccl_barrier(twin->comm, NULL);
  if (replay) watch->gpu->runtime.destroy_replay(replay);
  return status;
}

// Where costs choose this, single-copy transfers get to race it, and naming a protocol would bar
// them. Timed without them, it would lose to schedules that are slower than what really runs.
static bool may_copy_singly(const ccl_twin *twin, ccl_choice choice, uint64_t bytes) {
  const ccl_traits *const traits = &twin->tuner->traits;
  if (traits->one_process || ccl_traits_on_gpu(traits) || !twin->comm->kernel_copies ||
      choice.algorithm != CCL_ALGORITHM_ONE_SHOT)
    return false;
  const ccl_need need = {bytes / ccl_parts_in_size(traits, choice.collective), CCL_REACH_KERNEL,
                         CCL_FLOAT32, CCL_SUM};
  const ccl_choice unnamed = ccl_tuner_choose(
      twin->tuner, (ccl_choice){.collective = choice.collective, .algorithm = choice.algorithm},
      need);
  return unnamed.through_kernel && unnamed.protocol == choice.protocol;
}

ccl_status ccl_stopwatch_time(ccl_stopwatch *watch, const ccl_twin *twin, ccl_choice choice,
                              uint64_t bytes, const ccl_trial *trial, uint64_t *ps) {
  char *const buffers =
      choice.protocol == CCL_PROTOCOL_DIRECT ? twin->direct_buffers : watch->buffers;
  const ccl_call call = {
      .size = sizeof call,
      .collective = choice.collective,
      .type = CCL_FLOAT32,
      .input = buffers,
      .output = buffers + watch->bytes,
      .count = bytes / ccl_parts_in_size(&twin->tuner->traits, choice.collective) / sizeof(float),
      .stream = watch->stream,
      .algorithm = choice.algorithm,
      .protocol = may_copy_singly(twin, choice, bytes) ? CCL_PROTOCOL_AUTO : choice.protocol};
  CCL_TRY(ccl_comm_health(watch->comm));
  if (atomic_load(&watch->comm->abandoned))
    return CCL_FAIL(ccl_comm_reporter(watch->comm), CCL_ABORTED, "was aborted while tuning");
  ccl_plan *plan = NULL;
  watch->tracks = choice.tracks;
  ccl_status status = ccl_plan_create(twin->comm, &call, &plan);
  watch->tracks = 0;
  const uint64_t run_ps = watch->gpu ? GPU_RUN_PS : CPU_RUN_PS;
  const uint64_t calls =
      trial->least_ps ? ccl_clamp(run_ps / trial->least_ps, 1, MOST_CALLS_IN_RUN) : 2;
  uint64_t ns = 0;
  if (status == CCL_SUCCESS)
    status = watch->gpu ? time_on_gpu(watch, twin, plan, calls, &ns)
                        : time_on_host(twin, plan, calls, &ns);
  ccl_plan_destroy(plan);
  *ps = ccl_max_u64(ns * 1000 / calls, 1);
  return status;
}

ccl_status ccl_twin_pool(const ccl_twin *twin, uint64_t *ps, uint32_t count) {
  return ccl_all_reduce(twin->comm, ps, ps, count, CCL_UINT64, CCL_MAX, NULL);
}
