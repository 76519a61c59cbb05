#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace normcheck {

// A hash that is the same on every machine.
uint64_t hash_text(std::string_view text, uint64_t seed = 0);

// The random values of one row of one tensor. Each is a function of seed, tensor, row and column alone, made with
// operations that IEEE 754 defines to the bit. Case ids stand for these bits, so they must never change.
class RandomRow {
 public:
  RandomRow(uint64_t seed, std::string_view tensor, int64_t row);

  // Close to a standard normal, and within 4.61 of zero.
  void normal(std::span<double> values) const;
  // In (0, 1), and independent of normal().
  void uniform(std::span<double> values) const;

 private:
  uint64_t key_;
};

}  // namespace normcheck
