// A scene is all that the simulator needs: the ranks' routines, where they run, how the call is
// cut, and what things cost. Times are in nanoseconds, so that GB/s are bytes in a unit of time.
#ifndef CCL_SIMULATOR_SCENE_H
#define CCL_SIMULATOR_SCENE_H

#include "schedule/schedule.h"
#include "simulator/cluster.h"

#include <ccl/simulator.h>

typedef struct ccl_costs {
  double step_ns, latency_ns, network_latency_ns, block_gbps;
} ccl_costs;

// docs/simulator.md says where these come from.
#define CCL_USUAL_COSTS ((ccl_costs){4000, 1000, 8000, 40})

// How host h's part in a schedule follows from the first host's: where that has host p for a peer,
// h has p ^ h, or p + h round the circle.
typedef enum ccl_symmetry { CCL_SYMMETRY_NONE, CCL_SYMMETRY_XOR, CCL_SYMMETRY_TURN } ccl_symmetry;

typedef struct ccl_scene {
  ccl_machine machine;
  // With a symmetry, hosts hold equal runs of ranks, and only the first host's are played.
  ccl_symmetry symmetry;
  const ccl_routine *routines;
  const ccl_gang *gangs; // So many for each rank. It may be NULL if that is one.
  uint32_t gang_count;
  ccl_protocol protocol;
  uint64_t bytes; // Of one part.
  uint32_t chunk_bytes;
  uint32_t tracks; // Of each gang.
  uint32_t line_bytes, widening;
  ccl_costs costs;
  void (*observe)(void *state, const ccl_simulated_span *span);
  void *state;
} ccl_scene;

typedef struct ccl_outcome {
  double ns;
  double busiest_ns;
  uint64_t steps;        // That were played.
  uint32_t busiest_link; // Of the topology, or CCL_NO_LINK.
} ccl_outcome;

static inline uint32_t ccl_played_ranks(const ccl_scene *scene) {
  const ccl_placement *const placement = scene->machine.placement;
  return scene->symmetry ? placement->largest : placement->ranks;
}

static inline ccl_gang ccl_scene_gang(const ccl_scene *scene, uint32_t rank, uint32_t gang) {
  const ccl_routine *const routine = &scene->routines[rank];
  return scene->gang_count > 1 ? scene->gangs[(size_t)rank * scene->gang_count + gang]
                               : (ccl_gang){0, routine->lane_ends.count, 0, routine->peers.count};
}

static inline uint64_t ccl_tile_bytes(const ccl_scene *scene) {
  return (uint64_t)scene->routines->chunks * scene->chunk_bytes;
}

// A track runs one tile even if that is empty.
static inline uint64_t ccl_tile_count(const ccl_scene *scene) {
  return ccl_max_u64(ccl_divide_up(scene->bytes, ccl_tile_bytes(scene)), scene->tracks);
}

static inline uint64_t ccl_bytes_of_step(const ccl_scene *scene, uint64_t tile,
                                         const ccl_step *step) {
  const uint64_t start = tile * ccl_tile_bytes(scene) + (uint64_t)step->chunk * scene->chunk_bytes;
  const uint64_t left = start < scene->bytes ? scene->bytes - start : 0;
  return step->row_operands ? step->chunks * ccl_min_u64(scene->chunk_bytes, left)
                            : ccl_min_u64((uint64_t)step->chunks * scene->chunk_bytes, left);
}

// symmetry.c: whether `routine`, of `rank`, takes the same steps as the first host's in its place.
bool ccl_routine_is_image(const ccl_scene *scene, uint32_t rank, const ccl_routine *routine);
uint32_t ccl_symmetric_rank(const ccl_scene *scene, uint32_t rank, uint32_t host);

// engine.c
ccl_status ccl_scene_play(ccl_reporter *reporter, const ccl_scene *scene, ccl_outcome *outcome);

#endif
