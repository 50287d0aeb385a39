// Stores the GPU's time, once the stream's earlier kernels have ended.
#include <ccl/device/target.h>

CCL_KERNEL(64) stamp(CCL_KERNEL_ARGUMENT uint64_t address) {
  ccl_await_earlier_kernels();
  ccl_store_word(address, ccl_now_ns());
}
