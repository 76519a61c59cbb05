// What the parent and a worker tell each other.
#pragma once

#include <normcheck.h>

#include <string>
#include <vector>

#include "harness/judge/result.h"

namespace normcheck {

struct KernelInfo {
  std::string name;  // library/kernel, or the library's name alone
  std::string op;
  std::string contract;
  std::vector<std::string> supports;
  bool on_request = false;
  nc_device device = NC_CPU;
  std::string path;  // of its library
  size_t index = 0;  // in that library's table
};

struct Backend {
  std::string name;
  std::string version;
  std::string path;
  std::string unavailable;  // why; empty if it loaded
  bool broken = false;      // unavailable, and not for want of something on this machine
  std::string given_as;     // the path that the user typed, if they did
  std::vector<KernelInfo> kernels;
  std::string device;  // what its kernels run on, if not the CPU
  int gpus = 0;
};

struct Request {
  enum class Kind {
    describe,  // the library at `subject`
    judge,     // `kernels` on the case `subject`
    stage,     // prepare them on it, for the timings that follow
    time_warm,
    time_cold,
  };

  Kind kind = Kind::describe;
  std::string subject;
  std::vector<KernelInfo> kernels;
  int threads = 1;
  bool certify = false;
  int gpu = 0;
};

struct Reply {
  enum class Kind {
    entered,  // the code of `kernel` is running, until `left`
    left,
    done,
    rejected,  // `error` is an InputError's
    died,      // the worker ends, for the reason in `error`
    broken,    // `error` is a fault of normcheck's own
  };

  Kind kind = Kind::done;
  size_t kernel = 0;
  std::string error;
  Backend backend;
  std::vector<Result> results;
  std::vector<double> nanoseconds;  // for each staged kernel, and last for the copy
  bool throttled = false;
  double reference_share = -1;  // see certify_row; -1 if no row was certified
};

// Over a socket. These return false once the other side is gone.
bool send(int socket, const Request& request);
bool send(int socket, const Reply& reply);
bool receive(int socket, Request& request);
bool receive(int socket, Reply& reply);

}  // namespace normcheck
