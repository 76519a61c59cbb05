// A node and all that is made along with it, compiled once.
#pragma once

#include "reference/execute/plan.h"

namespace normcheck::formula {

// In the screen, a function whose result only one other takes is a link of that one's chain. A chain is made run by
// run, so that what its links hand on stays in the first cache. It has at most so many links, and so many operands.
inline constexpr size_t kLongestChain = 8;

struct TileStep {
  Term node;
  std::vector<size_t> operands;  // their places in the program
  size_t made_at;                // its own place, or that of the end of its chain
  std::vector<size_t> releases;  // its operands, and those of its links
  // Of the box that is being made:
  std::optional<Box> box;
  size_t last_use = 0;
  Block block;
};

using TileProgram = std::vector<TileStep>;

TileProgram tile_program(const Plan& plan, Term root);
// Gives each step the box that is needed of it for this box of the root.
void spread_needs(const Plan& plan, TileProgram& program, const Box& box);

}  // namespace normcheck::formula
