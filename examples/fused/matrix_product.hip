// A row-parallel matrix product, in C. Each rank multiplies its own slice of the depth, and keeps
// the sum of all ranks' products for its own rows.
//
// A block reduces each tile as soon as it has computed it. While it waits for its peers, the other
// blocks on its processor multiply, so only the last tiles' transfers add to the time.
#define CCL_ONLY_SUMS_OF CCL_FLOAT32
#include "arguments.h"

#include <ccl/device/tile.h>

enum { ROW_PACKS = PRODUCT_COLUMNS / 4 };

typedef struct workspace {
  float left[PRODUCT_ROWS][PRODUCT_DEPTH];
  float right[PRODUCT_DEPTH][PRODUCT_COLUMNS];
  ccl_pack products[CCL_FUSION_MAX_RANKS][PRODUCT_THREADS]; // A part for each rank.
} workspace;

// Returns this thread's four elements of the tile that starts at `row` and `column`.
CCL_INLINE ccl_pack multiply(const product_arguments *given, workspace *shared, uint64_t row,
                             uint32_t column) {
  const uint32_t thread = ccl_thread_index();
  float sums[4] = {0, 0, 0, 0};
  for (uint64_t depth = 0; depth < given->depth; depth += PRODUCT_DEPTH) {
    for (uint32_t i = thread; i < PRODUCT_ROWS * PRODUCT_DEPTH; i += PRODUCT_THREADS) {
      const uint32_t y = i / PRODUCT_DEPTH, x = i % PRODUCT_DEPTH;
      shared->left[y][x] = given->left[(row + y) * given->depth + depth + x];
    }
    for (uint32_t i = thread; i < PRODUCT_DEPTH * PRODUCT_COLUMNS; i += PRODUCT_THREADS) {
      const uint32_t y = i / PRODUCT_COLUMNS, x = i % PRODUCT_COLUMNS;
      shared->right[y][x] = given->right[(depth + y) * given->columns + column + x];
    }
    ccl_block_sync();
    for (uint32_t k = 0; k < PRODUCT_DEPTH; k++)
      for (uint32_t i = 0; i < 4; i++)
        sums[i] +=
            shared->left[thread / ROW_PACKS][k] * shared->right[k][thread % ROW_PACKS * 4 + i];
    ccl_block_sync();
  }
  return ccl_pack_of_floats(CCL_FLOAT32, sums);
}

typedef struct tile_state {
  const workspace *shared;
  float *corner; // Of the tile, in the output.
  uint64_t columns;
} tile_state;

CCL_INLINE ccl_pack take_product(void *state, uint32_t part, uint32_t index) {
  return ((const tile_state *)state)->shared->products[part][index];
}

CCL_INLINE void store_sum(void *state, uint32_t part, uint32_t index, ccl_pack sum) {
  const tile_state *const tile = (const tile_state *)state;
  (void)part;
  ccl_pack_write(tile->corner + index / ROW_PACKS * tile->columns, index % ROW_PACKS, sum);
}

CCL_KERNEL(PRODUCT_THREADS) matrix_product(CCL_KERNEL_ARGUMENT product_arguments arguments) {
  const product_arguments *const given = CCL_ARGUMENT_ADDRESS(product_arguments, arguments);
  CCL_SHARED(workspace, shared);
  const uint32_t across = given->columns / PRODUCT_COLUMNS;
  const uint32_t tiles = given->rows / PRODUCT_ROWS * across;
  ccl_await_earlier_kernels();
  for (uint32_t nth = ccl_block_index(); nth < tiles; nth += ccl_block_count()) {
    const uint32_t row = nth / across * PRODUCT_ROWS, column = nth % across * PRODUCT_COLUMNS;
    for (uint64_t part = 0; part < given->view.ranks; part++)
      shared->products[part][ccl_thread_index()] =
          multiply(given, shared, part * given->rows + row, column);
    tile_state state = {shared, given->output + (uint64_t)row * given->columns + column,
                        given->columns};
    const ccl_tile tile = {ccl_team_block(),  &given->view,    CCL_PROTOCOL_SIMPLE,
                           ccl_block_index(), PRODUCT_THREADS, take_product,
                           store_sum,         &state,          0};
    if (!ccl_tile_reduce_scatter(tile, CCL_FLOAT32, CCL_SUM)) return;
  }
}
