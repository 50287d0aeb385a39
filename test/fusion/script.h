// Scripts of collectives on tiles, which every rank derives from the same seed.
#ifndef TEST_FUSION_SCRIPT_H
#define TEST_FUSION_SCRIPT_H

#include "fusion/rig.h"
#include "fusion/scripted.h"

// What a block holds, which is enough for a two-shot on 8 ranks.
enum { MOST_PACKS = HELD_DEPTH * SCRIPT_THREADS, SCRIPT_BYTES = 48 << 20 };

// Frees the rig's buffers, and makes room for `length` calls on each track.
tile_call *script_begin(rig *self, tile_script *script, uint32_t length);
// Gives the calls fresh inputs and poisoned outputs, always at the same addresses, and uploads
// them.
void script_fill(rig *self, const tile_script *script, uint64_t seed);
void script_launch(const rig *self, void *kernel, tile_script *script);
void script_check(rig *self, const tile_script *script, uint64_t seed);

#endif
