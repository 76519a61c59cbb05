#pragma once

#include <optional>

#include "common/scales.h"
#include "cpu/memory.h"
#include "cpu/team.h"

namespace impls::cpu {

// Writes rows of floats as the codes y, with the scales and the amax that the call asks for.
class Quantizer {
 public:
  // Gives a row's values. Current scaling asks for each row twice.
  using Rows = std::function<const float*(int worker, int64_t row)>;

  Quantizer(const Call& call, Team& team);

  void run(const Rows& rows);

 private:
  [[nodiscard]] float amax_of(const float* values) const;
  // Returns the amax of all rows, or 0 if it is not `wanted`. With no `factor` it writes nothing.
  float pass(const Rows& rows, std::optional<float> factor, bool wanted);
  void write_blocks(int worker, int64_t row, const float* values);

  const Routines& routines_;
  Team& team_;
  Scaling scaling_;
  Destination y_;
  View scale_;
  View amax_;
  History history_;
  Scratch floats_;  // for each worker: a row, and its blocks' factors or its amax
};

}  // namespace impls::cpu
