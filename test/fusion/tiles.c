// Collectives on tiles, against the reference.
#include "fusion/script.h"

#include <string.h>

static const ccl_collective collectives[] = {CCL_ALL_REDUCE, CCL_REDUCE_SCATTER, CCL_ALL_GATHER,
                                             CCL_ALL_TO_ALL, CCL_ALL_TO_ALL_V};

enum { HELD_CALLS = 8, NARROWEST_WAVE = 32, VARIANTS = 6 };

// Two are full, two empty, and the rest ragged. In every other one, some ranks use callbacks.
static void hold(tile_call *call, ccl_team_kind team, int rank, uint32_t nth, uint64_t random) {
  const uint32_t threads = team == CCL_TEAM_THREAD ? 1
                           : team == CCL_TEAM_WAVE ? NARROWEST_WAVE
                                                   : SCRIPT_THREADS;
  call->collective = CCL_ALL_REDUCE;
  call->held = nth % 2 || !ccl_has_bit(random, rank);
  call->type = HELD_TYPE;
  call->op = call->ranks ? CCL_SUM : call->op % (CCL_AVERAGE + 1);
  const uint32_t most = HELD_DEPTH * threads;
  call->packs = nth < 2 ? most : nth < 4 ? 0 : (random >> 32) % most;
}

// Each track has every collective with no packs, with the most, and with a ragged number, and some
// all-reduces of held packs, shuffled.
static void write_mixture(rig *self, tile_script *script, uint32_t length, uint64_t seed) {
  tile_call *const calls = script_begin(self, script, length);
  for (uint32_t i = 0; i < SCRIPT_TRACKS * length; i++) {
    const uint32_t nth = i % length;
    const uint32_t sizes[] = {MOST_PACKS, next_random(&seed) % MOST_PACKS, 0};
    tile_call call = {
        collectives[nth % LENGTH(collectives)],
        .protocol = next_random(&seed) % 2 ? script->view.protocol : CCL_PROTOCOL_AUTO,
        .ranks = next_random(&seed) % 2 ? script->view.ranks : 0, .track = i / length,
        .packs = nth < 15 ? sizes[nth / 5] : next_random(&seed) % (nth % 2 ? 4 : MOST_PACKS)};
    do {
      call.type = next_random(&seed) % TYPE_COUNT;
      call.op = next_random(&seed) % OP_COUNT;
    } while (!reference_op_fits(call.type, call.op) || call.op == CCL_PREMUL_SUM);
    if (nth >= 15 && nth < 15 + HELD_CALLS)
      hold(&call, script->team, self->member->rank, nth - 15, next_random(&seed));
    const size_t other = i - next_random(&seed) % (nth + 1);
    calls[i] = calls[other];
    calls[other] = call;
  }
}

static ccl_fusion *open_variant(const rig *self, int variant, tile_script *script) {
  const ccl_fusion_config config = {.protocol = CCL_PROTOCOL_LL + variant / 2,
                                    .algorithm = variant % 2 ? CCL_ALGORITHM_TWO_SHOT
                                                             : CCL_ALGORITHM_ONE_SHOT,
                                    .tracks = SCRIPT_TRACKS,
                                    .tile_bytes = (size_t)MOST_PACKS * CCL_PACK_BYTES};
  return rig_fusion(self, config, &script->view);
}

static void on_every_variant(crowd_member *member, const gpu_client *gpu,
                             void (*body)(rig *, void *kernel, tile_script *, uint64_t seed)) {
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, SCRIPT_BYTES);
  void *const kernel = rig_kernel(&self, rig_module(&self, "scripted"), "run_tiles");
  for (int variant = 0; variant < VARIANTS; variant++) {
    tile_script script = {.team = CCL_TEAM_BLOCK};
    ccl_fusion *const fusion = open_variant(&self, variant, &script);
    body(&self, kernel, &script, random_of((uint64_t)VARIANTS * member->ranks + variant));
    rig_drop(&self, fusion);
  }
  rig_close(&self);
}

static void run_mixtures(rig *self, void *kernel, tile_script *script, uint64_t seed) {
  for (script->team = CCL_TEAM_THREAD; script->team <= CCL_TEAM_BLOCK; script->team++) {
    if (script->team == CCL_TEAM_THREAD && script->view.protocol == CCL_PROTOCOL_LL128) continue;
    write_mixture(self, script, 15 + HELD_CALLS + shrunk(32), next_random(&seed));
    script_fill(self, script, random_of(seed));
    if ((int)(seed % self->member->ranks) == self->member->rank) sleep_ms(3);
    script_launch(self, kernel, script);
    script_check(self, script, random_of(seed));
  }
}

static void tiles_in_mixed_order(crowd_member *member, const gpu_client *gpu) {
  on_every_variant(member, gpu, run_mixtures);
}

ON_THREADS(tiles_in_mixed_order, 1)
ON_THREADS(tiles_in_mixed_order, 2)
ON_THREADS(tiles_in_mixed_order, 3)
ON_THREADS(tiles_in_mixed_order, 6)
ON_THREADS(tiles_in_mixed_order, 8)
ON_PROCESSES(tiles_in_mixed_order, 2)

static void replay_mixture(rig *self, void *kernel, tile_script *script, uint64_t seed) {
  write_mixture(self, script, 7, seed);
  rig_begin_graph(self);
  script_launch(self, kernel, script);
  void *const graph = rig_end_graph(self);
  for (int replay = 0; replay < 3; replay++) {
    script_fill(self, script, next_random(&seed));
    CHECK(self->place.gpu->replay(graph, self->place.stream) == 0);
    script_check(self, script, random_of(seed));
  }
  crowd_meet();
  CHECK(self->place.gpu->destroy_replay(graph) == 0);
}

static void tiles_from_a_graph(crowd_member *member, const gpu_client *gpu) {
  on_every_variant(member, gpu, replay_mixture);
}

ON_THREADS(tiles_from_a_graph, 3)

static void compare_with_the_comm(rig *self, void *kernel, tile_script *script, uint64_t seed) {
  static const ccl_type types[] = {CCL_FLOAT32, CCL_BFLOAT16, CCL_FLOAT16, CCL_FLOAT64,
                                   CCL_FLOAT8_E4M3};
  const size_t bytes = (size_t)MOST_PACKS * CCL_PACK_BYTES;
  const uint32_t length = LENGTH(types);
  tile_call *const calls = script_begin(self, script, length);
  for (uint32_t i = 0; i < SCRIPT_TRACKS * length; i++)
    calls[i] = (tile_call){CCL_ALL_REDUCE, types[i % length], i < length ? CCL_SUM : CCL_AVERAGE,
                           .track = i / length, .packs = MOST_PACKS};
  script_fill(self, script, seed);
  script_launch(self, kernel, script);
  script_check(self, script, seed);
  crowd_meet();
  for (const tile_call *call = calls; call < calls + (size_t)SCRIPT_TRACKS * length; call++)
    SUCCEEDS(self->member, ccl_all_reduce(self->place.comm, call->input, (void *)call->input,
                                          bytes / reference_bytes(call->type), call->type, call->op,
                                          self->place.stream));
  rig_download(self);
  // A reduction of one rank is that rank's bits, or any NaN for a NaN.
  for (const tile_call *call = calls; call < calls + (size_t)SCRIPT_TRACKS * length; call++)
    CHECK(is_reduction(call->type, CCL_MAX, &(const char *){mirrored(self, call->input)}, 1,
                       mirrored(self, call->output), bytes));
}

static void tiles_have_the_bits_of_all_reduce(crowd_member *member, const gpu_client *gpu) {
  on_every_variant(member, gpu, compare_with_the_comm);
}

ON_THREADS(tiles_have_the_bits_of_all_reduce, 5)

static void set_rounds(const rig *self, const ccl_fusion_view *view, uint64_t round) {
  crowd_meet();
  for (uint64_t track = 0; track < SCRIPT_TRACKS; track++)
    arena_write(&self->place,
                CCL_AT(void, view->mesh.arenas.gpu[view->rank] + track * view->mesh.track_bytes),
                &round, sizeof round);
}

// Without cleaning, the last script would find the first one's flags, and take its data.
static void tiles_outlast_their_flags(crowd_member *member, const gpu_client *gpu) {
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, SCRIPT_BYTES);
  void *const kernel = rig_kernel(&self, rig_module(&self, "scripted"), "run_tiles");
  tile_script script = {.team = CCL_TEAM_BLOCK};
  ccl_fusion *const fusion = open_variant(&self, 1, &script);
  for (uint64_t period = 0; period <= 4; period++) {
    tile_call *const calls = script_begin(&self, &script, period % 4 ? 6 : 1);
    for (uint32_t i = 0; i < SCRIPT_TRACKS * script.length; i++)
      calls[i] = (tile_call){CCL_ALL_REDUCE, CCL_INT32, .track = i / script.length,
                             .packs = period % 4 ? 1 : MOST_PACKS};
    set_rounds(&self, &script.view, period * (CCL_LL_CLEAN_PERIOD - (period < 4)) + 8);
    script_fill(&self, &script, 100 * period + 1);
    script_launch(&self, kernel, &script);
    script_check(&self, &script, 100 * period + 1);
  }
  rig_drop(&self, fusion);
  rig_close(&self);
}

ON_THREADS(tiles_outlast_their_flags, 2)
