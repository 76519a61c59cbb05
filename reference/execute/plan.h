// How a graph is run in one stage: the tiles of each target, and the nodes that are kept whole since many tiles need
// them. It follows from the graph alone, so no result hangs on the machine or on the number of threads.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "reference/execute/block.h"

namespace normcheck::formula {

class Plan {
 public:
  // Each tile is made when it is first needed, by whichever thread that is.
  struct Kept {
    struct Tile {
      std::mutex mutex;
      std::atomic<bool> is_made;
    };

    Kept(Tiling its_tiling, Block whole)
        : tiling(std::move(its_tiling)), tiles(tiling.count()), block(std::move(whole)) {}

    [[nodiscard]] bool is_whole() const { return made == tiling.count(); }

    Tiling tiling;
    std::vector<Tile> tiles;
    Block block;
    std::atomic<int64_t> made;
  };

  Plan(const Terms& targets, Stage stage, const Contract& contract);

  // Null if it is made anew wherever it is needed.
  [[nodiscard]] Kept* kept(Term node) const { return kept_[node->index].get(); }
  // In the screen, a sum or a maximum of a whole tensor is a fold: it reduces each tile of its operand, and then their
  // results, so that a loss has all threads too. These are those tiles; null for any other node.
  [[nodiscard]] const Tiling* folded(Term node) const { return folded_.contains(node) ? &folded_.at(node) : nullptr; }
  // The nodes that are made along with this one, each after its operands: all up to those that are kept.
  [[nodiscard]] Terms made_with(Term root) const;
  // The kept nodes that this one is made from and that are not whole yet, each after its operands.
  [[nodiscard]] Terms unmade_before(Term root) const;

  const Stage stage;
  const Contract contract;
  std::vector<Facts> facts;
  int planes = kPlainPlanes;                 // of a block that has errors
  std::vector<Tiling> tilings;               // of the targets
  mutable std::atomic<int64_t> helpers = 0;  // threads that workers have started for kept tiles

 private:
  void choose_what_to_keep(const Terms& targets, const Terms& nodes);

  std::vector<std::unique_ptr<Kept>> kept_;
  std::map<Term, Tiling> folded_;
};

}  // namespace normcheck::formula
