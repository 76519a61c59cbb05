// The outputs of a formula, in tiles that can be had in any order and on any thread.
#pragma once

#include <memory>

#include "reference/description/reference.h"
#include "reference/description/tensor.h"

namespace normcheck {

// One thread's way to them. An element is named by its number in the order of the rows.
class TileReader {
 public:
  using Use = std::function<void(int64_t first, const Expected&)>;

  virtual ~TileReader() = default;
  // Gives the stretches of a tile with the screen's bounds, which can only pass an element.
  virtual void screen(std::string_view output, int64_t tile, const Use& use) = 0;
  // The full bounds of the elements for which a kernel gave `got`. They hold until the next call.
  virtual Expected simulate(std::string_view output, int64_t first, std::span<const double> got) = 0;
  // For each simulated kernel, the sum of its errors from `first` on times these. NaN if one of them has no bound.
  virtual std::vector<double> weighted_errors(std::string_view output, int64_t first,
                                              std::span<const double> weights) = 0;
};

class Tiles {
 public:
  virtual ~Tiles() = default;
  // 0 for an output that it does not have.
  virtual int64_t count(std::string_view output) = 0;
  // The inputs must outlive it. So many threads may read their elements at once, where a tile needs a whole tensor.
  virtual std::unique_ptr<TileReader> reader(Inputs& inputs, int threads) = 0;
  // Tiles that give, for each element, the size that its sums would give it if their terms did not cancel; or -1 if it
  // is more than `share` of that. The inputs must outlive them.
  virtual std::unique_ptr<Tiles> sizes_of_terms(double share, Inputs& inputs) = 0;
};

}  // namespace normcheck
