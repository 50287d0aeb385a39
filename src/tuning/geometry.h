// How much staging the ranks get, and how a call is cut into tracks, chunks and threads.
#ifndef CCL_TUNING_GEOMETRY_H
#define CCL_TUNING_GEOMETRY_H

#include "base/settings.h"
#include "tuning/traits.h"

#include <ccl/device/transfer.h>

// The largest piece that an algorithm can move at once, and how many make a tile.
typedef struct ccl_capacity {
  uint32_t chunk_bytes;
  uint32_t chunks;
} ccl_capacity;

typedef struct ccl_cut {
  uint32_t tracks;
  uint32_t chunk_bytes;
  uint32_t threads; // In each block.
} ccl_cut;

// Chunks are multiples of this.
#define CCL_CHUNK_UNIT_BYTES 64U

// The most blocks that a GPU's collectives take unless they are told.
#define CCL_USUAL_BLOCKS 64U

// From here on, one copy through the kernel may beat two through staging.
#define CCL_KERNEL_COPY_BYTES (64 * CCL_KIB)

// Completes traits that describe the ranks and their links. `resident_blocks` is a GPU's, or 0.
void ccl_tune_resources(ccl_traits *traits, const ccl_comm_config *settings,
                        uint32_t resident_blocks);

// The most tracks that the choice is spread over, which its links and scratch are made for.
uint32_t ccl_most_tracks(const ccl_traits *traits, ccl_choice choice);

// One slot of a link that schedules use.
uint32_t ccl_link_slot_bytes(const ccl_traits *traits, ccl_protocol protocol,
                             ccl_algorithm algorithm);

ccl_capacity ccl_mesh_capacity(const ccl_traits *traits, ccl_choice choice);
ccl_cut ccl_tune_cut(const ccl_traits *traits, ccl_choice choice, ccl_capacity capacity,
                     uint64_t bytes);

// For transfers. `blocks` is how many this rank can count on.
uint32_t ccl_tune_pair_tracks(const ccl_comm_config *settings, uint32_t blocks);
// `ranks_per_gpu` is 0 if it is unknown.
uint32_t ccl_tune_pair_slot_bytes(const ccl_comm_config *settings, uint32_t ranks,
                                  uint32_t ranks_per_gpu, uint32_t tracks, bool relayed);
uint64_t ccl_tune_stripe(uint64_t bytes, uint32_t tracks);
// `loan` is how the sender could offer its buffer, or 0.
ccl_way ccl_tune_way(ccl_memory memory, bool whole_lines, ccl_protocol wanted, ccl_way loan,
                     uint64_t bytes);

#endif
