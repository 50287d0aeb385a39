// The target layer: all that differs between host C, HIP and CUDA. Each target defines
//
//   CCL_INLINE, CCL_COLD             always-inline functions, and those kept off the hot path
//   CCL_UNROLL, CCL_NO_UNROLL
//   CCL_GPU_CODE                     1 where many threads work on 16-byte packs
//   CCL_WAVE_LANES, CCL_LINE_BYTES   a wave's width, and an LL128 line's size
//   ccl_thread_index, ccl_thread_count, ccl_wave_sync, ccl_wave_all, ccl_block_sync, ccl_block_all
//   ccl_load_word, ccl_store_word    8 bytes, whole, relaxed, system scope
//   ccl_load_acquire, ccl_store_release
//   ccl_store_notice                 ordered after this thread's loads and after earlier kernels,
//                                    but perhaps not after this kernel's stores
//   ccl_prepare_release              each thread's part before a barrier that a release follows
//   ccl_fence                        orders this thread's stores before its later loads, for all
//   ccl_claim                        true for the first to leave a mark in this rank's own memory
//   ccl_draw_ticket                  adds one to a word of that memory, and returns what it held
//   ccl_now_ns, ccl_relax, ccl_rest  the clock, a pause between polls, and a longer one
//   ccl_add_f32 and its kin          rounded to nearest even, and never fused
//
// GPU targets add ccl_block_index, ccl_block_count, ccl_block_is_flat, ccl_wave_shuffle,
// ccl_sqrt_f32, accesses to packs, and ccl_native_*, which return false for what they lack.
// Addresses are 64-bit integers throughout, because they travel between ranks.
#ifndef CCL_DEVICE_TARGET_H
#define CCL_DEVICE_TARGET_H

#include <ccl/types.h>

// Raised whenever a struct or a memory layout in these headers changes.
#define CCL_DEVICE_LAYOUT 4

#define CCL_PACK_BYTES 16U
#define CCL_NO_RANK 0xffffffffU
#define CCL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define CCL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define CCL_AT(type, address) ((type *)(size_t)(address))
#define CCL_ADDRESS(pointer) ((uint64_t)(size_t)(pointer))

typedef struct ccl_pack {
  uint32_t words[4];
} ccl_pack;

#if defined(CCL_TARGET_HEADER)
#include CCL_TARGET_HEADER
#elif defined(__HIP__)
#include "target_hip.h"
#elif defined(__CUDACC__)
#include "target_cuda.h"
#else
#include "target_host.h"
#endif

// How many polls of real hardware one poll takes as long as.
#ifndef CCL_POLL_COST
#define CCL_POLL_COST 1U
#endif

// Hides where a 32-bit variable came from. A compiler would otherwise work out all that follows
// from it, for every path, before a user's loop, and run out of registers to keep it in.
#ifndef CCL_FORGET
#define CCL_FORGET(variable) ((void)0)
#endif

// Marks an address from the user that a GPU will take for global memory. The emulator checks it.
#ifndef CCL_EXPECT_GLOBAL
#define CCL_EXPECT_GLOBAL(address) ((void)0)
#endif

CCL_INLINE uint64_t ccl_min_u64(uint64_t a, uint64_t b) { return a < b ? a : b; }
CCL_INLINE uint64_t ccl_max_u64(uint64_t a, uint64_t b) { return a > b ? a : b; }

// How much of [offset, offset + length) lies below `total`.
CCL_INLINE uint32_t ccl_clip(uint64_t offset, uint32_t length, uint64_t total) {
  return offset < total ? (uint32_t)ccl_min_u64(length, total - offset) : 0;
}

#endif
