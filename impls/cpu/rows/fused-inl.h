// The table that fused.h declares. Only the usual options get a loop of their own, since a copy of each loop for each
// option would take minutes to compile.
#if defined(NORMCHECK_CPU_FUSED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_FUSED_INL_H
#undef NORMCHECK_CPU_FUSED_INL_H
#else
#define NORMCHECK_CPU_FUSED_INL_H
#endif

#include "cpu/rows/fused/channels-inl.h"
#include "cpu/rows/fused/gates-inl.h"
#include "cpu/rows/fused/heads-inl.h"
#include "cpu/rows/fused/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

template <Type kType, class Softmax = SoftmaxLoops<kType>, class Gate = GateLoops<kType>, class Head = HeadLoops<kType>>
inline constexpr FusedRoutines kFusedRoutines = {Softmax::dot,
                                                 Head::rstds,
                                                 Softmax::maximum,
                                                 Softmax::exponentials,
                                                 Softmax::exponentials_and_dot,
                                                 Softmax::template gradient<kType>,
                                                 Softmax::template gradient<Type::f32>,
                                                 Gate::gate,
                                                 Gate::normalize_and_gate,
                                                 Gate::gate_and_sum,
                                                 Gate::gradient,
                                                 Head::rotate,
                                                 Head::rotate_gradient,
                                                 ChannelLoops<kType, false>::kRoutines,
                                                 ChannelLoops<kType, true>::kRoutines};

inline constexpr FusedTable kFusedLoops = {
    {kFusedRoutines<Type::f32>, kFusedRoutines<Type::bf16>, kFusedRoutines<Type::f16>}};

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
