// Times all-reduce + residual + RMSNorm under graphs, fused and not, with every rank a thread on
// GPU 0. Every way's results are checked before it is timed.
//
//   bench_rms_norm LIBRARY RANKS...
//
// LIBRARY is any with NCCL's ABI. CCL_TEST_SHRINK divides the tokens, the calls and the repeats.
#include "fusion/norm_data.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HIDDEN = 8192, MOST_TOKENS = 256, CALLS = 100, REPEATS = 9 };
// The other library's waits have no deadline, so each way has one. Ours report theirs before it.
enum { SET_UP_SECONDS = 120, WAY_SECONDS = 40, TIMEOUT_MS = 30000 };
// Each fused kernel is a way in one shot, and another in two.
enum way { THEIR_PAIR, OUR_PAIR, FUSED, WAYS = FUSED + 2 * NORM_KERNELS };

typedef struct nccl_id {
  char bytes[128];
} nccl_id;

typedef struct job {
  gpu_client gpu;
  nccl_id id;
  int (*make_id)(nccl_id *);
  int (*join)(void **comm, int ranks, nccl_id id, int rank);
  int (*all_reduce)(const void *, void *, size_t, int type, int op, void *comm, void *stream);
  int (*leave)(void *comm);
  norm_data data;
} job;

typedef struct runner {
  rig rig;
  const job *job;
  void *their_comm;
  void *plain, *kernels[NORM_KERNELS];
  ccl_fusion *fusions[NORM_KERNELS];
  int blocks[NORM_KERNELS];
  norm_arguments norm;
  void *sum;
} runner;

static void need(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "bench_rms_norm: cannot %s\n", what);
  _Exit(1);
}

static int slices_of(int kind) { return kind == SLICED ? NORM_SLICES : 1; }

static int threads_of(int kind) {
  return kind == SLICED        ? HIDDEN / 8 / NORM_SLICES
         : kind == MANY_TOKENS ? NORM_THREADS / 2
                               : NORM_THREADS;
}

// Slices must all be resident at once.
static bool can_run(const runner *self, int kind) {
  return kind != SLICED || self->norm.tokens * NORM_SLICES <= (uint32_t)self->blocks[SLICED];
}

static ccl_fusion_view view_for(const runner *self, int kind) {
  ccl_fusion_view view;
  SUCCEEDS(self->rig.member, ccl_fusion_get_view(self->fusions[kind], CCL_DEVICE_LAYOUT,
                                                 2ULL * HIDDEN * self->norm.tokens, &view));
  return view;
}

static void call(const runner *self, enum way way) {
  norm_arguments norm = self->norm;
  const size_t count = (size_t)norm.tokens * HIDDEN;
  void *const stream = self->rig.place.stream;
  if (way >= FUSED) {
    const int kind = (int)(way - FUSED) / 2;
    const int blocks =
        (int)ccl_min_u64(self->blocks[kind], (uint64_t)norm.tokens * slices_of(kind));
    norm.view = view_for(self, kind);
    norm.view.two_shot = (way - FUSED) % 2;
    rig_launch(&self->rig, self->kernels[kind], blocks, threads_of(kind), &norm);
    return;
  }
  // The two ABIs number these types and operators alike.
  if (way == THEIR_PAIR)
    CHECK(self->job->all_reduce(norm.input, self->sum, count, CCL_BFLOAT16, CCL_SUM,
                                self->their_comm, stream) == 0);
  else
    SUCCEEDS(self->rig.member, ccl_all_reduce(self->rig.place.comm, norm.input, self->sum, count,
                                              CCL_BFLOAT16, CCL_SUM, stream));
  norm.input = self->sum;
  rig_launch(&self->rig, self->plain, (int)norm.tokens, NORM_THREADS, &norm);
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median over repeats of the slowest rank's time for one call.
static double time_us(const runner *self, void *graph, size_t calls) {
  const crowd_member *const member = self->rig.member;
  double *const times = (double *)member->scratch;
  double samples[REPEATS] = {0};
  const size_t repeats = shrunk(REPEATS);
  for (size_t i = 0; i < repeats; i++) {
    crowd_meet();
    const double start_ms = now_ms();
    CHECK(self->job->gpu.replay(graph, self->rig.place.stream) == 0);
    CHECK(self->job->gpu.await_stream(self->rig.place.stream) == 0);
    times[member->rank] = (now_ms() - start_ms) * 1000 / (double)calls;
    crowd_meet();
    for (int rank = 0; rank < member->ranks; rank++) samples[i] = fmax(samples[i], times[rank]);
  }
  qsort(samples, repeats, sizeof *samples, compare);
  return samples[repeats / 2];
}

static double measure(runner *self, enum way way) {
  rig *const bench = &self->rig;
  alarm(WAY_SECONDS);
  norm_prepare(bench, &self->job->data, &self->norm);
  self->sum = rig_take(bench, 2ULL * HIDDEN * self->norm.tokens);
  rig_upload(bench);
  call(self, way);
  rig_download(bench);
  need(SUCCEEDS(bench->member, ccl_comm_check(bench->place.comm)), "go on");
  // Another library may round each partial sum, and those are below the number of ranks.
  const int ranks = bench->member->ranks;
  if (bench->member->rank == (int)((way + self->norm.tokens) % ranks))
    norm_check(bench, &self->job->data, &self->norm,
               way == THEIR_PAIR ? (ranks + 2) * ranks * 0x1p-8 : 0);
  crowd_meet();
  const size_t calls = shrunk(CALLS);
  rig_begin_graph(bench);
  for (size_t i = 0; i < calls; i++) call(self, way);
  void *const graph = rig_end_graph(bench);
  const double taken = time_us(self, graph, calls);
  CHECK(self->job->gpu.destroy_replay(graph) == 0);
  need(SUCCEEDS(bench->member, ccl_comm_check(bench->place.comm)), "go on");
  crowd_meet();
  return taken;
}

// By a rule, and not the best of them. Two ranks have too little traffic to gain from slices.
static int kind_for(const runner *self) {
  const uint32_t tokens = self->norm.tokens, processors = (uint32_t)self->blocks[FEW_TOKENS];
  if (self->rig.member->ranks > 2 && tokens * NORM_SLICES <= processors) return SLICED;
  return tokens <= processors ? FEW_TOKENS : MANY_TOKENS;
}

static void sweep(runner *self) {
  const bool prints = self->rig.member->rank == 0;
  if (prints)
    printf("%d ranks, us a call. Fused kernels have up to %d, %d, %d and %d blocks, and 1 or 2 "
           "shots.\n",
           self->rig.member->ranks, self->blocks[0], self->blocks[1], self->blocks[2],
           self->blocks[3]);
  if (prints)
    printf("tokens   theirs     ours    any/1    any/2 sliced/1 sliced/2    few/1    few/2   "
           "many/1   many/2    "
           "fused vs theirs vs ours\n");
  double logs[2] = {0, 0};
  int rows = 0;
  for (uint32_t tokens = 1; tokens <= shrunk(MOST_TOKENS); tokens *= 2, rows++) {
    self->norm.tokens = tokens;
    double us[WAYS];
    for (enum way way = 0; way < WAYS; way++)
      us[way] = way < FUSED || can_run(self, (int)(way - FUSED) / 2) ? measure(self, way) : NAN;
    const int kind = kind_for(self);
    const double fused = us[FUSED + 2 * kind + view_for(self, kind).two_shot];
    for (int pair = 0; pair < 2; pair++) logs[pair] += log(us[pair] / fused);
    if (!prints) continue;
    printf("%6u", tokens);
    for (enum way way = 0; way < WAYS; way++) printf(" %8.1f", us[way]);
    printf(" %8.1f %8.2fx %6.2fx\n", fused, us[THEIR_PAIR] / fused, us[OUR_PAIR] / fused);
  }
  if (prints)
    printf("Geometric mean: %.2fx the library and a norm, %.2fx ccl and a norm\n\n",
           exp(logs[0] / rows), exp(logs[1] / rows));
}

static void run_rank(crowd_member *member) {
  runner self = {.job = member->argument, .norm = {.hidden = HIDDEN}};
  need(gpu_client_use(&self.job->gpu, 0) == 0, "use GPU 0");
  need(self.job->join(&self.their_comm, member->ranks, self.job->id, member->rank) == 0,
       "make the library's comm: NCCL shares a GPU from 2.30");
  self.rig = rig_open(member, &self.job->gpu, (ccl_comm_config){.timeout_ms = TIMEOUT_MS},
                      (size_t)(4 * MOST_TOKENS + 2) * 2 * HIDDEN);
  self.plain = rig_kernel(&self.rig, rig_module(&self.rig, "plain_norm"), "plain_norm");
  void *const module = rig_module(&self.rig, "rms_norm");
  for (int kind = 0; kind < NORM_KERNELS; kind++) {
    const ccl_fusion_config config = {.protocol = norm_protocol(kind),
                                      .tracks = (int)shrunk(NORM_MOST_BLOCKS),
                                      .tile_bytes = 2ULL * HIDDEN / slices_of(kind)};
    self.kernels[kind] = norm_kernel(&self.rig, module, kind);
    self.fusions[kind] = rig_fusion(&self.rig, config, &self.norm.view);
    SUCCEEDS(member, ccl_fusion_fit_grid(self.fusions[kind], self.kernels[kind], threads_of(kind),
                                         0, &self.blocks[kind]));
    need(self.blocks[kind] > 0, "fit the grid");
  }
  sweep(&self);
  for (int kind = 0; kind < NORM_KERNELS; kind++) rig_drop(&self.rig, self.fusions[kind]);
  CHECK(self.job->leave(self.their_comm) == 0);
  rig_close(&self.rig);
}

static int run_job(const char *path, int ranks) {
  static job work;
  char blocks[16];
  alarm(SET_UP_SECONDS);
  snprintf(blocks, sizeof blocks, "%d", ranks > 2 ? 128 / ranks : 64);
  // NCCL's blocks must all be resident too, and no kernel may load while another spins.
  setenv("NCCL_MAX_CTAS", blocks, 0);
  setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  const char *const missing = gpu_client_open(&work.gpu);
  if (missing) fprintf(stderr, "%s\n", missing);
  need(!missing && gpu_client_use(&work.gpu, 0) == 0, "find a GPU");
  work.gpu.devices = 1;
  void *const library = dlopen(path, RTLD_NOW);
  if (!library) fprintf(stderr, "%s\n", dlerror());
  need(library, "load the library");
  const char *absent = ccl_gpu_bind(library, (void *)&work.make_id, "ncclGetUniqueId", NULL);
  absent = ccl_gpu_bind(library, (void *)&work.join, "ncclCommInitRank", absent);
  absent = ccl_gpu_bind(library, (void *)&work.all_reduce, "ncclAllReduce", absent);
  absent = ccl_gpu_bind(library, (void *)&work.leave, "ncclCommDestroy", absent);
  need(!absent && work.make_id(&work.id) == 0, "use the library as NCCL");
  norm_make_data(&work.data, ranks);
  return run_threads(ranks, run_rank, &work) != 0;
}

int main(int count, char **arguments) {
  need(count >= 3, "run without a library and numbers of ranks, as in: libnccl.so.2 2 4 8");
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 2; i < count; i++) {
    char *end = NULL;
    const long ranks = strtol(arguments[i], &end, 10);
    need(!*end && (ranks == 2 || ranks == 4 || ranks == 8), "take that many ranks: give 2, 4 or 8");
    // NCCL reads its settings once in a process.
    const pid_t child = fork();
    if (child == 0) exit(run_job(arguments[1], (int)ranks));
    int status = 1;
    need(child > 0 && waitpid(child, &status, 0) == child, "start a process");
    need(!WIFSIGNALED(status) || WTERMSIG(status) != SIGALRM, "go on: the ranks are stuck");
    if (status != 0) return 1;
  }
  return 0;
}
