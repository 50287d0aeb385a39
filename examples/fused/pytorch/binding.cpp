// The fused RMSNorm as a PyTorch extension: torch.classes.ccl_example.RmsNorm. See check.py.
#include "launch.h"

#include <ccl/ccl.h>

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace {

void need(ccl_status status) {
  TORCH_CHECK(status == CCL_SUCCESS, "ccl: ", ccl_status_name(status), "; its log says why");
}

void need(const char *error) { TORCH_CHECK(!error, "CUDA: ", error); }

// One rank makes this, and hands it to the others.
at::Tensor unique_id() {
  ccl_unique_id id;
  need(ccl_unique_id_create(nullptr, nullptr, &id));
  at::Tensor bytes = at::empty({sizeof id}, at::kByte);
  std::memcpy(bytes.data_ptr(), &id, sizeof id);
  return bytes;
}

class RmsNorm : public torch::CustomClassHolder {
public:
  // Every rank makes one.
  RmsNorm(const at::Tensor &id_bytes, int64_t rank, int64_t ranks, int64_t ordinal)
      : device(at::kCUDA, (c10::DeviceIndex)ordinal) {
    ccl_unique_id id;
    TORCH_CHECK(id_bytes.is_cpu() && id_bytes.is_contiguous() && id_bytes.nbytes() == sizeof id,
                "the id must come from unique_id");
    std::memcpy(&id, id_bytes.data_ptr(), sizeof id);
    const c10::cuda::CUDAGuard guard(device);
    void *kernel = nullptr;
    need(find_rms_norm(device.index(), &kernel));
    ccl_comm *new_comm = nullptr;
    need(ccl_comm_create(&id, (int)rank, (int)ranks, nullptr, &new_comm));
    comm.reset(new_comm);
    ccl_fusion_config config = {};
    config.size = sizeof config;
    config.device = device.index();
    ccl_fusion *new_fusion = nullptr;
    need(ccl_fusion_create(comm.get(), &config, &new_fusion));
    fusion.reset(new_fusion);
    // Narrower rows take fewer threads, which fit too.
    need(ccl_fusion_fit_grid(fusion.get(), kernel, NORM_THREADS, 0, &most_blocks));
  }

  // Adds all ranks' inputs to `residual`, and returns its norm. Calls must not overlap on the GPU.
  at::Tensor run(const at::Tensor &input, const at::Tensor &residual, const at::Tensor &weight,
                 double epsilon) {
    for (const at::Tensor *each : {&input, &residual, &weight})
      TORCH_CHECK(each->device() == device && each->scalar_type() == at::kBFloat16 &&
                      each->is_contiguous() && CCL_ADDRESS(each->data_ptr()) % 16 == 0,
                  "every tensor must be contiguous, 16-byte aligned bfloat16 on ", device);
    const int64_t hidden = weight.numel();
    TORCH_CHECK(input.dim() == 2 && input.size(1) == hidden && residual.sizes() == input.sizes(),
                "input and residual must be [tokens, hidden], and weight [hidden]");
    TORCH_CHECK(
        hidden > 0 && hidden % 8 == 0 && hidden <= NORM_MAX_HIDDEN && input.size(0) <= INT32_MAX,
        "hidden must be a multiple of 8 up to ", (int)NORM_MAX_HIDDEN, ", and tokens below 2^31");
    check();
    const c10::cuda::CUDAGuard guard(device);
    at::Tensor output = at::empty_like(input);
    norm_arguments arguments = {{},
                                (const uint16_t *)input.data_ptr(),
                                (const uint16_t *)weight.data_ptr(),
                                (uint16_t *)residual.data_ptr(),
                                (uint16_t *)output.data_ptr(),
                                (uint32_t)input.size(0),
                                (uint32_t)hidden,
                                (float)epsilon,
                                nullptr};
    need(ccl_fusion_get_view(fusion.get(), CCL_DEVICE_LAYOUT, input.nbytes(), &arguments.view));
    const int blocks = (int)std::clamp<int64_t>(input.size(0), 1, most_blocks);
    need(launch_rms_norm(arguments, blocks, c10::cuda::getCurrentCUDAStream().stream()));
    return output;
  }

  // Raises the comm's first error, such as that of a kernel whose peer never came.
  void check() {
    TORCH_CHECK(comm, "this RmsNorm is closed");
    if (ccl_comm_check(comm.get()) == CCL_SUCCESS) return;
    char message[CCL_MESSAGE_BYTES] = "";
    ccl_comm_last_error(comm.get(), message, sizeof message);
    TORCH_CHECK(false, "ccl: ", message);
  }

  // Python may otherwise keep the object until CUDA has shut down.
  void close() {
    fusion.reset();
    comm.reset();
  }

private:
  c10::Device device;
  std::unique_ptr<ccl_comm, decltype(&ccl_comm_destroy)> comm{nullptr, ccl_comm_destroy};
  std::unique_ptr<ccl_fusion, decltype(&ccl_fusion_destroy)> fusion{nullptr, ccl_fusion_destroy};
  int most_blocks = 0;
};

} // namespace

TORCH_LIBRARY(ccl_example, library) {
  library.def("unique_id", unique_id);
  library.class_<RmsNorm>("RmsNorm")
      .def(torch::init<at::Tensor, int64_t, int64_t, int64_t>())
      .def("run", &RmsNorm::run)
      .def("check", &RmsNorm::check)
      .def("close", &RmsNorm::close);
}
