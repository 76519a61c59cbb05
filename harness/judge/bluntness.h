// The elements of an output whose bounds hold, but are too wide to say anything.
#pragma once

#include <map>
#include <vector>

#include "reference/description/reference.h"

namespace normcheck {

// That 0 would pass for an element is not enough, since any sum may cancel. Its bound must also be as large as the
// output's usual element, or 0 must pass for a whole stretch of its neighbours too, though they are not negligible.
class Bluntness {
 public:
  // Elements along a row or down a column. Stretches start at multiples of this, and so must the rows of a thread.
  static constexpr int64_t kStretch = 16;

  explicit Bluntness(int64_t rows) : has_columns_(rows >= kStretch) {}

  // Neighbours in one row.
  void add(int64_t row, int64_t col, const Expected& run);
  void append(const Bluntness& other);

  [[nodiscard]] int64_t blunt_elements() const;
  // Some are neighbours, so they are not there by chance.
  [[nodiscard]] bool has_blunt_stretch() const { return of_stretches_ >= usual_size(); }

 private:
  // Neighbours for which 0 would pass.
  struct Stretch {
    void add(int64_t place, double size, double bound);
    // The largest usual size at which it is blunt; 0 unless it is whole.
    [[nodiscard]] double reach() const;

    int64_t index = -1;
    int64_t count = 0;
    double sizes = 0;
    double least_bound = 0;
  };

  [[nodiscard]] double usual_size() const;

  bool has_columns_;
  double sizes_ = 0;  // of the finite elements that are not 0
  int64_t counted_ = 0;
  std::map<float, int64_t> by_reach_;  // the elements for which 0 would pass
  double of_stretches_ = 0;            // the largest reach
  std::vector<Stretch> columns_;
};

}  // namespace normcheck
