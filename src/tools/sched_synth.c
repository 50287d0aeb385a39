// `ccl sched synth`.
#include "tools/simulate.h"

#include <getopt.h>
#include <stdlib.h>

static const char synth_usage[] =
    "usage: ccl sched synth all_gather|reduce_scatter|all_reduce [OPTIONS]\n"
    "Makes a schedule for a topology, with a rank on every GPU, and writes it as MSCCL "
    "XML.\n" SIMULATE_MACHINE_HELP
    "  --size BYTES      the size to be fastest at, which may end in K, M or G (all sizes)\n"
    "  --chunks N        for each rank's share (the best of 1, 2 and 4)\n"
    "  -o FILE           (standard output)\n"
    "Exit status: 1 for a failure, 2 for bad usage or a file that cannot be read or written.\n";

enum { SYNTH_TOPO = 256, SYNTH_HOSTS, SYNTH_CHANNELS, SYNTH_SIZE, SYNTH_CHUNKS };

typedef struct synth_line {
  ccl_synthesis_config config;
  const char *topology, *output;
} synth_line;

ccl_topology *simulate_open_topology(const char *path) {
  ccl_topology_config config = {.size = sizeof config, .file = path};
  ccl_topology *topology = NULL;
  if (open_topology(&config, &topology)) return NULL;
  if (describe_for_timing(config.file, topology).gpus > 0) return topology;
  complain("%s has no GPU: give a topology that has some with --topo",
           config.file ? config.file : "this machine");
  ccl_topology_destroy(topology);
  return NULL;
}

static bool take_synth_option(int option, const char *text, synth_line *line) {
  switch (option) {
  case SYNTH_TOPO: line->topology = text; return true;
  case SYNTH_HOSTS: return parse_count("--hosts", text, 1, SIMULATE_MAX_COUNT, &line->config.hosts);
  case SYNTH_CHANNELS:
    return parse_count("--channels", text, 1, SIMULATE_MAX_COUNT, &line->config.channels);
  case SYNTH_CHUNKS:
    return parse_count("--chunks", text, 1, SIMULATE_MAX_COUNT, &line->config.chunks);
  case SYNTH_SIZE: return parse_number("--size", text, 1, MAX_BYTES, &line->config.bytes);
  default: line->output = text; return true;
  }
}

static bool parse_synth_line(int count, char **arguments, synth_line *line) {
  static const struct option options[] = {{"topo", required_argument, NULL, SYNTH_TOPO},
                                          {"hosts", required_argument, NULL, SYNTH_HOSTS},
                                          {"channels", required_argument, NULL, SYNTH_CHANNELS},
                                          {"size", required_argument, NULL, SYNTH_SIZE},
                                          {"chunks", required_argument, NULL, SYNTH_CHUNKS},
                                          {"output", required_argument, NULL, 'o'},
                                          {NULL, 0, NULL, 0}};
  for (int option; (option = getopt_long(count, arguments, ":o:", options, NULL)) != -1;)
    if (!is_known_option(option, arguments, "sched synth") ||
        !take_synth_option(option, optarg, line))
      return false;
  if (optind != count - 1) {
    fputs(synth_usage, stderr);
    return false;
  }
  if (line->output && is_topology_file(line->output, line->topology)) {
    complain("-o is the file that is read: name another");
    return false;
  }
  int collective = 0;
  if (!parse_name("COLLECTIVE", arguments[optind], collective_name, CCL_ALL_REDUCE, &collective))
    return false;
  line->config.collective = (ccl_collective)collective;
  return true;
}

int sched_synth(int count, char **arguments) {
  if (asks_for_help(count, arguments)) {
    fputs(synth_usage, stdout);
    return EXIT_SUCCESS;
  }
  synth_line line = {.config.size = sizeof line.config};
  if (!parse_synth_line(count, arguments, &line)) return EXIT_USAGE;
  ccl_topology *const topology = simulate_open_topology(line.topology);
  if (!topology) return SCHED_UNREADABLE;
  line.config.topology = topology;
  ccl_schedule *schedule = NULL;
  const int status = ccl_schedule_synthesize(&line.config, &schedule)
                         ? EXIT_FAILURE
                         : sched_write(schedule, line.output);
  ccl_schedule_destroy(schedule);
  ccl_topology_destroy(topology);
  return status;
}
