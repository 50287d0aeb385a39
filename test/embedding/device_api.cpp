// The device API's source forms, which users' kernels rely on. Lines are added here, never changed.
#define CCL_TARGET_HEADER "target_emulator.h"
#define CCL_WAVE_LANES 64

#include <ccl/device/doorbell.h>
#include <ccl/device/reduce_step.h>
#include <ccl/device/span.h>
#include <ccl/device/tile.hpp>
#include <ccl/device/window.h>

#include <cstddef>
#include <type_traits>

#define HAS_TYPE(name, ...) static_assert(std::is_same_v<decltype(name), __VA_ARGS__>, #name)
// Structs that users fill by position.
#define STARTS(type, field, ...)      \
  HAS_TYPE(type::field, __VA_ARGS__); \
  static_assert(offsetof(type, field) == 0, #field)
#define FOLLOWS(type, last, field, ...)                                                       \
  HAS_TYPE(type::field, __VA_ARGS__);                                                         \
  static_assert(offsetof(type, field) - offsetof(type, last) - sizeof(decltype(type::last)) < \
                    alignof(__VA_ARGS__),                                                     \
                #field)

using u32 = uint32_t;
using u64 = uint64_t;

HAS_TYPE(ccl_team_thread, ccl_team());
HAS_TYPE(ccl_team_wave, ccl_team());
HAS_TYPE(ccl_team_block, ccl_team());
HAS_TYPE(ccl_team::index, u32);
HAS_TYPE(ccl_team::size, u32);

using window = const ccl_window_view *;
HAS_TYPE(ccl_window_put, bool(ccl_team, window, u32, u64, u64, u64));
HAS_TYPE(ccl_window_get, bool(ccl_team, window, u32, u64, u64, u64));
HAS_TYPE(ccl_window_signal, bool(ccl_team, window, u32, u32));
HAS_TYPE(ccl_window_wait, bool(ccl_team, window, u32, u32));
HAS_TYPE(ccl_window_flush, bool(ccl_team, window, u32, u32));
HAS_TYPE(ccl_window_barrier, bool(ccl_team, window, u32));
HAS_TYPE(ccl_window_view::base, void *);
HAS_TYPE(ccl_window_view::bytes, u64);
HAS_TYPE(ccl_window_view::rank, u32);
HAS_TYPE(ccl_window_view::ranks, u32);
HAS_TYPE(ccl_window_view::tracks, u32);

using channel = const ccl_channel_view *;
HAS_TYPE(ccl_channel_view_send, bool(ccl_team, channel, ccl_protocol, u32, const void *, u64));
HAS_TYPE(ccl_channel_view_receive, bool(ccl_team, channel, ccl_protocol, u32, void *, u64));
HAS_TYPE(ccl_channel_view_reduce, bool(ccl_team, ccl_reduce_step, ccl_protocol, u32));
STARTS(ccl_reduce_step, from, channel);
FOLLOWS(ccl_reduce_step, from, to, channel);
FOLLOWS(ccl_reduce_step, to, input, const void *);
FOLLOWS(ccl_reduce_step, input, output, void *);
FOLLOWS(ccl_reduce_step, output, bytes, u64);
FOLLOWS(ccl_reduce_step, bytes, type, ccl_type);
FOLLOWS(ccl_reduce_step, type, op, ccl_op);

using fusion = const ccl_fusion_view *;
HAS_TYPE(ccl_fusion_view::rank, u32);
HAS_TYPE(ccl_fusion_view::ranks, u32);
HAS_TYPE(ccl_fusion_view::tracks, u32);
HAS_TYPE(ccl_fusion_view::tile_packs, u32);
HAS_TYPE(ccl_fusion_view::protocol, ccl_protocol);
HAS_TYPE(ccl_fusion_keep_waiting, bool(fusion, ccl_wait *, u32));
HAS_TYPE(ccl_tile_all_reduce, bool(ccl_tile, ccl_type, ccl_op));
HAS_TYPE(ccl_tile_all_reduce_held, bool(ccl_tile, ccl_type, ccl_op, ccl_pack *, u32));
HAS_TYPE(ccl_tile_reduce_scatter, bool(ccl_tile, ccl_type, ccl_op));
HAS_TYPE(ccl_tile_all_gather, bool(ccl_tile));
HAS_TYPE(ccl_tile_all_to_all, bool(ccl_tile));
HAS_TYPE(ccl_tile_all_to_all_v, bool(ccl_tile, const u32 *, u32 *));
STARTS(ccl_tile, team, ccl_team);
FOLLOWS(ccl_tile, team, view, fusion);
FOLLOWS(ccl_tile, view, protocol, ccl_protocol);
FOLLOWS(ccl_tile, protocol, track, u32);
FOLLOWS(ccl_tile, track, packs, u32);
FOLLOWS(ccl_tile, packs, before, ccl_pack (*)(void *, u32, u32));
FOLLOWS(ccl_tile, before, after, void (*)(void *, u32, u32, ccl_pack));
FOLLOWS(ccl_tile, after, state, void *);
FOLLOWS(ccl_tile, state, ranks, u32);
STARTS(ccl::track, team, ccl_team);
FOLLOWS(ccl::track, team, view, fusion);
FOLLOWS(ccl::track, view, index, u32);
FOLLOWS(ccl::track, index, protocol, ccl_protocol);
FOLLOWS(ccl::track, protocol, ranks, u32);

HAS_TYPE(ccl_doorbell_ring, ccl_doorbell_ticket(ccl_team, const ccl_doorbell_view *));
HAS_TYPE(ccl_doorbell_wait, bool(ccl_team, const ccl_doorbell_view *, ccl_doorbell_ticket));
HAS_TYPE(ccl_span_begin, u64(const ccl_span_view *));
HAS_TYPE(ccl_span_end, void(const ccl_span_view *, u64));

HAS_TYPE(ccl_pack::words, u32[4]);
HAS_TYPE(ccl_pack_read, ccl_pack(const void *, u64));
HAS_TYPE(ccl_pack_write, void(void *, u64, ccl_pack));
HAS_TYPE(ccl_pack_to_floats, void(ccl_type, ccl_pack, float *));
HAS_TYPE(ccl_pack_of_floats, ccl_pack(ccl_type, const float *));
HAS_TYPE(ccl_thread_index, u32());
HAS_TYPE(ccl_thread_count, u32());
HAS_TYPE(ccl_block_index, u32());
HAS_TYPE(ccl_block_count, u32());
HAS_TYPE(ccl_await_earlier_kernels, void());
HAS_TYPE(ccl_relax, void());
HAS_TYPE(ccl_load_word, u64(u64));
HAS_TYPE(ccl_load_acquire, u64(u64));
HAS_TYPE(ccl_store_word, void(u64, u64));
HAS_TYPE(ccl_store_release, void(u64, u64));
HAS_TYPE(ccl_sqrt_f32, float(float));
HAS_TYPE(ccl_add_f32, float(float, float));
HAS_TYPE(ccl_f32_bits, u32(float));
HAS_TYPE(ccl_as_f32, float(u32));
HAS_TYPE(ccl_min_u64, u64(u64, u64));

// Templates, and what may be a macro, are held by their use.
bool uses_the_rest(ccl::track track, u32 packs, u32 *counts) {
  const auto make = [](u32) { return ccl::pack(ccl::floats<CCL_FLOAT32>{}); };
  const auto make_part = [&](u32, u32 index) { return make(index); };
  const auto take = [](u32, ccl_pack pack) { (void)ccl::unpack<CCL_FLOAT32>(pack).values[0]; };
  const auto take_part = [&](u32, u32 index, ccl_pack pack) { take(index, pack); };
  ccl_pack held[2] = {};
  ccl_block_sync();
  ccl_wave_sync();
  return ccl_wave_shuffle(packs, 0) &&
         ccl::all_reduce<CCL_FLOAT32, CCL_MAX>(track, packs, make, take) &&
         ccl::all_reduce_held<CCL_FLOAT32, CCL_MAX>(track, packs, held) &&
         ccl::reduce_scatter<CCL_FLOAT32, CCL_MAX>(track, packs, make_part, take) &&
         ccl::all_gather(track, packs, make, take_part) &&
         ccl::all_to_all(track, packs, make_part, take_part) &&
         ccl::all_to_all_v(track, counts, counts + CCL_FUSION_MAX_RANKS, make_part, take_part);
}
