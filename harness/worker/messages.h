// What the parent and a worker tell each other.
#pragma once

#include <normcheck.h>

#include <string>
#include <vector>

#include "harness/cases/case.h"
#include "harness/cases/declaration.h"
#include "harness/judge/result.h"

namespace normcheck {

// Kernels run in a worker that is this program, in one that is a Python interpreter, or in the caller's own process.
// A host is empty, that interpreter's command, or this.
inline constexpr std::string_view kThisProcess = "<this process>";

struct KernelInfo {
  std::string name;  // library/kernel, or the library's name alone
  std::string op;
  Declaration declared;
  std::vector<SavedTensor> weights;
  bool on_request = false;
  nc_device device = NC_CPU;
  std::string path;  // of its library
  size_t index = 0;  // in that library's table
  std::string host;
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

// A case as it travels.
struct CaseText {
  static CaseText of(const Case& subject);
  [[nodiscard]] Case parse() const;

  std::string id;
  std::vector<SavedTensor> saved;
};

struct Request {
  enum class Kind {
    describe,  // the library at `path`
    judge,     // `kernels` on the one case
    explain,   // why the one kernel fails on the cases
    stage,     // prepare them on the one case, for the timings that follow
    time_warm,
    time_cold,
  };

  Kind kind = Kind::describe;
  std::vector<CaseText> cases;
  std::vector<KernelInfo> kernels;
  int threads = 1;
  bool certify = false;
  int gpu = 0;
  std::string path;
  std::string host;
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
  Declaration advice;
  double reference_share = -1;  // see certify_row; -1 if no row was certified
};

// Over a socket. These return false once the other side is gone.
bool send(int socket, const Request& request);
bool send(int socket, const Reply& reply);
bool receive(int socket, Request& request);
bool receive(int socket, Reply& reply);

}  // namespace normcheck
