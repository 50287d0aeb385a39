// A whole sweep: the buffer size first, and then each collective with the best one.
#include "comm/tuner_sweep.h"

#define TUNABLE_COLLECTIVES (((1U << (CCL_ALL_TO_ALL + 1)) - 2) | 1U << CCL_BARRIER)
#define MOST_TUNED_BYTES (UINT64_C(1) << 40)

// The default comes first, and stays unless another is faster by more than noise would make it.
static const uint32_t buffer_quarters[] = {4, 1, 2, 8, 16};
#define BUFFER_MARGIN 0.96
enum { BUFFER_CHOICES = CCL_LENGTH(buffer_quarters), BUFFER_SIZES = 4, BUFFER_SIZE_STEP = 2 };

typedef struct buffer_race {
  ccl_twin twins[BUFFER_CHOICES];
  ccl_trial trials[BUFFER_CHOICES][BUFFER_SIZES];
  int sizes;
} buffer_race;

// A buffer's size matters only to calls that overflow it. So none is raced unless the longest call
// fills the largest, and then on those sizes that fill the default.
static int count_telling_sizes(const ccl_sweep *sweep) {
  const ccl_traits *const traits = &sweep->twin.tuner->traits;
  const ccl_collective first = (ccl_collective)__builtin_ctz(sweep->config.collectives);
  const uint64_t part_bytes = sweep->config.max_bytes / ccl_parts_in_size(traits, first);
  const uint64_t fills = part_bytes / traits->max_tracks / traits->buffer_bytes;
  if (first == CCL_BARRIER || fills < buffer_quarters[BUFFER_CHOICES - 1] / 4) return 0;
  int sizes = 0;
  while (sizes < BUFFER_SIZES && fills >> BUFFER_SIZE_STEP * sizes) sizes++;
  return sizes;
}

static ccl_status time_buffers(ccl_sweep *sweep, buffer_race *self) {
  const ccl_choice choice = {.collective = (ccl_collective)__builtin_ctz(sweep->config.collectives),
                             .protocol = CCL_PROTOCOL_SIMPLE};
  for (int round = 0; round < sweep->config.rounds; round++) {
    ccl_sweep_advance(sweep, (double)round / sweep->config.rounds);
    uint64_t ps[BUFFER_SIZES][BUFFER_CHOICES] = {{0}};
    for (int size = 0; size < self->sizes; size++)
      for (int i = 0; i < BUFFER_CHOICES; i++) {
        const uint64_t bytes = ccl_sweep_size(&self->twins[0].tuner->traits, choice.collective,
                                              sweep->config.max_bytes >> BUFFER_SIZE_STEP * size);
        if (self->twins[i].comm)
          CCL_TRY(ccl_stopwatch_time(&sweep->watch, &self->twins[i], choice, bytes,
                                     &self->trials[i][size], &ps[size][i]));
      }
    CCL_TRY(ccl_twin_pool(&self->twins[0], ps[0], BUFFER_SIZES * BUFFER_CHOICES));
    for (int size = 0; size < BUFFER_SIZES; size++)
      for (int i = 0; i < BUFFER_CHOICES; i++) ccl_trial_add(&self->trials[i][size], ps[size][i]);
  }
  return CCL_SUCCESS;
}

// By the geometric mean over the sizes. Rank 0 decides, since ranks may round differently.
static ccl_status judge_buffers(buffer_race *self, int32_t *winner) {
  double least = 1;
  for (int size = 0; size < self->sizes; size++) {
    uint64_t *times[BUFFER_CHOICES];
    uint32_t rivals = 0;
    for (int i = 0; i < BUFFER_CHOICES; i++)
      if (self->twins[i].comm) times[rivals++] = self->trials[i][size].ps;
    ccl_level_rounds(times, rivals, self->trials[0][size].count);
    least *= BUFFER_MARGIN;
  }
  for (int i = 1; i < BUFFER_CHOICES; i++) {
    double product = 1;
    for (int size = 0; self->twins[i].comm && size < self->sizes; size++)
      product *= (double)ccl_trial_ps(&self->trials[i][size]) /
                 (double)ccl_trial_ps(&self->trials[0][size]);
    if (product < least) least = product, *winner = i;
  }
  const ccl_status status =
      ccl_broadcast(self->twins[0].comm, winner, winner, 1, CCL_INT32, 0, NULL);
  if ((uint32_t)*winner < BUFFER_CHOICES && self->twins[*winner].comm) return status;
  *winner = 0;
  return status ? status : ccl_party_refuse(&self->twins[0].comm->party, 0, "a choice of buffer");
}

// Takes the sweep's twin, and leaves it the one with the best buffer size.
static ccl_status race_buffers(ccl_sweep *sweep) {
  buffer_race self = {.twins = {sweep->twin}, .sizes = count_telling_sizes(sweep)};
  ccl_status status = CCL_SUCCESS;
  for (int i = 1; i < BUFFER_CHOICES && status == CCL_SUCCESS; i++) {
    const size_t bytes = sweep->twin.tuner->traits.buffer_bytes * buffer_quarters[i] / 4;
    if (bytes >= CCL_MIN_BUFFER_BYTES) status = ccl_twin_open(&sweep->watch, bytes, &self.twins[i]);
  }
  if (status == CCL_SUCCESS) status = time_buffers(sweep, &self);
  int32_t winner = 0;
  if (status == CCL_SUCCESS) status = judge_buffers(&self, &winner);
  sweep->twin = self.twins[winner];
  for (int i = 0; i < BUFFER_CHOICES; i++)
    if (i != winner) status = ccl_twin_close(&sweep->watch, &self.twins[i], status);
  sweep->stages_done++;
  CCL_TRY(status);
  // No kernel may start to spin while a rank on the same GPU still frees.
  return ccl_barrier(sweep->twin.comm, NULL);
}

static ccl_status run_stages(ccl_comm *comm, ccl_sweep *sweep) {
  const ccl_tuning_config *const config = &sweep->config;
  const ccl_traits *const own = &comm->spaces[config->memory].traits;
  CCL_TRY(ccl_twin_open(&sweep->watch, sweep->quick ? own->buffer_bytes : 0, &sweep->twin));
  const bool varies_buffers =
      !sweep->quick && !comm->settings.comm.buffer_bytes && count_telling_sizes(sweep);
  sweep->stages = (uint32_t)__builtin_popcount(config->collectives) + varies_buffers;
  if (varies_buffers) CCL_TRY(race_buffers(sweep));
  if (!config->staged) CCL_TRY(ccl_twin_offer_direct(&sweep->watch, &sweep->twin));
  CCL_TRY(ccl_sweep_race(sweep));
  const ccl_traits *const traits = &sweep->twin.tuner->traits;
  const bool knows_buffer = varies_buffers || (!sweep->quick && comm->settings.comm.buffer_bytes);
  const ccl_tuning_section section = {ccl_tuning_key_of(traits),
                                      knows_buffer ? (uint32_t)traits->buffer_bytes : 0, 0,
                                      sweep->table.rows.count};
  return ccl_array_append(ccl_comm_reporter(comm), &sweep->table.sections, &section, 1,
                          sizeof section);
}

ccl_status ccl_sweep_run(ccl_comm *comm, ccl_sweep *sweep) {
  const uint64_t least_bytes = (uint64_t)comm->party.size * sizeof(float);
  sweep->watch = (ccl_stopwatch){comm, sweep->config.memory,
                                 .bytes = ccl_max_u64(sweep->config.max_bytes, least_bytes)};
  ccl_status status = run_stages(comm, sweep);
  status = ccl_twin_close(&sweep->watch, &sweep->twin, status);
  // Peers may be waiting in the comm for a twin that this rank will not join.
  ccl_comm_fail(comm, status);
  ccl_stopwatch_close(&sweep->watch);
  CCL_TRY(status);
  return ccl_comm_end_set_up(comm, ccl_party_agree(&comm->party, CCL_SUCCESS));
}

static ccl_status complete_tune_config(ccl_comm *comm, ccl_tuning_config *config) {
  const bool gpu = config->memory == CCL_MEMORY_GPU;
  const size_t usual_min = gpu ? CCL_KIB : 64;
  const size_t usual_max = gpu ? 256 * CCL_MIB : 16 * CCL_MIB;
  if (!config->max_bytes) config->max_bytes = ccl_clamp(usual_max, config->min_bytes, SIZE_MAX);
  if (!config->min_bytes) config->min_bytes = ccl_min_u64(usual_min, config->max_bytes);
  if (!config->collectives) config->collectives = TUNABLE_COLLECTIVES;
  if (!config->factor) config->factor = 2;
  if (!config->rounds) config->rounds = 7;
  if ((unsigned)config->memory > CCL_MEMORY_GPU)
    return CCL_REFUSE(comm, "memory is %d, not a ccl_memory", (int)config->memory);
  if (config->collectives & ~TUNABLE_COLLECTIVES)
    return CCL_REFUSE(comm, "collectives is %#x: sends, receives and all_to_all_v have no choice",
                      config->collectives);
  if (config->min_bytes > config->max_bytes || config->max_bytes > MOST_TUNED_BYTES)
    return CCL_REFUSE(comm, "the sizes are %zu to %zu bytes: they must ascend, up to 1 TiB",
                      config->min_bytes, config->max_bytes);
  if (config->factor < 2 || config->factor > 1024)
    return CCL_REFUSE(comm, "factor is %d, outside 2 to 1024", config->factor);
  if (config->rounds < 1 || config->rounds > CCL_MAX_TUNING_ROUNDS)
    return CCL_REFUSE(comm, "rounds is %d, outside 1 to %d", config->rounds, CCL_MAX_TUNING_ROUNDS);
  if (comm->party.size == 1) return CCL_REFUSE(comm, "one rank has nothing to tune");
  return CCL_SUCCESS;
}

// A file that cannot be written is refused before the sweep, and not after.
static ccl_status agree_to_tune(ccl_comm *comm, const ccl_tuning_config *config) {
  ccl_reporter *const reporter = ccl_comm_reporter(comm);
  CCL_TRY(ccl_comm_gather_for(comm, (ccl_call_word){.purpose = CCL_PURPOSE_TUNE}, 0));
  const uint64_t fields[] = {config->memory,          config->collectives,      config->min_bytes,
                             config->max_bytes,       (uint64_t)config->factor, config->staged,
                             (uint64_t)config->rounds};
  bool same = false;
  CCL_TRY(ccl_party_unanimous(&comm->party, ccl_hash(fields, sizeof fields, 0), &same));
  if (!same)
    return CCL_FAIL(
        reporter, CCL_MISMATCH,
        "the ranks ask for different sweeps: give every rank the same ccl_tuning_config");
  const bool writes = comm->party.index == 0 && config->file;
  return ccl_party_agree(&comm->party,
                         writes ? ccl_tuning_check_target(reporter, config->file) : CCL_SUCCESS);
}

ccl_status ccl_comm_tune(ccl_comm *comm, const ccl_tuning_config *config) {
  CCL_REQUIRE(NULL, comm);
  ccl_reporter *const reporter = ccl_comm_reporter(comm);
  ccl_sweep sweep = {0};
  CCL_TRY(
      ccl_read_sized(reporter, "ccl_tuning_config", config, &sweep.config, sizeof sweep.config));
  CCL_TRY(ccl_comm_await(comm));
  CCL_TRY(complete_tune_config(comm, &sweep.config));
  CCL_TRY(ccl_comm_health(comm));
  CCL_TRY(ccl_comm_end_set_up(comm, agree_to_tune(comm, &sweep.config)));
  ccl_status status = ccl_sweep_run(comm, &sweep);
  if (status == CCL_SUCCESS) {
    if (comm->party.index == 0 && sweep.config.file)
      status = ccl_tuning_save(reporter, sweep.config.file, &sweep.table);
    status = ccl_comm_end_set_up(comm, ccl_party_agree(&comm->party, status));
  }
  ccl_tuning_release(reporter->context, &sweep.table);
  return status;
}
