// The model's figures. Those that are fitted come from the sweeps in docs/performance.md.
#include "tuning/model.h"

#define ESTIMATED "estimated figures, not measured"

// clang-format off
static const ccl_processor_costs processor_costs[] = {
  // Each protocol: round, peer, move, fold. They are LL, LL128, Simple and Direct.
  {"cpu", "figures fitted to all-reduces of 2 to 16 ranks on x86-64 hosts", 0,
   .launch_ns = 50, .step_ns = 150, .buffer_ns = 45000, .network_ns = 6000,
   .protocols = {{420, 45, 600000, 0}, {300, 20, 180000, 0}, {340, 50, 78000, 0}, {170, 70, 25000, 10000}},
   .nic_mbps = 3000},
  {"sm_90", "figures fitted to ranks that share an H200; links not measured", 128,
   .launch_ns = 1300, .sharer_ns = 200, .step_ns = 4000, .buffer_ns = 200, .network_ns = 8000,
   .protocols = {{1500, 110, 2600, 120}, {400, 100, 480, 120}, {1800, 130, 400, 130}, {1300, 110, 0, 120}},
   .link_mbps = 370000, .nic_mbps = 50000, .switched = true},
  {"gfx942", ESTIMATED, 64, // MI300X
   .launch_ns = 2500, .sharer_ns = 200, .step_ns = 4000, .buffer_ns = 200, .network_ns = 8000,
   .protocols = {{1600, 110, 1300, 120}, {1500, 100, 310, 120}, {2600, 130, 220, 120}, {2000, 130, 0, 120}},
   .link_mbps = 48000, .nic_mbps = 50000},
  {"gfx90a", ESTIMATED, 64, // One die of an MI250X
   .launch_ns = 3000, .sharer_ns = 200, .step_ns = 5000, .buffer_ns = 600, .network_ns = 8000,
   .protocols = {{1900, 130, 3900, 360}, {1800, 120, 930, 360}, {3200, 160, 660, 360}, {2500, 160, 0, 360}},
   .link_mbps = 36000, .nic_mbps = 12500},
};
// clang-format on

const ccl_processor_costs *ccl_costs_of_processor(const ccl_traits *traits) {
  const ccl_processor_costs *found = processor_costs;
  for (size_t i = CCL_LENGTH(processor_costs); i-- > 0;) {
    const ccl_processor_costs *const costs = &processor_costs[i];
    if (costs->line_bytes != traits->gpu_line_bytes) continue;
    found = costs;
    if (strcmp(costs->architecture, traits->architecture) == 0) break;
  }
  return found;
}

const char *ccl_costs_basis(const ccl_traits *traits) {
  const ccl_processor_costs *const costs = ccl_costs_of_processor(traits);
  const bool own =
      !ccl_traits_on_gpu(traits) || strcmp(costs->architecture, traits->architecture) == 0;
  return own ? costs->basis : "the figures of another GPU, not measured";
}

bool ccl_architecture_line_bytes(const char *architecture, uint32_t *line_bytes) {
  *line_bytes = 0;
  if (strncmp(architecture, "gfx", 3) == 0) *line_bytes = 64;
  if (strncmp(architecture, "sm_", 3) == 0) *line_bytes = 128;
  return *line_bytes || strcmp(architecture, "x86_64") == 0 ||
         strcmp(architecture, "aarch64") == 0 || strcmp(architecture, "cpu") == 0;
}

const char *ccl_cpu_architecture(void) {
#if defined(__x86_64__)
  return "x86_64";
#elif defined(__aarch64__)
  return "aarch64";
#else
  return "cpu";
#endif
}
