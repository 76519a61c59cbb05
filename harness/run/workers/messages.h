// What the parent and a worker tell each other.
#pragma once

#include <normcheck.h>

#include <string>
#include <vector>

#include "harness/cases/case.h"
#include "harness/cases/declaration.h"
#include "harness/cases/formula_file.h"
#include "harness/judge/result.h"
#include "harness/run/timing/estimate.h"

namespace normcheck {

// A worker is this program, started with this one argument and with a socket to its parent.
inline constexpr const char* kWorkerArgument = "--worker";
inline constexpr int kWorkerSocket = 3;

// Kernels run in a worker that is this program, in one that is a Python interpreter, or in the caller's own process.
// A host is empty, that interpreter's command, or this.
inline constexpr std::string_view kThisProcess = "<this process>";

// NAME/training is a variant of NAME, and so is NAME itself.
inline bool is_variant(const std::string& kernel, const std::string& of) {
  return (kernel + "/").starts_with(of + "/");
}

struct KernelInfo {
  // Adds to its declaration. See Declaration::parse for the rest.
  void declare(const DeclarationText& more, const std::vector<const Operator*>& others = {},
               std::string_view prefix = "");

  std::string name;  // library/kernel, or the library's name alone
  std::string op;
  Declaration declared;
  std::vector<SavedTensor> weights;
  bool on_request = false;
  nc_device device = NC_CPU;
  std::string path;  // of its library
  size_t index = 0;  // in that library's table
  std::string host;
  std::string alias;       // of its library. Two builds may need other libraries of one name, so they share no process
  bool runs_once = false;  // since it only stands for outputs that are given
  bool may_be_on_gpu = false;  // or on any other device than the CPU
  std::string untimed;         // why it is never timed, if so
};

struct Backend {
  // It comes with normcheck, and is not the user's own.
  [[nodiscard]] bool is_stock() const {
    return given_as.empty() && (kernels.empty() || kernels[0].host != kThisProcess);
  }

  std::string name;
  std::string version;
  std::string path;
  std::string unavailable;  // why; empty if it loaded
  bool broken = false;      // unavailable, and not for want of something on this machine
  std::string given_as;     // the path that the user typed, if they did
  std::vector<KernelInfo> kernels;
  std::string device;  // what its kernels run on, if not the CPU
  int gpus = 0;
  std::vector<std::string> isa;
  std::vector<FormulaText> formulas;  // of its kernels
};

// A case as it travels.
struct CaseText {
  // With its recordings. Throws InputError for code that a formula cannot state.
  static CaseText of(const Case& test_case);
  [[nodiscard]] Case parse() const;

  std::string id;
  std::vector<SavedTensor> saved;
  std::vector<Recordings::Entry> recordings;
  std::string unrecorded;  // why it lacks them
};

// The names of the causes that fit a failure.
struct Explained {
  std::vector<std::string> fitting;
  std::vector<std::string> favoured;  // those of them that also fit the controls
  std::vector<std::string> unproven;  // those that the pattern of the errors does not bear out
  std::vector<uint8_t> covered;       // for each case, whether the one cause that was asked about fits it
};

// What a kernel might declare. Each is empty if nothing was found.
struct Advice {
  DeclarationText sure;   // it clears every failure
  DeclarationText guess;  // it clears some
};

// What a kernel was seen to do: a topic and a sentence each.
using Observations = std::vector<std::pair<std::string, std::string>>;

struct Request {
  enum class Kind {
    learn,          // `formulas`; this has no reply
    describe,       // the library at `path`, whose kernels may name formulas among `ops` without their hashes
    record,         // the one case, by the Python code at `path`; or only its inputs, if `output` is empty
    judge,          // `kernels` on the one case, with the harm of `output` if that is given
    explain,        // why `output` of the one kernel fails on some of the cases, or on which `cause` fits
    advise,         // what it should declare
    observe,        // what the one kernel does for the operator and dtype of the one case
    set_up_timing,  // prepare them on the one case, for the timings that follow; with no case, let go of the last
    time_warm,
    time_cold,
    time_cold_and_judge,  // what that last call has written
  };

  Kind kind = Kind::describe;
  std::vector<CaseText> cases;
  std::vector<KernelInfo> kernels;
  int threads = 1;
  bool certify = false;
  int gpu = -1;  // the only one that the worker is to see, where there are several
  std::string path;
  std::vector<std::string> ops;
  std::vector<FormulaText> formulas;
  std::string host;
  std::string output;
  std::string cause;
  size_t controls = 0;                // so many of the last cases only test what is found on the others
  std::vector<std::string> unjudged;  // outputs that a cause is to pass over
  int judges = 1;                     // threads that may share the judging
  bool compares = false;              // with the usual checks
  std::vector<size_t> to_time;        // among the kernels that are set up for it
  std::vector<std::string> digests;   // of outputs that have been judged already, as "KERNEL OUTPUT DIGEST"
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
  std::string config;  // that it is entered with
  std::string error;
  Backend backend;
  std::vector<Result> results;
  std::vector<Lap> laps;           // for each kernel that is set up, and last for the copy
  std::vector<std::string> notes;  // on each of those
  CaseText recorded;
  Explained explained;
  Advice advice;
  Observations observations;
  std::string hoarder;          // the kernel whose calls have kept the most memory in this worker
  double hoarded = 0;           // in bytes, by all kernels
  double reference_share = -1;  // see certify_row; -1 if no row was certified
};

// Answers a request for a kernel that is in this process. Throws InputError.
using Dispatcher = Reply (*)(const Request&);

// For this build alone. `decode` returns whether the bytes were a whole reply.
std::string encode(const Reply& reply);
bool decode(std::string_view bytes, Reply& reply);

// Over a socket. These return false once the other side is gone.
bool send(int socket, const Request& request);
bool send(int socket, const Reply& reply);
bool receive(int socket, Request& request);
bool receive(int socket, Reply& reply);

}  // namespace normcheck
