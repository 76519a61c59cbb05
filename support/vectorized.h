#pragma once

// Compiles a hot loop again for AVX2 and for AVX-512, chosen at load time. Products are never fused with sums in this
// project, so all versions give the same bits.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define NORMCHECK_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default"), flatten))
#else
#define NORMCHECK_VECTORIZED
#endif
