// The target layer for the emulator, where each GPU thread is a fiber: see <ccl/emulator.h>.
// Compile with -DCCL_TARGET_HEADER='"target_emulator.h"' and -DCCL_WAVE_LANES=32 or 64.
//
// Unlike a CPU rank's, accesses here are no stronger than a GPU's, so that TSan sees what is
// missing.
#ifndef CCL_DEVICE_TARGET_EMULATOR_H
#define CCL_DEVICE_TARGET_EMULATOR_H

#include "emulated.h"

#if CCL_WAVE_LANES == 32
#define CCL_LINE_BYTES 128U
#elif CCL_WAVE_LANES == 64
#define CCL_LINE_BYTES 64U
#else
#error "Define CCL_WAVE_LANES: 32 to emulate NVIDIA's GPUs, or 64 for AMD's."
#endif

// Forced inlining would make the build many times longer, and the run little shorter.
#define CCL_INLINE static inline __attribute__((unused))
#define CCL_COLD static __attribute__((noinline, cold, unused))
#define CCL_UNROLL
#define CCL_NO_UNROLL
#define CCL_GPU_CODE 1
// A poll takes as long as this many of a GPU's, at the least.
#define CCL_POLL_COST 128U

#define CCL_GLOBAL(type, address) CCL_AT(type, address)
#define CCL_EXPECT_GLOBAL(address) ccl_emulated_announce(CCL_EMULATED_PLAIN, address)
// A module of the stand-in drivers has its own of these two.
#ifndef CCL_KERNEL
#ifdef __cplusplus
#define CCL_KERNEL(threads) extern "C" void
#else
#define CCL_KERNEL(threads) void
#endif
#define CCL_ARGUMENT_ADDRESS(type, name) (&(name))
#endif
#define CCL_KERNEL_ARGUMENT const
#define CCL_SHARED(type, name) \
  static char name##_key;      \
  type *const name = (type *)ccl_emulated_shared(&name##_key, sizeof(type), __alignof__(type))

CCL_INLINE uint32_t ccl_block_index(void) { return ccl_emulated_self()->block; }
CCL_INLINE uint32_t ccl_block_count(void) { return ccl_emulated_self()->blocks; }
CCL_INLINE uint32_t ccl_thread_index(void) { return ccl_emulated_self()->thread; }
CCL_INLINE uint32_t ccl_thread_count(void) { return ccl_emulated_self()->threads; }
CCL_INLINE bool ccl_block_is_flat(void) { return true; }
CCL_INLINE void ccl_await_earlier_kernels(void) {}

// Macros, so that a report can say where each thread waits.
#define CCL_EMULATED_MEET(meeting, vote) \
  ccl_emulated_meet(meeting, vote, CCL_WAVE_LANES, __FILE__, __LINE__)
#define ccl_wave_sync() ((void)CCL_EMULATED_MEET(CCL_EMULATED_WAVE_BARRIER, true))
#define ccl_wave_all(vote) CCL_EMULATED_MEET(CCL_EMULATED_WAVE_VOTE, vote)
#define ccl_block_sync() ((void)CCL_EMULATED_MEET(CCL_EMULATED_BLOCK_BARRIER, true))
#define ccl_block_all(vote) CCL_EMULATED_MEET(CCL_EMULATED_BLOCK_BARRIER, vote)
#define ccl_wave_shuffle(value, lane) ccl_emulated_shuffle(value, lane, __FILE__, __LINE__)

// Made of votes and relaxed accesses, since a shuffle orders no memory.
CCL_INLINE uint32_t ccl_emulated_shuffle(uint32_t value, uint32_t lane, const char *file,
                                         int line) {
  static char key;
  uint32_t *const values = (uint32_t *)ccl_emulated_shared(&key, 1024 * sizeof value, sizeof value);
  const uint32_t thread = ccl_thread_index();
  __atomic_store_n(&values[thread], value, __ATOMIC_RELAXED);
  ccl_emulated_meet(CCL_EMULATED_WAVE_VOTE, true, CCL_WAVE_LANES, file, line);
  value = __atomic_load_n(&values[thread - thread % CCL_WAVE_LANES + lane % CCL_WAVE_LANES],
                          __ATOMIC_RELAXED);
  ccl_emulated_meet(CCL_EMULATED_WAVE_VOTE, true, CCL_WAVE_LANES, file, line);
  return value;
}

CCL_INLINE uint64_t *ccl_emulated_word(ccl_emulated_access access, uint64_t address) {
  ccl_emulated_announce(access, address);
  return CCL_AT(uint64_t, address);
}
CCL_INLINE uint64_t ccl_load_word(uint64_t address) {
  return __atomic_load_n(ccl_emulated_word(CCL_EMULATED_LOAD, address), __ATOMIC_RELAXED);
}
CCL_INLINE uint64_t ccl_load_acquire(uint64_t address) {
  return __atomic_load_n(ccl_emulated_word(CCL_EMULATED_LOAD, address), __ATOMIC_ACQUIRE);
}
CCL_INLINE void ccl_store_word(uint64_t address, uint64_t value) {
  __atomic_store_n(ccl_emulated_word(CCL_EMULATED_STORE, address), value, __ATOMIC_RELAXED);
}
CCL_INLINE void ccl_store_release(uint64_t address, uint64_t value) {
  __atomic_store_n(ccl_emulated_word(CCL_EMULATED_STORE, address), value, __ATOMIC_RELEASE);
}
// TSan has no order that covers loads and earlier kernels, yet leaves out this kernel's stores.
CCL_INLINE void ccl_store_notice(uint64_t address, uint64_t value) {
  ccl_store_release(address, value);
}
CCL_INLINE void ccl_prepare_release(void) {}
CCL_INLINE void ccl_fence(void) { __sync_synchronize(); }
CCL_INLINE bool ccl_claim(uint64_t address, uint64_t mark) {
  // Stuck threads repeat this, so it must not count as progress.
  return __atomic_exchange_n(ccl_emulated_word(CCL_EMULATED_LOAD, address), mark,
                             __ATOMIC_RELAXED) != mark;
}
CCL_INLINE uint64_t ccl_draw_ticket(uint64_t address) {
  return __atomic_fetch_add(ccl_emulated_word(CCL_EMULATED_STORE, address), 1, __ATOMIC_RELAXED);
}
CCL_INLINE void ccl_count(uint64_t address) {
  __atomic_fetch_add(ccl_emulated_word(CCL_EMULATED_STORE, address), 1, __ATOMIC_RELAXED);
}
CCL_INLINE void ccl_count_release(uint64_t address) {
  __atomic_fetch_add(ccl_emulated_word(CCL_EMULATED_STORE, address), 1, __ATOMIC_RELEASE);
}

CCL_INLINE uint64_t ccl_emulated_aligned(uint64_t address) {
  if (CCL_UNLIKELY(address % CCL_PACK_BYTES)) ccl_emulated_misaligned(address, CCL_PACK_BYTES);
  return address;
}
CCL_INLINE ccl_pack ccl_load_pack(uint64_t address) {
  return *CCL_AT(const ccl_pack, ccl_emulated_aligned(address));
}
CCL_INLINE void ccl_store_pack(uint64_t address, ccl_pack pack) {
  *CCL_AT(ccl_pack, ccl_emulated_aligned(address)) = pack;
}
CCL_INLINE ccl_pack ccl_load_passing(uint64_t address) { return ccl_load_pack(address); }
CCL_INLINE void ccl_store_passing(uint64_t address, ccl_pack pack) {
  ccl_store_pack(address, pack);
}

// Stores go up a line and loads go down it, so whoever sees its last word sees all of it.
CCL_INLINE ccl_pack ccl_emulated_load(ccl_emulated_access access, uint64_t address) {
  const uint64_t *const halves = ccl_emulated_word(access, ccl_emulated_aligned(address));
  const uint64_t high = __atomic_load_n(halves + 1, __ATOMIC_RELAXED);
  CCL_EMULATED_FENCE();
  const uint64_t low = __atomic_load_n(halves, __ATOMIC_RELAXED);
  const ccl_pack pack = {
      {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)}};
  return pack;
}
CCL_INLINE void ccl_emulated_store(ccl_emulated_access access, uint64_t address, ccl_pack pack) {
  uint64_t *const halves = ccl_emulated_word(access, ccl_emulated_aligned(address));
  __atomic_store_n(halves, pack.words[0] | (uint64_t)pack.words[1] << 32, __ATOMIC_RELAXED);
  CCL_EMULATED_FENCE();
  __atomic_store_n(halves + 1, pack.words[2] | (uint64_t)pack.words[3] << 32, __ATOMIC_RELAXED);
}
CCL_INLINE ccl_pack ccl_load_halves(uint64_t address) {
  return ccl_emulated_load(CCL_EMULATED_LOAD, address);
}
CCL_INLINE void ccl_store_halves(uint64_t address, ccl_pack pack) {
  ccl_emulated_store(CCL_EMULATED_STORE, address, pack);
}
CCL_INLINE ccl_pack ccl_load_whole(uint64_t address) { return ccl_load_halves(address); }
CCL_INLINE void ccl_store_whole(uint64_t address, ccl_pack pack) {
  ccl_store_halves(address, pack);
}
CCL_INLINE ccl_pack ccl_load_line_part(uint64_t address) {
  return ccl_emulated_load(CCL_EMULATED_LINE_LOAD, address);
}
CCL_INLINE void ccl_store_line_part(uint64_t address, ccl_pack pack) {
  ccl_emulated_store(CCL_EMULATED_LINE_STORE, address, pack);
}

CCL_INLINE uint64_t ccl_now_ns(void) { return ccl_emulated_now_ns(); }
CCL_INLINE void ccl_relax(void) { ccl_emulated_relax(); }
CCL_INLINE void ccl_rest(uint64_t waited_ns) {
  (void)waited_ns;
  ccl_emulated_relax();
}

// The empty statement keeps a product from fusing with a sum, whatever the compiler's flags.
#if defined(__aarch64__)
#define CCL_FLOAT_REGISTER "+w"
#else
#define CCL_FLOAT_REGISTER "+x"
#endif
#define CCL_ARITHMETIC(name, type, operation) \
  CCL_INLINE type name(type a, type b) {      \
    type result = a operation b;              \
    __asm__("" : CCL_FLOAT_REGISTER(result)); \
    return result;                            \
  }
CCL_ARITHMETIC(ccl_add_f32, float, +)
CCL_ARITHMETIC(ccl_multiply_f32, float, *)
CCL_ARITHMETIC(ccl_divide_f32, float, /)
CCL_ARITHMETIC(ccl_add_f64, double, +)
CCL_ARITHMETIC(ccl_multiply_f64, double, *)
CCL_ARITHMETIC(ccl_divide_f64, double, /)
#undef CCL_ARITHMETIC
#undef CCL_FLOAT_REGISTER
CCL_INLINE float ccl_sqrt_f32(float value) { return __builtin_sqrtf(value); }

CCL_INLINE bool ccl_native_widen(ccl_type type, uint32_t bits, float *low, float *high) {
  (void)type, (void)bits, (void)low, (void)high;
  return false;
}
CCL_INLINE bool ccl_native_narrow(ccl_type type, float low, float high, uint32_t *bits) {
  (void)type, (void)low, (void)high, (void)bits;
  return false;
}
CCL_INLINE bool ccl_native_combine(ccl_type type, ccl_op op, uint32_t a, uint32_t b,
                                   uint32_t *result) {
  (void)type, (void)op, (void)a, (void)b, (void)result;
  return false;
}

#endif
