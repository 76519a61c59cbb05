#pragma once

#include "harness/run/device/device.h"

namespace normcheck {

// The first GPU that is visible, in the context that CUDA's runtime and PyTorch use too. Throws DeviceError.
std::unique_ptr<Device> open_cuda_device();

}  // namespace normcheck
