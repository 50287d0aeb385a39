// The fusion handle: a mesh for users' kernels.
#include "comm/comm.h"

#include <ccl/device/fusion.h>
#include <ccl/fusion.h>

#define DEFAULT_TRACKS 64
#define MAX_TRACKS 4096
#define DEFAULT_TILE_BYTES (16 << 10)
#define MAX_TILE_BYTES (1 << 20)
#define WIDEST_WAVE_BYTES (64ULL * CCL_PACK_BYTES)

// What one rank may send in a launch before a second round costs less than the traffic that it
// saves.
#define ONE_SHOT_BYTES (512 << 10)

struct ccl_fusion {
  ccl_window *window;
  ccl_fusion_view view;
  ccl_algorithm algorithm;
  uint32_t ranks_per_gpu;
};

static ccl_status read_fusion_config(ccl_comm *comm, const ccl_fusion_config *given,
                                     ccl_fusion_config *config) {
  CCL_TRY(
      ccl_read_sized(ccl_comm_reporter(comm), "ccl_fusion_config", given, config, sizeof *config));
  if (!config->protocol) config->protocol = CCL_PROTOCOL_LL;
  if (!config->tracks) config->tracks = DEFAULT_TRACKS;
  if (!config->tile_bytes) config->tile_bytes = DEFAULT_TILE_BYTES;
  if (!ccl_is_flagged(config->protocol) && config->protocol != CCL_PROTOCOL_SIMPLE)
    return CCL_REFUSE(comm, "protocol is %d: a fusion takes ll, ll128 or simple",
                      (int)config->protocol);
  if ((unsigned)config->algorithm > CCL_ALGORITHM_TWO_SHOT)
    return CCL_REFUSE(comm, "algorithm is %d: a fusion takes auto, one_shot or two_shot",
                      (int)config->algorithm);
  if (config->tracks < 1 || config->tracks > MAX_TRACKS)
    return CCL_REFUSE(comm, "tracks is %d, outside 1 to %d", config->tracks, MAX_TRACKS);
  if (config->tile_bytes > MAX_TILE_BYTES || config->tile_bytes % CCL_PACK_BYTES)
    return CCL_REFUSE(comm, "tile_bytes is %zu, not a multiple of 16 up to %d", config->tile_bytes,
                      MAX_TILE_BYTES);
  const int used = atomic_load(&comm->device);
  if (config->device < 0 || (used >= 0 && used != config->device))
    return CCL_REFUSE(comm, "device is %d, which is not this rank's GPU: a comm keeps to one",
                      config->device);
  if (comm->party.size > (int)CCL_FUSION_MAX_RANKS ||
      comm->spaces[CCL_MEMORY_HOST].traits.hosts > 1)
    return CCL_FAIL(ccl_comm_reporter(comm), CCL_UNSUPPORTED,
                    "a fusion takes up to %u ranks on one host: split the comm, and use channels "
                    "or windows between hosts",
                    CCL_FUSION_MAX_RANKS);
  return CCL_SUCCESS;
}

static ccl_status check_agreement(ccl_comm *comm, const ccl_fusion_config *config) {
  const uint64_t terms[] = {config->protocol, config->algorithm, (uint64_t)config->tracks,
                            config->tile_bytes};
  bool same = false;
  CCL_TRY(ccl_party_unanimous(&comm->party, ccl_hash(terms, sizeof terms, 0), &same));
  if (same) return CCL_SUCCESS;
  return CCL_FAIL(ccl_comm_reporter(comm), CCL_MISMATCH,
                  "the ranks differ in a fusion's protocol, algorithm, tracks or tile_bytes: give "
                  "every rank the same");
}

// LL128 pads a part to whole waves, and adds a cell for each line.
static uint32_t slot_bytes_of(const ccl_fusion_config *config, uint32_t line_bytes) {
  uint64_t bytes = config->tile_bytes * (config->protocol == CCL_PROTOCOL_LL ? 2 : 1);
  if (config->protocol == CCL_PROTOCOL_LL128)
    bytes = ccl_round_up(bytes, WIDEST_WAVE_BYTES) / line_bytes * (line_bytes + CCL_PACK_BYTES);
  return (uint32_t)ccl_round_up(bytes, CCL_SLOT_UNIT_BYTES);
}

static ccl_status connect_fusion(ccl_comm *comm, const ccl_fusion_config *config,
                                 ccl_fusion *fusion) {
  const ccl_space *const space = &comm->spaces[CCL_MEMORY_GPU];
  const uint32_t ranks = (uint32_t)comm->party.size;
  CCL_TRY(ccl_comm_gather_for(comm, (ccl_call_word){.purpose = CCL_PURPOSE_FUSION}, 0));
  CCL_TRY(check_agreement(comm, config));
  if (space->traits.ranks == 0)
    CCL_TRY(ccl_comm_fail(comm, ccl_space_open_gpu(comm, config->device)));
  if (config->protocol == CCL_PROTOCOL_LL128 && !space->traits.whole_lines)
    return CCL_FAIL(ccl_comm_reporter(comm), CCL_UNSUPPORTED,
                    "ll128 needs xGMI or NVLink between all ranks: use ll or simple");
  ccl_mesh mesh = {.slots_offset = ccl_round_up(ccl_mesh_headers_end(ranks), CCL_SLOT_UNIT_BYTES),
                   .slot_bytes = slot_bytes_of(config, space->traits.gpu_line_bytes)};
  mesh.track_bytes = mesh.slots_offset + 2ULL * ranks * mesh.slot_bytes;
  CCL_TRY(ccl_window_open(&comm->party, fusion ? CCL_SUCCESS : CCL_OUT_OF_MEMORY, space->gpu, NULL,
                          (size_t)config->tracks * mesh.track_bytes,
                          fusion ? &fusion->window : NULL));
  if (!fusion) return CCL_OUT_OF_MEMORY;
  memcpy(mesh.arenas.gpu, fusion->window->addresses, ranks * sizeof(uint64_t));
  fusion->view = (ccl_fusion_view){(uint32_t)comm->party.index,
                                   ranks,
                                   (uint32_t)config->tracks,
                                   (uint32_t)(config->tile_bytes / CCL_PACK_BYTES),
                                   config->protocol,
                                   false,
                                   comm->monitor.watches[CCL_MEMORY_GPU],
                                   mesh};
  fusion->view.watch = ccl_fusion_watch(&fusion->view);
  fusion->algorithm = config->algorithm;
  fusion->ranks_per_gpu = space->traits.ranks_per_gpu;
  return CCL_SUCCESS;
}

ccl_status ccl_fusion_create(ccl_comm *comm, const ccl_fusion_config *config, ccl_fusion **fusion) {
  CCL_REQUIRE(NULL, comm);
  ccl_reporter *const reporter = ccl_comm_reporter(comm);
  CCL_REQUIRE(reporter, fusion);
  *fusion = NULL;
  ccl_fusion_config ours;
  CCL_TRY(ccl_comm_await(comm));
  CCL_TRY(read_fusion_config(comm, config, &ours));
  CCL_TRY(ccl_comm_health(comm));
  ccl_fusion *const made = ccl_allocate(reporter, 1, sizeof *made);
  const ccl_status status = connect_fusion(comm, &ours, made);
  if (status == CCL_SUCCESS)
    *fusion = made;
  else
    ccl_release(reporter->context, made);
  return ccl_comm_end_set_up(comm, status);
}

ccl_status ccl_fusion_get_view(const ccl_fusion *fusion, int layout, size_t launch_bytes,
                               ccl_fusion_view *view) {
  CCL_REQUIRE(NULL, fusion);
  ccl_reporter *const reporter = ccl_party_reporter(&fusion->window->party);
  CCL_REQUIRE(reporter, view);
  CCL_TRY(ccl_check_layout(reporter, layout));
  *view = fusion->view;
  // Between two ranks, one round moves no more than two would.
  view->two_shot = fusion->algorithm
                       ? fusion->algorithm == CCL_ALGORITHM_TWO_SHOT
                       : view->ranks > 2 && launch_bytes > ONE_SHOT_BYTES / view->ranks;
  return CCL_SUCCESS;
}

ccl_status ccl_fusion_fit_grid(const ccl_fusion *fusion, void *kernel, int threads,
                               size_t shared_bytes, int *blocks) {
  CCL_REQUIRE(NULL, fusion);
  ccl_reporter *const reporter = ccl_party_reporter(&fusion->window->party);
  CCL_REQUIRE(reporter, kernel);
  CCL_REQUIRE(reporter, blocks);
  if (threads < 1 || threads > 1024)
    return CCL_FAIL(reporter, CCL_INVALID_ARGUMENT, "threads is %d, outside 1 to 1024", threads);
  const ccl_gpu *const gpu = fusion->window->block->gpu;
  int processors = 0;
  int each = 0;
  ccl_gpu_visit visit = ccl_gpu_begin(gpu);
  if (!visit.error)
    visit.error = gpu->runtime.device_attribute(&processors, gpu->runtime.processor_count_attribute,
                                                gpu->device.ordinal);
  if (!visit.error) visit.error = gpu->runtime.occupancy(&each, kernel, threads, shared_bytes);
  ccl_gpu_end(gpu, &visit);
  CCL_TRY(ccl_gpu_check(gpu, reporter, visit.error, "work out the kernel's occupancy"));
  *blocks = (int)ccl_min_u64((uint64_t)processors * (uint64_t)each / fusion->ranks_per_gpu,
                             fusion->view.tracks);
  if (*blocks) return CCL_SUCCESS;
  return CCL_FAIL(
      reporter, CCL_UNSUPPORTED,
      "the GPU holds %d such blocks, for %u ranks: use fewer threads or less shared memory",
      processors * each, fusion->ranks_per_gpu);
}

ccl_status ccl_fusion_destroy(ccl_fusion *fusion) {
  if (!fusion) return CCL_SUCCESS;
  ccl_window *const window = fusion->window;
  ccl_release(ccl_party_reporter(&window->party)->context, fusion);
  return ccl_window_destroy(window);
}
