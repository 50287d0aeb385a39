// The target layer for AMD GPUs. It uses compiler builtins only, so it needs no ROCm header, and
// compiles after one.
#ifndef CCL_DEVICE_TARGET_HIP_H
#define CCL_DEVICE_TARGET_HIP_H

#define CCL_INLINE static inline __attribute__((device, always_inline, unused))
#define CCL_COLD static __attribute__((device, noinline, unused))
#define CCL_UNROLL _Pragma("unroll")
#define CCL_NO_UNROLL _Pragma("nounroll")
#define CCL_FORGET(variable) __asm__ volatile("" : "+v"(variable))
#define CCL_GPU_CODE 1
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define CCL_WAVE_LANES 32U
#else
#define CCL_WAVE_LANES 64U
#endif
#define CCL_LINE_BYTES 64U

#define CCL_KERNEL(threads) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void
#define CCL_KERNEL_ARGUMENT const
// Indexing an argument by its name copies it to scratch memory. That can be spared only a kernel's
// sole argument, since no builtin says where another lies.
#define CCL_HAS_SOLE_ARGUMENT (!__builtin_strchr(__PRETTY_FUNCTION__, ','))
#define CCL_ARGUMENT_ADDRESS(type, name) \
  (CCL_HAS_SOLE_ARGUMENT ? (const type *)__builtin_amdgcn_kernarg_segment_ptr() : &(name))
#define CCL_SHARED(type, name)                        \
  static __attribute__((shared)) type name##_storage; \
  type *const name = &name##_storage

// Address space 1 gives global_* instructions where an unknown pointer would give flat_*.
#define CCL_GLOBAL(type, address) ((__attribute__((address_space(1))) type *)(address))

typedef uint32_t ccl_hip_pack __attribute__((ext_vector_type(4)));
typedef float ccl_hip_floats __attribute__((ext_vector_type(2)));
typedef _Float16 ccl_hip_halves __attribute__((ext_vector_type(2)));

CCL_INLINE uint32_t ccl_block_index(void) { return __builtin_amdgcn_workgroup_id_x(); }
CCL_INLINE uint32_t ccl_block_count(void) {
  return __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x();
}
CCL_INLINE uint32_t ccl_thread_index(void) { return __builtin_amdgcn_workitem_id_x(); }
CCL_INLINE uint32_t ccl_thread_count(void) { return __builtin_amdgcn_workgroup_size_x(); }
CCL_INLINE bool ccl_block_is_flat(void) {
  return __builtin_amdgcn_workgroup_size_y() == 1 && __builtin_amdgcn_workgroup_size_z() == 1;
}

CCL_INLINE void ccl_wave_sync(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#if __has_builtin(__builtin_amdgcn_ballot_w64)
CCL_INLINE bool ccl_wave_all(bool vote) { return __builtin_amdgcn_ballot_w64(!vote) == 0; }
#else // ROCm 5's compilers. Predicate 32 is equality.
CCL_INLINE bool ccl_wave_all(bool vote) { return __builtin_amdgcn_uicmp(vote, 0, 32) == 0; }
#endif
CCL_INLINE uint32_t ccl_wave_shuffle(uint32_t value, uint32_t lane) {
  return (uint32_t)__builtin_amdgcn_ds_bpermute((int)(lane % CCL_WAVE_LANES * 4), (int)value);
}
CCL_INLINE void ccl_block_sync(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
CCL_INLINE bool ccl_block_all(bool vote) {
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory has no initialiser.
  static __attribute__((shared)) uint32_t votes[1024 / CCL_WAVE_LANES];
  const uint32_t lane = ccl_thread_index() % CCL_WAVE_LANES;
  const bool mine = ccl_wave_all(vote);
  if (lane == 0) votes[ccl_thread_index() / CCL_WAVE_LANES] = mine;
  ccl_block_sync();
  const bool all = ccl_wave_all(lane * CCL_WAVE_LANES >= ccl_thread_count() || votes[lane]);
  ccl_block_sync();
  return all;
}
CCL_INLINE void ccl_await_earlier_kernels(void) {}

CCL_INLINE uint64_t ccl_load_word(uint64_t address) {
  return __atomic_load_n(CCL_GLOBAL(uint64_t, address), __ATOMIC_RELAXED);
}
CCL_INLINE uint64_t ccl_load_acquire(uint64_t address) {
  return __atomic_load_n(CCL_GLOBAL(uint64_t, address), __ATOMIC_ACQUIRE);
}
CCL_INLINE void ccl_store_word(uint64_t address, uint64_t value) {
  __atomic_store_n(CCL_GLOBAL(uint64_t, address), value, __ATOMIC_RELAXED);
}
CCL_INLINE void ccl_store_release(uint64_t address, uint64_t value) {
  __atomic_store_n(CCL_GLOBAL(uint64_t, address), value, __ATOMIC_RELEASE);
}
// The end of a kernel releases to its own GPU only, so peers need the full fence.
CCL_INLINE void ccl_store_notice(uint64_t address, uint64_t value) {
  ccl_store_release(address, value);
}
// A workgroup barrier does not wait for other waves' global stores.
CCL_INLINE void ccl_prepare_release(void) { __builtin_amdgcn_fence(__ATOMIC_RELEASE, ""); }
CCL_INLINE void ccl_fence(void) { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
CCL_INLINE bool ccl_claim(uint64_t address, uint64_t mark) {
  return __atomic_exchange_n(CCL_GLOBAL(uint64_t, address), mark, __ATOMIC_RELAXED) != mark;
}
CCL_INLINE uint64_t ccl_draw_ticket(uint64_t address) {
  return __atomic_fetch_add(CCL_GLOBAL(uint64_t, address), 1, __ATOMIC_RELAXED);
}
CCL_INLINE void ccl_count(uint64_t address) {
  __atomic_fetch_add(CCL_GLOBAL(uint64_t, address), 1, __ATOMIC_RELAXED);
}
CCL_INLINE void ccl_count_release(uint64_t address) {
  __atomic_fetch_add(CCL_GLOBAL(uint64_t, address), 1, __ATOMIC_RELEASE);
}

CCL_INLINE ccl_pack ccl_load_pack(uint64_t address) {
  const ccl_hip_pack value = *CCL_GLOBAL(ccl_hip_pack, address);
  return __builtin_bit_cast(ccl_pack, value);
}
CCL_INLINE void ccl_store_pack(uint64_t address, ccl_pack pack) {
  *CCL_GLOBAL(ccl_hip_pack, address) = __builtin_bit_cast(ccl_hip_pack, pack);
}
CCL_INLINE ccl_pack ccl_load_passing(uint64_t address) { return ccl_load_pack(address); }
CCL_INLINE void ccl_store_passing(uint64_t address, ccl_pack pack) {
  ccl_store_pack(address, pack);
}
// Only 8 bytes are known to arrive whole. Unlike volatile accesses, these overlap each other.
CCL_INLINE ccl_pack ccl_load_halves(uint64_t address) {
  const uint64_t halves[2] = {ccl_load_word(address), ccl_load_word(address + 8)};
  return __builtin_bit_cast(ccl_pack, halves);
}
CCL_INLINE void ccl_store_halves(uint64_t address, ccl_pack pack) {
  ccl_store_word(address, pack.words[0] | (uint64_t)pack.words[1] << 32);
  ccl_store_word(address + 8, pack.words[2] | (uint64_t)pack.words[3] << 32);
}
// Volatile, because a non-temporal access is not coherent on gfx942 and gfx950.
CCL_INLINE ccl_pack ccl_load_line_part(uint64_t address) {
  const ccl_hip_pack value = *CCL_GLOBAL(volatile ccl_hip_pack, address);
  return __builtin_bit_cast(ccl_pack, value);
}
CCL_INLINE void ccl_store_line_part(uint64_t address, ccl_pack pack) {
  *CCL_GLOBAL(volatile ccl_hip_pack, address) = __builtin_bit_cast(ccl_hip_pack, pack);
}

// One lane's pack, which arrives whole wherever lines do.
CCL_INLINE ccl_pack ccl_load_whole(uint64_t address) { return ccl_load_line_part(address); }
CCL_INLINE void ccl_store_whole(uint64_t address, ccl_pack pack) {
  ccl_store_line_part(address, pack);
}

CCL_INLINE uint64_t ccl_now_ns(void) {
#if defined(__gfx90a__) || defined(__gfx908__)
  const uint64_t tick_ns = 40;
#else
  const uint64_t tick_ns = 10;
#endif
#if defined(__GFX11__) || defined(__GFX12__)
  return __builtin_readsteadycounter() * tick_ns;
#else
  return __builtin_amdgcn_s_memrealtime() * tick_ns;
#endif
}
CCL_INLINE void ccl_relax(void) { __builtin_amdgcn_s_sleep(1); }
CCL_INLINE void ccl_rest(uint64_t waited_ns) { (void)waited_ns; }

#define CCL_ARITHMETIC(name, type, operation)                                                    \
  CCL_INLINE type name(type a, type b) {                                                         \
    _Pragma("clang fp contract(off)") _Pragma("clang fp reassociate(off)") return a operation b; \
  }
CCL_ARITHMETIC(ccl_add_f32, float, +)
CCL_ARITHMETIC(ccl_multiply_f32, float, *)
CCL_ARITHMETIC(ccl_divide_f32, float, /)
CCL_ARITHMETIC(ccl_add_f64, double, +)
CCL_ARITHMETIC(ccl_multiply_f64, double, *)
CCL_ARITHMETIC(ccl_divide_f64, double, /)
#undef CCL_ARITHMETIC
CCL_INLINE float ccl_sqrt_f32(float value) { return __builtin_sqrtf(value); }

// The same instructions mean FNUZ on gfx942 and OCP on gfx950.
#if defined(__gfx942__)
#define CCL_HIP_E4M3 CCL_FLOAT8_E4M3_FNUZ
#define CCL_HIP_E5M2 CCL_FLOAT8_E5M2_FNUZ
#define CCL_HIP_E4M3_MAX 240.0F
#elif defined(__gfx950__)
#define CCL_HIP_E4M3 CCL_FLOAT8_E4M3
#define CCL_HIP_E5M2 CCL_FLOAT8_E5M2
#define CCL_HIP_E4M3_MAX 448.0F
#endif

// Widens the two elements in the low bits of `bits`.
CCL_INLINE bool ccl_native_widen(ccl_type type, uint32_t bits, float *low, float *high) {
  ccl_hip_floats pair;
  switch (type) {
  case CCL_FLOAT16:
    pair = __builtin_convertvector(__builtin_bit_cast(ccl_hip_halves, bits), ccl_hip_floats);
    break;
#ifdef CCL_HIP_E4M3
  case CCL_HIP_E4M3: pair = __builtin_amdgcn_cvt_pk_f32_fp8((int)bits, false); break;
  case CCL_HIP_E5M2: pair = __builtin_amdgcn_cvt_pk_f32_bf8((int)bits, false); break;
#endif
  default: return false;
  }
  *low = pair.x;
  *high = pair.y;
  return true;
}

// The fp8 conversions do not saturate by themselves, and a median would lose a NaN.
CCL_INLINE float ccl_hip_saturate(float value, float limit) {
  return __builtin_isnan(value) ? value : __builtin_amdgcn_fmed3f(value, limit, -limit);
}

CCL_INLINE bool ccl_native_narrow(ccl_type type, float low, float high, uint32_t *bits) {
  const ccl_hip_floats pair = {low, high};
  switch (type) {
  case CCL_FLOAT16:
    *bits = __builtin_bit_cast(uint32_t, __builtin_convertvector(pair, ccl_hip_halves));
    return true;
#if defined(__gfx950__)
  case CCL_BFLOAT16: {
    typedef __bf16 brain_halves __attribute__((ext_vector_type(2)));
    *bits = __builtin_bit_cast(uint32_t, __builtin_convertvector(pair, brain_halves));
    return true;
  }
#endif
#ifdef CCL_HIP_E4M3
  case CCL_HIP_E4M3:
    *bits = (uint32_t)__builtin_amdgcn_cvt_pk_fp8_f32(ccl_hip_saturate(low, CCL_HIP_E4M3_MAX),
                                                      ccl_hip_saturate(high, CCL_HIP_E4M3_MAX), 0,
                                                      false);
    return true;
  case CCL_HIP_E5M2:
    *bits = (uint32_t)__builtin_amdgcn_cvt_pk_bf8_f32(ccl_hip_saturate(low, 57344.0F),
                                                      ccl_hip_saturate(high, 57344.0F), 0, false);
    return true;
#endif
  default: return false;
  }
}

// Sums four 8-bit integers with four others, by keeping each carry inside its byte.
CCL_INLINE bool ccl_native_combine(ccl_type type, ccl_op op, uint32_t a, uint32_t b,
                                   uint32_t *result) {
  (void)type;
  *result = ((a & 0x7f7f7f7fU) + (b & 0x7f7f7f7fU)) ^ ((a ^ b) & 0x80808080U);
  return op == CCL_SUM;
}

#endif
