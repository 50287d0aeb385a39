// A dry run of a rank's calls: it asks the tuner and the generators what a comm would ask them, and
// adds up prices where a comm would connect.
#include "comm/comm.h"

// Sizes are tried this densely, up to where no choice changes any more.
#define SIZES_EACH_DOUBLING 16
#define LARGEST_TRIED_BYTES (1ULL << 40)
// With more ranks, these stand for all roots.
#define MOST_TRIED_ROOTS 256U

typedef struct planned_link {
  uint32_t next; // 1 + the index of the same peer's next, or 0.
  uint32_t channel, tracks, slot_bytes;
  ccl_protocol protocol;
} planned_link;

typedef struct dry_run {
  ccl_reporter *reporter;
  const ccl_outlook *outlook;
  const ccl_tuner *tuner;
  ccl_memory memory;
  bool has_mesh;
  uint32_t *first_links; // By peer, as `next`.
  ccl_array links;
  ccl_footprint sum;
} dry_run;

static ccl_staging_kind kind_of_link(const dry_run *self, uint32_t peer) {
  const uint32_t *const host_of = self->outlook->setting.machine->placement->host_of;
  return host_of[peer] == host_of[self->outlook->rank] ? CCL_STAGING_MAPPED
                                                       : self->outlook->between_hosts;
}

// Bindings share the links that are alike.
static ccl_status plan_link(dry_run *self, uint32_t peer, planned_link wanted) {
  const planned_link *const links = self->links.items;
  for (uint32_t at = self->first_links[peer]; at; at = links[at - 1].next)
    if (links[at - 1].channel == wanted.channel && links[at - 1].protocol == wanted.protocol &&
        links[at - 1].slot_bytes == wanted.slot_bytes && links[at - 1].tracks == wanted.tracks)
      return CCL_SUCCESS;
  wanted.next = self->first_links[peer];
  CCL_TRY(ccl_array_append(self->reporter, &self->links, &wanted, 1, sizeof wanted));
  self->first_links[peer] = self->links.count;
  ccl_footprint_add(&self->sum, ccl_price_of_link(self->memory, kind_of_link(self, peer),
                                                  wanted.tracks, wanted.slot_bytes));
  return CCL_SUCCESS;
}

// `copies` is how many roots this one stands for. Between them they may reach any peer.
static ccl_status plan_routine(dry_run *self, const ccl_routine *routine, planned_link link,
                               uint32_t copies) {
  const ccl_traits *const traits = &self->tuner->traits;
  for (uint32_t i = 0; i < copies; i++)
    ccl_footprint_add(&self->sum,
                      ccl_price_of_binding(traits, routine, link.tracks, link.slot_bytes));
  const ccl_link_end *const ends = routine->peers.items;
  for (uint32_t i = 0; i < routine->peers.count; i++) {
    link.channel = ends[i].channel;
    CCL_TRY(plan_link(self, ends[i].rank, link));
  }
  return CCL_SUCCESS;
}

static ccl_status plan_bindings(dry_run *self, ccl_choice choice) {
  const ccl_traits *const traits = &self->tuner->traits;
  const uint32_t own = self->outlook->rank;
  const planned_link link = {.tracks = ccl_most_tracks(traits, choice),
                             .slot_bytes =
                                 ccl_binding_slot_bytes(traits, choice.protocol, choice.algorithm),
                             .protocol = choice.protocol};
  const uint32_t roots = ccl_has_root(choice.collective) ? traits->ranks : 1;
  const uint32_t copies = (uint32_t)ccl_divide_up(roots, MOST_TRIED_ROOTS);
  for (uint32_t tried = 0; tried < roots; tried += copies) {
    const ccl_recipe recipe = {choice.collective, choice.algorithm, traits->ranks,
                               (own + tried) % roots, choice.hurried};
    ccl_routine routine = {0};
    ccl_status status = ccl_routine_generate_on(
        self->reporter, recipe, self->outlook->setting.machine, NULL, own, &routine);
    if (status == CCL_SUCCESS) status = plan_routine(self, &routine, link, copies);
    ccl_routine_release(self->reporter->context, &routine);
    CCL_TRY(status);
  }
  // A ring has the same links for every root.
  const bool may_reach_all = copies > 1 && choice.algorithm != CCL_ALGORITHM_RING;
  for (uint32_t peer = 0; may_reach_all && peer < traits->ranks; peer++)
    if (peer != own) CCL_TRY(plan_link(self, peer, link));
  return CCL_SUCCESS;
}

static ccl_status plan_collective(dry_run *self, ccl_collective collective) {
  const ccl_comm_config *const config = self->outlook->setting.config;
  const ccl_choice wanted = {collective, config->algorithm, .protocol = config->protocol};
  const int most_reach = config->zero_copy == CCL_OFF ? CCL_REACH_NONE : CCL_REACH_MAPPED;
  bool planned[CCL_ALGORITHM_HIERARCHICAL + 1][CCL_PROTOCOL_DIRECT][2] = {0};
  for (uint64_t bytes = 0; bytes <= LARGEST_TRIED_BYTES; bytes += bytes / SIZES_EACH_DOUBLING + 1) {
    for (int reach = CCL_REACH_NONE; reach <= most_reach; reach++) {
      ccl_choice choice = ccl_tuner_choose(
          self->tuner, wanted, (ccl_need){bytes, (ccl_reach)reach, CCL_FLOAT32, CCL_SUM});
      self->has_mesh |= !choice.interpreted;
      if (choice.protocol == CCL_PROTOCOL_DIRECT) choice.protocol = CCL_PROTOCOL_SIMPLE;
      bool *const seen = &planned[choice.algorithm][choice.protocol][choice.hurried];
      if (choice.interpreted && !*seen) CCL_TRY(plan_bindings(self, choice));
      *seen |= choice.interpreted;
    }
  }
  return CCL_SUCCESS;
}

// Sends have one link to each peer, and all-to-all-v another.
static void plan_pairs(dry_run *self) {
  const ccl_outlook *const outlook = self->outlook;
  const ccl_comm_config *const config = outlook->setting.config;
  const uint32_t ranks = self->tuner->traits.ranks;
  const bool sends = outlook->collectives & (1U << CCL_SEND | 1U << CCL_RECEIVE) ||
                     self->tuner->traits.ranks_per_gpu > 1;
  const uint32_t links = sends + (outlook->collectives >> CCL_ALL_TO_ALL_V & 1);
  for (uint32_t peer = 0; peer < ranks; peer++) {
    const ccl_staging_kind kind = kind_of_link(self, peer);
    uint32_t tracks = outlook->pair_tracks;
    uint32_t slot_bytes = ccl_tune_pair_slot_bytes(config, ranks, self->tuner->traits.ranks_per_gpu,
                                                   tracks, kind != CCL_STAGING_MAPPED);
    ccl_fit_pair(config, ranks, self->memory, kind, &tracks, &slot_bytes);
    for (uint32_t i = 0; peer != outlook->rank && i < links; i++)
      ccl_footprint_add(&self->sum, ccl_price_of_link(self->memory, kind, tracks, slot_bytes));
  }
}

ccl_status ccl_footprint_of(ccl_reporter *reporter, const ccl_outlook *outlook,
                            const ccl_tuner *tuner, ccl_footprint *footprint) {
  const ccl_traits *const traits = &tuner->traits;
  dry_run self = {.reporter = reporter,
                  .outlook = outlook,
                  .tuner = tuner,
                  .memory = ccl_traits_on_gpu(traits) ? CCL_MEMORY_GPU : CCL_MEMORY_HOST,
                  .first_links = ccl_allocate(reporter, traits->ranks, sizeof(uint32_t)),
                  .sum = ccl_price_of_comm(traits->ranks, traits->hosts)};
  ccl_status status = self.first_links ? CCL_SUCCESS : CCL_OUT_OF_MEMORY;
  for (ccl_collective each = CCL_ALL_REDUCE; status == CCL_SUCCESS && each <= CCL_BARRIER; each++)
    if (outlook->collectives >> each & 1 && each != CCL_ALL_TO_ALL_V)
      status = plan_collective(&self, each);
  plan_pairs(&self);
  if (self.has_mesh) ccl_footprint_add(&self.sum, ccl_price_of_mesh(traits));
  if (self.memory == CCL_MEMORY_GPU) {
    ccl_footprint_add(&self.sum, ccl_price_of_gpu(traits->hosts));
    self.sum.bytes[CCL_MEMORY_GPU] += CCL_FIRST_SPILL_BYTES;
  }
  ccl_release(reporter->context, self.first_links);
  ccl_release(reporter->context, self.links.items);
  *footprint = self.sum;
  return status;
}

static bool passes_budget(const ccl_comm_config *config, ccl_footprint footprint) {
  return (config->host_budget_bytes &&
          footprint.bytes[CCL_MEMORY_HOST] > config->host_budget_bytes) ||
         (config->gpu_budget_bytes && footprint.bytes[CCL_MEMORY_GPU] > config->gpu_budget_bytes);
}

// Buffers go first, since a GPU needs many blocks to fill its links. False if nothing is left.
static bool give_up_staging(const ccl_traits *traits, ccl_comm_config *config) {
  config->buffer_bytes = ccl_clamp(traits->buffer_bytes * 3 / 4, CCL_MIN_BUFFER_BYTES, SIZE_MAX);
  if (traits->buffer_bytes > CCL_MIN_BUFFER_BYTES) return true;
  config->max_blocks = (int)(traits->max_tracks * 3 / 4);
  if (config->channels) config->channels = config->max_blocks;
  return config->max_blocks > 0;
}

ccl_status ccl_fit_tuner(ccl_reporter *reporter, const ccl_party *party, const ccl_outlook *outlook,
                         ccl_tuner *tuner) {
  ccl_comm_config narrow = *outlook->setting.config;
  if (!narrow.host_budget_bytes && !narrow.gpu_budget_bytes) return CCL_SUCCESS;
  ccl_outlook all = *outlook;
  all.collectives = CCL_EVERY_COLLECTIVE;
  ccl_tuner_setting setting = outlook->setting;
  setting.config = &narrow;
  for (;;) {
    ccl_footprint footprint;
    CCL_TRY(ccl_footprint_of(reporter, &all, tuner, &footprint));
    uint64_t passes = passes_budget(&narrow, footprint);
    if (party) CCL_TRY(ccl_party_merge(party, CCL_MERGE_OR, &passes, 1));
    ccl_traits traits = tuner->traits;
    if (!passes || !give_up_staging(&traits, &narrow)) return CCL_SUCCESS;
    CCL_TRY(ccl_tuner_open(reporter, &setting, &traits, tuner));
  }
}
