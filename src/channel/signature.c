#include "channel/signature.h"

#include <ccl/device/transfer.h>

_Static_assert(sizeof(ccl_call_word) == 8 && sizeof(ccl_shape_word) == 8, "each is one word");

enum { COLLECTIVE, COUNT, TYPE, OPERATOR, MEMORY, ROOT, ALGORITHM, BINDING, ASPECTS };

typedef struct aspect_text {
  char text[64];
} aspect_text;

// Signatures come from other processes, so any value may turn up.
static const char *known(const char *name) { return name ? name : "unknown"; }

static bool runs_loaded_schedule(ccl_signature signature) {
  ccl_shape_word shape;
  memcpy(&shape, &signature.shape, sizeof shape);
  return shape.algorithm == CCL_ALGORITHM_AUTO && shape.protocol;
}

static aspect_text describe(ccl_signature signature, int aspect) {
  ccl_call_word call;
  ccl_shape_word shape;
  memcpy(&call, &signature.call, sizeof call);
  memcpy(&shape, &signature.shape, sizeof shape);
  aspect_text result = {""};
  ccl_text text = CCL_TEXT(result.text);
  switch (aspect) {
  case COLLECTIVE:
    if (call.purpose == CCL_PURPOSE_WINDOW)
      ccl_text_add(&text, "create_window");
    else if (call.purpose == CCL_PURPOSE_PERSIST && !call.collective)
      ccl_text_add(&text, "comm_persist");
    else if (call.purpose == CCL_PURPOSE_PERSIST)
      ccl_text_add(&text, "plan_persist for %s", known(ccl_collective_name(call.collective)));

    else if (call.purpose == CCL_PURPOSE_FUSION)
      ccl_text_add(&text, "fusion_create");
    else if (call.purpose == CCL_PURPOSE_TUNE)
      ccl_text_add(&text, "comm_tune");
    else if (call.purpose == CCL_PURPOSE_SPLIT)
      ccl_text_add(&text, "split");
    else if (call.purpose == CCL_PURPOSE_GROW)
      ccl_text_add(&text, "grow");
    else
      ccl_text_add(&text, "%s%s", call.purpose == CCL_PURPOSE_PLAN ? "plan_create for " : "",
                   known(ccl_collective_name(call.collective)));
    break;
  case COUNT: ccl_text_add(&text, "%llu", (unsigned long long)signature.count); break;
  case TYPE: ccl_text_add(&text, "%s", known(ccl_type_name(call.type))); break;
  case OPERATOR: ccl_text_add(&text, "%s", known(ccl_op_name(call.op))); break;
  case MEMORY:
    ccl_text_add(&text, "%s memory", call.memory == CCL_MEMORY_GPU ? "GPU" : "host");
    break;
  case ROOT: ccl_text_add(&text, "%u", call.root); break;
  case ALGORITHM:
    if (shape.algorithm == CCL_CONNECTS_WINDOWS)
      ccl_text_add(&text, "not yet chosen, on newly registered buffers");
    else if (runs_loaded_schedule(signature))
      ccl_text_add(&text, "a loaded schedule/%s", known(ccl_protocol_name(shape.protocol)));
    else
      ccl_text_add(&text, "%s/%s", known(ccl_algorithm_name(shape.algorithm)),
                   known(ccl_protocol_name(shape.protocol)));
    break;
  default: ccl_text_add(&text, "%08x", shape.binding); break;
  }
  return result;
}

void ccl_describe_mismatch(ccl_text *text, int rank, ccl_signature own, int other_rank,
                           ccl_signature other) {
  static const char labels[ASPECTS][40] = {
      "", "count ", "type ",      "operator ",
      "", "root ",  "algorithm ", "windows, schedule or tuner's cut "};
  int aspect = 0;
  while (aspect < BINDING && strcmp(describe(own, aspect).text, describe(other, aspect).text) == 0)
    aspect++;
  ccl_text_add(text, "ranks disagree on call %llu: rank %d called %s",
               (unsigned long long)own.sequence, rank, describe(own, COLLECTIVE).text);
  if (aspect == COLLECTIVE)
    ccl_text_add(text, ", rank %d called ", other_rank);
  else
    ccl_text_add(text, " with %s%s, rank %d with ", labels[aspect], describe(own, aspect).text,
                 other_rank);
  ccl_text_add(text, "%s; ", describe(other, aspect).text);
  if (aspect < ALGORITHM)
    ccl_text_add(text, "every rank must make the same calls in the same order");
  else if (runs_loaded_schedule(own) || runs_loaded_schedule(other))
    ccl_text_add(text, "call in place on every rank or on none, with the same choices and windows");
  else
    ccl_text_add(
        text,
        "give every rank the same choices and the same kind of buffer, or set CCL_ZERO_COPY=0");
}

static void describe_label(ccl_text *text, uint64_t label) {
  const ccl_type type = (ccl_type)(ccl_relabel(label, 0) >> CCL_LABEL_TYPE_SHIFT);
  const unsigned long long bytes = ccl_label_bytes(label);
  ccl_text_add(text, "%llu %s (%llu bytes)", bytes / ccl_clamp(ccl_type_bytes(type), 1, 8),
               known(ccl_type_name(type)), bytes);
}

void ccl_describe_transfer_mismatch(ccl_text *text, int rank, ccl_signature own, int sender,
                                    ccl_signature other) {
  ccl_text_add(text, "ranks disagree on %s %llu between them: rank %d sent ",
               own.call ? "all_to_all_v" : "send and receive", (unsigned long long)own.sequence,
               sender);
  describe_label(text, other.count);
  ccl_text_add(text, ", and rank %d expected ", rank);
  describe_label(text, own.count);
  ccl_text_add(text, "; the count and the type must match");
}

static void describe_use(ccl_text *text, const char *tracks, ccl_signature use, bool tile) {
  ccl_text_add(text, "%s %llu, %s%llu bytes and %s", tracks, (unsigned long long)use.sequence,
               tile ? "" : "slots of ", (unsigned long long)use.count * (tile ? CCL_PACK_BYTES : 1),
               known(ccl_protocol_name((ccl_protocol)use.call)));
}

static void describe_excess(ccl_text *text, const ccl_fault *fault) {
  const bool tile = fault->cause == CCL_CAUSE_TILE;
  ccl_text_add(text, "gave a %s ", tile ? "tile" : "step");
  describe_use(text, "track", fault->own, tile);
  ccl_text_add(text, ", and its %s has ", tile ? "fusion" : "channel");
  describe_use(text, "tracks", fault->other, tile);
  ccl_text_add(text, "; fit the one to the other");
}

void ccl_describe_misuse(ccl_text *text, int rank, const ccl_fault *fault) {
  const unsigned long long count = fault->own.count;
  ccl_text_add(text, "a kernel of rank %d ", rank);
  switch (fault->cause) {
  case CCL_CAUSE_FOLD:
    ccl_text_add(text,
                 "cannot reduce %s by %s; scale values yourself, keep bitwise operators to "
                 "integers, and keep to CCL_ONLY_SUMS_OF if you define it",
                 known(ccl_type_name((ccl_type)count)),
                 known(ccl_op_name((ccl_op)fault->own.call)));
    break;
  case CCL_CAUSE_TEAM:
    ccl_text_add(text,
                 "has blocks %llu threads wide; a wave or a block is a team only in a block of one "
                 "dimension and a multiple of %llu threads",
                 count, (unsigned long long)fault->own.call);
    break;
  case CCL_CAUSE_LINES:
    ccl_text_add(text, "gave ll128 to a team of one thread; use a wave or a block");
    break;
  case CCL_CAUSE_RAGGED:
    ccl_text_add(text, "gave a reducing step %llu bytes of %s; give it whole elements", count,
                 known(ccl_type_name((ccl_type)fault->own.call)));
    break;
  case CCL_CAUSE_RANKS:
    ccl_text_add(text, "gave a tile %llu ranks, and its fusion has %llu; give it those, or 0",
                 count, (unsigned long long)fault->own.call);
    break;
  case CCL_CAUSE_DEPTH:
    ccl_text_add(text,
                 "holds %llu packs in each thread, for a tile of %llu; hold 1 to %u, and enough "
                 "for the whole tile",
                 count, (unsigned long long)fault->own.call, CCL_GPU_FAN);
    break;
  default: describe_excess(text, fault);
  }
}

void ccl_describe_call(ccl_text *text, ccl_signature signature) {
  if (ccl_is_transfer(signature)) {
    ccl_text_add(text, "%s of %s %s %s rank %s", describe(signature, COLLECTIVE).text,
                 describe(signature, COUNT).text, describe(signature, TYPE).text,
                 (uint8_t)(signature.call >> 8) == CCL_SEND ? "to" : "from",
                 describe(signature, ROOT).text);
    return;
  }
  if (signature.sequence)
    ccl_text_add(text, "call %llu", (unsigned long long)signature.sequence);
  else if ((uint8_t)signature.call == CCL_PURPOSE_RING)
    ccl_text_add(text, "a doorbell's call");
  else
    ccl_text_add(text, "a graph's call");
  ccl_text_add(text, " (%s", describe(signature, COLLECTIVE).text);
  if (signature.count)
    ccl_text_add(text, " of %s %s", describe(signature, COUNT).text,
                 describe(signature, TYPE).text);
  ccl_text_add(text, ")");
}
