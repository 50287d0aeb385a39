// Times ccl's drop-in beside another library with NCCL's ABI, with a thread for each rank.
//
//   peer OURS THEIRS [host]
//
// There is a rank for each GPU, and at least two. `host` is for libraries that take host memory.
#include "gpu/runtime.h"
#include "support/trial.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  OPERATIONS = 3,
  SIZES = 9,
  LEAST_BYTES = 1024,
  MODES = 2,
  CALLS = 20,
  REPEATS = 5,
  NCCL_FLOAT = 7,
  FIRST_SHARING_VERSION = 23000,
  SKIPPED = 77
};
#define BYTES_OF(size) ((size_t)LEAST_BYTES << 2 * (size))

static const char *const names[OPERATIONS] = {"all_reduce", "reduce_scatter", "all_gather"};

typedef struct nccl_id {
  char bytes[128];
} nccl_id;

typedef struct timings {
  int ranks;
  double us[OPERATIONS][MODES][SIZES];
} timings;

typedef struct library {
  const gpu_client *gpu;
  timings *found;
  nccl_id id;
  int (*make_id)(nccl_id *);
  int (*join)(void **comm, int ranks, nccl_id id, int rank);
  int (*reduce[2])(const void *, void *, size_t, int type, int op, void *comm, void *stream);
  int (*gather)(const void *, void *, size_t, int type, void *comm, void *stream);
  int (*leave)(void *comm);
} library;

static void need(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "peer: cannot %s\n", what);
  _exit(1);
}

static void run_calls(const arena *place, int which, size_t part, int calls) {
  const library *const peer = place->member->argument;
  while (calls--)
    need(!(which < 2 ? peer->reduce[which](place->memory, place->outputs, part, NCCL_FLOAT, 0,
                                           place->comm, place->stream)
                     : peer->gather(place->memory, place->outputs, part, NCCL_FLOAT, place->comm,
                                    place->stream)),
         "make a call");
}

static void await_all(const arena *place) {
  need(!place->gpu || !place->gpu->await_stream(place->stream), "finish the calls");
  crowd_meet();
}

static void check_call(const arena *place, int which, size_t part, float *values) {
  const int ranks = place->member->ranks;
  const size_t count = part * (which == 2 ? ranks : 1);
  memset(values, 0xff, count * sizeof *values);
  arena_write(place, place->outputs, values, count * sizeof *values);
  crowd_meet();
  run_calls(place, which, part, 1);
  await_all(place);
  arena_read(place, values, place->outputs, count * sizeof *values);
  for (size_t i = 0; i < count; i++) {
    const size_t wanted = which == 2 ? i / part + 1 : (size_t)ranks * (ranks + 1) / 2;
    need(values[i] == (float)wanted, "trust its results");
  }
}

// From when all ranks start until all are done: the best of several.
static double time_us(const arena *place, int which, size_t part, bool in_graph) {
  const gpu_client *const gpu = place->gpu;
  void *graph = NULL;
  if (in_graph) {
    need(!gpu->begin_capture(place->stream, GPU_CAPTURE_THREAD_LOCAL), "capture");
    run_calls(place, which, part, CALLS);
    need(!gpu_client_finish_graph(gpu, place->stream, &graph), "make a graph");
  }
  double best_ms = INFINITY;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    crowd_meet();
    const double start_ms = now_ms();
    if (graph)
      need(!gpu->replay(graph, place->stream), "launch a graph");
    else
      run_calls(place, which, part, CALLS);
    await_all(place);
    best_ms = fmin(best_ms, now_ms() - start_ms);
  }
  if (graph) gpu->destroy_replay(graph);
  return 1000 * best_ms / CALLS;
}

static void run_rank(crowd_member *self) {
  const library *const peer = self->argument;
  const gpu_client *const gpu = peer->gpu;
  const size_t most = BYTES_OF(SIZES - 1);
  float *const values = must_allocate(most);
  char *const on_host = gpu ? NULL : must_allocate(2 * most);
  void *memory = on_host;
  void *comm = NULL;
  arena place = {self, .gpu = gpu};
  need(!gpu ||
           !(gpu_client_use(gpu, self->rank % gpu->devices) || gpu->allocate(&memory, 2 * most) ||
             gpu->create_stream(&place.stream, GPU_STREAM_NON_BLOCKING)),
       "use the GPU");
  need(!peer->join(&comm, self->ranks, peer->id, self->rank), "make a comm");
  place.comm = comm;
  place.memory = memory;
  place.outputs = place.memory + most;
  for (size_t i = 0; i < most / sizeof *values; i++) values[i] = (float)self->rank + 1;
  arena_write(&place, memory, values, most);
  for (int which = 0; which < OPERATIONS; which++)
    for (int size = 0; size < SIZES; size++) {
      const size_t part = BYTES_OF(size) / sizeof *values / (which ? self->ranks : 1);
      check_call(&place, which, part, values);
      for (int mode = 0; mode < (gpu ? MODES : 1); mode++) {
        const double us = time_us(&place, which, part, mode);
        if (self->rank == 0) peer->found->us[which][mode][size] = us;
      }
    }
  peer->leave(comm);
  free(on_host);
  free(values);
}

static void skip_unless_it_shares_gpus(void *handle) {
  int (*get_version)(int *) = NULL;
  int version = 0;
  need(!ccl_gpu_bind(handle, (void *)&get_version, "ncclGetVersion", NULL) &&
           !get_version(&version),
       "ask the library's version");
  if (version >= FIRST_SHARING_VERSION) return;
  fputs("there is one GPU, and the peer puts two ranks on one only from version 2.30\n", stderr);
  _exit(SKIPPED);
}

// In a process of its own, since both libraries have the same names. Returns its exit status.
static int measure(const char *path, bool ours, bool on_gpu, timings *found) {
  int status = -1;
  if (fork() != 0) return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  gpu_client gpu;
  need(!on_gpu || !gpu_client_open(&gpu), "find a GPU");
  library peer = {on_gpu ? &gpu : NULL, found};
  found->ranks = on_gpu && gpu.devices > 2 ? gpu.devices : 2;
  if (on_gpu && gpu.devices == 1) setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  void *const handle = dlopen(path, RTLD_NOW);
  need(handle, "load the library");
  if (!ours && on_gpu && gpu.devices == 1) skip_unless_it_shares_gpus(handle);
  const char *absent = ccl_gpu_bind(handle, (void *)&peer.make_id, "ncclGetUniqueId", NULL);
  absent = ccl_gpu_bind(handle, (void *)&peer.join, "ncclCommInitRank", absent);
  absent = ccl_gpu_bind(handle, (void *)&peer.reduce[0], "ncclAllReduce", absent);
  absent = ccl_gpu_bind(handle, (void *)&peer.reduce[1], "ncclReduceScatter", absent);
  absent = ccl_gpu_bind(handle, (void *)&peer.gather, "ncclAllGather", absent);
  absent = ccl_gpu_bind(handle, (void *)&peer.leave, "ncclCommDestroy", absent);
  need(!absent && peer.make_id(&peer.id) == 0, "use the library as NCCL");
  _exit(run_threads(found->ranks, run_rank, &peer) != 0);
}

int main(int count, char **arguments) {
  const bool on_gpu = count == 3;
  need(on_gpu || (count == 4 && strcmp(arguments[3], "host") == 0), "run without two libraries");
  timings *const both =
      mmap(NULL, 2 * sizeof *both, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  need(both != MAP_FAILED, "map memory");
  for (int i = 1; i >= 0; i--) {
    const int status = measure(arguments[1 + i], i == 0, on_gpu, &both[i]);
    if (status == SKIPPED) return SKIPPED;
    need(status == 0, "measure both libraries");
  }
  for (int which = 0; which < OPERATIONS; which++)
    for (int mode = 0; mode < (on_gpu ? MODES : 1); mode++) {
      double product = 1;
      printf("%s of float32 on %d ranks, %s\n%10s %12s %12s %8s\n", names[which], both->ranks,
             mode ? "in a graph" : "eager", "bytes", "ours_us", "theirs_us", "ratio");
      for (int size = 0; size < SIZES; size++) {
        const double ours = both[0].us[which][mode][size];
        const double theirs = both[1].us[which][mode][size];
        printf("%10zu %12.2f %12.2f %8.2f\n", BYTES_OF(size), ours, theirs, theirs / ours);
        product *= theirs / ours;
      }
      printf("geometric mean: %.2f\n\n", pow(product, 1.0 / SIZES));
    }
  return 0;
}
