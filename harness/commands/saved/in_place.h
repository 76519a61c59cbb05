// Judging large tensors where they lie, without the copies that a sweep makes.
#pragma once

#include "harness/commands/sweep/sweep.h"

namespace normcheck {

// A dense tensor in the caller's memory.
struct BorrowedTensor {
  std::string name;
  std::string type;
  Shape shape;
  std::byte* data;
};

// The run, if the tensors fit a problem of the one operator as they are. It has verdicts and figures, and says nothing
// of causes. Throws InputError.
std::optional<SavedRun> judge_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options);
// The same, if that problem is large and all the outputs pass. Anything else needs the sweep's diagnosis.
std::optional<SavedRun> pass_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options);

// A row for each output, for one of many calls that are to make a run together. Beyond `most_work`, a sample with the
// options' seed is judged. Throws InputError.
std::vector<AccuracyRow> judge_call(const Operator& op, const std::vector<BorrowedTensor>& given,
                                    const RunOptions& options, double most_work, Texts& texts);

}  // namespace normcheck
