/* Runs normcheck inside your own program. Link normcheck::check; normcheck/gtest.h wraps this for GoogleTest. */
#ifndef NORMCHECK_CHECK_H
#define NORMCHECK_CHECK_H

#include <normcheck.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*): this is C */

/* All but the size may be left zero. */
typedef struct nc_request {
  size_t size;
  const char* suite;  /* a stock suite, a file or a case id; "quick" */
  const char* ops;    /* "layer_norm,rms_norm"; all of the library's */
  const char* dtypes; /* "f32,bf16"; all that it takes */
  const char* known;  /* a file of known failures */
  const char* out;    /* a folder for accuracy.csv and run.json */
  int32_t strict;     /* if set, a warning fails the run */
} nc_request;

/* Judges the library's kernels in this process, and returns the status that `normcheck run` would: 0 if all is well.
 * Unless `summary` is NULL it gets the report or the error, which the caller frees with free(). */
__attribute__((visibility("default"))) int nc_check(const nc_library* library, const nc_request* request,
                                                    char** summary);

/* NOLINTEND(modernize-*) */

#ifdef __cplusplus
}
#endif

#endif /* NORMCHECK_CHECK_H */
