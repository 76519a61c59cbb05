#pragma once

#include <normcheck.h>

#include "harness/run/device/device.h"

namespace normcheck {

// Leaves this process only one of the GPUs that it may use. That must come before any library is loaded, since one may
// start CUDA as it loads. Only the first call counts.
void keep_only_gpu(int index);

// Opens it once; null for the CPU. Throws InputError if there is no such device.
Device* device_for(nc_device kind);

}  // namespace normcheck
