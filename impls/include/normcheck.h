/* The way into normcheck for a kernel. A shared library includes this header and exports normcheck_library().
 *
 * Structs only ever grow at their end, and `size` says how much of one there is. */
#ifndef NORMCHECK_H
#define NORMCHECK_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*): this is C */

#define NC_ABI_VERSION 1

typedef enum nc_status {
  NC_OK = 0,
  NC_UNSUPPORTED = 1, /* the kernel does not do this; the verdict is `unsupported` */
  NC_ERROR = 2        /* it should, but could not; the verdict is `crash` */
} nc_status;

typedef enum nc_device {
  NC_CPU = 0,
  NC_CUDA = 1, /* tensors are in the memory of the current GPU, and work goes on the call's stream or the default one */
  NC_EMULATED = 2 /* stands in for a device on the CPU: it runs only when it is named, and is never timed */
} nc_device;

/* A tensor has two views. As rows x cols, element (i, j) is the one at index i * stride + j; a vector is one row, and a
 * value for each row is one column. As an array, element (i, j, k) is at i * strides[0] + j * strides[1] +
 * k * strides[2]. That array has the case's own rank if the kernel supports "nd", or if the operator names its
 * dimensions. A kernel that supports "any_strides" must use it. */
typedef struct nc_tensor {
  size_t size;
  const char* name;  /* "x", "gamma", "y", ... */
  const char* dtype; /* "f32", "bf16", ... */
  void* data;
  int64_t rows;
  int64_t cols;
  int64_t stride;
  int32_t rank; /* of the first view: 2, or 1 for a vector or a value for each row, or 0 for a scalar */
  int32_t is_output;
  int32_t ndim;
  const int64_t* shape;
  const int64_t* strides;
} nc_tensor;

typedef struct nc_option {
  size_t size;
  const char* name;
  const char* text;
  double number; /* of a number; 1 or 0 for true or false */
} nc_option;

/* A call and all that it points to stay in place from prepare to release. */
typedef struct nc_call {
  size_t size;
  const char* op;
  const char* dtype;
  int64_t rows; /* may be 0 */
  int64_t cols;
  const int64_t* shape; /* before it was flattened to rows and cols */
  int32_t rank;
  int32_t threads;                 /* how many the kernel may use */
  const nc_tensor* const* tensors; /* inputs and outputs; ends with NULL */
  const nc_option* const* options; /* ends with NULL */
  void* stream;                    /* a cudaStream_t for NC_CUDA; else NULL */
  const void* context;             /* the kernel's own, from its nc_kernel */
  char* message;                   /* see nc_answer */
  size_t message_size;
  const char* id; /* of the case */
} nc_call;

typedef struct nc_kernel {
  size_t size;
  const char* op;
  /* Timed, and may be called many times. It reads its inputs afresh each time. */
  nc_status (*run)(const nc_call* call, void* state);

  /* All that follows may be left zero. */
  nc_status (*prepare)(const nc_call* call, void** state); /* not timed */
  void (*release)(void* state);                            /* follows each prepare that gave NC_OK */
  const char* name;                                        /* the kernel is listed as library/name */
  const char* contract;                                    /* "llama", "lanes=8,welford=false", ... */
  const char* supports;                                    /* beyond the plain dense call: "strides,no_beta" */
  const void* context;
  nc_device device;
  int32_t on_request;              /* if set, it runs only when it is named or a suite asks for every kernel */
  const char* where;               /* its domain, into which cases are fitted: "cols%8==0,cols<=32768" */
  const char* options;             /* those that it has built in: "eps=1e-5,zero_centered=true" */
  const char* types;               /* of tensors that do not have the case's: "gamma=f32,y=e4m3" */
  const char* overwrites;          /* inputs that it may destroy: "dy" */
  const char* accumulates;         /* outputs that it adds to: "dgamma,dbeta" */
  const nc_tensor* const* weights; /* dense inputs that it has built in, such as gamma; ends with NULL */
  /* Not timed. It follows a run that is judged, to put outputs where the call wants them. */
  nc_status (*finish)(const nc_call* call, void* state);
} nc_kernel;

typedef struct nc_library {
  size_t size;
  uint32_t abi_version;
  const char* name;
  const char* version; /* of the code under test; known failures are listed by it */
  const nc_kernel* kernels;
  size_t kernel_count;
  /* The instruction sets that it is using, as /proc/cpuinfo spells them: "avx2,avx512f". Known failures may be listed
   * by them. If it is NULL, they are the machine's. */
  const char* isa;
  /* Why it cannot run on this machine, as when it was not built for this GPU; NULL if it can. */
  const char* unavailable;
  /* Why its times would mislead, as when it was built without SIMD. It is then only judged. */
  const char* untimed;
} nc_library;

/* The one function that a library defines. */
__attribute__((visibility("default"))) const nc_library* normcheck_library(void);

/* NULL if the call has no such tensor. */
static inline const nc_tensor* nc_find_tensor(const nc_call* call, const char* name) {
  const nc_tensor* const* tensor = call->tensors;
  while (*tensor && strcmp((*tensor)->name, name) != 0) ++tensor;
  return *tensor;
}

/* NULL if the operator has no such option. */
static inline const nc_option* nc_find_option(const nc_call* call, const char* name) {
  const nc_option* const* option = call->options;
  while (*option && strcmp((*option)->name, name) != 0) ++option;
  return *option;
}

/* Gives the user a reason: return nc_answer(call, NC_UNSUPPORTED, "f32 only"); */
static inline nc_status nc_answer(const nc_call* call, nc_status status, const char* reason) {
  const size_t length = strlen(reason) < call->message_size ? strlen(reason) : call->message_size - 1;
  memcpy(call->message, reason, length);
  call->message[length] = '\0';
  return status;
}

/* NOLINTEND(modernize-*) */

#ifdef __cplusplus
}
#endif

#endif /* NORMCHECK_H */
