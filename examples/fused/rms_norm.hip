// All-reduce + residual + RMSNorm in bfloat16, as after a tensor-parallel layer:
//
//   residual += the sum of all ranks' inputs
//   output = residual / sqrt(mean(residual^2) + epsilon) * weight
//
// A block takes a token at a time, and the sum goes from the wire to the norm in registers.
#define CCL_ONLY_SUMS_OF CCL_BFLOAT16
#include "norm.h"

template <uint32_t depth>
CCL_INLINE void norm_rows(const norm_arguments &given, ccl_protocol protocol, uint32_t ranks) {
  const ccl::track track = {ccl_team_block(), &given.view, ccl_block_index(), protocol, ranks};
  const uint32_t packs = given.hidden / 8;
  // Where there are registers for it, the residual arrives while the ranks wait for each other.
  const bool early = depth * ranks <= 16;
  ccl_await_earlier_kernels();
  for (uint32_t row = ccl_block_index(); row < given.tokens; row += ccl_block_count()) {
    auto sum = read_share<depth>(given.input, row, packs);
    auto residual = read_share<depth>(given.residual, row, early ? packs : 0);
    if (!ccl::all_reduce_held<CCL_BFLOAT16>(track, sum.packs)) return;
    if (!early) residual = read_share<depth>(given.residual, row, packs);
    normalise(given, row, sum, residual, read_share<depth>(given.weight, 0, packs));
  }
}

#define NORM_KERNEL(name, depth, protocol, ranks)                                        \
  CCL_KERNEL(NORM_THREADS) name(CCL_KERNEL_ARGUMENT norm_arguments arguments) {          \
    norm_rows<depth>(*CCL_ARGUMENT_ADDRESS(norm_arguments, arguments), protocol, ranks); \
  }

// For any ranks and any links.
NORM_KERNEL(rms_norm, 2, CCL_PROTOCOL_LL, 0)

// For xGMI or NVLink, and a block for each token.
NORM_KERNEL(rms_norm_few_2, 2, CCL_PROTOCOL_LL128, 2)
NORM_KERNEL(rms_norm_few_4, 2, CCL_PROTOCOL_LL128, 4)
NORM_KERNEL(rms_norm_few_8, 2, CCL_PROTOCOL_LL128, 8)

// For more tokens: with half the threads, two blocks share a processor, and hide each other's
// waits.
NORM_KERNEL(rms_norm_many_2, 4, CCL_PROTOCOL_LL128, 2)
NORM_KERNEL(rms_norm_many_4, 4, CCL_PROTOCOL_LL128, 4)
NORM_KERNEL(rms_norm_many_8, 4, CCL_PROTOCOL_LL128, 8)
