// `ccl explain`: the candidates for one call, their predicted times, the choice and the bound.
#include "tools/tool.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define MOST_LISTED 256

typedef struct candidate_list {
  int count;
  ccl_tuning_candidate items[MOST_LISTED];
} candidate_list;

typedef struct explain_options {
  ccl_explanation_config config;
  const char *topology_file;
  bool json;
} explain_options;

static void print_explain_usage(void) {
  puts(
      "usage: ccl explain OPERATION SIZE [OPTIONS]\n"
      "Lists the ways to run a call, with their predicted times, and the one that a comm chooses.\n"
      "SIZE is that of one rank's larger buffer, and may end in K, M or G. A barrier has none.\n"
      "CCL_TUNING_FILE and the other settings apply.\n"
      "  --topo FILE  each host, in NCCL's or RCCL's XML (CCL_TOPO_FILE, or else this machine)\n"
      "  --hosts N    how many such hosts (1)\n"
      "  --ranks N    on each host (one for each GPU; with no GPUs, 2 CPU ranks)\n"
      "  --arch NAME  as in gfx942, gfx90a, sm_90 or x86_64; with no --topo, links are typical "
      "ones\n"
      "  --staged     ranks cannot reach each other's buffers, as processes with no window\n"
      "  --json       print one JSON object");
}

static bool take_explained_call(int count, char **arguments, ccl_explanation_config *config) {
  const bool barrier = count && strcmp(arguments[0], "barrier") == 0;
  if (count != 2 && !(barrier && count == 1)) {
    complain("explain takes an operation and a size: see ccl explain --help");
    return false;
  }
  return parse_tuned_collective(arguments[0], &config->collective) &&
         (barrier || parse_number("the size", arguments[1], 1, MAX_BYTES, &config->bytes));
}

static bool parse_explain(int count, char **arguments, explain_options *options) {
  enum { TOPO = 256, HOSTS, RANKS, ARCH, STAGED, JSON };
  static const struct option known[] = {{"topo", required_argument, NULL, TOPO},
                                        {"hosts", required_argument, NULL, HOSTS},
                                        {"ranks", required_argument, NULL, RANKS},
                                        {"arch", required_argument, NULL, ARCH},
                                        {"staged", no_argument, NULL, STAGED},
                                        {"json", no_argument, NULL, JSON},
                                        {NULL, 0, NULL, 0}};
  ccl_explanation_config *const config = &options->config;
  for (int option = 0; (option = getopt_long(count, arguments, ":", known, NULL)) != -1;) {
    if (!is_known_option(option, arguments, "explain") ||
        (option == HOSTS && !parse_count("--hosts", optarg, 1, CCL_MAX_RANKS, &config->hosts)) ||
        (option == RANKS &&
         !parse_count("--ranks", optarg, 1, CCL_MAX_RANKS, &config->ranks_per_host)))
      return false;
    if (option == TOPO) options->topology_file = optarg;
    if (option == ARCH) config->architecture = optarg;
    config->staged |= option == STAGED;
    options->json |= option == JSON;
  }
  return take_explained_call(count - optind, arguments + optind, config);
}

// Keeps the fastest, in order.
static void list_candidate(void *state, const ccl_tuning_candidate *candidate) {
  candidate_list *const list = state;
  int at = list->count < MOST_LISTED ? list->count++ : MOST_LISTED;
  for (; at > 0 && list->items[at - 1].predicted_ns > candidate->predicted_ns; at--)
    if (at < MOST_LISTED) list->items[at] = list->items[at - 1];
  if (at < MOST_LISTED) list->items[at] = *candidate;
}

static void print_explanation(const ccl_explanation_config *config,
                              const ccl_explanation_info *found, const candidate_list *list) {
  const int hosts = config->hosts ? config->hosts : 1;
  printf("%s of %zu bytes on %d %s ranks, on %d host%s\n", ccl_collective_name(config->collective),
         config->bytes, found->ranks, found->architecture, hosts, hosts == 1 ? "" : "s");
  const bool measured = list->count && list->items[0].source == CCL_TUNING_MEASURED;
  printf("Times are predicted with %s.\n\n",
         measured ? "the measured costs in the tuning file" : found->basis);
  printf("  %-17s %-8s %8s %14s %9s\n", "algorithm", "protocol", "channels", "time (us)", "GB/s");
  bool marked = false;
  for (const ccl_tuning_candidate *one = list->items; one < list->items + list->count; one++) {
    const bool chosen =
        !marked && one->algorithm == found->algorithm && one->protocol == found->protocol;
    marked |= chosen;
    char channels[24] = "auto";
    if (one->channels) snprintf(channels, sizeof channels, "%d", one->channels);
    printf("%c %-17s %-8s %8s %14.2f %9.2f%s%s\n", chosen ? '*' : ' ',
           ccl_algorithm_name(one->algorithm), ccl_protocol_name(one->protocol), channels,
           one->predicted_ns / 1000, (double)config->bytes / one->predicted_ns,
           one->obstacle ? "  " : "", one->obstacle ? one->obstacle : "");
  }
  printf("\nChoice: %s/%s on %d channel%s, in chunks of %zu bytes: %.2f us (source: %s)\n",
         ccl_algorithm_name(found->algorithm), ccl_protocol_name(found->protocol), found->channels,
         found->channels == 1 ? "" : "s", found->chunk_bytes, found->predicted_ns / 1000,
         ccl_tuning_source_name(found->source));
  if (found->bound_ns > 0)
    printf("Bound:  %.2f us, from the links' bandwidth; the choice reaches %.0f%% of that speed\n",
           found->bound_ns / 1000, 100 * found->bound_ns / found->predicted_ns);
  else
    puts("Bound:  none, since no link between GPUs is known to limit the call");
}

// Every string is the library's own, or an architecture that it has checked.
static void print_explanation_json(const ccl_explanation_config *config,
                                   const ccl_explanation_info *found, const candidate_list *list) {
  printf("{\"version\": 1, \"operation\": \"%s\", \"bytes\": %zu, \"architecture\": \"%s\", "
         "\"ranks\": %d, \"basis\": \"%s\",\n \"candidates\": [",
         ccl_collective_name(config->collective), config->bytes, found->architecture, found->ranks,
         found->basis);
  for (const ccl_tuning_candidate *one = list->items; one < list->items + list->count; one++) {
    const char *const quote = one->obstacle ? "\"" : "";
    printf("%s\n  {\"algorithm\": \"%s\", \"protocol\": \"%s\", \"channels\": %d, \"time_us\": "
           "%.3f, \"source\": \"%s\", \"reproducible\": %s, \"obstacle\": %s%s%s}",
           one == list->items ? "" : ",", ccl_algorithm_name(one->algorithm),
           ccl_protocol_name(one->protocol), one->channels, one->predicted_ns / 1000,
           ccl_tuning_source_name(one->source), one->reproducible ? "true" : "false", quote,
           one->obstacle ? one->obstacle : "null", quote);
  }
  printf("],\n \"choice\": {\"algorithm\": \"%s\", \"protocol\": \"%s\", \"channels\": %d, "
         "\"chunk_bytes\": %zu, \"time_us\": %.3f, \"source\": \"%s\"},\n \"bound_us\": ",
         ccl_algorithm_name(found->algorithm), ccl_protocol_name(found->protocol), found->channels,
         found->chunk_bytes, found->predicted_ns / 1000, ccl_tuning_source_name(found->source));
  if (found->bound_ns > 0)
    printf("%.3f}\n", found->bound_ns / 1000);
  else
    puts("null}");
}

static bool open_explained_topology(const explain_options *options, ccl_topology **topology) {
  if (!options->topology_file && options->config.architecture) return true;
  ccl_topology_config config = {
      .size = sizeof config, .context = options->config.context, .file = options->topology_file};
  if (open_topology(&config, topology) != CCL_SUCCESS) return false;
  describe_for_timing(config.file, *topology);
  return true;
}

int explain_main(int count, char **arguments) {
  if (asks_for_help(count, arguments)) {
    print_explain_usage();
    return EXIT_SUCCESS;
  }
  candidate_list list = {0};
  explain_options options = {
      .config = {.size = sizeof options.config, .state = &list, .visit = list_candidate}};
  if (!parse_explain(count, arguments, &options)) return EXIT_USAGE;
  // A file that does not say what its author meant is often the explanation.
  const ccl_context_config logging = {
      sizeof logging,
      .log_level = getenv("CCL_DEBUG") || options.json ? CCL_LOG_DEFAULT : CCL_LOG_WARN};
  if (ccl_context_create(&logging, &options.config.context) != CCL_SUCCESS) return EXIT_USAGE;
  ccl_topology *topology = NULL;
  const bool opened = open_explained_topology(&options, &topology);
  options.config.topology = topology;
  ccl_explanation_info found = {.size = sizeof found};
  const ccl_status status =
      opened ? ccl_tuning_explain(&options.config, &found) : CCL_INVALID_ARGUMENT;
  ccl_topology_destroy(topology);
  ccl_context_destroy(options.config.context);
  if (status != CCL_SUCCESS) return status == CCL_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
  (options.json ? print_explanation_json : print_explanation)(&options.config, &found, &list);
  return EXIT_SUCCESS;
}
