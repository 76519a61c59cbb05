#pragma once

#include <normcheck.h>

#include "harness/run/device/device.h"

namespace normcheck {

// The setting in its environment that leaves a process only one of the GPUs that this one may use.
std::string setting_for_gpu(int index);

// It is opened once, and is entered for as long as anyone holds it. Null for the CPU. Throws InputError if there is no
// such device.
std::shared_ptr<Device> device_for(nc_device kind);

}  // namespace normcheck
