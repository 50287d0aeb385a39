// What a comm would choose, on a machine that need not be there.
#include "comm/comm.h"
#include "simulator/cluster.h"

typedef struct explainer {
  ccl_explanation_config config;
  ccl_reporter *reporter;
  ccl_settings settings;
  ccl_placement placement;
  ccl_tuning_table table;
  ccl_tuner tuner;
} explainer;

static const char *obstacle_text(ccl_obstacle obstacle) {
  switch (obstacle) {
  case CCL_OBSTACLE_ORDER: return "breaks the order of summing";
  case CCL_OBSTACLE_LINKS: return "links every pair of ranks";
  case CCL_OBSTACLE_HOSTS: return "takes no heed of hosts";
  case CCL_OBSTACLE_LENGTH: return "too long for the protocol";
  case CCL_OBSTACLE_REACH: return "needs the peers' buffers";
  default: return NULL;
  }
}

static ccl_status place_imagined_ranks(explainer *self) {
  ccl_explanation_config *const config = &self->config;
  uint32_t line_bytes = 0;
  if (config->architecture) ccl_architecture_line_bytes(config->architecture, &line_bytes);
  if (!config->ranks_per_host && config->topology)
    config->ranks_per_host = (int)config->topology->gpus;
  if (!config->ranks_per_host) config->ranks_per_host = line_bytes ? 8 : 2;
  if (!config->hosts) config->hosts = 1;
  if (config->ranks_per_host < 1 || config->hosts < 1 ||
      config->hosts > CCL_MAX_RANKS / config->ranks_per_host)
    return CCL_FAIL(self->reporter, CCL_INVALID_ARGUMENT,
                    "there are %d hosts of %d ranks, and a comm has 1 to %d in all", config->hosts,
                    config->ranks_per_host, CCL_MAX_RANKS);
  const uint32_t ranks = (uint32_t)(config->ranks_per_host * config->hosts);
  uint64_t *const keys = ccl_allocate(self->reporter, ranks, sizeof *keys);
  if (!keys) return CCL_OUT_OF_MEMORY;
  for (uint32_t rank = 0; rank < ranks; rank++)
    keys[rank] = rank / (uint32_t)config->ranks_per_host;
  const ccl_status status = ccl_placement_create(self->reporter, keys, ranks, &self->placement);
  ccl_release(self->reporter->context, keys);
  return status;
}

// The costs that decide: the measured ones if any is for this size, and otherwise the model's.
static void visit_candidates(const explainer *self, uint64_t bytes, ccl_reach reach) {
  const ccl_tuner *const tuner = &self->tuner;
  const ccl_tuning_row *const rows = tuner->rows.items;
  const ccl_tuning_row *previous = NULL;
  bool decided = false;
  for (uint32_t i = tuner->starts[self->config.collective];
       i < tuner->starts[self->config.collective + 1]; i++) {
    const ccl_tuning_row *const row = &rows[i];
    if (row->source == CCL_TUNING_RULE || !ccl_row_covers(row, bytes)) continue;
    if (decided && row->source != previous->source) return;
    // Two lines of one candidate meet at a size that both cover.
    if (i + 1 < tuner->rows.count && ccl_row_covers(row + 1, bytes) &&
        memcmp(&row->tracks, &row[1].tracks, sizeof *row - offsetof(ccl_tuning_row, tracks)) == 0 &&
        ccl_row_cost_ps(row + 1, bytes) < ccl_row_cost_ps(row, bytes))
      continue;
    if (previous && memcmp(&row->tracks, &previous->tracks,
                           sizeof *row - offsetof(ccl_tuning_row, tracks)) == 0)
      continue;
    const ccl_tuning_candidate candidate = {
        sizeof candidate,
        row->algorithm,
        row->protocol,
        (int)row->tracks,
        row->chunk_bytes,
        (double)ccl_row_cost_ps(row, bytes) / 1000,
        obstacle_text(ccl_tuner_obstacle(tuner, row, bytes, reach)),
        row->source,
        ccl_choice_is_canonical(&tuner->traits, ccl_choice_of_row(row))};
    self->config.visit(self->config.state, &candidate);
    decided |= !candidate.obstacle;
    previous = row;
  }
}

// As a comm would cut it, which for a schedule depends on the schedule.
static ccl_status imagine_cut(const explainer *self, const ccl_machine *machine, ccl_choice choice,
                              uint64_t part_bytes, ccl_cut *cut) {
  const ccl_traits *const traits = &self->tuner.traits;
  ccl_capacity capacity = ccl_mesh_capacity(traits, choice);
  if (choice.interpreted) {
    ccl_routine routine = {0};
    const ccl_recipe recipe = {choice.collective, choice.algorithm, traits->ranks, 0,
                               choice.hurried};
    const ccl_status status =
        ccl_routine_generate_on(self->reporter, recipe, machine, NULL, 0, &routine);
    const ccl_protocol protocol =
        choice.protocol == CCL_PROTOCOL_DIRECT ? CCL_PROTOCOL_SIMPLE : choice.protocol;
    const ccl_binding binding = {
        .protocol = protocol,
        .program = {.slot_bytes = ccl_link_slot_bytes(traits, protocol, choice.algorithm),
                    .chunks = routine.chunks},
        .widest_chunks = routine.widest_chunks};
    ccl_routine_release(self->reporter->context, &routine);
    CCL_TRY(status);
    capacity = ccl_binding_capacity(&binding, traits, 1);
  }
  *cut = ccl_tune_cut(traits, choice, capacity, part_bytes);
  return CCL_SUCCESS;
}

static ccl_status find_bound(const explainer *self, uint64_t bytes, double *bound_ns) {
  const ccl_explanation_config *const config = &self->config;
  const ccl_traits *const traits = &self->tuner.traits;
  // The model does not go by links that were guessed, so they do not bound it.
  if (!config->topology || config->topology->guessed || !ccl_traits_on_gpu(traits) ||
      (uint32_t)config->ranks_per_host > config->topology->gpus)
    return CCL_SUCCESS;
  const ccl_cluster cluster = {config->topology, traits->hosts, (uint32_t)config->ranks_per_host};
  CCL_TRY(ccl_cluster_check(self->reporter, cluster));
  if (config->collective == CCL_BARRIER) return CCL_SUCCESS;
  return ccl_cluster_bound(self->reporter, cluster, config->collective, 0, bytes, bound_ns);
}

static ccl_status explain_choice(explainer *self, ccl_explanation_info *found) {
  const ccl_explanation_config *const config = &self->config;
  const ccl_comm_config *const settings = &self->settings.comm;
  if (!ccl_has_algorithm(config->collective, CCL_ALGORITHM_ONE_SHOT))
    return CCL_FAIL(self->reporter, CCL_INVALID_ARGUMENT,
                    "collective is %d: sends, receives and all_to_all_v have no choice to explain",
                    (int)config->collective);
  if (config->bytes > CCL_MAX_CALL_BYTES)
    return CCL_FAIL(self->reporter, CCL_INVALID_ARGUMENT, "bytes is %zu, more than a call may have",
                    config->bytes);
  CCL_TRY(ccl_resolve_settings(self->reporter, config->comm, &self->settings));
  const char *const path = ccl_resolve_text(CCL_SETTING_TUNING_FILE, settings->tuning_file);
  if (*path) CCL_TRY(ccl_tuning_load(self->reporter, path, &self->table));
  CCL_TRY(place_imagined_ranks(self));
  const ccl_machine machine = {config->topology, &self->placement, NULL};
  const ccl_tuner_setting setting = {&machine, settings, .table = &self->table};
  CCL_TRY(ccl_tuner_imagine(self->reporter, &setting, config->architecture, &self->tuner));

  const ccl_traits *const traits = &self->tuner.traits;
  ccl_tuning_log_section(self->reporter, &self->table, path, traits, true);
  const uint64_t parts = ccl_parts_in_size(traits, config->collective);
  const uint64_t part_bytes =
      config->collective == CCL_BARRIER ? 0 : ccl_max_u64(config->bytes / parts, 1);
  const ccl_reach reach =
      config->staged || settings->zero_copy == CCL_OFF ? CCL_REACH_NONE : CCL_REACH_MAPPED;
  const ccl_choice choice = ccl_tuner_choose(
      &self->tuner,
      (ccl_choice){config->collective, settings->algorithm, .protocol = settings->protocol},
      (ccl_need){part_bytes, reach, CCL_FLOAT32, CCL_SUM});
  ccl_cut cut;
  CCL_TRY(imagine_cut(self, &machine, choice, part_bytes, &cut));
  *found = (ccl_explanation_info){.basis = ccl_costs_basis(traits),
                                  .ranks = (int)traits->ranks,
                                  .algorithm = choice.algorithm,
                                  .protocol = choice.protocol,
                                  .source = choice.source,
                                  .channels = (int)cut.tracks,
                                  .chunk_bytes = cut.chunk_bytes,
                                  .predicted_ns = (double)choice.predicted_ps / 1000};
  memcpy(found->architecture, traits->architecture, sizeof found->architecture);
  CCL_TRY(find_bound(self, part_bytes * parts, &found->bound_ns));
  if (config->visit) visit_candidates(self, part_bytes * parts, reach);
  return CCL_SUCCESS;
}

ccl_status ccl_tuning_explain(const ccl_explanation_config *config,
                              ccl_explanation_info *explanation) {
  ccl_reporter *const early = ccl_reporter_of(CCL_CONTEXT_OF(config));
  CCL_REQUIRE(early, config);
  CCL_REQUIRE(early, explanation);
  explainer self = {0};
  CCL_TRY(
      ccl_read_sized(early, "ccl_explanation_config", config, &self.config, sizeof self.config));
  ccl_context *context = NULL;
  CCL_TRY(ccl_context_acquire(self.config.context, &context));
  self.reporter = &context->reporter;
  ccl_explanation_info found;
  ccl_status status = explain_choice(&self, &found);
  if (status == CCL_SUCCESS)
    status =
        ccl_write_sized(self.reporter, "ccl_explanation_info", explanation, &found, sizeof found);
  ccl_tuner_release(context, &self.tuner);
  ccl_tuning_release(context, &self.table);
  ccl_placement_release(context, &self.placement);
  ccl_context_destroy(context);
  return status;
}
