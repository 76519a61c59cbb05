#pragma once

#include "cpu/memory.h"
#include "cpu/team.h"

namespace impls::cpu {

// Sums down columns, such as dgamma. They are taken in a fixed number of parts, which are joined in order, so their
// bits do not depend on which thread took which part.
class ColumnTotals {
 public:
  // f32 sums are moved into doubles this often.
  static constexpr int64_t kRowsInFloat = 32;

  // Enough for a small batch to be shared out, but each one costs a pass over a row of doubles.
  static int64_t parts_for(int64_t rows) {
    return std::clamp<int64_t>(rows / kRowsInFloat, 1, std::clamp<int64_t>(rows / 128, 8, 64));
  }

  ColumnTotals(const Routines& routines, int workers, int64_t parts, int64_t cols);

  void clear();

  // Calls add_row(row, sums), which adds to the floats at `sums`. Only one thread at a time may add to a part.
  template <class AddRow>
  void add(int worker, int64_t part, int64_t begin, int64_t end, AddRow add_row) {
    for (int64_t row = begin; row < end;) {
      std::fill_n(floats_[worker], floats_.view.cols, 0);
      for (const int64_t stop = std::min(end, row + kRowsInFloat); row < stop; ++row) add_row(row, floats_[worker]);
      flush(worker, part);
    }
  }

  // Starts anew, and calls add_row(worker, row, sums) for each row.
  template <class AddRow>
  void add_all(Team& team, int64_t rows, AddRow add_row) {
    clear();
    const int64_t parts = parts_.view.rows;
    team.for_each(parts, [&](int worker, int64_t part) {
      add(worker, part, rows * part / parts, rows * (part + 1) / parts,
          [&](int64_t row, float* sums) { add_row(worker, row, sums); });
    });
  }

  // Writes the columns from `first` on, once. With `runs`, so many runs of the output's width are added up.
  void write(const View& output, int64_t first = 0, int64_t runs = 1);

 private:
  void flush(int worker, int64_t part);

  const Routines& routines_;
  Scratch floats_;              // for each worker
  Scratch parts_;               // in double
  std::vector<char> has_rows_;  // for each part
};

}  // namespace impls::cpu
