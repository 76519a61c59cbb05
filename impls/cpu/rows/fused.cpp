// The fused loops for each SIMD target. They are a unit of their own so that they compile beside simd.cpp.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows/fused.cpp"
#include <hwy/foreach_target.h>
// The order matters.
#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128

#include "cpu/rows/fused-inl.h"

namespace impls::cpu::HWY_NAMESPACE {

extern const FusedTable kFused = kFusedLoops;

}  // namespace impls::cpu::HWY_NAMESPACE

#endif
