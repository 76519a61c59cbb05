#include "reference/execute/plan.h"

#include <ranges>
#include <set>

#include "reference/execute/tiles.h"

namespace normcheck::formula {
namespace {

// A box of a node that is made so many times, in a loop over tiles or over the pieces of a stream.
struct Demand {
  size_t loop;
  Box box;
  double count;
};

double times_in(Term node, const Extents& size) {
  return static_cast<double>(node->size()) / static_cast<double>(elements_of(span_of(size)));
}

class Demands {
 public:
  Demands(Stage stage, size_t nodes) : stage_(stage), of_nodes_(nodes) {}

  std::vector<Demand>& of(Term node) { return of_nodes_[node->index]; }

  // How often each element is made. A product's cost has the reading of its operands, which keeping it would not save.
  double repeats_of(Term node) {
    const auto cost = [&](const Box& box) {
      return node->primitive == Primitive::product ? static_cast<double>(box.volume()) : cost_of(stage_, node, box);
    };
    double all = 0;
    for (const Demand& demand : of(node)) all += demand.count * cost(demand.box);
    return all == 0 ? 0 : all / cost(Box::whole(node->shape));
  }

  void add_loop(Term node, const Extents& size, double count) {
    of(node).push_back({loops_++, last_tile(node->shape, size), count});
  }

  void hand_on(Term node) {
    for (const Demand& demand : std::exchange(of(node), {})) {
      for (size_t i = 0; i < operands_in(stage_, node); ++i) hand_on(node, i, demand);
    }
  }

 private:
  void hand_on(Term node, size_t operand, const Demand& demand) {
    const Term x = node->operands[operand];
    const Box need = need_of(node, operand, demand.box);
    const bool is_cut_apart = node->primitive == Primitive::concat
                                  ? demand.box.size[node->as<Axes>().first] < node->shape[node->as<Axes>().first]
                                  : node->primitive == Primitive::patch && operand > 0 && need.volume() < x->size();
    // Other boxes of the same loop need what this one does not.
    if (need.volume() == 0 || is_cut_apart) {
      Extents size = Box::whole(x->shape).size;
      if (x->rank() != node->rank()) size = in_row_order(size, demand.box.volume());
      if (x->rank() == node->rank()) size = Box::whole(x->shape).within({Extents(size.size()), demand.box.size}).size;
      // A part of a loop's result lies in one tile, or a few.
      if (node->primitive == Primitive::patch) size = in_row_order(Box::whole(x->shape).size, demand.box.volume());
      return add_loop(x, size, demand.count * times_in(x, size) / times_in(node, demand.box.size));
    }
    if (const std::optional<Streaming> streaming = streaming_of(stage_, node, operand, demand.box, need))
      return add_loop(x, streaming->piece, demand.count * streaming->count);
    const auto same = std::ranges::find(of(x), demand.loop, &Demand::loop);
    if (same == of(x).end()) return of(x).push_back({demand.loop, need, demand.count});
    if (!share_a_box(stage_, same->box, need)) return add_loop(x, need.size, demand.count);
    same->box = same->box.joined(need);
  }

  Stage stage_;
  std::vector<std::vector<Demand>> of_nodes_;
  size_t loops_ = 0;
};

// Without sums, the worst case of a few steps is as sharp as samples would be, and it is proven.
bool needs_samples(const Terms& nodes) {
  constexpr int64_t kFewSteps = 32;
  const auto rounds = [](Term node) { return is_arithmetic(node) && is_float(*node->type); };
  return std::ranges::count_if(nodes, rounds) > kFewSteps ||
         std::ranges::any_of(nodes, [&](Term node) { return rounds(node) && node->primitive != Primitive::function; });
}

// Memory that is touched for the first time costs as much as several functions do.
bool is_worth_keeping(Term node, double repeats, bool has_room, bool wastes_planes) {
  constexpr int64_t kSmall = 1 << 18;
  // What has no errors but for a subnormal input should not get planes for them, if it is quickly made again.
  if (wastes_planes && (node->primitive == Primitive::input || (is_move(node) && repeats <= 4096))) return false;
  if (repeats < 1.4 || node->primitive == Primitive::constant || (is_move(node) && node->primitive != Primitive::place))
    return false;
  if (node->primitive == Primitive::input) return has_room && repeats > 4 && node->size() <= kSmall / 4;
  const bool is_cheap =
      only_selects(node) ? !contains(std::array{Primitive::maximum, Primitive::put, Primitive::ranked}, node->primitive)
                         : node->primitive == Primitive::function;
  return repeats > (has_room ? (is_cheap && node->size() > kSmall ? 4 : 1) : (is_cheap ? 256 : 20));
}

bool is_worth_folding(Term node) {
  constexpr double kShort = 1e6;  // a third of a millisecond
  if (node->size() > 1 || (node->primitive != Primitive::sum && node->primitive != Primitive::maximum)) return false;
  const Term x = node->operands[0];
  return x->size() > 1 && cost_of_whole(x) > kShort;
}

// The simulation cannot fold, since it takes the terms in their order. Where they are few, all threads make them first.
std::set<Term> costly_terms_in(Stage stage, const Terms& nodes) {
  std::set<Term> terms;
  for (const Term node : nodes) {
    if (stage != Stage::screen && is_worth_folding(node) && node->operands[0]->size() <= most_at_once(stage))
      terms.insert(node->operands[0]);
  }
  return terms;
}

}  // namespace

Plan::Plan(const Terms& targets, Stage stage, const Contract& contract) : stage(stage), contract(contract) {
  const Terms nodes = needed_for(targets);
  facts = facts_of(nodes);
  if (stage == Stage::simulation && needs_samples(nodes)) planes = kSampledPlanes;
  kept_.resize(facts.size());
  choose_what_to_keep(targets, nodes);
}

// The exact stage goes the simulation's way, so that it has the same doubles, and takes the same side at each step.
void Plan::choose_what_to_keep(const Terms& targets, const Terms& nodes) {
  const Stage way = stage == Stage::screen ? stage : Stage::simulation;
  const int most_planes = way == Stage::screen ? kPlainPlanes : kSampledPlanes;
  double room = 96 << 20;  // bytes
  Demands demands(way, facts.size());
  std::vector<int> chains(facts.size());  // the longest way from each node to one that is kept
  const std::set<Term> costly_terms = costly_terms_in(way, nodes);
  const auto add_tiles = [&](Term node) {
    const Extents tile = tile_for(way, node);
    demands.add_loop(node, tile, times_in(node, tile));
    return Tiling(Box::whole(node->shape), tile);
  };
  for (const Term target : targets) tilings.push_back(add_tiles(target));
  for (const Term node : nodes | std::views::reverse) {
    const Facts& known = facts[node->index];
    const bool is_plain = known.is_exact && (known.is_constant || stage == Stage::screen);
    const double bytes = static_cast<double>(node->size() * sizeof(double)) * (is_plain ? 1 : most_planes);
    const bool folds = stage == Stage::screen && is_worth_folding(node);
    // A worker goes one call deeper for each node that it makes for another.
    constexpr int kLongestChain = 512;
    const bool ends_chain = chains[node->index] > kLongestChain && !node->operands.empty() && !is_move(node);
    if (folds || ends_chain || costly_terms.contains(node) ||
        is_worth_keeping(node, demands.repeats_of(node), bytes <= room, known.is_exact && !is_plain)) {
      room -= bytes <= room ? bytes : 0;
      chains[node->index] = 0;
      demands.of(node).clear();
      kept_[node->index] =
          std::make_unique<Kept>(add_tiles(node), allocate_block(Box::whole(node->shape), is_plain ? 1 : planes));
    }
    for (const Term operand : node->operands)
      chains[operand->index] = std::max(chains[operand->index], chains[node->index] + 1);
    if (folds) {
      folded_[node] = add_tiles(node->operands[0]);
    } else {
      demands.hand_on(node);
    }
  }
}

Terms Plan::unmade_before(Term root) const {
  const auto is_made = [&](Term node) { return kept(node) != nullptr && kept(node)->is_whole(); };
  Terms cone = cone_of(stage, root, facts.size(), is_made);
  std::erase_if(cone, [&](Term node) { return node == root || kept(node) == nullptr || is_made(node); });
  return {cone.rbegin(), cone.rend()};
}

Terms Plan::made_with(Term root) const {
  const Stage way = stage == Stage::screen ? stage : Stage::simulation;
  const Terms cone = cone_of(way, root, facts.size(), [&](Term node) { return kept(node) != nullptr; });
  return {cone.rbegin(), cone.rend()};
}

}  // namespace normcheck::formula
