// A GPU's element loop: arithmetic on 16-byte packs in registers.
//
// A pack of narrow elements widens into 2 or 4 packs of accumulators, called planes. Folding one
// plane at a time keeps the register count the same for every type. Each switch on type and
// operator stands outside the loop over sources, and vanishes where they are constants.
#ifndef CCL_DEVICE_PACK_H
#define CCL_DEVICE_PACK_H

#include "fold.h"

#if CCL_GPU_CODE

CCL_INLINE uint64_t ccl_pack_half(ccl_pack pack, uint32_t half) {
  return half ? pack.words[2] | (uint64_t)pack.words[3] << 32
              : pack.words[0] | (uint64_t)pack.words[1] << 32;
}

CCL_INLINE ccl_pack ccl_pack_of_halves(uint64_t low, uint64_t high) {
  const ccl_pack pack = {
      {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)}};
  return pack;
}

// Loads up to 16 bytes from any address, and no byte beyond them.
CCL_INLINE ccl_pack ccl_load_ragged(uint64_t address, uint32_t bytes) {
  if (bytes == CCL_PACK_BYTES && address % CCL_PACK_BYTES == 0) return ccl_load_pack(address);
  ccl_pack pack = {{0, 0, 0, 0}};
  if (((address | bytes) & 3) == 0) {
    CCL_UNROLL
    for (uint32_t i = 0; i < 4; i++)
      if (4 * i < bytes) pack.words[i] = CCL_GLOBAL(const uint32_t, address)[i];
    return pack;
  }
  uint64_t low = 0;
  uint64_t high = 0;
  CCL_NO_UNROLL
  for (uint32_t i = bytes; i-- > 0;) {
    high = high << 8 | low >> 56;
    low = low << 8 | CCL_GLOBAL(const uint8_t, address)[i];
  }
  return ccl_pack_of_halves(low, high);
}

CCL_INLINE void ccl_store_ragged(uint64_t address, uint32_t bytes, ccl_pack pack) {
  if (bytes == CCL_PACK_BYTES && address % CCL_PACK_BYTES == 0) {
    ccl_store_pack(address, pack);
  } else if (((address | bytes) & 3) == 0) {
    CCL_UNROLL
    for (uint32_t i = 0; i < 4; i++)
      if (4 * i < bytes) CCL_GLOBAL(uint32_t, address)[i] = pack.words[i];
  } else {
    CCL_NO_UNROLL
    for (uint32_t i = 0; i < bytes; i++)
      CCL_GLOBAL(uint8_t, address)[i] = (uint8_t)(ccl_pack_half(pack, i / 8) >> i % 8 * 8);
  }
}

CCL_INLINE ccl_pack ccl_widen_plane(ccl_type type, ccl_pack elements, uint32_t plane) {
  const uint32_t width = 8 * ccl_element_bytes(type);
  const uint64_t four = width == 16 ? ccl_pack_half(elements, plane)
                                    : ccl_pack_half(elements, plane / 2) >> plane % 2 * 32;
  ccl_pack wide;
  CCL_UNROLL
  for (uint32_t i = 0; i < 4; i += 2) {
    const uint32_t pair = (uint32_t)(four >> i * width);
    const uint32_t mask = (1U << width) - 1;
    float low = 0;
    float high = 0;
    const bool native = ccl_native_widen(type, pair, &low, &high);
    wide.words[i] = native ? ccl_f32_bits(low) : ccl_widen(type, pair & mask);
    wide.words[i + 1] = native ? ccl_f32_bits(high) : ccl_widen(type, pair >> width & mask);
  }
  return wide;
}

// Shifts one more plane into the top of `elements`, so that the last plane completes the pack.
CCL_INLINE ccl_pack ccl_narrow_plane(ccl_type type, ccl_pack elements, ccl_pack wide) {
  const uint32_t width = 8 * ccl_element_bytes(type);
  uint32_t pairs[2];
  CCL_UNROLL
  for (uint32_t i = 0; i < 2; i++) {
    const uint32_t low = wide.words[i ? 2 : 0];
    const uint32_t high = wide.words[i ? 3 : 1];
    if (!ccl_native_narrow(type, ccl_as_f32(low), ccl_as_f32(high), &pairs[i]))
      pairs[i] = ccl_narrow(type, low) | ccl_narrow(type, high) << width;
  }
  const ccl_pack halves = {{elements.words[2], elements.words[3], pairs[0], pairs[1]}};
  const ccl_pack bytes = {{elements.words[1], elements.words[2], elements.words[3],
                           (pairs[0] & 0xffff) | pairs[1] << 16}};
  return width == 16 ? halves : bytes;
}

CCL_INLINE ccl_pack ccl_append_plane(ccl_type type, ccl_pack elements, ccl_pack wide) {
  switch (type) {
#define CCL_CASE(narrow, bits) \
  case narrow: return ccl_narrow_plane(narrow, elements, wide);
    CCL_NARROW_TYPES(CCL_CASE)
#undef CCL_CASE
  default: return wide;
  }
}

CCL_INLINE uint32_t ccl_combine_word(ccl_type type, ccl_op op, uint32_t a, uint32_t b) {
  if (ccl_is_bitwise(op)) return ccl_combine_bits(op, a, b);
  if (ccl_element_bytes(type) == 4) return ccl_combine_32(type, op, a, b);
  uint32_t word = 0;
  if (ccl_native_combine(type, op, a, b, &word)) return word;
  word = 0;
  CCL_UNROLL
  for (uint32_t shift = 0; shift < 32; shift += 8)
    word |= (uint32_t)ccl_combine_8(type, op, (uint8_t)(a >> shift), (uint8_t)(b >> shift))
            << shift;
  return word;
}

CCL_INLINE ccl_pack ccl_combine_packs(ccl_type type, ccl_op op, ccl_pack a, ccl_pack b) {
  if (ccl_element_bytes(type) == 8)
    return ccl_pack_of_halves(ccl_combine_64(type, op, ccl_pack_half(a, 0), ccl_pack_half(b, 0)),
                              ccl_combine_64(type, op, ccl_pack_half(a, 1), ccl_pack_half(b, 1)));
  CCL_UNROLL
  for (uint32_t i = 0; i < 4; i++) a.words[i] = ccl_combine_word(type, op, a.words[i], b.words[i]);
  return a;
}

// Leaves the first `count` terms, combined in the canonical order, in terms[0]. It passes over each
// subtree whose first term has a bit in `absent`.
CCL_INLINE void ccl_combine_terms(ccl_type type, ccl_op op, ccl_pack *terms, uint32_t count,
                                  uint32_t absent, uint32_t fan) {
  CCL_UNROLL
  for (uint32_t level = 0; level < 3; level++) {
    CCL_UNROLL
    for (uint32_t right = 1U << level; right < CCL_GPU_FAN; right += 2U << level) {
      const uint32_t left = right - (1U << level);
      if (right < fan && right < count && !ccl_has_bit(absent, right))
        terms[left] = ccl_combine_packs(type, op, terms[left], terms[right]);
    }
  }
}

CCL_INLINE void ccl_scale_terms(ccl_type type, const ccl_fold *fold, ccl_pack *terms,
                                uint32_t count, uint32_t fan) {
  CCL_UNROLL
  for (uint32_t i = 0; i < fan; i++) {
    if (i >= count || !ccl_has_bit(fold->scaled, i)) continue;
    uint64_t scale = fold->scales[i];
    if (ccl_element_bytes(type) == 1) scale *= 0x01010101;
    if (ccl_element_bytes(type) < 8) scale |= scale << 32;
    terms[i] = ccl_combine_packs(type, CCL_PRODUCT, terms[i], ccl_pack_of_halves(scale, scale));
  }
}

// Rotates the pack through one divider, which would be too large to repeat for every element.
CCL_INLINE ccl_pack ccl_divide_pack(ccl_type type, ccl_pack sums, uint32_t divisor) {
  const uint32_t width = 8 * ccl_element_bytes(type);
  uint64_t low = ccl_pack_half(sums, 0);
  uint64_t high = ccl_pack_half(sums, 1);
  CCL_NO_UNROLL
  for (uint32_t done = 0; done < 128; done += width) {
    const uint64_t quotient = ccl_divide(type, low, divisor);
    low = width == 64 ? high : low >> width | high << (64 - width);
    high = width == 64 ? quotient : high >> width | quotient << (64 - width);
  }
  return ccl_pack_of_halves(low, high);
}

// Folds one plane of `count` sources, where `fan` is a constant no smaller than `count`.
// A source marked in `wide` is that plane already.
CCL_INLINE ccl_pack ccl_fold_plane(const ccl_fold *fold, const ccl_pack *sources, uint32_t count,
                                   uint32_t absent, uint32_t fan, uint64_t wide, uint32_t plane) {

  ccl_pack terms[CCL_GPU_FAN];
  CCL_UNROLL
  for (uint32_t i = 0; i < fan; i++) terms[i] = sources[i];

  switch (CCL_FOLD_TYPE(fold)) {
#define CCL_CASE(narrow, bits)                                                                     \
  case narrow:                                                                                     \
    CCL_UNROLL                                                                                     \
    for (uint32_t i = 0; i < fan; i++)                                                             \
      if (i < count && !ccl_has_bit(wide, i)) terms[i] = ccl_widen_plane(narrow, terms[i], plane); \
    break;
    CCL_NARROW_TYPES(CCL_CASE)
#undef CCL_CASE
  default: break;
  }

#ifdef CCL_ONLY_SUMS_OF
  ccl_combine_terms(ccl_accumulator_type(CCL_ONLY_SUMS_OF), CCL_SUM, terms, count, absent, fan);
#else
  if (fold->scaled) {
    switch (ccl_combination(CCL_FOLD_TYPE(fold), CCL_SUM) >> 4) {
    case CCL_UINT8: ccl_scale_terms(CCL_UINT8, fold, terms, count, fan); break;
    case CCL_UINT32: ccl_scale_terms(CCL_UINT32, fold, terms, count, fan); break;
    case CCL_UINT64: ccl_scale_terms(CCL_UINT64, fold, terms, count, fan); break;
    case CCL_FLOAT64: ccl_scale_terms(CCL_FLOAT64, fold, terms, count, fan); break;
    default: ccl_scale_terms(CCL_FLOAT32, fold, terms, count, fan); break;
    }
  }

  switch (ccl_combination(CCL_FOLD_TYPE(fold), fold->op)) {
#define CCL_CASE(type, op, bits) \
  case CCL_COMBINATION(type, op): ccl_combine_terms(type, op, terms, count, absent, fan); break;
    CCL_COMBINATIONS(CCL_CASE)
#undef CCL_CASE
  default: break;
  }
#endif

  if (CCL_LIKELY(fold->divisor == 0)) return terms[0];
  // A power of two has an exact reciprocal, so the product has the quotient's bits.
  if (ccl_accumulator_type(CCL_FOLD_TYPE(fold)) == CCL_FLOAT32 &&
      (fold->divisor & (fold->divisor - 1)) == 0) {
    const uint32_t bits = 2 * ccl_f32_bits(1) - ccl_f32_bits((float)fold->divisor);
    const ccl_pack reciprocals = {{bits, bits, bits, bits}};
    return ccl_combine_packs(CCL_FLOAT32, CCL_PRODUCT, terms[0], reciprocals);
  }
  switch (ccl_accumulator_type(CCL_FOLD_TYPE(fold))) {
#define CCL_CASE(type, bits) \
  case type: return ccl_divide_pack(type, terms[0], fold->divisor);
    CCL_ACCUMULATOR_TYPES(CCL_CASE)
#undef CCL_CASE
  default: return terms[0];
  }
}

// The same for whole packs of elements.
CCL_INLINE ccl_pack ccl_fold_packs(const ccl_fold *fold, const ccl_pack *sources, uint32_t count,
                                   uint32_t absent, uint32_t fan) {
  const ccl_type type = CCL_FOLD_TYPE(fold);
  ccl_pack result = {{0, 0, 0, 0}};
#ifdef CCL_ONLY_GENERIC_FOLDS
  CCL_NO_UNROLL
#else
  CCL_UNROLL
#endif
  for (uint32_t plane = 0; plane < ccl_widening(type); plane++)
    result =
        ccl_append_plane(type, result, ccl_fold_plane(fold, sources, count, absent, fan, 0, plane));
  return result;
}

#endif
#endif
