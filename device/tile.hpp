// <ccl/device/tile.h> for C++17, with lambdas. They take a `part` only where there are several.
#ifndef CCL_DEVICE_TILE_HPP
#define CCL_DEVICE_TILE_HPP

#include "tile.h"

#if CCL_GPU_CODE

namespace ccl {

// Where a team runs its tiles.
struct track {
  ccl_team team;
  const ccl_fusion_view *view;
  uint32_t index;
  ccl_protocol protocol = CCL_PROTOCOL_AUTO; // The fusion's as a constant shortens the code.
  uint32_t ranks = 0;                        // So does this.
};

// A pack's elements.
template <ccl_type type> struct floats {
  static_assert(type >= CCL_FLOAT16 && type != CCL_FLOAT64, "not a float of up to 32 bits");
  static constexpr uint32_t count = type == CCL_FLOAT32 ? 4 : type >= CCL_FLOAT8_E4M3 ? 16 : 8;
  float values[count];
};

template <ccl_type type> CCL_INLINE floats<type> unpack(ccl_pack pack) {
  floats<type> wide;
  ccl_pack_to_floats(type, pack, wide.values);
  return wide;
}

template <ccl_type type> CCL_INLINE ccl_pack pack(const floats<type> &wide) {
  return ccl_pack_of_floats(type, wide.values);
}

namespace detail {

template <bool sends_parts, bool receives_parts, class Before, class After> struct callbacks {
  Before &before;
  After &after;

  CCL_INLINE ccl_pack source(void *state, [[maybe_unused]] uint32_t part, uint32_t index) {
    if constexpr (sends_parts)
      return static_cast<callbacks *>(state)->before(part, index);
    else
      return static_cast<callbacks *>(state)->before(index);
  }

  CCL_INLINE void sink(void *state, [[maybe_unused]] uint32_t part, uint32_t index, ccl_pack pack) {
    if constexpr (receives_parts)
      static_cast<callbacks *>(state)->after(part, index, pack);
    else
      static_cast<callbacks *>(state)->after(index, pack);
  }
};

template <class Callbacks> CCL_INLINE ccl_tile tile(track on, uint32_t packs, Callbacks &calls) {
  return {on.team,           on.view,         on.protocol, on.index, packs,
          Callbacks::source, Callbacks::sink, &calls,      on.ranks};
}

} // namespace detail

// before(index), after(index, pack)
template <ccl_type type, ccl_op op = CCL_SUM, class Before, class After>
CCL_INLINE bool all_reduce(track on, uint32_t packs, Before before, After after) {
  detail::callbacks<false, false, Before, After> calls{before, after};
  return ccl_tile_all_reduce(detail::tile(on, packs, calls), type, op);
}

// The results replace the packs that each thread holds. `packs` counts the whole team's, without
// padding.
template <ccl_type type, ccl_op op = CCL_SUM, uint32_t depth>
CCL_INLINE bool all_reduce_held(track on, uint32_t packs, ccl_pack (&held)[depth]) {
  static_assert(depth <= CCL_GPU_FAN, "a thread holds up to 8 packs");
  const ccl_tile tile = {on.team, on.view, on.protocol, on.index, packs,
                         nullptr, nullptr, nullptr,     on.ranks};
  return ccl_tile_all_reduce_held(tile, type, op, held, depth);
}

// before(part, index), after(index, pack)
template <ccl_type type, ccl_op op = CCL_SUM, class Before, class After>
CCL_INLINE bool reduce_scatter(track on, uint32_t packs, Before before, After after) {
  detail::callbacks<true, false, Before, After> calls{before, after};
  return ccl_tile_reduce_scatter(detail::tile(on, packs, calls), type, op);
}

// before(index), after(part, index, pack)
template <class Before, class After>
CCL_INLINE bool all_gather(track on, uint32_t packs, Before before, After after) {
  detail::callbacks<false, true, Before, After> calls{before, after};
  return ccl_tile_all_gather(detail::tile(on, packs, calls));
}

// before(part, index), after(part, index, pack)
template <class Before, class After>
CCL_INLINE bool all_to_all(track on, uint32_t packs, Before before, After after) {
  detail::callbacks<true, true, Before, After> calls{before, after};
  return ccl_tile_all_to_all(detail::tile(on, packs, calls));
}

template <class Before, class After>
CCL_INLINE bool all_to_all_v(track on, const uint32_t *sent, uint32_t *received, Before before,
                             After after) {
  detail::callbacks<true, true, Before, After> calls{before, after};
  return ccl_tile_all_to_all_v(detail::tile(on, 0, calls), sent, received);
}

} // namespace ccl

#endif
#endif
