// How well the report finds a known delay and a known overlap, and what tracing costs.
// usage: trace [gpu], beside the ccl program.
#include "support/hosts.h"
#include "support/spans.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { RANKS = 4, LATE_RANK = 2, CALLS = 50, COUNT = 4096, STEPS = 10 };
enum { TIMED_CALLS = 20000, ROUNDS = 7, LONG_TRACE_CALLS = 100000 };

typedef struct experiment {
  const gpu_client *gpu;
  const char *hosts;
  int delay_ms, calls;
  double *result;
} experiment;

static char folder[] = "/tmp/ccl-trace-XXXXXX";
static char report[1 << 16];

// Reports on the traces, and removes them.
static void run_report(void) {
  // NOLINTNEXTLINE(bugprone-command-processor): it is a shell line.
  FILE *const pipe = popen(TEST_BUILD "/bin/ccl trace report --json $F/*.json; rm $F/*", "r");
  if (!pipe) abort();
  report[fread(report, 1, sizeof report - 1, pipe)] = 0;
  pclose(pipe);
  if (*report) return;
  fputs("trace: ccl made no report\n", stderr);
  _Exit(1);
}

// The mean of every value of this key, or of the first alone. -1 for null.
static double reported(const char *key, bool all) {
  double sum = 0;
  int count = 0;
  for (const char *at = report; (all || !count) && (at = strstr(at, key)); count++) {
    at += strlen(key) + strlen("\": ");
    sum += *at == 'n' ? -1 : strtod(at, NULL);
  }
  return count ? sum / count : NAN;
}

static arena join(crowd_member *self) {
  const experiment *const plan = self->argument;
  if (plan->hosts) move_to(self, plan->hosts);
  if (plan->gpu && gpu_client_use(plan->gpu, self->rank % plan->gpu->devices)) abort();
  return arena_open(self, plan->gpu, (ccl_comm_config){0}, COUNT * sizeof(int), PLAIN_MEMORY);
}

static void reduce(const arena *place, size_t count) {
  if (ccl_all_reduce(place->comm, place->memory, place->memory, count, CCL_INT32, CCL_MAX,
                     place->stream))
    abort();
}

static void come_late(crowd_member *self) {
  const experiment *const plan = self->argument;
  arena place = join(self);
  for (int call = 0; call < plan->calls; call++) {
    if (self->rank == LATE_RANK && call && plan->delay_ms) sleep_ms(plan->delay_ms);
    reduce(&place, COUNT);
    if (plan->gpu && plan->gpu->await_stream(place.stream)) abort();
  }
  arena_close(&place);
}

static void measure_delays(const char *name, experiment plan) {
  static const int delays_ms[] = {0, 5, 20};
  plan.calls = CALLS;
  for (size_t i = 0; i < LENGTH(delays_ms); i++) {
    plan.delay_ms = delays_ms[i];
    if (run_threads(RANKS, come_late, &plan)) abort();
    run_report();
    printf("%-4s rank %d delayed by %2d ms: ", name, LATE_RANK, plan.delay_ms);
    const double delay_ms = reported("delay_us", false) / 1000;
    if (reported("straggler", false) < 0)
      puts("no straggler");
    else
      printf("names rank %.0f, late by %.2f ms (%+.1f%%)\n", reported("straggler", false), delay_ms,
             100 * (delay_ms / plan.delay_ms - 1));
  }
}

static void print_event(FILE *to, const char *kind, const char *name, int number,
                        uint64_t begin_ns) {
  fprintf(to, "{\"ph\":\"X\",\"cat\":\"%s\",\"name\":\"%s%d\",\"ts\":%.1f,\"dur\":%.1f},\n", kind,
          name, number, (double)begin_ns / 1000, (double)(wall_ns() - begin_ns) / 1000);
}

// Rank 0's all-reduce waits 50 ms for its peer. Rank 0 computes for the first 20, and writes that
// down as PyTorch would.
static void overlap(crowd_member *self) {
  arena place = join(self);
  char path[64];
  snprintf(path, sizeof path, "%s/%s", folder, self->rank ? "unused" : "torch.json");
  FILE *const file = fopen(path, "w");
  if (!file) abort();
  fputs("{\"distributedInfo\":{\"rank\":0},\"traceEvents\":[", file);
  const ccl_call call = {sizeof call,  CCL_ALL_REDUCE, CCL_INT32, CCL_MAX,     NULL,
                         place.memory, place.memory,   COUNT,     place.stream};
  reduce(&place, COUNT);
  for (int step = 0; step < STEPS; step++) {
    ccl_request *request = NULL;
    crowd_meet();
    const uint64_t begin_ns = wall_ns();
    if (self->rank) sleep_ms(50);
    if (ccl_comm_submit(place.comm, &call, &request)) abort();
    if (!self->rank) sleep_ms(20);
    print_event(file, "cpu_op", "work", step, begin_ns);
    if (ccl_request_wait(request) || (place.gpu && place.gpu->await_stream(place.stream))) abort();
    print_event(file, "user_annotation", "ProfilerStep#", step, begin_ns);
  }
  fputs("{}]}", file);
  fclose(file);
  arena_close(&place);
}

static double thread_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static void time_calls(crowd_member *self) {
  const experiment *const plan = self->argument;
  arena place = join(self);
  reduce(&place, 16);
  const double begin_ns = thread_ns();
  for (int call = 0; call < plan->calls; call++) reduce(&place, 16);
  if (self->rank == 0) *plan->result = fmin(*plan->result, (thread_ns() - begin_ns) / plan->calls);
  arena_close(&place);
}

static void set_tracing(bool on) {
  setenv("CCL_TRACE", on ? "%q{F}/%r.json" : "", 1);
  // Or the library of ranges that a traced comm has loaded would serve the others too.
  setenv("CCL_TRACE_RANGES", on ? "auto" : "0", 1);
}

static void measure_cost(int ranks) {
  double ns[2] = {INFINITY, INFINITY};
  for (int round = 0; round < 2 * ROUNDS; round++) {
    set_tracing(round % 2);
    if (run_threads(ranks, time_calls,
                    &(experiment){.calls = TIMED_CALLS, .result = &ns[round % 2]}))
      abort();
    if (system("rm -f $F/*")) abort(); // NOLINT(bugprone-command-processor)
  }
  printf("64-byte all-reduce on %d ranks: %.0f ns, and %.0f ns traced (%+.0f ns)\n", ranks, ns[0],
         ns[1], ns[1] - ns[0]);
}

int main(int count, char **arguments) {
  gpu_client client;
  const char *const missing = count > 1 ? gpu_client_open(&client) : NULL;
  if (missing || count > 2 || (count == 2 && strcmp(arguments[1], "gpu") != 0)) {
    fprintf(stderr, "%s\n", missing ? missing : "usage: trace [gpu]");
    return 2;
  }
  const gpu_client *const gpu = count > 1 ? &client : NULL;
  if (!mkdtemp(folder) || setenv("F", folder, 1)) return 1;
  set_tracing(true);
  measure_delays(gpu ? "gpu" : "shm", (experiment){gpu});
  if (!gpu) measure_delays("tcp", (experiment){.hosts = "abcd"});
  if (run_threads(2, overlap, &(experiment){gpu})) abort();
  run_report();
  printf("an overlap of 40%%: reported as %.1f%%\n", reported("overlap_percent", true));
  if (gpu) return remove(folder);
  measure_cost(1);
  measure_cost(2);
  setenv("CCL_TRACE_BUFFER", "64M", 1);
  if (run_threads(2, time_calls, &(experiment){.calls = LONG_TRACE_CALLS, .result = &(double){0}}))
    abort();
  const double begin_ms = now_ms();
  run_report();
  printf("%.0f events: reported in %.1f s\n", reported("events", false),
         (now_ms() - begin_ms) / 1000);
  return remove(folder);
}
