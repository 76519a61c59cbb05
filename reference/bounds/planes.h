// What is known of elements lies in planes, which each have a number for every element.
#pragma once

#include "reference/description/rounding.h"
#include "reference/graph/graph.h"
#include "reference/passes/facts.h"

namespace normcheck::formula {

// docs/bounds.md explains the screen and the simulation.
enum class Stage {
  screen,
  simulation,
  exact,  // the simulation's values, and what doubles lack of the true ones
};

inline constexpr int kSamples = 16;
using Samples = std::array<double, kSamples>;
inline constexpr int kOnTrueGrid = 2;  // of those. Each of the others rounds on a grid of its own

// An element that cannot be off has only the first.
enum Plane : int {
  kValue = 0,
  kWorst = 1,     // how far a sound kernel can be off. In the simulation, NaN where anything may come out
  kVariance = 2,  // in the screen, of its error
  kState = 2,     // in the simulation: 0, or what the constants below say
  kSample = 3,    // in the simulation, the first of those that have how far each simulated kernel is off
};
inline constexpr int kPlainPlanes = 3;
inline constexpr int kSampledPlanes = kPlainPlanes + kSamples;

// From this state on, a NaN or an infinity has reached the element, and any that comes out is right.
inline constexpr double kReached = 1;
// It is a NaN that the formula's own steps make in any precision, as inf - inf is. So a test for NaN is in no doubt.
inline constexpr double kSurelyNan = 0x1p60;
// A mask has left the range of its type, so minus infinity may stand for it.
inline constexpr double kMayBeMinusInfinity = 0x1p-45;

// The screen clears so many standard deviations, and the simulation so many times the samples' root mean square.
inline constexpr double kScreenReach = 4;
inline constexpr double kReach = 8;

// Neighbouring elements in all their planes.
struct Run {
  [[nodiscard]] double* operator[](int plane) const { return data + plane * pitch; }
  [[nodiscard]] Run from(int64_t element) const { return {data + element, pitch, planes}; }
  [[nodiscard]] bool has_errors() const { return planes > 1; }
  [[nodiscard]] double error_at(int64_t element) const { return has_errors() ? (*this)[kWorst][element] : 0; }
  [[nodiscard]] double state_at(int64_t element) const { return has_errors() ? (*this)[kState][element] : 0; }
  [[nodiscard]] bool may_be_minus_infinity_at(int64_t element) const {
    return state_at(element) > 0 && state_at(element) < kReached;
  }
  [[nodiscard]] int samples() const { return std::max(planes - kPlainPlanes, 0); }

  double* data = nullptr;
  int64_t pitch = 0;
  int planes = 0;
};

inline void clear_errors(Run run, int64_t size) {
  for (int plane = kWorst; plane < run.planes; ++plane) std::fill_n(run[plane], size, 0.0);
}

// The most elements that a function takes at once, so that they stay in the first cache.
inline constexpr int64_t kRunLength = 512;
using Scratch = std::array<double, kRunLength>;

// A node, with all else that its errors hang on.
struct Site {
  [[nodiscard]] const Facts& facts_of(Term term) const { return facts[term->index]; }

  const Node& node;
  const std::vector<Facts>& facts;
  const Contract& contract;
};

// Within 4%, which is enough for the screen, and many times as fast.
inline double rough_root(double value) {
  return value > 0 ? std::bit_cast<double>((std::bit_cast<uint64_t>(value) >> 1) + 0x1FF7'6000'0000'0000) : 0;
}

inline bool is_finite(double value) { return std::abs(value) < kInfinity; }

}  // namespace normcheck::formula
