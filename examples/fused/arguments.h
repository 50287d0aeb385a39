// What each example's kernels take, in C, for the host code that launches them. Every buffer starts
// at a multiple of 16 bytes, and every rank launches the same grid, of at most the fusion's tracks.
#ifndef FUSED_ARGUMENTS_H
#define FUSED_ARGUMENTS_H

#include <ccl/device/fusion.h>

// Blocks are whole waves, with a thread for every 16 columns or fewer, and in rms_norm_many_N for
// every 32. rms_norm_sliced_N needs NORM_SLICES blocks for each token, and a thread for every 8
// columns. `tile_bytes` is at least a token's, or a slice's.
enum { NORM_THREADS = 512, NORM_MAX_HIDDEN = 16 * NORM_THREADS, NORM_SLICES = 4 };
typedef struct norm_mailbox {
  uint64_t letters[2]; // A turn's number above a sum's bits.
  uint32_t turn;
} norm_mailbox;
typedef struct norm_arguments {
  ccl_fusion_view view;
  const uint16_t *input;  // [tokens][hidden], in bfloat16 like the others.
  const uint16_t *weight; // [hidden]
  uint16_t *residual;     // [tokens][hidden]. The sum is added to it.
  uint16_t *output;       // [tokens][hidden]
  uint32_t tokens;
  uint32_t hidden; // A multiple of 8 for each slice.
  float epsilon;
  norm_mailbox *mail; // For slices: one for each block, zeroed before the first launch.
} norm_arguments;

// A tile is a pack for each thread, under Simple. Each size is a multiple of its tile's.
enum { PRODUCT_ROWS = 16, PRODUCT_COLUMNS = 32, PRODUCT_DEPTH = 16, PRODUCT_THREADS = 128 };
typedef struct product_arguments {
  ccl_fusion_view view;
  const float *left;  // [ranks * rows][depth]
  const float *right; // [depth][columns]
  float *output;      // [rows][columns]
  uint32_t rows, columns, depth;
} product_arguments;

// `tile_bytes` is exactly a batch of tokens, under Simple. All ranks give the same `batches`.
enum { EXPERT_BATCH = 8, EXPERT_CHOICES = 2, EXPERT_THREADS = 128 };
typedef struct expert_arguments {
  ccl_fusion_view view;
  const float *input;      // [tokens][width]
  const uint32_t *choices; // [tokens][EXPERT_CHOICES]: different ranks, or CCL_NO_RANK for none.
  const float *gates;      // [tokens][EXPERT_CHOICES]
  const float *weight;     // [width]: this rank's expert.
  float *inbox;            // [batches][ranks][EXPERT_BATCH][width]
  uint32_t *inbox_packs;   // [batches][ranks]: how much of each is filled.
  float *answers;          // [tokens][EXPERT_CHOICES][width]
  float *output;           // [tokens][width]
  uint32_t tokens;         // This rank's, up to batches * EXPERT_BATCH.
  uint32_t batches;
  uint32_t width; // A multiple of 4.
} expert_arguments;

// A tile is a pack for each thread, under LL.
enum { QUANTISED_GROUP = 12, QUANTISED_THREADS = 128 };
typedef struct quantised_arguments {
  ccl_fusion_view view;
  const float *input;
  float *output;  // May be `input`.
  uint64_t count; // A multiple of 4.
} quantised_arguments;

#endif
