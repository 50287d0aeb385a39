#include "gpu/launcher.h"

static int find_kernel(ccl_launcher *launcher, ccl_variant variant, const char *name,
                       void **kernel) {
  const ccl_gpu_runtime *const runtime = &launcher->gpu->runtime;
  int blocks = 0;
  int error = runtime->find_function(kernel, launcher->modules[variant], name);
  if (!error) error = runtime->occupancy(&blocks, *kernel, CCL_KERNEL_THREADS, 0);
  if ((uint32_t)blocks < launcher->resident_blocks) launcher->resident_blocks = (uint32_t)blocks;
  return error;
}

static int load_kernels(ccl_launcher *launcher) {
#define ROW(name, engine, protocol, variant) \
  {CCL_VARIANT_##variant, CCL_ROUTE_##name, "ccl_" #name "_" #variant},
  static const struct {
    ccl_variant variant;
    ccl_route route;
    char name[40];
  } rows[] = {CCL_COPY_ROUTES(ROW, generic) CCL_FOLD_ROUTES(ROW, float32)
                  CCL_FOLD_ROUTES(ROW, bfloat16) CCL_FOLD_ROUTES(ROW, float16)};
#undef ROW
  const ccl_gpu_runtime *const runtime = &launcher->gpu->runtime;
  int processors = 0;
  int error = runtime->device_attribute(&processors, runtime->processor_count_attribute,
                                        launcher->gpu->device.ordinal);
  for (size_t i = 0; !error && i < CCL_VARIANT_COUNT; i++)
    error = runtime->load_module(&launcher->modules[i], runtime->images[i]);
  launcher->resident_blocks = UINT32_MAX;
  const struct {
    const char *name;
    void **kernel;
  } others[] = {
      {"ccl_run_group", &launcher->group},         {"ccl_spill_group", &launcher->spiller},
      {"ccl_hold_stream", &launcher->gate},        {"ccl_end_escort", &launcher->escort_ender},
      {"ccl_read_clock", &launcher->clock_reader}, {"ccl_store_time", &launcher->time_storer}};
  for (size_t i = 0; !error && i < CCL_LENGTH(others); i++)
    error = find_kernel(launcher, CCL_VARIANT_generic, others[i].name, others[i].kernel);
  for (size_t i = 0; !error && i < CCL_LENGTH(rows); i++)
    error = find_kernel(launcher, rows[i].variant, rows[i].name,
                        &launcher->kernels[rows[i].variant][rows[i].route]);
  launcher->resident_blocks *= (uint32_t)processors;
  return error;
}

// Runs one thread of a kernel, and waits for it. A stream that is being captured is left alone.
static ccl_status run_alone(const ccl_launcher *launcher, ccl_reporter *reporter, void *kernel,
                            void *stream, void *argument, size_t argument_bytes) {
  const ccl_gpu *const gpu = launcher->gpu;
  const ccl_gpu_grid grid = {kernel, 1, 1, stream, argument_bytes};
  int capturing = 0;
  ccl_gpu_visit visit = ccl_gpu_begin(gpu);
  if (!visit.error) visit.error = gpu->runtime.is_capturing(stream, &capturing);
  if (!visit.error && !capturing)
    visit.error = gpu->runtime.launch(&gpu->runtime, &gpu->device, &grid, argument);
  if (!visit.error && !capturing) visit.error = gpu->runtime.await_stream(stream);
  ccl_gpu_end(gpu, &visit);
  return ccl_gpu_check(gpu, reporter, visit.error, "run a kernel");
}

ccl_status ccl_launcher_open(ccl_launcher *launcher, ccl_gpu *gpu, ccl_reporter *reporter) {
  launcher->gpu = gpu;
  ccl_gpu_visit visit = ccl_gpu_begin(gpu);
  if (!visit.error) visit.error = load_kernels(launcher);
  if (!visit.error)
    visit.error = gpu->runtime.create_event(&launcher->joining_event, CCL_GPU_EVENT_UNTIMED);
  if (!visit.error)
    visit.error = gpu->runtime.create_event(&launcher->captured_event, CCL_GPU_EVENT_UNTIMED);
  ccl_gpu_end(gpu, &visit);
  CCL_TRY(ccl_gpu_check(gpu, reporter, visit.error,
                        "load ccl's kernels (were they built for this GPU? see GPU_ARCHS)"));
  // Enough for hundreds of calls, so that a group seldom allocates beside a peer's kernel.
  CCL_TRY(ccl_batch_grow(launcher, reporter, CCL_BATCH_WORDS));
  // The first launch of a kernel with a deep stack may make the driver wait for the whole GPU, and
  // so for a peer's kernel that waits for this one. An empty group gets that over with.
  return run_alone(launcher, reporter, launcher->group, gpu->stream, &(ccl_batch){0},
                   sizeof(ccl_batch));
}

void ccl_launcher_close(ccl_launcher *launcher) {
  const ccl_gpu *const gpu = launcher->gpu;
  if (!gpu) return;
  while (launcher->spill) {
    ccl_spill *const spill = launcher->spill;
    launcher->spill = spill->smaller;
    ccl_gpu_release(gpu, spill->memory);
    ccl_release(gpu->context, spill);
  }
  ccl_gpu_visit visit = ccl_gpu_begin(gpu);
  if (launcher->joining_event) gpu->runtime.destroy_event(launcher->joining_event);
  if (launcher->captured_event) gpu->runtime.destroy_event(launcher->captured_event);
  for (size_t i = 0; i < CCL_VARIANT_COUNT && launcher->modules[i]; i++)
    gpu->runtime.unload_module(launcher->modules[i]);
  ccl_gpu_end(gpu, &visit);
}

static ccl_variant variant_of(const ccl_launch *launch) {
  if (launch->route >= CCL_ROUTE_copy_parts_ll) return CCL_VARIANT_generic;
  // A schedule that only copies runs as well under any type.
  if (!ccl_reduces(launch->job.collective)) return CCL_VARIANT_float32;
  if (launch->op != CCL_SUM && launch->op != CCL_AVERAGE) return CCL_VARIANT_generic;
  switch (launch->type) {
  case CCL_FLOAT32: return CCL_VARIANT_float32;
  case CCL_BFLOAT16: return CCL_VARIANT_bfloat16;
  case CCL_FLOAT16: return CCL_VARIANT_float16;
  default: return CCL_VARIANT_generic;
  }
}

void *ccl_launcher_kernel(const ccl_launcher *launcher, const ccl_launch *launch) {
  return launcher->kernels[variant_of(launch)][launch->route];
}

// A comm's kernels share counters, so they must not overlap. An event after every launch would
// order them, but slow them all; this costs only the launch that changes stream.
static int follow_last_stream(const ccl_launcher *launcher, void *stream, const ccl_watch *watch) {
  const bool same =
      stream == launcher->last_stream && (CCL_ADDRESS(stream) != CCL_GPU_STREAM_PER_THREAD ||
                                          pthread_equal(pthread_self(), launcher->last_thread));
  if (same || launcher->eager_blocks == 0) return 0;
  const ccl_gpu *const gpu = launcher->gpu;
  ccl_gate gate = {*watch, launcher->eager_blocks};
  // The kernel that it waits for has the deadline, and knows whom to blame.
  gate.watch.signature = (ccl_signature){0};
  gate.watch.timeout_ns = 0;
  return gpu->runtime.launch(&gpu->runtime, &gpu->device,
                             &(ccl_gpu_grid){launcher->gate, 1, 1, stream, sizeof gate}, &gate);
}

static int join_streams(const ccl_launcher *launcher, void *earlier, void *later) {
  const ccl_gpu_runtime *const runtime = &launcher->gpu->runtime;
  const int error = runtime->record_event(launcher->joining_event, earlier);
  return error ? error : runtime->follow_event(later, launcher->joining_event, 0);
}

static int launch_works(const ccl_launcher *launcher, ccl_gpu_grid *grid, ccl_work *works,
                        size_t count, bool eager) {
  const ccl_gpu *const gpu = launcher->gpu;
  for (ccl_work *work = works; work < works + count; work++) {
    if (!eager) ccl_work_make_replayable(work);
    if (work->launch.job.tracks > grid->blocks) grid->blocks = work->launch.job.tracks;
    if (work->threads > grid->threads) grid->threads = work->threads;
  }
  if (count > 1 || !works->kernel) return ccl_batch_launch(launcher, *grid, works, count, eager);
  grid->function = works->kernel;
  return gpu->runtime.launch(&gpu->runtime, &gpu->device, grid, &works->launch);
}

// Within one capture, an event is only an edge of the graph, and costs nothing at replay.
static int capture(ccl_launcher *launcher, ccl_gpu_grid *grid, ccl_work *works, size_t count) {
  const ccl_gpu_runtime *const runtime = &launcher->gpu->runtime;
  unsigned long long identity = 0;
  int error = runtime->capture_identity(grid->stream, &(int){0}, &identity);
  if (!error && launcher->has_captured && identity == launcher->last_capture &&
      grid->stream != launcher->last_captured_stream)
    error = runtime->follow_event(grid->stream, launcher->captured_event, 0);
  if (!error) error = launch_works(launcher, grid, works, count, false);
  if (!error) error = runtime->record_event(launcher->captured_event, grid->stream);
  launcher->has_captured = true;
  launcher->last_capture = identity;
  launcher->last_captured_stream = grid->stream;
  return error;
}

static int enqueue(ccl_launcher *launcher, void *stream, ccl_work *works, size_t count) {
  ccl_gpu_grid grid = {.stream = stream, .argument_bytes = sizeof(ccl_launch)};
  int capturing = 0;
  int error = launcher->gpu->runtime.is_capturing(stream, &capturing);
  if (!error && capturing) return capture(launcher, &grid, works, count);
  if (!error) error = follow_last_stream(launcher, stream, &works->launch.watch);
  if (!error) error = launch_works(launcher, &grid, works, count, true);
  if (error) return error;
  launcher->last_stream = stream;
  launcher->last_thread = pthread_self();
  launcher->eager_blocks += grid.blocks;
  return 0;
}

ccl_status ccl_launcher_launch(ccl_launcher *launcher, ccl_reporter *reporter, ccl_work *works,
                               size_t count, const ccl_stream *streams, size_t stream_count) {
  const ccl_gpu *const gpu = launcher->gpu;

  void *const stream = ccl_native_stream(streams[0]);
  ccl_gpu_device previous = gpu->device;
  int error = gpu->runtime.enter(&gpu->runtime, &gpu->device, &previous);
  for (size_t i = 1; !error && i < stream_count; i++)
    error = join_streams(launcher, ccl_native_stream(streams[i]), stream);
  if (!error) error = enqueue(launcher, stream, works, count);
  for (size_t i = 1; !error && i < stream_count; i++)
    error = join_streams(launcher, stream, ccl_native_stream(streams[i]));
  if (previous.ordinal != gpu->device.ordinal || previous.context != gpu->device.context)
    gpu->runtime.enter(&gpu->runtime, &previous, &(ccl_gpu_device){0});
  return ccl_gpu_check(gpu, reporter, error, "launch a kernel");
}

ccl_status ccl_launcher_settle(ccl_launcher *launcher, ccl_reporter *reporter, void *stream,
                               const ccl_watch *watch) {
  return run_alone(launcher, reporter, launcher->gate, ccl_native_stream(stream),
                   &(ccl_gate){*watch, 0}, sizeof(ccl_gate));
}

ccl_status ccl_launcher_stamp(ccl_launcher *launcher, ccl_reporter *reporter, ccl_span_view view) {
  return run_alone(launcher, reporter, launcher->clock_reader, launcher->gpu->stream, &view,
                   sizeof view);
}

int ccl_launcher_store_time(const ccl_launcher *launcher, void *stream, uint64_t *ns) {
  const ccl_gpu *const gpu = launcher->gpu;
  const ccl_gpu_grid grid = {launcher->time_storer, 1, 1, stream, sizeof(uint64_t)};
  return gpu->runtime.launch(&gpu->runtime, &gpu->device, &grid, &(uint64_t){CCL_ADDRESS(ns)});
}

bool ccl_launcher_drain(const ccl_launcher *launcher, const ccl_watch *watch) {
  const ccl_gpu *const gpu = launcher->gpu;
  if (launcher->has_captured || !gpu || !gpu->stream) return false;
  ccl_gpu_visit visit = ccl_gpu_begin(gpu);
  if (!visit.error) visit.error = follow_last_stream(launcher, gpu->stream, watch);
  if (!visit.error) visit.error = gpu->runtime.await_stream(gpu->stream);
  ccl_gpu_end(gpu, &visit);
  return !visit.error;
}
