// The RMSNorm example without its all-reduce: what follows a library's call in the unfused pair.
// It has 16-byte accesses, one pass over memory, and a block for each token.
#include "../../examples/fused/norm.h"

CCL_KERNEL(NORM_THREADS) plain_norm(CCL_KERNEL_ARGUMENT norm_arguments given) {
  const uint32_t token = ccl_block_index(), packs = given.hidden / 8;
  ccl_await_earlier_kernels();
  const auto sum = read_share<2>(given.input, token, packs);
  const auto residual = read_share<2>(given.residual, token, packs);
  normalise(given, token, packs, sum, residual, read_share<2>(given.weight, 0, packs), block_sum);
}
