#pragma once

#include <normcheck.h>

#include "harness/run/workers/messages.h"

namespace normcheck {

// Only workers load libraries, since loading runs their code. Both throw InputError.
Backend describe_library(const std::string& path, const std::vector<std::string>& ops = {});
nc_kernel load_kernel(const KernelInfo& info);

// A table that is in this process already. It has a path for as long as this lives.
class LocalLibrary {
 public:
  // Throws InputError.
  explicit LocalLibrary(const nc_library* library);
  LocalLibrary(const LocalLibrary&) = delete;
  LocalLibrary& operator=(const LocalLibrary&) = delete;
  ~LocalLibrary();

  const std::string path;
};

// A worker that is a Python interpreter opens all paths with this. It gives null, and then the reason in `error`.
using Opener = const nc_library* (*)(const char* path, char* error, size_t size);
void open_libraries_with(Opener opener);

}  // namespace normcheck
