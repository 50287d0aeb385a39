// `ccl tune`: starts ranks as `ccl perf` does, has them sweep, and shows what they find.
#include "tools/perf.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BAR_CELLS 40

// Past this, times from one moment say little about the next.
#define WORRYING_DRIFT 0.15

typedef struct tune_options {
  perf_options launch; // First, since the ranks are given only this.
  ccl_tuning_config config;
} tune_options;

typedef struct tune_display {
  bool terminal;
  int cells; // Of the bar, drawn so far.
  ccl_collective collective;
  size_t previous_bytes, buffer_bytes;
  int sizes, cliffs;
  double error_sum, drift_sum, best_gain;
} tune_display;

static void print_tune_usage(void) {
  puts("usage: ccl tune [OPERATION...] [OPTIONS]\n"
       "Times every algorithm, protocol, count of channels and buffer size, fits a cost to each, "
       "and\n"
       "writes a file for CCL_TUNING_FILE. Run it with the ranks and settings of the job.\n"
       "With no OPERATION it tunes all that have a choice. A file that exists keeps its other "
       "lines.\n"
       "Under mpirun, srun or torchrun, each process is one rank, unless --ranks or --threads\n"
       "is given.\n"
       "  -o FILE     where to write (ccl.tuning)\n"
       "  --ranks N   how many ranks to start, up to 1024 (2)\n"
       "  --threads   ranks are threads of one process, not processes\n"
       "  --gpu       buffers are in GPU memory; ranks take the GPUs in turn\n"
       "  --staged    leave out the direct protocol, which needs threads or a window\n"
       "  -b BYTES    the first size, which may end in K, M or G (64; on GPUs, 1K)\n"
       "  -e BYTES    the last size (16M; on GPUs, 256M)\n"
       "  -f FACTOR   from one size to the next (2)\n"
       "  -n ROUNDS   how often each candidate is timed; raise it on a busy machine (7)");
}

static const char *tuned_collective_name(int nth) {
  if (nth > CCL_ALL_TO_ALL + 1) return NULL;
  return ccl_collective_name(nth > CCL_ALL_TO_ALL ? CCL_BARRIER : (ccl_collective)nth);
}

bool parse_tuned_collective(const char *text, ccl_collective *collective) {
  int nth = 0;
  const bool good = parse_name("the operation", text, tuned_collective_name, CCL_ALL_REDUCE, &nth);
  *collective = nth > CCL_ALL_TO_ALL ? CCL_BARRIER : (ccl_collective)nth;
  return good;
}

enum { TUNE_RANKS = 256, TUNE_THREADS, TUNE_GPU, TUNE_STAGED };

static bool take_tune_option(int option, tune_options *options) {
  ccl_tuning_config *const config = &options->config;
  switch (option) {
  case TUNE_RANKS: return parse_count("--ranks", optarg, 2, 1024, &options->launch.ranks);
  case TUNE_THREADS: options->launch.threads = true; return true;
  case TUNE_GPU: options->launch.gpu = true; return true;
  case TUNE_STAGED: config->staged = true; return true;
  case 'b': return parse_number("-b", optarg, 1, MAX_BYTES, &config->min_bytes);
  case 'e': return parse_number("-e", optarg, 1, MAX_BYTES, &config->max_bytes);
  case 'f': return parse_count("-f", optarg, 2, 1024, &config->factor);
  case 'n': return parse_count("-n", optarg, 1, 99, &config->rounds);
  default:
    config->file = optarg;
    if (!*optarg) complain("-o needs the name of a file");
    return *optarg;
  }
}

static bool parse_tune(int count, char **arguments, tune_options *options) {
  static const struct option known[] = {
      {"ranks", required_argument, NULL, TUNE_RANKS}, {"threads", no_argument, NULL, TUNE_THREADS},
      {"gpu", no_argument, NULL, TUNE_GPU},           {"staged", no_argument, NULL, TUNE_STAGED},
      {"output", required_argument, NULL, 'o'},       {NULL, 0, NULL, 0}};
  ccl_tuning_config *const config = &options->config;
  for (int option = 0; (option = getopt_long(count, arguments, ":o:b:e:f:n:", known, NULL)) != -1;)
    if (!is_known_option(option, arguments, "tune") || !take_tune_option(option, options))
      return false;
  for (int i = optind; i < count; i++) {
    ccl_collective collective = 0;
    if (!parse_tuned_collective(arguments[i], &collective)) return false;
    config->collectives |= 1U << collective;
  }
  config->memory = options->launch.gpu ? CCL_MEMORY_GPU : CCL_MEMORY_HOST;
  if (!config->max_bytes || config->min_bytes <= config->max_bytes)
    return perf_count_ranks(&options->launch);
  complain("-b is %zu, more than -e, which is %zu", config->min_bytes, config->max_bytes);
  return false;
}

// A terminal's bar is drawn over itself. A log gets a line for each tenth.
static void draw_bar(void *state, double share) {
  tune_display *const display = state;
  const int cells = (int)(share * BAR_CELLS);
  const int step = display->terminal ? 1 : BAR_CELLS / 10;
  if (display->cells >= 0 && cells / step == display->cells / step) return;
  display->cells = cells;
  char bar[BAR_CELLS + 1] = "";
  for (int i = 0; i < BAR_CELLS; i++) bar[i] = i < cells ? '#' : '.';
  fprintf(stderr, "[%s] %3d%%%c", bar, (int)(100 * share), display->terminal ? '\r' : '\n');
}

static void wipe_bar(tune_display *display) {
  if (!display->terminal || display->cells < 0) return;
  fprintf(stderr, "%*s\r", BAR_CELLS + 8, "");
  display->cells = -1;
}

static void show_result(void *state, const ccl_tuning_result *result) {
  tune_display *const display = state;
  wipe_bar(display);
  if (result->collective != display->collective)
    printf("\n%s\n%12s  %-17s %-8s %8s %12s %12s %12s %8s\n",
           ccl_collective_name(result->collective), "bytes", "fastest", "protocol", "channels",
           "time (us)", "fitted", "untuned", "GB/s");
  char channels[16] = "auto";
  if (result->channels) snprintf(channels, sizeof channels, "%d", result->channels);
  printf("%12zu  %-17s %-8s %8s %12.2f %12.2f %12.2f %8.2f", result->bytes,
         ccl_algorithm_name(result->algorithm), ccl_protocol_name(result->protocol), channels,
         result->measured_ns / 1000, result->predicted_ns / 1000, result->untuned_ns / 1000,
         (double)result->bytes / result->measured_ns);
  if (result->cliff > 0)
    printf("  cliff: %.0f%% less bandwidth than at %zu", 100 * result->cliff,
           display->previous_bytes);
  putchar('\n');
  fflush(stdout);
  const double gain = result->untuned_ns / result->measured_ns;
  if (gain > display->best_gain) display->best_gain = gain;
  display->collective = result->collective;
  display->previous_bytes = result->bytes;
  display->buffer_bytes = result->buffer_bytes;
  display->error_sum += result->fit_error;
  display->drift_sum += result->drift;
  display->cliffs += result->cliff > 0;
  display->sizes++;
}

static void show_summary(const tune_display *display, bool repeated) {
  printf(
      "\nBuffer size: %zu bytes. The fit is typically off by %.1f%%. Tuning gains up to %.2fx.\n",
      display->buffer_bytes, 100 * display->error_sum / display->sizes, display->best_gain);
  const double drift = display->drift_sum / display->sizes;
  if (!repeated)
    puts("One round cannot tell a gain from noise: raise -n.");
  else
    printf("The machine's own speed varied by %.0f%% between rounds%s\n", 100 * drift,
           drift > WORRYING_DRIFT ? ": stop other work, pin the ranks to cores, or raise -n."
                                  : ".");
  if (display->cliffs)
    printf(
        "Cliffs: %d. Data may outgrow a cache there; if they move in another run, it is noise.\n",
        display->cliffs);
  puts("The file is written: name it in CCL_TUNING_FILE on every rank.");
}

static bool tune_rank(const perf_options *launch, const gpu_client *gpu, const ccl_unique_id *id,
                      int rank) {
  ccl_tuning_config config = ((const tune_options *)launch)->config;
  tune_display display = {.terminal = isatty(STDERR_FILENO), .cells = -1};
  if (rank == 0) {
    config.state = &display;
    config.progress = draw_bar;
    config.report = show_result;
  }
  // The file that is to be written may be the one that the variable names, and not be there yet.
  const ccl_comm_config settings = {.size = sizeof settings,
                                    .memory = config.memory,
                                    .device = gpu ? perf_device_of(launch, gpu, rank) : 0,
                                    .tuning_file = "",
                                    .autotune = CCL_OFF};
  ccl_comm *comm = NULL;
  const bool ok = ccl_comm_create(id, rank, launch->ranks, &settings, &comm) == CCL_SUCCESS &&
                  ccl_comm_tune(comm, &config) == CCL_SUCCESS;
  ccl_comm_destroy(comm);
  wipe_bar(&display);
  if (ok && rank == 0) show_summary(&display, config.rounds != 1);
  return ok;
}

int tune_main(int count, char **arguments) {
  if (asks_for_help(count, arguments)) {
    print_tune_usage();
    return EXIT_SUCCESS;
  }
  tune_options options = {.launch.run_rank = tune_rank,
                          .config = {.size = sizeof options.config, .file = "ccl.tuning"}};
  if (!parse_tune(count, arguments, &options)) return EXIT_USAGE;
  return perf_launch(&options.launch) ? EXIT_SUCCESS : EXIT_FAILURE;
}
