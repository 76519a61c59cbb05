// The one place where the source for a GPU and the source for the emulator differ.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#else
#include "cuda/emulated/shim.h"
#endif

// For the steps of a kernel.
#define STEP static __device__ __forceinline__
