// What a fusion refuses on the host, and how a kernel that goes wrong ends.
#include "comm/comm.h"
#include "fusion/script.h"
#include "support/hosts.h"

#include <string.h>

static void refuses(const rig *self, ccl_fusion_config config, ccl_status status,
                    const char *words) {
  ccl_fusion *fusion = (ccl_fusion *)&config;
  config.size = sizeof config;
  if (!config.device) config.device = self->library->device.ordinal;
  FAILS(self->member, ccl_fusion_create(self->place.comm, &config, &fusion), status, words);
  CHECK(!fusion);
}

static void bad_configs_leave_the_comm_usable(crowd_member *member, const gpu_client *gpu) {
  static const struct {
    ccl_fusion_config config;
    const char *words;
  } cases[] = {{{.protocol = CCL_PROTOCOL_DIRECT}, "ll, ll128 or simple"},
               {{.algorithm = CCL_ALGORITHM_RING}, "one_shot or two_shot"},
               {{.tracks = -1}, "tracks is -1"},
               {{.tracks = 4097}, "1 to 4096"},
               {{.tile_bytes = 24}, "multiple of 16"},
               {{.tile_bytes = (1 << 20) + 16}, "up to 1048576"},
               {{.device = -1}, "device is -1"}};
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, 64);
  for (size_t i = 0; i < LENGTH(cases); i++)
    refuses(&self, cases[i].config, CCL_INVALID_ARGUMENT, cases[i].words);
  refuses(&self, (ccl_fusion_config){.tracks = 1 + member->rank}, CCL_MISMATCH, "differ|tracks");
  ccl_fusion *fusion = NULL;
  FAILS(member, ccl_fusion_create(self.place.comm, &(ccl_fusion_config){0}, &fusion),
        CCL_INVALID_ARGUMENT, "size");
  FAILS(member, ccl_fusion_create(self.place.comm, NULL, NULL), CCL_INVALID_ARGUMENT, "fusion");

  ccl_fusion_view view;
  fusion = rig_fusion(&self, (ccl_fusion_config){0}, &view);
  CHECK(view.rank == (uint32_t)member->rank && view.ranks == 3 && view.tracks == 64 &&
        view.tile_packs == 1024);
  CHECK(view.protocol == CCL_PROTOCOL_LL && !view.two_shot);
  CHECK(SUCCEEDS(member, ccl_fusion_get_view(fusion, CCL_DEVICE_LAYOUT, 1 << 24, &view)) &&
        view.two_shot);
  CHECK(ccl_fusion_get_view(fusion, CCL_DEVICE_LAYOUT + 1, 0, &view) != CCL_SUCCESS);
  FAILS(member, ccl_fusion_get_view(fusion, CCL_DEVICE_LAYOUT, 0, NULL), CCL_INVALID_ARGUMENT,
        "view");
  refuses(&self, (ccl_fusion_config){.device = 99}, CCL_INVALID_ARGUMENT, "keeps to one");
  CHECK(sums_ranks(self.place.comm));
  rig_close(&self);
  // It may outlive its comm.
  SUCCEEDS(member, ccl_fusion_destroy(fusion));
  SUCCEEDS(member, ccl_fusion_destroy(NULL));
}

ON_THREADS(bad_configs_leave_the_comm_usable, 3)

// As if the GPUs were joined by PCIe, which may tear a line.
static void ll128_needs_whole_lines(crowd_member *member, const gpu_client *gpu) {
  const ccl_comm_config config = {.memory = CCL_MEMORY_GPU, .device = device_of(member, gpu)};
  rig self = rig_open(member, gpu, config, 64);
  self.place.comm->spaces[CCL_MEMORY_GPU].traits.whole_lines = false;
  refuses(&self, (ccl_fusion_config){.protocol = CCL_PROTOCOL_LL128}, CCL_UNSUPPORTED,
          "xGMI or NVLink|use ll or simple");
  ccl_fusion_view view;
  rig_drop(&self, rig_fusion(&self, (ccl_fusion_config){.protocol = CCL_PROTOCOL_LL}, &view));
  CHECK(sums_ranks(self.place.comm));
  rig_close(&self);
}

ON_THREADS(ll128_needs_whole_lines, 2)

static void beyond_a_fusion(crowd_member *member, const gpu_client *gpu) {
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, 64);
  refuses(&self, (ccl_fusion_config){0}, CCL_UNSUPPORTED, "8 ranks on one host");
  CHECK(sums_ranks(self.place.comm));
  rig_close(&self);
}

ON_THREADS(beyond_a_fusion, 9)
BETWEEN_HOSTS(beyond_a_fusion, ab)
GPU_TEST_AS(beyond_a_fusion_between_hosts, beyond_a_fusion_on_ab, 2, false)

static void a_fitted_grid_stays_resident(crowd_member *member, const gpu_client *gpu) {
  rig self = rig_open(member, gpu, (ccl_comm_config){.timeout_ms = 30000}, 64);
  void *const kernel = rig_kernel(&self, rig_module(&self, "scripted"), "meet_across_blocks");
  ccl_fusion_view view;
  int blocks = 0;
  ccl_fusion *fusion = rig_fusion(&self, (ccl_fusion_config){.tracks = 1}, &view);
  CHECK(SUCCEEDS(member, ccl_fusion_fit_grid(fusion, kernel, SCRIPT_THREADS, 0, &blocks)) &&
        blocks == 1);
  FAILS(member, ccl_fusion_fit_grid(fusion, kernel, 0, 0, &blocks), CCL_INVALID_ARGUMENT,
        "threads is 0");
  FAILS(member, ccl_fusion_fit_grid(fusion, NULL, 64, 0, &blocks), CCL_INVALID_ARGUMENT, "kernel");
  rig_drop(&self, fusion);
  fusion = rig_fusion(
      &self, (ccl_fusion_config){.protocol = CCL_PROTOCOL_SIMPLE, .tracks = 2048, .tile_bytes = 16},
      &view);
  CHECK(SUCCEEDS(member, ccl_fusion_fit_grid(fusion, kernel, SCRIPT_THREADS, 0, &blocks)) &&
        blocks > 1 && blocks <= 2048);
  crowd_meet();
  rig_launch(&self, kernel, blocks, SCRIPT_THREADS, &view);
  CHECK(gpu->await_stream(self.place.stream) == 0);
  SUCCEEDS(member, ccl_comm_check(self.place.comm));
  rig_drop(&self, fusion);
  rig_close(&self);
}

ON_THREADS(a_fitted_grid_stays_resident, 2)

// What the last rank does where the others all-reduce 200 packs of float32.
typedef struct blunder {
  tile_call call; // With no collective, it launches nothing.
  ccl_status status, others;
  const char *words;
  bool two_shot;
  int threads;      // In its blocks, unless they are as the others'.
  bool others_hold; // Theirs is of held packs instead.
  bool alone;       // Its teams are threads.
} blunder;

static void commit(crowd_member *member, const gpu_client *gpu, const blunder *one,
                   ccl_protocol protocol) {
  const bool guilty = member->rank == member->ranks - 1;
  const int timeout_ms = one->status == CCL_TIMEOUT ? 300 : 60000;
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, 2 << 20);
  void *const kernel = rig_kernel(&self, rig_module(&self, "scripted"), "run_tiles");
  tile_script script = {.team = (ccl_team_kind)((strlen(one->words) + protocol) % 3)};
  if (one->threads || protocol == CCL_PROTOCOL_LL128)
    script.team = protocol == CCL_PROTOCOL_LL ? CCL_TEAM_BLOCK : CCL_TEAM_WAVE;
  if (one->others_hold) script.team = CCL_TEAM_BLOCK;
  if (one->alone && guilty) script.team = CCL_TEAM_THREAD;
  ccl_fusion *const fusion =
      rig_fusion(&self, (ccl_fusion_config){.protocol = protocol, .tracks = 2, .tile_bytes = 10240},
                 &script.view);
  // A short deadline for the comm would also apply to its set-up.
  script.view.watch.timeout_ns = timeout_ms * 1000000ULL;
  script.view.two_shot = guilty && one->two_shot;
  tile_call *const calls = script_begin(&self, &script, 1);
  calls[0] = calls[1] =
      (tile_call){CCL_ALL_REDUCE, CCL_FLOAT32, CCL_SUM, .packs = 200, .held = one->others_hold};
  calls[1].track = 1;
  if (guilty && one->call.collective) calls[0] = one->call;
  script_fill(&self, &script, 1);
  const double start_ms = now_ms();
  if (guilty && one->threads)
    rig_launch(&self, kernel, 1, one->threads, &script);
  else if (!guilty || one->call.collective)
    script_launch(&self, kernel, &script);
  rig_download(&self);
  crowd_meet();
  CHECK((now_ms() - start_ms >= timeout_ms - 5) == (one->status == CCL_TIMEOUT) || guilty);
  FAILS(member, ccl_comm_check(self.place.comm), guilty ? one->status : one->others, one->words);
  CHECK(!calls[0].succeeded);
  CHECK(untouched(&self, calls[0].output, 0,
                  (size_t)member->ranks * calls[0].stride * CCL_PACK_BYTES));
  rig_drop(&self, fusion);
  rig_close(&self);
}

static void commit_each(crowd_member *member, const gpu_client *gpu, const blunder *list,
                        size_t count) {
  for (size_t i = 0; i < count; i++)
    for (ccl_protocol protocol = CCL_PROTOCOL_LL; protocol <= CCL_PROTOCOL_SIMPLE; protocol++)
      commit(member, gpu, &list[i], protocol);
}

static void an_absent_peer_is_named(crowd_member *member, const gpu_client *gpu) {
#define ABSENCE CCL_TIMEOUT, CCL_TIMEOUT, "timed out after|in a fused kernel: rank 2 never arrived"
  static const blunder list[] = {{{0}, ABSENCE}, {{0}, ABSENCE, .others_hold = true}};
  commit_each(member, gpu, list, LENGTH(list));
}

static void tiles_disagree(crowd_member *member, const gpu_client *gpu) {
#define MISMATCH CCL_MISMATCH, CCL_MISMATCH
  static const blunder list[] = {
      {{CCL_ALL_GATHER, .packs = 200}, MISMATCH, "rank 2|all_gather|all_reduce"},
      {{CCL_ALL_TO_ALL_V, .packs = 200}, MISMATCH, "rank 2|all_to_all_v|all_reduce"},
      {{CCL_ALL_REDUCE, CCL_FLOAT32, .packs = 0}, MISMATCH, "rank 2|count|800"},
      {{CCL_ALL_REDUCE, CCL_INT32, .packs = 200}, MISMATCH, "rank 2|int32|float32"},
      {{CCL_ALL_REDUCE, CCL_FLOAT32, CCL_MAX, .packs = 200}, MISMATCH, "rank 2|max|sum"},
      {{CCL_ALL_REDUCE, CCL_FLOAT32, .packs = 200}, MISMATCH, "rank 2|one_shot|two_shot", true},
      {{CCL_ALL_REDUCE, HELD_TYPE, .packs = 640}, MISMATCH, "rank 2|2560|800", .others_hold = true},
      {{CCL_ALL_REDUCE, HELD_TYPE, .packs = 199, .held = true},
       MISMATCH,
       "rank 2|796|800",
       .others_hold = true},
      {{CCL_ALL_REDUCE, HELD_TYPE, .held = true},
       MISMATCH,
       "rank 2|count|800",
       .others_hold = true},
      {{CCL_ALL_REDUCE, HELD_TYPE, CCL_MAX, .packs = 200, .held = true},
       MISMATCH,
       "rank 2|max|sum",
       .others_hold = true},
      {{CCL_ALL_REDUCE, HELD_TYPE, .packs = 200, .held = true},
       MISMATCH,
       "rank 2|one_shot|two_shot",
       true,
       .others_hold = true}};
  commit_each(member, gpu, list, LENGTH(list));
}

static void tiles_are_misused(crowd_member *member, const gpu_client *gpu) {
#define MISUSE CCL_INVALID_ARGUMENT, CCL_PEER_ERROR
  static const blunder list[] = {
      {{CCL_ALL_GATHER, .track = 2, .packs = 1}, MISUSE, "rank 2|track 2,|tracks 2,"},
      {{CCL_ALL_TO_ALL, .packs = 641}, MISUSE, "rank 2|10256 bytes|10240 bytes"},
      {{CCL_ALL_TO_ALL_V, .packs = 6000}, MISUSE, "rank 2|its fusion has|10240 bytes"},
      {{CCL_ALL_GATHER, .protocol = CCL_PROTOCOL_DIRECT}, MISUSE, "rank 2|direct"},
      {{CCL_ALL_REDUCE, .empty_handed = true}, MISUSE, "rank 2|holds 0 packs|1 to 8"},
      {{CCL_ALL_GATHER, .ranks = 4}, MISUSE, "rank 2|a tile 4 ranks|fusion has 3"},
      {{CCL_ALL_REDUCE, CCL_FLOAT32, CCL_BIT_OR}, MISUSE, "rank 2|cannot reduce float32"},
      {{CCL_REDUCE_SCATTER, CCL_INT8, CCL_PREMUL_SUM}, MISUSE, "rank 2|cannot reduce int8"},
      {{0}, MISUSE, "rank 2|blocks 20 threads wide|one dimension", .threads = 20}};
  commit_each(member, gpu, list, LENGTH(list));
  commit(
      member, gpu,
      &(blunder){{CCL_ALL_GATHER}, MISUSE, "rank 2|ll128 to a team of one thread", .alone = true},
      CCL_PROTOCOL_LL128);
  commit(member, gpu,
         &(blunder){{CCL_ALL_REDUCE, HELD_TYPE, .packs = 6, .held = true},
                    MISUSE,
                    "rank 2|holds 5 packs|a tile of 6",
                    .alone = true},
         CCL_PROTOCOL_LL);
}

ON_THREADS(an_absent_peer_is_named, 3)
ON_THREADS(tiles_disagree, 3)
ON_THREADS(tiles_are_misused, 3)
