// The persistent kernel, rung from a kernel of the test's own, and left waiting.
#include "gpu/doorbell_kernel.h"
#include "gpu/gpu.h"
#include "gpu/gpu_test.h"

#include <string.h>

enum { COUNT = 1001, GUARD = 7, BYTES = 2 * (COUNT + GUARD) * sizeof(uint32_t), POISON = 0xa5 };
enum { TIMEOUT_MS = 1500 };

__asm__(".pushsection .rodata\n.balign 4096\ndoorbell_kernel_image:\n"
#ifdef TEST_KERNEL_IMAGE
        ".incbin \"" TEST_KERNEL_IMAGE "\"\n"
#endif
        ".popsection");
extern const char doorbell_kernel_image[];

typedef struct ringer {
  arena place;
  ccl_gpu *library;
  void *module, *kernel;
  ccl_plan *plan;
  ringing_arguments arguments;
} ringer;

static ringer ringer_open(crowd_member *self, const gpu_client *gpu, int64_t timeout_ms) {
  ringer made = {
      arena_open(self, gpu, (ccl_comm_config){.timeout_ms = timeout_ms}, BYTES, PLAIN_MEMORY)};
  SUCCEEDS(self, ccl_gpu_open(ccl_reporter_of(self->context), device_of(self, gpu), &made.library));
  CHECK(made.library->runtime.load_module(&made.module, doorbell_kernel_image) == 0);
  CHECK(made.library->runtime.find_function(&made.kernel, made.module, "ring_doorbell") == 0);
  uint32_t *const input = (uint32_t *)made.place.memory;
  uint32_t *const output = input + COUNT + GUARD;
  made.arguments = (ringing_arguments){
      .input = input, output, COUNT, .rounds = 1, .rings = 1, .salt = (uint32_t)self->rank};
  const ccl_call call = {sizeof call, CCL_ALL_REDUCE, CCL_UINT32, CCL_SUM,          NULL,
                         input,       output,         COUNT,      made.place.stream};
  SUCCEEDS(self, ccl_comm_persist(made.place.comm, NULL));
  SUCCEEDS(self, ccl_plan_create(made.place.comm, &call, &made.plan));
  SUCCEEDS(self, ccl_plan_persist(made.plan));
  SUCCEEDS(self, ccl_plan_get_doorbell_view(made.plan, CCL_DEVICE_LAYOUT, &made.arguments.view));
  return made;
}

static void ringer_close(ringer *self) {
  crowd_meet();
  ccl_plan_destroy(self->plan);
  self->library->runtime.unload_module(self->module);
  ccl_gpu_close(self->library);
  arena_close(&self->place);
}

static void launch_threads(ringer *self, unsigned threads) {
  const ccl_gpu *const library = self->library;
  const ccl_gpu_grid grid = {self->kernel, 1, threads, self->place.stream, sizeof self->arguments};
  CHECK(library->runtime.launch(&library->runtime, &library->device, &grid, &self->arguments) == 0);
}

static void launch(ringer *self) { launch_threads(self, RINGING_THREADS); }

static void escort(const ringer *self) {
  SUCCEEDS(self->place.member, ccl_comm_escort(self->place.comm, self->place.stream));
}

static uint32_t first_input(uint64_t seed, int rank, int index) {
  return (uint32_t)random_of((seed * CROWD_MAX_RANKS + rank) * COUNT + index);
}

static void write_inputs(const ringer *self, uint64_t seed) {
  uint32_t image[BYTES / sizeof(uint32_t)];
  memset(image, POISON, BYTES);
  for (int i = 0; i < COUNT; i++) image[i] = first_input(seed, self->place.member->rank, i);
  arena_write(&self->place, self->place.memory, image, BYTES);
  crowd_meet();
}

static void check_rounds(const ringer *self, uint64_t seed) {
  const crowd_member *const member = self->place.member;
  const uint32_t ranks = (uint32_t)member->ranks;
  const uint32_t rounds = self->arguments.rounds;
  uint32_t wanted[BYTES / sizeof(uint32_t)];
  memset(wanted, POISON, BYTES);
  for (int i = 0; i < COUNT; i++) {
    uint32_t sum = 0;
    for (int rank = 0; rank < member->ranks; rank++) sum += first_input(seed, rank, i);
    for (uint32_t round = 1; round < rounds; round++) sum = ranks * sum + ranks * (ranks - 1) / 2;
    // Each round reverses the elements.
    const int at = rounds % 2 ? i : COUNT - 1 - i;
    wanted[COUNT + GUARD + at] = sum;
    wanted[COUNT - 1 - at] = sum + (uint32_t)member->rank;
  }
  uint32_t found[BYTES / sizeof(uint32_t)];
  arena_read(&self->place, found, self->place.memory, BYTES);
  SUCCEEDS(member, ccl_comm_check(self->place.comm));
  (void)CHECK_THAT(memcmp(found, wanted, BYTES) == 0, "rank %d is wrong in case %d", member->rank,
                   (int)seed);
}

static void a_kernel_rings_doorbells(crowd_member *self, const gpu_client *gpu) {
  static const ringing_arguments cases[] = {
      {.rounds = 5, .rings = 1},
      {.rounds = 2, .rings = 1, .delay_ns = 20000000, .one_wave = true}, // Far past the idle time.
      {.rounds = 1, .rings = CCL_DESK_CELLS + 3}};
  ringer own = ringer_open(self, gpu, 0);
  for (uint64_t i = 0; i < LENGTH(cases); i++) {
    own.arguments.rounds = cases[i].rounds;
    own.arguments.rings = cases[i].rings;
    own.arguments.delay_ns = cases[i].delay_ns;
    own.arguments.one_wave = cases[i].one_wave;
    void *memory = NULL;
    CHECK(gpu->allocate(&memory, BYTES) == 0);
    write_inputs(&own, i);
    launch(&own);
    // The persistent kernel has left by now, so this ring finds nobody.
    if (i == 0) sleep_ms(10);
    escort(&own);
    crowd_meet();
    CHECK(gpu->release(memory) == 0);
    check_rounds(&own, i);
  }
  ringer_close(&own);
}

ON_THREADS(a_kernel_rings_doorbells, 2)

// The host rings between replays.
static void a_graph_rings_doorbells(crowd_member *self, const gpu_client *gpu) {
  ringer own = ringer_open(self, gpu, 0);
  own.arguments.rounds = 2;
  void *graph = NULL;
  CHECK(gpu->begin_capture(own.place.stream, GPU_CAPTURE_THREAD_LOCAL) == 0);
  launch(&own);
  FAILS(self, ccl_comm_escort(own.place.comm, own.place.stream), CCL_INVALID_ARGUMENT,
        "captured|each replay");
  CHECK(gpu_client_finish_graph(gpu, own.place.stream, &graph) == 0);
  for (uint64_t seed = 0; seed < 3; seed++) {
    write_inputs(&own, seed);
    ccl_request *request = NULL;
    if (SUCCEEDS(self, ccl_plan_ring(own.plan, &request)))
      SUCCEEDS(self, ccl_request_wait(request));
    CHECK(gpu->replay(graph, own.place.stream) == 0);
    escort(&own);
    check_rounds(&own, seed);
  }
  CHECK(gpu->destroy_replay(graph) == 0);
  ringer_close(&own);
}

ON_THREADS(a_graph_rings_doorbells, 3)

static void a_doorbell_with_no_escort(crowd_member *self, const gpu_client *gpu) {
  ringer own = ringer_open(self, gpu, 0);
  // Only to spare the test seconds of waiting.
  own.arguments.view.watch.timeout_ns = 50 * CCL_NS_PER_MS;
  launch(&own);
  CHECK(gpu->await_device() == 0);
  FAILS(self, ccl_comm_check(own.place.comm), CCL_TIMEOUT, "rank 0's|unanswered|ccl_comm_escort");
  ringer_close(&own);
}

ON_THREADS(a_doorbell_with_no_escort, 1)

static void part_of_a_wave_rings_a_doorbell(crowd_member *self, const gpu_client *gpu) {
  ringer own = ringer_open(self, gpu, 0);
  launch_threads(&own, 20);
  CHECK(gpu->await_device() == 0);
  FAILS(self, ccl_comm_check(own.place.comm), CCL_INVALID_ARGUMENT, "blocks 20 threads wide");
  ringer_close(&own);
}

ON_THREADS(part_of_a_wave_rings_a_doorbell, 1)

// Rank 0 rings from a kernel, rank 1 from the host, and rank 2 not at all.
static void a_peer_never_rings_its_doorbell(crowd_member *self, const gpu_client *gpu) {
  const char *const words = "timed out|a doorbell's call|all_reduce|rank 2 never arrived";
  ringer own = ringer_open(self, gpu, TIMEOUT_MS);
  write_inputs(&own, 0);
  ccl_request *request = NULL;
  if (self->rank == 0) {
    launch(&own);
    escort(&own);
  }
  if (self->rank == 1) SUCCEEDS(self, ccl_plan_ring(own.plan, &request));
  crowd_meet();
  if (request) FAILS(self, ccl_request_wait(request), CCL_TIMEOUT, words);
  CHECK(gpu->await_device() == 0);
  crowd_meet();
  FAILS(self, ccl_comm_check(own.place.comm), CCL_TIMEOUT, words);
  ringer_close(&own);
}

ON_THREADS(a_peer_never_rings_its_doorbell, 3)
