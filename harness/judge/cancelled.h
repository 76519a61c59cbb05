// Zeros would pass for the gradient of a bias before a norm, and rightly so: its terms cancel, and the reference has
// only the noise of roundings there. Such an output is judged like one whose answer is exactly 0.
#pragma once

#include "harness/judge/two_stages.h"

namespace normcheck {

// Shares of the terms, up to which an exact value is noise.
inline constexpr double kNoiseOfReference = 0x1p-44;  // of its doubles
inline constexpr double kNoiseOfInputs = 0x1p-18;     // of the kernels in f32 that have made them

// Whether the exact values are such noise, and the kernel's are small beside the terms too.
bool is_cancelled(Tiles& tiles, const Stored& output, const std::vector<Stored>& inputs, double noise,
                  const TileSample& sample);

}  // namespace normcheck
