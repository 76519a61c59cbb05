#include "reference/execute/program.h"

#include "reference/execute/needs.h"

namespace normcheck::formula {
namespace {

void link_chains(TileProgram& program) {
  const auto is_function = [](const TileStep& one) {
    return one.node->primitive == Primitive::function && !one.operands.empty();  // a kept one has none here
  };
  std::vector<int64_t> uses(program.size());
  for (const TileStep& step : program) {
    for (const size_t operand : step.operands) ++uses[operand];
  }
  std::vector<size_t> lengths(program.size(), 1);  // of the chain that ends at each place
  std::vector<size_t> widths(program.size());      // its operands
  for (size_t place = program.size(); place-- > 0;) {
    const TileStep& user = program[place];
    if (!is_function(user)) continue;
    size_t& width = widths[user.made_at];
    width += user.operands.size();
    for (const size_t operand : user.operands) {
      const int64_t taken = std::ranges::count(user.operands, operand);
      if (!is_function(program[operand]) || taken < uses[operand] || lengths[user.made_at] == kLongestChain ||
          width - taken + program[operand].operands.size() > kLongestChain)
        continue;
      program[operand].made_at = user.made_at;
      ++lengths[user.made_at];
      width -= taken;
      break;
    }
  }
}

}  // namespace

TileProgram tile_program(const Plan& plan, Term root) {
  TileProgram program;
  // A cast leaves the screen's planes as they are.
  const auto is_skipped = [&](Term node) {
    return plan.stage == Stage::screen && node->primitive == Primitive::same && node != root &&
           node->shape == node->operands[0]->shape && plan.kept(node) == nullptr;
  };
  Terms nodes = plan.made_with(root);
  std::erase_if(nodes, is_skipped);
  for (const Term node : nodes) {
    TileStep& step = program.emplace_back(TileStep{.node = node, .made_at = program.size()});
    const size_t count = node == root || plan.kept(node) == nullptr ? operands_in(plan.stage, node) : 0;
    for (Term operand : std::span(node->operands).first(count)) {
      while (is_skipped(operand)) operand = operand->operands[0];
      step.operands.push_back(std::ranges::lower_bound(nodes, operand->index, {}, &Node::index) - nodes.begin());
    }
  }
  if (plan.stage == Stage::screen) link_chains(program);
  for (const TileStep& step : program)
    std::ranges::copy(step.operands, std::back_inserter(program[step.made_at].releases));
  return program;
}

void spread_needs(const Plan& plan, TileProgram& program, const Box& box) {
  for (TileStep& step : program) step.box.reset();
  program.back().box = box;
  for (size_t place = program.size(); place-- > 0;) {
    const TileStep& step = program[place];
    if (!step.box || plan.folded(step.node) != nullptr) continue;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Box need = need_of(step.node, i, *step.box);
      if (need.volume() == 0 || streaming_of(plan.stage, step.node, i, *step.box, need)) continue;
      TileStep& operand = program[step.operands[i]];
      if (!operand.box) {
        operand.box = need;
        operand.last_use = 0;
      } else if (*operand.box != need && share_a_box(plan.stage, *operand.box, need)) {
        operand.box = operand.box->joined(need);
      }
      operand.last_use = std::max(operand.last_use, step.made_at);
    }
  }
}

}  // namespace normcheck::formula
