#include "reference/execute/tiles.h"

namespace normcheck::formula {
namespace {

constexpr double kLongTile = 3e6;   // a millisecond
constexpr double kLongPiece = 1e5;  // a fifth of that, in the simulation

// Elements of a block.
int64_t cached_in(Stage stage) { return stage == Stage::screen ? 8192 : 4096; }

struct Cost {
  double time = 0;
  int64_t peak = 0;        // elements of the largest block that is computed
  int64_t of_product = 0;  // elements of the largest part of a product that sums or maxima go along
};

Cost cost_of_tile(Stage stage, const Terms& cone, const Extents& tile) {
  std::vector<std::optional<Box>> needs(cone.size());
  needs[0] = last_tile(cone[0]->shape, tile);
  Cost cost;
  for (size_t slot = 0; slot < cone.size(); ++slot) {
    if (!needs[slot]) continue;
    const Term node = cone[slot];
    const Box& box = *needs[slot];
    // Short runs of long rows waste the memory's bandwidth.
    const bool is_cut = box.rank() > 0 && box.size.back() < node->shape.back() && stage == Stage::screen;
    const double waste =
        is_cut && node->primitive != Primitive::product ? 64 / static_cast<double>(box.size.back()) : 0;
    cost.time += cost_of(stage, node, box) * (1 + waste);
    if (!is_move(node) && !node->operands.empty()) cost.peak = std::max(cost.peak, box.volume());
    for (size_t i = 0; i < operands_in(stage, node); ++i) {
      const auto found = std::ranges::lower_bound(cone, node->operands[i]->index, std::greater(), &Node::index);
      const Box need = need_of(node, i, box);
      if (found == cone.end() || *found != node->operands[i] || need.volume() == 0) continue;
      if (need.volume() > std::max(cost.of_product, most_at_once(stage)) && reduces_product(stage, node))
        cost.of_product = need.volume();
      std::optional<Box>& all = needs[found - cone.begin()];
      all = all ? all->joined(need) : need;
    }
  }
  return cost;
}

// Whole vectors, and whole stretches of a judge, where that is near.
int64_t half_of(int64_t size) {
  const int64_t unit = size >= 64 ? 16 : 1;
  return ((size + 1) / 2 + unit - 1) / unit * unit;
}

struct Half {
  Extents tile;
  Cost cost;
  double growth = kInfinity;  // the share by which all tiles together take longer
};

Half best_half(Stage stage, const Terms& cone, const Extents& tile, const Cost& cost) {
  Half best;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    if (tile[axis] == 1) continue;
    Extents half = tile;
    half[axis] = half_of(tile[axis]);
    const Cost its = cost_of_tile(stage, cone, half);
    const double parts = static_cast<double>(tile[axis]) / static_cast<double>(half[axis]);
    const double growth = (its.time + 1) * parts / (cost.time + parts) - 1;
    // Of axes that are about as good, the outer one keeps the elements of a tile together.
    if (growth < best.growth - 0.01) best = {half, its, growth};
  }
  return best;
}

bool shrinks(const Cost& cost, const Half& half) { return 4 * half.cost.peak < 3 * cost.peak; }

// It is halved whatever that costs.
bool is_too_large(Stage stage, Term root, int64_t volume, const Cost& cost, const Half& half) {
  // Each sum along the product would make it again.
  if (cost.of_product > kMostOfProduct && shrinks(cost, half)) return true;
  using enum Primitive;
  const bool is_scan = contains(std::array{cumsum, cumprod, winner, order, ranked}, root->primitive);
  if (is_scan && half.growth > 0.5) return false;
  if (stage != Stage::screen) return volume > cached_in(stage);
  return volume > (cost.of_product > 0 && half.growth > 0.15 ? kMostOfProduct / 2 : 1 << 17);
}

// The growth of the time that halving is worth.
double worth_of(Stage stage, Term root, int64_t volume, const Cost& cost, const Half& half) {
  const bool is_long = cost.time > kLongTile;
  const bool gives_a_second_thread = is_long && volume == root->size();
  if (stage != Stage::screen || gives_a_second_thread || (shrinks(cost, half) && cost.peak > most_at_once(stage)))
    return 0.3;
  return is_long || shrinks(cost, half) || volume > cached_in(stage) ? 0.08 : -1;
}

}  // namespace

double cost_of(Stage stage, Term node, const Box& box) {
  const auto volume = static_cast<double>(box.volume());
  const auto needed = [&](size_t operand) { return static_cast<double>(need_of(node, operand, box).volume()); };
  using enum Primitive;
  switch (node->primitive) {
    case constant:
    case same:
    case view: return 0;
    case input: return volume / 2;
    case function:
    case concat:
    case gather: return 2 * volume;
    case patch: return volume + 20 * static_cast<double>(node->operands.size());
    case order: return needed(0) * (lines_in(node->shape, node->as<Axes>()).length > 1 ? 20 : 1);
    case product: {
      const double per_term = stage == Stage::screen ? 0.1 : 4;
      return volume * (2 + per_term * static_cast<double>(node->operands[0]->shape[2])) + 3 * (needed(0) + needed(1));
    }
    default: return volume + needed(0);
  }
}

double cost_of_whole(Term root) {
  const Terms cone = cone_of(Stage::screen, root, kNear, [](Term node) { return node->size() == 1; });
  return cost_of_tile(Stage::screen, cone, Box::whole(root->shape).size).time;
}

Box last_tile(const Shape& shape, const Extents& tile) {
  Box box{tile, tile};
  for (size_t axis = 0; axis < shape.size(); ++axis) box.start[axis] = (shape[axis] / tile[axis] - 1) * tile[axis];
  return box;
}

// Halves the axis along which that adds least work, for as long as it pays.
Extents tile_for(Stage stage, Term root) {
  const double longest = stage == Stage::screen ? kLongTile : kLongPiece;
  const Terms cone = cone_of(stage, root, kNear, [](Term) { return false; });
  Extents tile = Box::whole(root->shape).size;
  for (Cost cost = cost_of_tile(stage, cone, tile);;) {
    const int64_t volume = elements_of(span_of(tile));
    if (volume == 1 || (std::max(cost.peak, volume) <= cached_in(stage) && cost.time <= longest)) return tile;
    const Half half = best_half(stage, cone, tile, cost);
    if (!is_too_large(stage, root, volume, cost, half) && half.growth >= worth_of(stage, root, volume, cost, half))
      return tile;
    std::tie(tile, cost) = std::tie(half.tile, half.cost);
  }
}

}  // namespace normcheck::formula
