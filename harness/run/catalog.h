#pragma once

#include "harness/run/workers/messages.h"

namespace normcheck {

inline constexpr std::string_view kPythonPrefix = "python:";

// "old=./libmine.so" gives a library another name. The key is empty if there is none, or if a file is named so.
Setting split_alias(const std::string& request);
// Whether this --impl is a library, a Python function or a model, rather than a name.
bool is_given_by_path(const std::string& request);

struct Selection {
  // Each is a library's path, python:MODULE_OR_FILE:FUNCTION, an ONNX model, the name of a back end or of a kernel, or
  // a shell pattern for kernels' names. With none, all of our own are taken, and then also those that are unavailable.
  std::vector<std::string> requests;
  std::vector<std::string> ops;  // what a plain Python function computes
  std::string python;            // the interpreter, if it is not the usual one
  double timeout = 60;
  bool every_kernel = false;  // also those that run on request only
  bool for_listing = false;   // and the back ends that run only when they are named
};

// The Python that runs kernels.
std::string interpreter(const Selection& selection, bool prefers_peers);

// Each back end has only the kernels asked for. Throws InputError.
std::vector<Backend> select_backends(const Selection& selection);

// The same for a library that is in this process.
Backend local_backend(const std::string& path, const std::vector<std::string>& ops);

}  // namespace normcheck
