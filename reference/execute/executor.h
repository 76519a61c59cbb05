// Values and bounds of a graph's targets.
#pragma once

#include <map>

#include "reference/description/reference.h"
#include "reference/execute/worker.h"

namespace normcheck::formula {

// What the threads share. Each stage is planned when it is first needed.
class Executor {
 public:
  Executor(Terms targets, const Contract& contract);

  const Plan& plan(Stage stage);

  const Terms targets;
  // The screen takes errors to be independent, and so misses that they cancel, as they do in a recurrence. It is
  // believed up to this share of an element's size, or of its neighbours'.
  const double most_cleared;

 private:
  Contract contract_;
  std::array<std::once_flag, 3> planned_;
  std::array<std::optional<Plan>, 3> plans_;
};

// One thread's part of that. An element is named by its number in the order of the rows.
class Cursor {
 public:
  // Both must outlive it. The threads are its workers'.
  Cursor(Executor& executor, Inputs& inputs, int threads = 1)
      : executor_(executor), inputs_(inputs), threads_(threads) {}

  void screen(size_t target, int64_t tile, const std::function<void(int64_t first, const Expected&)>& use);
  // From here on the screen makes just these elements of the target, in the place of whole tiles.
  void narrow(size_t target, int64_t first, int64_t count);
  // It holds until the next call. The exact stage has the bounds of the simulation.
  Expected read(Stage stage, size_t target, int64_t first, int64_t count);
  // For each simulated kernel, the sum of its errors from `first` on times these. NaN if one of them has no bound.
  Samples weighted_errors(size_t target, int64_t first, std::span<const double> weights);

 private:
  Worker& worker(Stage stage);
  // Its planes are the value, the bound, and whether a NaN has reached it.
  Block bounded(Stage stage, size_t target, const Box& box);
  const Tiling& tiling_of(Stage stage, size_t target);
  const Block& remembered(Stage stage, size_t target, int64_t tile);
  void collect(Stage stage, size_t target, int64_t first, const std::array<std::vector<double>*, 3>& planes);

  Executor& executor_;
  Inputs& inputs_;
  int threads_;
  std::array<std::optional<Worker>, 3> workers_;
  std::map<std::tuple<Stage, size_t, int64_t>, Block> tiles_;
  std::map<size_t, Tiling> narrowed_;
  int64_t elements_ = 0;  // in those
  std::vector<double> values_;
  std::vector<double> errors_;
  std::vector<double> cleared_;
  std::vector<double> reached_;
};

}  // namespace normcheck::formula
