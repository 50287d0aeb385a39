// How good the tuner's choices are, before and after a sweep, at sizes that the sweep leaves out.
// docs/tuning.md has the method. It times calls itself, and shares no code with the sweep.
#include "fusion/rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_WAYS = 512, MOST_SIZES = 20, MOST_ROUNDS = 99, FINALISTS = 3, PROBES = 21 };
enum { RUN_US = 100, MOST_CALLS = 256, HOPELESS_RATIO = 4 };

// If the probe's slowest time is this many times its fastest, a pass has seen two machines.
#define UNSTEADY_RATIO 1.5
enum { TRIES_FOR_EACH_PASS = 3 };

// The two automatic choices come first among the ways.
enum { UNTUNED, TUNED, FIRST_FORCED };

typedef struct bench {
  bool on_gpu;
  gpu_client gpu;
  size_t max_bytes;
  int rounds, passes;
  char file[32];
} bench;

typedef struct way {
  ccl_plan *plan;
  void *replay;
  int calls;
  double predicted_us; // 0 unless it is forced on the tuned comm.
  double us[MOST_ROUNDS];
} way;

typedef struct runner {
  const bench *bench;
  rig rig;
  arena places[2];
  void *stamper;
  uint64_t *stamps_ns;                       // In GPU memory.
  int channels;                              // What the comms' callback answers.
  double fastest_probe_us, slowest_probe_us; // In this pass.
  int way_count;
  way ways[MOST_WAYS];
} runner;

typedef struct score {
  int sizes, error_count;
  double log_ratios[2];
  double errors[CCL_ALL_TO_ALL * MOST_SIZES * MOST_WAYS];
} score;

static void must(bool good) {
  if (!good) exit(1);
}

static void force_channels(void *state, const ccl_tuning_query *query, ccl_tuning_choice *choice) {
  if (query->memory == CCL_MEMORY_GPU) choice->channels = ((const runner *)state)->channels;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

static void make_calls(const way *one, int calls) {
  while (calls-- > 0) must(!ccl_plan_start(one->plan));
}

// The GPU times the calls itself, once a barrier has seen every rank's launch.
static void capture_way(const runner *self, way *one) {
  const arena *const place = &self->places[UNTUNED];
  rig_begin_graph(&self->rig);
  must(!ccl_barrier(place->comm, place->stream));
  for (int i = 0; i < 2; i++) {
    make_calls(one, i ? one->calls : 1);
    rig_launch(&self->rig, self->stamper, 1, 1, &(uint64_t){CCL_ADDRESS(&self->stamps_ns[i])});
  }
  one->replay = rig_end_graph(&self->rig);
}

static double run_on_host_us(const runner *self, const way *one) {
  must(!ccl_barrier(self->places[UNTUNED].comm, NULL));
  const double start_ms = now_ms();
  make_calls(one, one->calls);
  return (now_ms() - start_ms) * 1000;
}

static double replay_on_gpu_us(const runner *self, const way *one) {
  const arena *const place = &self->places[UNTUNED];
  must(!ccl_barrier(place->comm, NULL) && !place->gpu->replay(one->replay, place->stream) &&
       !place->gpu->await_stream(place->stream));
  uint64_t ns[2];
  arena_read(place, ns, self->stamps_ns, sizeof ns);
  return (double)(ns[1] - ns[0]) / 1000;
}

// Returns the microseconds of one call on the slowest rank. The first turn only warms up.
static double run_way(const runner *self, const way *one) {
  const arena *const place = &self->places[UNTUNED];
  double us = 0;
  for (int turn = 0; turn < 2; turn++)
    us = (place->gpu ? replay_on_gpu_us : run_on_host_us)(self, one) / one->calls;
  must(!ccl_all_reduce(place->comm, &us, &us, 1, CCL_FLOAT64, CCL_MAX, NULL));
  return us;
}

static int calls_in_run(double call_us) { return (int)fmin(1 + RUN_US / call_us, MOST_CALLS); }

// Leaves out what another way stands in for.
static void add_way(runner *self, int comm, ccl_call call) {
  way *const one = &self->ways[self->way_count];
  *one = (way){.calls = 1};
  ccl_plan_info info = {sizeof info};
  must(!ccl_plan_create(self->places[comm].comm, &call, &one->plan) &&
       !ccl_plan_describe(one->plan, &info));
  if (call.algorithm &&
      (info.algorithm != call.algorithm || (call.protocol && info.protocol != call.protocol))) {
    ccl_plan_destroy(one->plan);
    return;
  }
  if (call.protocol && comm == TUNED) one->predicted_us = info.predicted_ns / 1000;
  self->way_count++;
  if (self->bench->on_gpu) {
    one->calls = calls_in_run(info.predicted_ns / 1000);
    capture_way(self, one);
    return;
  }
  // A lone call's time is mostly that of waking the host, so the first guess is too low.
  for (int guess = 0; guess < 2 && (guess == 0 || one->calls > 1); guess++)
    one->calls = calls_in_run(run_way(self, one));
}

static void add_ways(runner *self, ccl_call call) {
  add_way(self, UNTUNED, call);
  add_way(self, TUNED, call);
  // The comms may differ in their buffer size, so both count. Single-copy transfers are a rival
  // too, and only a one-shot that names no protocol takes them.
  for (int comm = UNTUNED; comm <= TUNED; comm++)
    for (call.algorithm = 1; ccl_algorithm_name(call.algorithm); call.algorithm++)
      for (call.protocol = call.algorithm == CCL_ALGORITHM_ONE_SHOT ? 0 : 1;
           ccl_protocol_name(call.protocol); call.protocol++) {
        for (self->channels = self->bench->on_gpu ? 32 : 0; self->channels >= 4;
             self->channels /= 2)
          add_way(self, comm, call);
        self->channels = 0;
        add_way(self, comm, call);
      }
}

static void drop_ways(runner *self) {
  const arena *const place = &self->places[UNTUNED];
  for (way *one = self->ways; one < self->ways + self->way_count; one++) {
    if (one->replay) place->gpu->destroy_replay(one->replay);
    ccl_plan_destroy(one->plan);
  }
  self->way_count = 0;
  must(!ccl_barrier(place->comm, NULL));
}

// Always the same call, so its time shows how fast the machine is now.
static double probe_us(runner *self) {
  const arena *const place = &self->places[UNTUNED];
  add_way(self, UNTUNED,
          (ccl_call){sizeof(ccl_call), CCL_ALL_REDUCE, CCL_FLOAT32, .input = place->memory,
                     place->memory + self->bench->max_bytes, 1024, place->stream});
  double us[PROBES];
  for (int i = 0; i < PROBES; i++) us[i] = run_way(self, self->ways);
  drop_ways(self);
  const double typical_us = median(us, PROBES);
  self->fastest_probe_us = fmin(self->fastest_probe_us, typical_us);
  self->slowest_probe_us = fmax(self->slowest_probe_us, typical_us);
  return typical_us;
}

// On a GPU, one that is both slow and far behind keeps its first time, or such would take most of
// the run.
static void time_forced_ways(runner *self) {
  double least_us = INFINITY;
  for (int round = 0; round < self->bench->rounds; round++)
    for (way *one = self->ways + FIRST_FORCED; one < self->ways + self->way_count; one++) {
      const bool hopeless =
          self->bench->on_gpu && round && one->us[0] > fmax(RUN_US, HOPELESS_RATIO * least_us);
      one->us[round] = hopeless ? one->us[0] : run_way(self, one);
      least_us = fmin(least_us, one->us[round]);
    }
}

// The least of many noisy times is too low, so the best few are timed afresh beside the choices.
static void judge_size(runner *self, score *total) {
  const int rounds = self->bench->rounds;
  double us[MOST_WAYS] = {0};
  time_forced_ways(self);
  for (int i = FIRST_FORCED; i < self->way_count; i++) {
    us[i] = median(self->ways[i].us, rounds);
    if (self->ways[i].predicted_us > 0)
      total->errors[total->error_count++] = fabs(self->ways[i].predicted_us / us[i] - 1);
  }
  int finalists[FIRST_FORCED + FINALISTS] = {UNTUNED, TUNED};
  for (size_t place = FIRST_FORCED; place < LENGTH(finalists); place++) {
    finalists[place] = FIRST_FORCED;
    for (int i = FIRST_FORCED; i < self->way_count; i++)
      if (us[i] < us[finalists[place]]) finalists[place] = i;
    us[finalists[place]] = INFINITY;
  }
  double finals[LENGTH(finalists)][3 * MOST_ROUNDS];
  for (int round = 0; round < 3 * rounds; round++)
    for (size_t turn = 0; turn < LENGTH(finalists); turn++) {
      // Their count is prime, so each follows every other in turn, and inherits its caches.
      const size_t i = turn * (1 + round % (LENGTH(finalists) - 1)) % LENGTH(finalists);
      finals[i][round] = run_way(self, &self->ways[finalists[i]]);
    }
  double best_us = INFINITY;
  for (size_t i = FIRST_FORCED; i < LENGTH(finalists); i++)
    best_us = fmin(best_us, median(finals[i], 3 * rounds));
  for (int i = UNTUNED; i <= TUNED; i++)
    total->log_ratios[i] += log(median(finals[i], 3 * rounds) / best_us);
  total->sizes++;
}

static void judge_collective(runner *self, ccl_collective collective, score *total) {
  const arena *const place = &self->places[UNTUNED];
  const operation *const kind = operation_of(collective);
  const size_t parts = kind->wide_input || kind->wide_output ? place->member->ranks : 1;
  // Halfway between the powers of two, which are the sizes that the sweep measures.
  for (size_t bytes = place->gpu ? 1536 : 96; bytes < self->bench->max_bytes; bytes *= 4) {
    add_ways(self, (ccl_call){sizeof(ccl_call), collective, CCL_FLOAT32, .input = place->memory,
                              place->memory + self->bench->max_bytes, (bytes / parts + 15) / 16 * 4,
                              place->stream});
    judge_size(self, total);
    drop_ways(self);
  }
}

// In per cent.
typedef struct figures {
  double of[3]; // Tuned, untuned, and the fit's error.
} figures;

static figures figures_since(score *now, const score *before) {
  const int sizes = now->sizes - before->sizes;
  return (figures){
      {100 * expm1((now->log_ratios[TUNED] - before->log_ratios[TUNED]) / sizes),
       100 * expm1((now->log_ratios[UNTUNED] - before->log_ratios[UNTUNED]) / sizes),
       100 * median(now->errors + before->error_count, now->error_count - before->error_count)}};
}

// The probe is left out if it is 0.
static void print_figures(const runner *self, const char *name, figures row, double probe) {
  if (self->places[UNTUNED].member->rank != 0) return;
  printf("%-16s %+8.1f%% %+8.1f%% %8.1f%%", name, row.of[0], row.of[1], row.of[2]);
  if (probe > 0) printf(" %10.2f", probe);
  putchar('\n');
  fflush(stdout);
}

// A sweep, and then the check of what it wrote.
static figures run_pass(runner *self, ccl_comm_config config) {
  const bench *const given = self->bench;
  crowd_member *const member = self->places[UNTUNED].member;
  score *const scores = must_allocate(2 * sizeof *scores);
  self->fastest_probe_us = INFINITY;
  self->slowest_probe_us = 0;
  const double before_us = probe_us(self);
  const double start_ms = now_ms();
  const ccl_tuning_config sweep = {sizeof sweep, given->file, config.memory,
                                   .max_bytes = given->max_bytes, .rounds = given->rounds};
  must(SUCCEEDS(member, ccl_comm_tune(self->places[UNTUNED].comm, &sweep)));
  const double after_us = probe_us(self);
  if (member->rank == 0)
    printf("# The sweep took %.1f s. The probe took %.2f us before it, and %.2f after.\n%-16s %9s "
           "%9s %9s %10s\n",
           (now_ms() - start_ms) / 1000, before_us, after_us, "", "tuned", "untuned", "fit error",
           "probe (us)");
  config.tuning_file = given->file;
  self->places[TUNED].comm = crowd_comm(member, config);
  for (ccl_collective collective = CCL_ALL_REDUCE; collective <= CCL_ALL_TO_ALL; collective++) {
    memcpy(&scores[1], &scores[0], offsetof(score, errors));
    judge_collective(self, collective, scores);
    print_figures(self, ccl_collective_name(collective), figures_since(scores, &scores[1]),
                  probe_us(self));
  }
  memset(&scores[1], 0, offsetof(score, errors));
  const figures all = figures_since(scores, &scores[1]);
  print_figures(self, "all", all, 0);
  ccl_comm_destroy(self->places[TUNED].comm);
  free(scores);
  return all;
}

// A host can move a virtual machine's cores between a sweep and its check. Only the probe decides
// whether a pass counts, and every pass is printed.
static void run_passes(runner *self, ccl_comm_config config) {
  const bool prints = self->places[UNTUNED].member->rank == 0;
  const int wanted = self->bench->passes;
  double passes[3][MOST_ROUNDS];
  int steady = 0;
  int tries = 0;
  for (; steady < wanted && tries < TRIES_FOR_EACH_PASS * wanted; tries++) {
    const figures found = run_pass(self, config);
    const double ratio = self->slowest_probe_us / self->fastest_probe_us;
    if (ratio >= UNSTEADY_RATIO) {
      if (prints)
        printf("# The machine's speed changed %.1f times, so this pass does not count.\n", ratio);
      continue;
    }
    for (int i = 0; i < 3; i++) passes[i][steady] = found.of[i];
    steady++;
  }
  if (prints) printf("# The machine was steady in %d of %d passes.\n", steady, tries);
  if (!steady) return;
  figures typical;
  for (int i = 0; i < 3; i++) typical.of[i] = median(passes[i], steady);
  print_figures(self, "their median", typical, 0);
}

static void run_rank(crowd_member *member) {
  const bench *const given = member->argument;
  const gpu_client *const gpu = given->on_gpu ? &given->gpu : NULL;
  const int device = gpu ? member->rank % gpu->devices : 0;
  must(!gpu || !gpu_client_use(gpu, device));
  runner *const self = must_allocate(sizeof *self);
  self->bench = given;
  ccl_comm_config config = {.memory = given->on_gpu,
                            .device = device,
                            .tuner = force_channels,
                            .tuner_state = self,
                            .tuning_file = ""};
  const size_t bytes = 2 * given->max_bytes;
  self->rig = rig_open(member, gpu, config, bytes + 2 * sizeof *self->stamps_ns);
  arena *const place = &self->places[UNTUNED];
  *place = self->rig.place;
  arena_write(place, place->memory, self->rig.mirror, bytes);
  self->stamps_ns = (uint64_t *)(place->memory + bytes);
  if (gpu) self->stamper = rig_kernel(&self->rig, rig_module(&self->rig, "stamp"), "stamp");
  crowd_meet();

  run_passes(self, config);
  rig_close(&self->rig);
  free(self);
}

static long number_or(int count, char **arguments, int index, long usual) {
  return index < count ? strtol(arguments[index], NULL, 10) : usual;
}

int main(int count, char **arguments) {
  const char *const kind = count > 1 ? arguments[1] : "";
  const bool processes = strcmp(kind, "processes") == 0;
  bench self = {.on_gpu = strcmp(kind, "gpu") == 0, .file = "/tmp/ccl-tuning-XXXXXX"};
  const long ranks = number_or(count, arguments, 2, 2);
  const long max_kib = number_or(count, arguments, 3, self.on_gpu ? 64 << 10 : 16 << 10);
  self.rounds = (int)number_or(count, arguments, 4, 7);
  self.passes = (int)number_or(count, arguments, 5, self.on_gpu ? 1 : 3);
  if (!(processes || self.on_gpu || strcmp(kind, "threads") == 0) || count > 6 || ranks < 2 ||
      ranks > 64 || max_kib < 4 || max_kib > 1 << 22 || self.rounds < 1 ||
      self.rounds > MOST_ROUNDS || self.passes < 1 || self.passes > MOST_ROUNDS) {
    fputs("usage: tuning processes|threads|gpu [RANKS [MAX_KIB [ROUNDS [PASSES]]]]\n", stderr);
    return 2;
  }
  self.max_bytes = (size_t)max_kib << 10;
  const char *const missing = self.on_gpu ? gpu_client_open(&self.gpu) : NULL;
  if (missing) fprintf(stderr, "tuning needs a GPU: %s\n", missing);
  const int file = missing ? -1 : mkstemp(self.file);
  if (file < 0) return 1;
  close(file);
  printf("# %ld ranks as %s. Geometric means of the time over that of the best forced choice.\n",
         ranks, self.on_gpu ? "threads on GPUs" : kind);
  fflush(stdout);
  const int failures = (processes ? run_processes : run_threads)((int)ranks, run_rank, &self);
  unlink(self.file);
  return failures != 0;
}
