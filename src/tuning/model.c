// Counts what an algorithm does for a MiB of size, and prices it with a processor's figures.
#include "tuning/model.h"

#include "channel/links.h"
#include "gpu/kernels.h"
#include "tuning/geometry.h"

#define PS_PER_NS 1000

// A flagged protocol's slots are short, and polling them defeats a CPU's prefetching.
#define CPU_FLAGGED_PART_BYTES 256
#define GPU_FLAGGED_TRACK_BYTES (32 * CCL_KIB)

// What a GPU's general code adds to a round of LL128, for each pass that it makes over its data.
#define GPU_GENERAL_PASS_NS 600

#define CPU_CACHED_BYTES (512 * CCL_KIB)

// Up to here a round on the network costs more than sending the data again.
#define HURRIED_HIERARCHY_BYTES (64 * CCL_KIB)
// Past this length of a part, a CPU gains less from bundles than from sending out of the caller's
// buffer.
#define CPU_BUNDLED_PART_BYTES (32 * CCL_KIB)
// A further ring or tree repays its steps only with this much data for each track.
#define COURSE_TRACK_BYTES (32 * CCL_KIB)

// The busiest rank's share. Amounts are bytes for each MiB of size.
typedef struct ccl_labour {
  uint64_t rounds, network_rounds; // One after another: within a host, and between hosts.
  uint64_t peers;                  // Heard in each round.
  uint64_t steps;                  // If it is interpreted.
  uint64_t moved, folded;
  uint64_t link_ps, network_ps;
  uint64_t mixed_ps; // Of the links that carry both.
  bool lopsided;     // The other ranks have little to do.
} ccl_labour;

static uint64_t per_mib(uint64_t amount, uint64_t ps) {
  return (uint64_t)ccl_scale_per_mib(amount, ps);
}

static uint64_t levels_of(uint64_t count) {
  return count == 1 ? 0 : 64 - (uint64_t)__builtin_clzll(count - 1);
}

static uint64_t all_but_one_of(uint64_t count) { return CCL_MIB * (count - 1) / count; }
static uint64_t ranks_on_host(const ccl_traits *t) { return ccl_divide_up(t->ranks, t->hosts); }

// An all-reduce passes its data twice: to be summed, and to be shared.
static uint64_t passes_of(ccl_collective collective) {
  return collective == CCL_ALL_REDUCE ? 2 : 1;
}

static bool moves_whole_size(const ccl_traits *traits, ccl_collective collective) {
  return ccl_parts_in_size(traits, collective) == 1;
}

static ccl_labour all_pairs_labour(const ccl_traits *traits, ccl_choice choice) {
  const uint64_t ranks = traits->ranks;
  const bool twice = choice.algorithm == CCL_ALGORITHM_TWO_SHOT;
  const bool direct = choice.protocol == CCL_PROTOCOL_DIRECT;
  const bool whole = !twice && moves_whole_size(traits, choice.collective);
  const uint64_t shots = twice ? 2 : 1;
  const uint64_t to_each = whole ? CCL_MIB : shots * ccl_divide_up(CCL_MIB, ranks);
  ccl_labour labour = {
      .rounds = direct ? 2 : shots,
      .peers = ranks - 1,
      .steps = shots * ranks,
      .moved = to_each * (ranks - 1),
      .folded = whole ? ranks * CCL_MIB : CCL_MIB,
      .link_ps = per_mib(to_each, traits->fabric.all_pairs_ps),
      .network_ps = per_mib(to_each * (ranks - ranks_on_host(traits)), traits->fabric.all_nics_ps),
      .lopsided = !twice && ccl_has_root(choice.collective)};
  if (traits->hosts > 1) labour.network_rounds = shots, labour.rounds = 0;
  // With no staging, a chunk is moved once, from its source to its end.
  if (twice && direct && ccl_has_root(choice.collective)) labour.moved /= 2;
  // A CPU stages a broadcast once, for all to read.
  if (choice.collective == CCL_BROADCAST && whole && !direct && !ccl_traits_on_gpu(traits) &&
      ccl_traits_fit_mesh(traits))
    labour.moved = CCL_MIB;
  return labour;
}

static ccl_labour ring_labour(const ccl_traits *traits, ccl_choice choice) {
  const ccl_collective collective = choice.collective;
  const uint64_t rings = traits->fabric.rings;
  const uint64_t passes = passes_of(collective);
  const uint64_t hops = passes * (traits->ranks - 1);
  const uint64_t crossings = traits->hosts > 1 ? passes * (traits->hosts - 1) : 0;
  const uint64_t moved =
      ccl_has_root(collective) ? CCL_MIB : passes * all_but_one_of(traits->ranks);
  // Between hosts a block moves a long slot for each of its chains, so they take twice as long to
  // fill.
  const uint64_t lanes =
      traits->hosts > 1 && rings > 1 && ccl_has_root(collective) ? 2 * rings : rings;
  return (ccl_labour){.rounds = hops - crossings,
                      .network_rounds = crossings,
                      .peers = 1,
                      .steps = (hops + 1) * (choice.hurried ? 1 : lanes),
                      .moved = moved,
                      .folded = 2 * moved / passes,
                      .link_ps =
                          per_mib(moved, traits->fabric.ring_ps) * (choice.hurried ? rings : 1)};
}

static ccl_labour halving_labour(const ccl_traits *traits, ccl_collective collective) {
  const uint64_t passes = moves_whole_size(traits, collective) && collective != CCL_BARRIER ? 2 : 1;
  const uint64_t levels = levels_of(traits->ranks);
  const uint64_t far_levels = ccl_min_u64(levels_of(traits->hosts), levels);
  const uint64_t moved = passes * all_but_one_of(traits->ranks);
  // Near partners come first, and leave each rank only its share of the host's data.
  const uint64_t far = passes * all_but_one_of(traits->hosts) / ranks_on_host(traits);
  return (ccl_labour){.rounds = passes * (levels - far_levels),
                      .network_rounds = passes * far_levels,
                      .peers = 1,
                      .steps = 2 * passes * levels,
                      .moved = moved,
                      .folded = 2 * moved / passes,
                      .link_ps = per_mib(moved, traits->fabric.partners_ps),
                      .mixed_ps = passes * traits->fabric.hierarchy_ps / ranks_on_host(traits),
                      .network_ps = per_mib(far, traits->fabric.all_nics_ps)};
}

// Each of the two trees carries half of the data, and a rank has two children in one of them.
static ccl_labour tree_labour(const ccl_traits *traits, ccl_choice choice) {
  const uint64_t trees = traits->fabric.trees;
  const uint64_t passes = passes_of(choice.collective);
  const uint64_t depth = levels_of(ranks_on_host(traits)) + (ranks_on_host(traits) > 2);
  const uint64_t far_depth = levels_of(traits->hosts) + (traits->hosts > 2);
  const uint64_t moved = passes * CCL_MIB;
  return (ccl_labour){
      .rounds = passes * depth,
      .network_rounds = passes * far_depth,
      .peers = 2,
      .steps = passes * (depth + far_depth + 2 * (choice.hurried ? 1 : trees)),
      .moved = moved,
      .folded = 2 * CCL_MIB,
      // The two passes use a link in opposite directions, so one takes as long as both.
      .link_ps = per_mib(CCL_MIB, traits->fabric.tree_ps) * (choice.hurried ? trees : 1)};
}

// One item, which is the whole size, climbs or descends the levels.
static ccl_labour undivided_hierarchy_labour(const ccl_traits *traits, uint64_t local_passes) {
  const uint64_t local = ranks_on_host(traits);
  const uint64_t levels = levels_of(traits->hosts);
  const uint64_t moved = (local - 1 + levels) * CCL_MIB;
  return (ccl_labour){.rounds = local > 1 ? local_passes : 0,
                      .network_rounds = levels,
                      .peers = local - 1,
                      .steps = local + local_passes * levels,
                      .moved = moved,
                      .folded = moved + CCL_MIB,
                      .link_ps = local_passes * traits->fabric.all_pairs_ps,
                      .network_ps = levels * traits->fabric.one_nic_ps,
                      .lopsided = true};
}

static ccl_labour hierarchy_labour(const ccl_traits *traits, ccl_choice choice) {
  const ccl_collective collective = choice.collective;
  if (ccl_has_root(collective)) return undivided_hierarchy_labour(traits, 1);
  if ((choice.hurried && collective == CCL_ALL_REDUCE) || collective == CCL_BARRIER)
    return undivided_hierarchy_labour(traits, 2);
  const uint64_t passes = passes_of(collective);
  const uint64_t local = ranks_on_host(traits);
  const uint64_t levels = levels_of(traits->hosts);
  const uint64_t far = passes * all_but_one_of(traits->hosts) / local;
  // Each part takes a step to receive, and one to send, which waits for nothing and counts half.
  uint64_t steps = choice.hurried ? local + 2 * levels : 3ULL * traits->ranks / 2;
  if (collective == CCL_ALL_REDUCE) steps = 3 * (local - 1) + 2 * levels;
  return (ccl_labour){.rounds = local > 1 ? passes : 0,
                      .network_rounds = passes * levels,
                      .peers = local - 1,
                      .steps = steps,
                      .moved = passes * all_but_one_of(traits->ranks),
                      .folded = CCL_MIB + 2 * far / passes,
                      .link_ps = per_mib(passes * CCL_MIB / local, traits->fabric.all_pairs_ps),
                      .mixed_ps = passes * traits->fabric.hierarchy_ps / local,
                      .network_ps = per_mib(far, traits->fabric.all_nics_ps)};
}

static ccl_labour labour_of(const ccl_traits *traits, ccl_choice choice) {
  switch (choice.algorithm) {
  case CCL_ALGORITHM_RING: return ring_labour(traits, choice);
  case CCL_ALGORITHM_HALVING_DOUBLING: return halving_labour(traits, choice.collective);
  case CCL_ALGORITHM_TREE: return tree_labour(traits, choice);
  case CCL_ALGORITHM_HIERARCHICAL: return hierarchy_labour(traits, choice);
  default: return all_pairs_labour(traits, choice);
  }
}

// The caller's input and output together.
static uint64_t buffers_of(const ccl_traits *traits, ccl_choice choice) {
  const ccl_collective collective = choice.collective;
  bool one_part = ccl_input_has_parts(collective) != ccl_output_has_parts(collective);
  // With no staging, the root works on all ranks' buffers, or all ranks share the work on its one.
  if (ccl_traits_on_gpu(traits) && !choice.interpreted && choice.protocol == CCL_PROTOCOL_DIRECT &&
      (collective == CCL_REDUCE || collective == CCL_BROADCAST)) {
    if (choice.algorithm == CCL_ALGORITHM_ONE_SHOT) return CCL_MIB * (traits->ranks + 1);
    one_part = true;
  }
  return CCL_MIB + CCL_MIB / (one_part ? traits->ranks : 1);
}

// Flags take up room on a link.
static uint64_t with_flags(const ccl_traits *traits, ccl_protocol protocol, uint64_t ps) {
  return ps * CCL_SLOT_UNIT_BYTES /
         ccl_payload_bytes(protocol, CCL_SLOT_UNIT_BYTES, traits->gpu_line_bytes);
}

static uint64_t fixed_ns_of(const ccl_traits *traits, ccl_choice choice, const ccl_labour *labour) {
  const ccl_processor_costs *const costs = ccl_costs_of_processor(traits);
  const ccl_protocol_costs *const protocol = &costs->protocols[choice.protocol - CCL_PROTOCOL_LL];
  const uint64_t sharers = traits->ranks_per_gpu ? traits->ranks_per_gpu - 1 : 0;
  uint64_t round_ns = protocol->round_ns + labour->peers * protocol->peer_ns;
  // A schedule that lends a buffer waits to have it back.
  if (choice.interpreted && choice.protocol == CCL_PROTOCOL_DIRECT) round_ns *= 2;
  return costs->launch_ns + sharers * costs->sharer_ns + labour->rounds * round_ns +
         labour->network_rounds * costs->network_ns +
         (choice.interpreted ? labour->steps * costs->step_ns : 0);
}

// On a call that is long enough for them all.
static uint64_t tracks_at_work(const ccl_traits *traits, ccl_choice choice) {
  const uint32_t most = ccl_most_tracks(traits, choice);
  return choice.tracks && !traits->fixed_tracks ? ccl_clamp(choice.tracks, traits->min_tracks, most)
                                                : most;
}

static uint64_t ps_per_mib_of(const ccl_traits *traits, ccl_choice choice,
                              const ccl_labour *labour) {
  const ccl_processor_costs *const costs = ccl_costs_of_processor(traits);
  // A schedule lends only what it has already stored, so it copies as much as it would stage.
  const ccl_protocol staging = choice.interpreted && choice.protocol == CCL_PROTOCOL_DIRECT
                                   ? CCL_PROTOCOL_SIMPLE
                                   : choice.protocol;
  const ccl_protocol_costs *const protocol = &costs->protocols[staging - CCL_PROTOCOL_LL];
  const uint64_t folded = ccl_reduces(choice.collective) ? labour->folded : 0;
  uint64_t memory_ps = per_mib(buffers_of(traits, choice), PS_PER_NS * (uint64_t)costs->buffer_ns) +
                       per_mib(labour->moved, PS_PER_NS * (uint64_t)protocol->move_ns) +
                       per_mib(folded, PS_PER_NS * (uint64_t)protocol->fold_ns);
  const uint64_t sharers =
      traits->ranks_per_gpu > 1 && labour->lopsided ? 1 : traits->ranks_per_gpu;
  if (sharers > 1) memory_ps *= sharers;
  const uint64_t tracks = tracks_at_work(traits, choice);
  // The figures are those of a GPU with its usual blocks at work.
  const uint64_t blocks = tracks * sharers;
  if (blocks && blocks < CCL_USUAL_BLOCKS) memory_ps = memory_ps * CCL_USUAL_BLOCKS / blocks;
  // One channel uses the host's links while another uses the network.
  const uint64_t link_ps =
      ccl_max_u64(with_flags(traits, staging, labour->link_ps), labour->mixed_ps);
  const uint64_t ps = memory_ps + ccl_max_u64(link_ps, labour->network_ps);
  if (!choice.interpreted) return ps;
  const uint64_t slot_bytes =
      ccl_payload_bytes(staging, ccl_slot_bytes(staging, traits->buffer_bytes, CCL_LINK_SLOTS),
                        traits->gpu_line_bytes);
  return ps + labour->moved * PS_PER_NS * costs->step_ns / slot_bytes /
                  (ccl_traits_on_gpu(traits) ? tracks : 1);
}

static ccl_obstacle obstacle_to(const ccl_traits *traits, ccl_choice choice) {
  if (traits->promises_order && !ccl_choice_is_canonical(traits, choice)) return CCL_OBSTACLE_ORDER;
  ccl_choice hierarchy = choice;
  hierarchy.algorithm = CCL_ALGORITHM_HIERARCHICAL;
  if (ccl_traits_fit_mesh(traits) || !ccl_choice_can_run(traits, hierarchy))
    return CCL_OBSTACLE_NONE;
  if (choice.algorithm <= CCL_ALGORITHM_TWO_SHOT) return CCL_OBSTACLE_LINKS;
  const bool has_hierarchy =
      traits->hosts > 1 && (!traits->promises_order || ccl_choice_is_canonical(traits, hierarchy));
  return has_hierarchy && choice.algorithm == CCL_ALGORITHM_HALVING_DOUBLING ? CCL_OBSTACLE_HOSTS
                                                                             : CCL_OBSTACLE_NONE;
}

uint64_t ccl_model_hurried_bytes(const ccl_traits *traits, ccl_choice choice) {
  if (ccl_choice_can_bundle(traits, choice))
    return ccl_traits_on_gpu(traits) ? UINT64_MAX : CPU_BUNDLED_PART_BYTES * traits->ranks;
  if (choice.algorithm == CCL_ALGORITHM_HIERARCHICAL)
    return traits->hosts > 1 && choice.collective == CCL_ALL_REDUCE ? HURRIED_HIERARCHY_BYTES : 0;
  uint64_t courses = 1;
  if (choice.algorithm == CCL_ALGORITHM_RING) courses = traits->fabric.rings;
  if (choice.algorithm == CCL_ALGORITHM_TREE) courses = traits->fabric.trees;
  return (courses - 1) * COURSE_TRACK_BYTES * traits->max_tracks;
}

// While the data fits in their caches, two CPU ranks would rather each sum all of it than write
// into each other's output.
static bool writes_to_cpu_partner(const ccl_traits *traits, ccl_choice choice) {
  return !ccl_traits_on_gpu(traits) && traits->ranks == 2 && choice.collective == CCL_ALL_REDUCE &&
         choice.algorithm == CCL_ALGORITHM_TWO_SHOT && choice.protocol == CCL_PROTOCOL_DIRECT;
}

static bool is_gpu_mesh_of_lines(const ccl_traits *traits, ccl_choice choice) {
  return ccl_traits_on_gpu(traits) && choice.protocol == CCL_PROTOCOL_LL128 &&
         !ccl_choice_is_interpreted(traits, choice);
}

// The longest call that takes device/short_round.h, or 0.
static uint64_t short_round_bytes(const ccl_traits *traits, ccl_choice choice) {
  if (!is_gpu_mesh_of_lines(traits, choice) || choice.algorithm != CCL_ALGORITHM_ONE_SHOT ||
      ccl_has_root(choice.collective) || choice.collective == CCL_BARRIER)
    return 0;
  const uint32_t block_bytes = ccl_payload_bytes(
      choice.protocol, CCL_KERNEL_THREADS * CCL_PACK_BYTES, traits->gpu_line_bytes);
  return tracks_at_work(traits, choice) * ccl_parts_in_size(traits, choice.collective) *
         ccl_min_u64(block_bytes, ccl_mesh_capacity(traits, choice).chunk_bytes);
}

ccl_tuning_row ccl_model_row(const ccl_traits *traits, ccl_choice choice, uint64_t bytes) {
  const bool writes = writes_to_cpu_partner(traits, choice);
  const uint64_t short_bytes = short_round_bytes(traits, choice);
  const uint64_t knee_bytes = writes        ? CPU_CACHED_BYTES
                              : short_bytes ? short_bytes
                                            : ccl_model_hurried_bytes(traits, choice);
  const bool below_knee = knee_bytes && bytes <= knee_bytes;
  choice.hurried = below_knee && !writes && !short_bytes;
  choice.interpreted = ccl_choice_is_interpreted(traits, choice);
  ccl_labour labour = labour_of(traits, choice);
  if (below_knee && writes) labour.moved *= 2;
  uint64_t fixed_ns = fixed_ns_of(traits, choice, &labour);
  if (is_gpu_mesh_of_lines(traits, choice) && !below_knee)
    fixed_ns +=
        GPU_GENERAL_PASS_NS * (labour.rounds + !moves_whole_size(traits, choice.collective));
  return (ccl_tuning_row){.from_bytes = knee_bytes && !below_knee ? knee_bytes + 1 : 0,
                          .to_bytes = below_knee ? knee_bytes : UINT64_MAX,
                          .fixed_ps = (int64_t)(PS_PER_NS * fixed_ns),
                          .ps_per_mib = ps_per_mib_of(traits, choice, &labour),
                          .collective = (uint8_t)choice.collective,
                          .algorithm = (uint8_t)choice.algorithm,
                          .protocol = (uint8_t)choice.protocol,
                          .source = CCL_TUNING_MODEL,
                          .obstacle = obstacle_to(traits, choice)};
}

uint64_t ccl_model_longest_bytes(const ccl_traits *traits, ccl_collective collective,
                                 ccl_protocol protocol) {
  if (!ccl_is_flagged(protocol)) return UINT64_MAX;
  if (!ccl_traits_on_gpu(traits))
    return (uint64_t)CPU_FLAGGED_PART_BYTES * ccl_parts_in_size(traits, collective);
  return GPU_FLAGGED_TRACK_BYTES * traits->max_tracks / (protocol == CCL_PROTOCOL_LL ? 4 : 1);
}
