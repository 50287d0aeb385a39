// The thresholds come from sweeps with `ccl perf`; docs/performance.md names the machines.
#include "tuning/geometry.h"

#include "channel/links.h"
#include "gpu/kernels.h"

#define DEFAULT_PAIR_TRACKS 16

// Simple's staging for one rank. It is fastest while it stays in the cache, which the ranks on one
// GPU share.
#define CPU_STAGING_BYTES CCL_MIB
#define GPU_STAGING_BYTES (16 * CCL_MIB)
#define SHARED_GPU_STAGING_BYTES (32 * CCL_MIB)
#define PAIR_STAGING_BYTES (8 * CCL_MIB)
// Ranks that share a GPU connect all pairs at the start, though they may never send.
#define SHARED_PAIR_STAGING_BYTES (16 * CCL_MIB)
#define MOST_BUFFER_BYTES (256 * CCL_KIB)

// Every message on a network costs microseconds, so its slots are longer.
#define NETWORK_BUFFER_BYTES (1 * CCL_MIB)
#define FEW_RANKS 8U // So few CPU ranks can afford twice that.
#define NETWORK_GPU_BUFFER_BYTES (512 * CCL_KIB)
#define NETWORK_STAGING_BYTES (256 * CCL_MIB)
#define NETWORK_GRAIN_BYTES (64 * CCL_KIB)

// Between hosts, the time to allow a block for a MiB of an all-gather. In the simulator it takes
// half of this, and spare blocks keep the links busy while others wait.
#define NETWORK_BLOCK_PS UINT64_C(300000000)
// The least room for a row of a bundle. A pass over shorter ones would move little.
#define LEAST_ROW_BYTES UINT64_C(256)
// So many fill a NIC.
#define NIC_BLOCKS 16U

// A block for less data than this costs more than it saves.
#define BLOCK_GRAIN_BYTES (2 * CCL_KIB)
#define STRIPE_GRAIN_BYTES (8 * CCL_KIB)

// What a wave accesses at once. Threads come in multiples of the widest wave.
#define WAVE_ACCESS_BYTES 512
#define THREAD_UNIT 64

// As many as keep the links busy, under the hierarchy or the rings.
static uint64_t blocks_between_hosts(const ccl_traits *traits) {
  const ccl_fabric *const fabric = &traits->fabric;
  const uint64_t slower_ps = ccl_max_u64(fabric->all_pairs_ps, fabric->all_nics_ps);
  const uint64_t mib_ps = ccl_min_u64(slower_ps * traits->hosts / traits->ranks, fabric->ring_ps);
  return ccl_clamp(ccl_round_up(NETWORK_BLOCK_PS / (mib_ps + 1), NIC_BLOCKS), NIC_BLOCKS,
                   CCL_USUAL_BLOCKS);
}

void ccl_tune_resources(ccl_traits *traits, const ccl_comm_config *settings,
                        uint32_t resident_blocks) {
  traits->fixed_tracks = settings->channels != 0;
  uint64_t tracks = traits->fixed_tracks ? (uint64_t)settings->channels : 1;
  uint64_t staging_bytes = CPU_STAGING_BYTES;
  if (ccl_traits_on_gpu(traits)) {
    const uint64_t limit = (uint64_t)settings->max_blocks;
    if (!traits->fixed_tracks)
      tracks = limit ? limit : traits->hosts > 1 ? blocks_between_hosts(traits) : CCL_USUAL_BLOCKS;
    if (limit) tracks = ccl_min_u64(tracks, limit);
    tracks = ccl_min_u64(tracks, resident_blocks / traits->ranks_per_gpu);
    staging_bytes =
        ccl_min_u64(GPU_STAGING_BYTES, SHARED_GPU_STAGING_BYTES / traits->ranks_per_gpu);
  }
  traits->max_tracks = (uint32_t)tracks;
  traits->min_tracks = (uint32_t)ccl_clamp((uint64_t)settings->min_channels, 1, tracks);
  traits->buffer_bytes = settings->buffer_bytes;
  if (!traits->buffer_bytes && traits->hosts > 1)
    traits->buffer_bytes = ccl_traits_on_gpu(traits)
                               ? NETWORK_GPU_BUFFER_BYTES
                               : NETWORK_BUFFER_BYTES << (traits->ranks <= FEW_RANKS);
  if (!traits->buffer_bytes && tracks)
    traits->buffer_bytes = ccl_clamp(staging_bytes / (tracks * traits->ranks), CCL_MIN_BUFFER_BYTES,
                                     MOST_BUFFER_BYTES);
}

// All pairs link every peer, and so over all roots do trees and levels. They go at about one NIC's
// speed, so more tracks would mostly take memory.
uint32_t ccl_most_tracks(const ccl_traits *traits, ccl_choice choice) {
  const bool one_nic =
      choice.algorithm && choice.algorithm != CCL_ALGORITHM_RING &&
      (choice.algorithm <= CCL_ALGORITHM_TWO_SHOT || ccl_has_root(choice.collective));
  return traits->hosts > 1 && one_nic && !traits->fixed_tracks
             ? (uint32_t)ccl_clamp(NIC_BLOCKS, traits->min_tracks, traits->max_tracks)
             : traits->max_tracks;
}

// A step may send a chunk for every rank, each at least a pack that widens fourfold, under LL. The
// hierarchy's have one for every host.
uint32_t ccl_link_slot_bytes(const ccl_traits *traits, ccl_protocol protocol,
                             ccl_algorithm algorithm) {
  // These reach every rank, a chunk at a time, and each link has an inbox and an outbox.
  if (traits->hosts > 1 && algorithm <= CCL_ALGORITHM_TWO_SHOT) {
    const uint32_t tracks = ccl_most_tracks(traits, (ccl_choice){.algorithm = algorithm});
    const uint64_t share = NETWORK_STAGING_BYTES / 2 / tracks / traits->ranks;
    return ccl_slot_bytes(protocol, ccl_min_u64(traits->buffer_bytes, share), CCL_LINK_SLOTS);
  }
  uint64_t least_bytes = 8ULL * CCL_PACK_BYTES * traits->ranks;
  if (traits->hosts > 1 && algorithm != CCL_ALGORITHM_HALVING_DOUBLING)
    least_bytes = LEAST_ROW_BYTES * traits->hosts;
  least_bytes = ccl_round_up(least_bytes, CCL_SLOT_UNIT_BYTES);
  return (uint32_t)ccl_clamp(ccl_slot_bytes(protocol, traits->buffer_bytes, CCL_LINK_SLOTS),
                             least_bytes, UINT32_MAX);
}

// Chunks share the work out among a GPU's blocks. A CPU has one track.
static uint32_t direct_chunk_bytes(const ccl_traits *traits) {
  return ccl_traits_on_gpu(traits) ? 32 * CCL_KIB : 16 * CCL_MIB;
}

ccl_capacity ccl_mesh_capacity(const ccl_traits *traits, ccl_choice choice) {
  const uint32_t slot_bytes = ccl_slot_bytes(choice.protocol, traits->buffer_bytes, CCL_MESH_SLOTS);
  return (ccl_capacity){
      choice.protocol == CCL_PROTOCOL_DIRECT
          ? direct_chunk_bytes(traits)
          : ccl_payload_bytes(choice.protocol, slot_bytes, traits->gpu_line_bytes),
      choice.algorithm == CCL_ALGORITHM_TWO_SHOT ? traits->ranks : 1};
}

static bool sends_bundles(const ccl_traits *traits, ccl_choice choice) {
  return choice.hurried && ccl_choice_can_bundle(traits, choice);
}

// Enough for each to have one cell of what the block moves at once.
static uint32_t threads_for(const ccl_traits *traits, ccl_choice choice, uint64_t chunk_bytes,
                            uint32_t chunks) {
  // With no flags, each peer's part gets waves of its own.
  if (!choice.interpreted &&
      (ccl_input_has_parts(choice.collective) || ccl_output_has_parts(choice.collective)))
    chunks = traits->ranks;
  if (sends_bundles(traits, choice)) chunks = traits->hosts;
  const bool all_at_once =
      choice.interpreted || choice.protocol == CCL_PROTOCOL_SIMPLE ||
      (choice.protocol == CCL_PROTOCOL_DIRECT && choice.collective == CCL_ALL_TO_ALL);
  uint64_t busy_bytes = chunk_bytes * (all_at_once ? chunks : 1);
  if (choice.protocol == CCL_PROTOCOL_LL128)
    busy_bytes = ccl_divide_up(busy_bytes, ccl_line_payload_bytes(traits->gpu_line_bytes)) *
                 traits->gpu_line_bytes;
  return (uint32_t)ccl_clamp(ccl_round_up(busy_bytes / CCL_PACK_BYTES, THREAD_UNIT), THREAD_UNIT,
                             CCL_KERNEL_THREADS);
}

ccl_cut ccl_tune_cut(const ccl_traits *traits, ccl_choice choice, ccl_capacity capacity,
                     uint64_t bytes) {
  if (choice.collective == CCL_BARRIER) return (ccl_cut){1, CCL_CHUNK_UNIT_BYTES, THREAD_UNIT};
  const uint32_t most_tracks = ccl_most_tracks(traits, choice);
  // A bundle's rows are short, and a track gets a share of every part.
  const bool bundles = sends_bundles(traits, choice);
  uint64_t grain_bytes = traits->hosts > 1 ? NETWORK_GRAIN_BYTES : BLOCK_GRAIN_BYTES;
  if (bundles) grain_bytes = ccl_divide_up(grain_bytes, traits->ranks);
  uint64_t tracks = most_tracks;
  if (!traits->fixed_tracks) tracks = ccl_clamp(bytes / grain_bytes, traits->min_tracks, tracks);
  if (!traits->fixed_tracks && choice.tracks)
    tracks = ccl_clamp(choice.tracks, traits->min_tracks, most_tracks);
  if (choice.chunk_bytes)
    capacity.chunk_bytes = (uint32_t)ccl_min_u64(
        ccl_round_up(choice.chunk_bytes, CCL_CHUNK_UNIT_BYTES), capacity.chunk_bytes);
  // The fewest tiles that give each track as many, and then chunks that even them out.
  const uint64_t tiles =
      tracks * ccl_divide_up(bytes, tracks * capacity.chunks * capacity.chunk_bytes);
  const uint64_t unit = ccl_traits_on_gpu(traits) && !ccl_is_flagged(choice.protocol) && !bundles
                            ? WAVE_ACCESS_BYTES
                            : CCL_CHUNK_UNIT_BYTES;
  const uint64_t chunk_bytes = ccl_min_u64(
      ccl_round_up(ccl_divide_up(bytes, tiles * capacity.chunks), unit), capacity.chunk_bytes);
  if (!traits->fixed_tracks)
    tracks = ccl_min_u64(tracks, ccl_divide_up(bytes, chunk_bytes * capacity.chunks));
  return (ccl_cut){(uint32_t)tracks, (uint32_t)chunk_bytes,
                   threads_for(traits, choice, chunk_bytes, capacity.chunks)};
}

uint32_t ccl_tune_pair_tracks(const ccl_comm_config *settings, uint32_t blocks) {
  uint64_t tracks = settings->channels ? (uint64_t)settings->channels : DEFAULT_PAIR_TRACKS;
  if (settings->max_blocks) tracks = ccl_min_u64(tracks, (uint64_t)settings->max_blocks);
  return (uint32_t)ccl_clamp(blocks, 1, tracks);
}

uint32_t ccl_tune_pair_slot_bytes(const ccl_comm_config *settings, uint32_t ranks,
                                  uint32_t ranks_per_gpu, uint32_t tracks, bool relayed) {
  const uint64_t mapped_bytes =
      ccl_min_u64(PAIR_STAGING_BYTES, SHARED_PAIR_STAGING_BYTES / ccl_max_u64(ranks_per_gpu, 1));
  const uint64_t share = (relayed ? NETWORK_STAGING_BYTES : mapped_bytes) / tracks / ranks;
  const size_t buffer_bytes =
      settings->buffer_bytes
          ? settings->buffer_bytes
          : ccl_clamp(share, CCL_MIN_BUFFER_BYTES,
                      relayed && tracks == 1 ? NETWORK_BUFFER_BYTES : MOST_BUFFER_BYTES);
  return ccl_slot_bytes(CCL_PROTOCOL_SIMPLE, buffer_bytes, CCL_LINK_SLOTS) +
         CCL_TRANSFER_FLAGGED_BYTES;
}

uint64_t ccl_tune_stripe(uint64_t bytes, uint32_t tracks) {
  return ccl_round_up(ccl_max_u64(ccl_divide_up(bytes, tracks), STRIPE_GRAIN_BYTES),
                      WAVE_ACCESS_BYTES);
}

ccl_way ccl_tune_way(ccl_memory memory, bool whole_lines, ccl_protocol wanted, ccl_way loan,
                     uint64_t bytes) {
  const bool gpu = memory == CCL_MEMORY_GPU;
  if (loan == CCL_WAY_KERNEL && (wanted || bytes < CCL_KERNEL_COPY_BYTES)) loan = 0;
  if (!wanted && bytes <= (gpu ? 2 * CCL_KIB : 256))
    return whole_lines ? CCL_WAY_LL128 : CCL_WAY_LL;
  if (!wanted)
    wanted =
        bytes >= (gpu ? 256 * CCL_KIB : 8 * CCL_KIB) ? CCL_PROTOCOL_DIRECT : CCL_PROTOCOL_SIMPLE;
  if (wanted == CCL_PROTOCOL_DIRECT) return loan ? loan : CCL_WAY_SIMPLE;
  return wanted == CCL_PROTOCOL_LL128 && !whole_lines ? CCL_WAY_SIMPLE : (ccl_way)wanted;
}
