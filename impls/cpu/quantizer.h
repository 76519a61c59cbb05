#pragma once

#include <optional>

#include "common/scales.h"
#include "cpu/memory.h"
#include "cpu/team.h"

namespace impls::cpu {

// Writes rows of floats as the codes y, with the scales and the amax that the call asks for.
class Quantizer {
 public:
  // Gives a row's values. A scaling that spans rows asks for each twice.
  using Rows = std::function<const float*(int worker, int64_t row)>;

  Quantizer(const Call& call, Team& team);

  void run(const Rows& rows);

 private:
  [[nodiscard]] float amax_of(const float* values) const;
  // Returns the amax of all rows, or 0 if it is not `wanted`. With no `factor` it writes nothing.
  float pass(const Rows& rows, std::optional<float> factor, bool wanted);
  // The scales of one row of groups, or of one band of blocks, and its codes.
  void write_band(int worker, int64_t band, const Rows& rows);
  // Stores the scales that follow from each amax, and puts their reciprocals in its place.
  void store_scales(int64_t band, float* amax) const;
  void write_row(int worker, int64_t row, const float* values, const float* factors) const;

  const Routines& routines_;
  Team& team_;
  Scaling scaling_;
  int64_t rows_;
  int64_t cols_;
  int64_t group_;   // so many neighbours in a row share a scale,
  int64_t height_;  // and so many rows, unless all do
  // NVFP4's two scales can have a product whose reciprocal overflows. This part of it then goes onto the values.
  float lift_ = 1;
  Destination y_;
  View scale_;
  View global_scale_;
  View amax_;
  History history_;
  Scratch floats_;    // for each worker: the amax of its groups or of all its rows, and that of one more row's groups
  Scratch unpacked_;  // for each worker: a row of codes
};

}  // namespace impls::cpu
