// Spans that the GPU times.
#include "comm/comm.h"
#include "gpu/gpu_test.h"
#include "gpu/span_kernel.h"
#include "support/hosts.h"
#include "support/spans.h"

__asm__(".pushsection .rodata\n.balign 4096\nspan_kernel_image:\n"
#ifdef TEST_KERNEL_IMAGE
        ".incbin \"" TEST_KERNEL_IMAGE "\"\n"
#endif
        ".popsection");
extern const char span_kernel_image[];

ON_THREADS(spans_of_a_lone_call, 2)
ON_THREADS(spans_of_a_group, 3)
ON_THREADS(spans_of_a_request, 2)
ON_THREADS(spans_show_a_late_rank, 3)
BETWEEN_HOSTS(spans_of_a_group, ab)
GPU_TEST_AS(spans_of_a_group_between_hosts, spans_of_a_group_on_ab, 2, false)

enum { REPLAYS = 3, REPLAYED_BYTES = 1 << 18 };

static void *capture_broadcast(crowd_member *self, const arena *place) {
  void *graph = NULL;
  CHECK(place->gpu->begin_capture(place->stream, GPU_CAPTURE_THREAD_LOCAL) == 0);
  SUCCEEDS(self, ccl_broadcast(place->comm, place->memory, place->memory, REPLAYED_BYTES, CCL_UINT8,
                               0, place->stream));
  CHECK(gpu_client_finish_graph(place->gpu, place->stream, &graph) == 0);
  return graph;
}

static void replay_and_destroy(const arena *place, void *graph) {
  crowd_meet();
  // On a shared GPU, nothing may queue behind a stream's first graph: see docs/usage.md.
  CHECK(place->gpu->replay(graph, place->stream) == 0 &&
        place->gpu->await_stream(place->stream) == 0);
  crowd_meet();
  for (int i = 1; i < REPLAYS; i++) CHECK(place->gpu->replay(graph, place->stream) == 0);
  CHECK(place->gpu->await_stream(place->stream) == 0);
  crowd_meet();
  CHECK(place->gpu->destroy_replay(graph) == 0);
}

static void spans_of_replays(crowd_member *self, const gpu_client *gpu) {
  span_log log;
  span_log_open(&log, self, 0);
  arena place =
      arena_open(self, gpu, (ccl_comm_config){.channels = 3}, REPLAYED_BYTES, PLAIN_MEMORY);
  replay_and_destroy(&place, capture_broadcast(self, &place));
  arena_close(&place);
  CHECK(count_spans(&log, CCL_SPAN_CALL, 0) == 1 &&
        count_spans(&log, CCL_SPAN_OPERATION, 0) == REPLAYS);
  for (size_t i = 0; i < REPLAYS; i++) {
    const ccl_span *const work = find_span(&log, CCL_SPAN_OPERATION, CCL_BROADCAST, i);
    CHECK(work->replay && work->sequence == 1 && work->link == i + 1 &&
          work->bytes == REPLAYED_BYTES);
    CHECK(work->parent == find_span(&log, CCL_SPAN_CALL, 0, 0)->id);
  }
  span_log_close(&log, self);
}

ON_THREADS(spans_of_replays, 2)

static void mark_spans(const arena *place, span_arguments arguments, unsigned blocks) {
  const ccl_gpu *const library = place->comm->spaces[CCL_MEMORY_GPU].gpu;
  ccl_gpu_grid grid = {NULL, blocks, 64, place->stream};
  void *module = NULL;
  CHECK(library->runtime.load_module(&module, span_kernel_image) == 0);
  CHECK(library->runtime.find_function(&grid.function, module, "mark_spans") == 0);
  CHECK(library->runtime.launch(&library->runtime, &library->device, &grid, &arguments) == 0);
  CHECK(place->gpu->await_stream(place->stream) == 0);
  library->runtime.unload_module(module);
}

static void spans_of_a_users_kernel(crowd_member *self, const gpu_client *gpu) {
  enum { LENGTH_NS = 2000000 };
  const ccl_comm_config config = {.memory = CCL_MEMORY_GPU};
  span_arguments arguments = {.spans = 1, .length_ns = LENGTH_NS};
  arena place = arena_open(self, gpu, config, 64, PLAIN_MEMORY);
  SUCCEEDS(self, ccl_comm_get_span_view(place.comm, CCL_DEVICE_LAYOUT, "unseen", &arguments.view));
  mark_spans(&place, arguments, 1);
  arena_close(&place);

  span_log log;
  span_log_open(&log, self, 0);
  place = arena_open(self, gpu, config, 64, PLAIN_MEMORY);
  char name[200] = "";
  for (int i = 0; i <= 256; i++) {
    ccl_format(name, sizeof name, "stage \"%d\"", i);
    FAILS(self, ccl_comm_get_span_view(place.comm, CCL_DEVICE_LAYOUT, name, &arguments.view),
          i < 256 ? CCL_SUCCESS : CCL_INVALID_ARGUMENT, i < 256 ? "" : "256 names");
  }
  memset(name, 'x', 128);
  FAILS(self, ccl_comm_get_span_view(place.comm, CCL_DEVICE_LAYOUT, name, &arguments.view),
        CCL_INVALID_ARGUMENT, "127 bytes");
  SUCCEEDS(self,
           ccl_comm_get_span_view(place.comm, CCL_DEVICE_LAYOUT, "stage \"7\"", &arguments.view));
  mark_spans(&place, arguments, 2);
  arena_close(&place);
  CHECK(log.count == 2 && log.spans[0].link + log.spans[1].link == 1);
  for (size_t i = 0; i < log.count; i++)
    CHECK(log.spans[i].kind == CCL_SPAN_USER && strcmp(log.spans[i].name, "stage \"7\"") == 0 &&
          log.spans[i].end_ns - log.spans[i].begin_ns >= LENGTH_NS);
  span_log_close(&log, self);
}

ON_THREADS(spans_of_a_users_kernel, 1)

static void spans_that_overrun_the_host_are_counted(crowd_member *self, const gpu_client *gpu) {
  span_log log;
  span_log_open(&log, self, 0);
  arena place =
      arena_open(self, gpu, (ccl_comm_config){.memory = CCL_MEMORY_GPU}, 64, PLAIN_MEMORY);
  ccl_tracer *const tracer = place.comm->tracer;
  span_arguments arguments = {.spans = 2 * CCL_STAMPS + 100};
  SUCCEEDS(self, ccl_comm_get_span_view(place.comm, CCL_DEVICE_LAYOUT, "brief", &arguments.view));
  pthread_mutex_lock(&tracer->lock);
  mark_spans(&place, arguments, 1);
  ccl_stamps_collect(tracer, tracer->stamps);
  CHECK(log.count > 0 && log.count + atomic_load(&tracer->dropped) == arguments.spans);
  pthread_mutex_unlock(&tracer->lock);
  arena_close(&place);
  span_log_close(&log, self);
}

ON_THREADS(spans_that_overrun_the_host_are_counted, 1)

// The host misses one lap of the ring, whose last stamp is from one block of the first replay.
static void spans_of_replays_realign_after_an_overrun(crowd_member *self, const gpu_client *gpu) {
  span_log log;
  span_log_open(&log, self, 0);
  arena place =
      arena_open(self, gpu, (ccl_comm_config){.channels = 3}, REPLAYED_BYTES, PLAIN_MEMORY);
  void *const graph = capture_broadcast(self, &place);
  ccl_tracer *const tracer = place.comm->tracer;
  span_arguments arguments = {.spans = CCL_STAMPS - 1};
  SUCCEEDS(self, ccl_comm_get_span_view(place.comm, CCL_DEVICE_LAYOUT, "brief", &arguments.view));
  crowd_meet();
  pthread_mutex_lock(&tracer->lock);
  mark_spans(&place, arguments, 1);
  replay_and_destroy(&place, graph);
  ccl_stamps_collect(tracer, tracer->stamps);
  // The lap, and what is left of that replay.
  CHECK(atomic_load(&tracer->dropped) == CCL_STAMPS + 1);
  pthread_mutex_unlock(&tracer->lock);
  arena_close(&place);
  CHECK(count_spans(&log, CCL_SPAN_OPERATION, 0) == REPLAYS - 1);
  for (size_t i = 0; i < REPLAYS - 1; i++)
    CHECK(find_span(&log, CCL_SPAN_OPERATION, CCL_BROADCAST, i)->link == i + 2);
  span_log_close(&log, self);
}

ON_THREADS(spans_of_replays_realign_after_an_overrun, 2)
