// The target layer for NVIDIA GPUs, sm_70 and later.
#ifndef CCL_DEVICE_TARGET_CUDA_H
#define CCL_DEVICE_TARGET_CUDA_H

#define CCL_INLINE static __device__ __forceinline__ __attribute__((unused))
#define CCL_COLD static __device__ __noinline__ __attribute__((unused))
#define CCL_UNROLL _Pragma("unroll")
#define CCL_NO_UNROLL _Pragma("unroll 1")
#define CCL_FORGET(variable) asm volatile("" : "+r"(variable))
#define CCL_GPU_CODE 1
#define CCL_WAVE_LANES 32U
#define CCL_LINE_BYTES 128U

#define CCL_GLOBAL(type, address) CCL_AT(type, address)
#define CCL_KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 1) void
#define CCL_KERNEL_ARGUMENT const __grid_constant__
#define CCL_ARGUMENT_ADDRESS(type, name) (&(name))
#define CCL_SHARED(type, name)    \
  __shared__ type name##_storage; \
  type *const name = &name##_storage

CCL_INLINE uint32_t ccl_block_index(void) { return blockIdx.x; }
CCL_INLINE uint32_t ccl_block_count(void) { return gridDim.x; }
CCL_INLINE uint32_t ccl_thread_index(void) { return threadIdx.x; }
CCL_INLINE uint32_t ccl_thread_count(void) { return blockDim.x; }
CCL_INLINE bool ccl_block_is_flat(void) { return blockDim.y * blockDim.z == 1; }
CCL_INLINE void ccl_wave_sync(void) { __syncwarp(); }
CCL_INLINE bool ccl_wave_all(bool vote) { return __all_sync(0xffffffffU, vote); }
CCL_INLINE uint32_t ccl_wave_shuffle(uint32_t value, uint32_t lane) {
  return __shfl_sync(0xffffffffU, value, (int)lane);
}
CCL_INLINE void ccl_block_sync(void) { __syncthreads(); }
CCL_INLINE bool ccl_block_all(bool vote) { return __syncthreads_and(vote); }

// A kernel may be launched while the one before it drains. It touches no memory until this returns.
CCL_INLINE void ccl_await_earlier_kernels(void) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

CCL_INLINE uint64_t ccl_load_word(uint64_t address) {
  uint64_t value;
  asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}
CCL_INLINE uint64_t ccl_load_acquire(uint64_t address) {
  uint64_t value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}
CCL_INLINE void ccl_store_word(uint64_t address, uint64_t value) {
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}
CCL_INLINE void ccl_store_release(uint64_t address, uint64_t value) {
  asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}
// A finished kernel's writes are in its GPU's L2, which is where peers read them.
CCL_INLINE void ccl_store_notice(uint64_t address, uint64_t value) {
  ccl_store_word(address, value);
}
CCL_INLINE void ccl_prepare_release(void) {}
CCL_INLINE void ccl_fence(void) { asm volatile("fence.sc.sys;" ::: "memory"); }
CCL_INLINE bool ccl_claim(uint64_t address, uint64_t mark) {
  return atomicExch(CCL_AT(unsigned long long, address), mark) != mark;
}
CCL_INLINE uint64_t ccl_draw_ticket(uint64_t address) {
  return atomicAdd(CCL_AT(unsigned long long, address), 1ULL);
}
// Adds one to a word that only this GPU reads.
CCL_INLINE void ccl_count(uint64_t address) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], 1;" ::"l"(address) : "memory");
}
CCL_INLINE void ccl_count_release(uint64_t address) {
  asm volatile("red.release.gpu.global.add.u64 [%0], 1;" ::"l"(address) : "memory");
}

#define CCL_PACK_LOAD(name, instruction)                                          \
  CCL_INLINE ccl_pack name(uint64_t address) {                                    \
    ccl_pack pack;                                                                \
    asm volatile(instruction ".v4.u32 {%0, %1, %2, %3}, [%4];"                    \
                 : "=r"(pack.words[0]), "=r"(pack.words[1]), "=r"(pack.words[2]), \
                   "=r"(pack.words[3])                                            \
                 : "l"(address)                                                   \
                 : "memory");                                                     \
    return pack;                                                                  \
  }
#define CCL_PACK_STORE(name, instruction)                                                          \
  CCL_INLINE void name(uint64_t address, ccl_pack pack) {                                          \
    asm volatile(instruction ".v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(pack.words[0]), \
                 "r"(pack.words[1]), "r"(pack.words[2]), "r"(pack.words[3])                        \
                 : "memory");                                                                      \
  }
CCL_PACK_LOAD(ccl_load_pack, "ld.global")
CCL_PACK_STORE(ccl_store_pack, "st.global")
// The first to leave the cache, so that staging stays in it.
CCL_PACK_LOAD(ccl_load_passing, "ld.global.cs")
CCL_PACK_STORE(ccl_store_passing, "st.global.cs")
// System scope; each 8-byte half arrives whole.
CCL_PACK_LOAD(ccl_load_halves, "ld.relaxed.sys.global")
CCL_PACK_STORE(ccl_store_halves, "st.relaxed.sys.global")
// System scope; the lanes that share a line access it in one instruction.
CCL_PACK_LOAD(ccl_load_line_part, "ld.relaxed.sys.global")
CCL_PACK_STORE(ccl_store_line_part, "st.relaxed.sys.global")
// System scope; one lane's pack, which arrives whole wherever lines do.
CCL_PACK_LOAD(ccl_load_whole, "ld.relaxed.sys.global")
CCL_PACK_STORE(ccl_store_whole, "st.relaxed.sys.global")
#undef CCL_PACK_LOAD
#undef CCL_PACK_STORE

CCL_INLINE uint64_t ccl_now_ns(void) {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
CCL_INLINE void ccl_relax(void) {}
CCL_INLINE void ccl_rest(uint64_t waited_ns) { (void)waited_ns; }

// Spelled as instructions, so that neither -ftz nor -fmad changes them.
#define CCL_ARITHMETIC(name, type, constraint, instruction)                                  \
  CCL_INLINE type name(type a, type b) {                                                     \
    type result;                                                                             \
    asm(instruction " %0, %1, %2;" : "=" constraint(result) : constraint(a), constraint(b)); \
    return result;                                                                           \
  }
CCL_ARITHMETIC(ccl_add_f32, float, "f", "add.rn.f32")
CCL_ARITHMETIC(ccl_multiply_f32, float, "f", "mul.rn.f32")
CCL_ARITHMETIC(ccl_divide_f32, float, "f", "div.rn.f32")
CCL_ARITHMETIC(ccl_add_f64, double, "d", "add.rn.f64")
CCL_ARITHMETIC(ccl_multiply_f64, double, "d", "mul.rn.f64")
CCL_ARITHMETIC(ccl_divide_f64, double, "d", "div.rn.f64")
#undef CCL_ARITHMETIC
CCL_INLINE float ccl_sqrt_f32(float value) { return sqrtf(value); }

// Widens the two elements in the low bits of `bits`.
CCL_INLINE bool ccl_native_widen(ccl_type type, uint32_t bits, float *low, float *high) {
  switch (type) {
  case CCL_FLOAT16: break;
#if __CUDA_ARCH__ >= 890
  case CCL_FLOAT8_E4M3:
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(bits) : "h"((uint16_t)bits));
    break;
#endif
  case CCL_FLOAT8_E5M2: bits = __byte_perm(bits, 0, 0x1404); break;
  default: return false;
  }
  asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
      : "=f"(*low), "=f"(*high)
      : "r"(bits));
  return true;
}

CCL_INLINE bool ccl_native_narrow(ccl_type type, float low, float high, uint32_t *bits) {
  uint16_t bytes = 0;
  switch (type) {
#if __CUDA_ARCH__ >= 800
  case CCL_FLOAT16:
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(*bits) : "f"(high), "f"(low));
    return true;
  case CCL_BFLOAT16:
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(*bits) : "f"(high), "f"(low));
    return true;
#endif
#if __CUDA_ARCH__ >= 890
  case CCL_FLOAT8_E4M3:
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(high), "f"(low));
    break;
  case CCL_FLOAT8_E5M2:
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(high), "f"(low));
    break;
#endif
  default: return false;
  }
  *bits = bytes;
  return true;
}

// Combines four 8-bit integers with four others.
CCL_INLINE bool ccl_native_combine(ccl_type type, ccl_op op, uint32_t a, uint32_t b,
                                   uint32_t *result) {
  switch (op) {
  case CCL_SUM: *result = __vadd4(a, b); return true;
  case CCL_MIN: *result = type == CCL_INT8 ? __vmins4(a, b) : __vminu4(a, b); return true;
  case CCL_MAX: *result = type == CCL_INT8 ? __vmaxs4(a, b) : __vmaxu4(a, b); return true;
  default: return false;
  }
}

#endif
