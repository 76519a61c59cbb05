#pragma once

#include "harness/run/workers/messages.h"

namespace normcheck {

// How workers run.
struct Limits {
  int jobs = 1;
  int threads = 1;      // of each kernel
  double timeout = 60;  // in seconds, for each call of a kernel
  double memory = 0;    // in bytes, for all workers together
  int gpus = 0;
  bool compares = false;  // results also say what the usual checks make of them
  Dispatcher dispatcher = nullptr;
  int cores = 1;  // for judging; the last cases of a run share those that are idle
};

}  // namespace normcheck
