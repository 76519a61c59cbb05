#pragma once

// Compiles a hot loop once more for AVX2, chosen at load time. Products are never fused with sums in this project,
// so both versions give the same bits.
#if defined(__x86_64__) && !defined(__clang__)
#define NORMCHECK_VECTORIZED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define NORMCHECK_VECTORIZED
#endif
