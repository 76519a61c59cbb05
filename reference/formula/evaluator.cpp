#include "reference/formula/evaluator.h"
#include "support/interrupt.h"

#include <ranges>
#include <utility>

namespace normcheck::formula {
namespace {

bool is_local(LocalOperands local, size_t operand) { return ((local >> operand) & 1) != 0; }

std::optional<LocalOperands> split_into(Term node, int64_t blocks) {
  if (blocks == 1) return ~LocalOperands{0};
  return node->size() % blocks == 0 ? node->primitive->split(*node, blocks) : std::nullopt;
}

// The worst case cannot see errors cancel. That matters where a product sums errors, or its own are summed again.
std::vector<bool> where_errors_cancel(const Terms& nodes) {
  std::vector<bool> follows_product(nodes.back()->index + 1);
  std::vector<bool> cancels = follows_product;
  for (const Term node : nodes) {
    const bool follows =
        std::ranges::any_of(node->operands, [&](Term one) -> bool { return follows_product[one->index]; });
    follows_product[node->index] = follows || node->primitive == &kProduct;
    cancels[node->index] = node->primitive == &kProduct ? !std::ranges::all_of(node->operands, &Node::is_exact)
                                                        : node->primitive == &kSum && follows;
  }
  return cancels;
}

std::vector<bool> with_operands(std::vector<bool> chosen, const Terms& nodes) {
  for (const Term node : nodes | std::views::reverse) {
    for (const Term operand : node->operands) chosen[operand->index] = chosen[operand->index] || chosen[node->index];
  }
  return chosen;
}

SharedValue stretch_of(const SharedValue& whole, int64_t start, Index size) {
  if (size == whole->size()) return whole;
  Value part = mapped(*whole, [&](const auto& all) { return all.segment(start, size).eval(); });
  part.start = start;
  return std::make_shared<Value>(std::move(part));
}

// A part that is empty stands for zeros.
void copy_into(Value& whole, const Value& part) {
  const auto copy = [&](auto& to, const auto& from) {
    if (from.size() == 0) return;
    if (to.size() == 0) to.setZero(whole.size());
    to.segment(part.start, from.size()) = from;
  };
  copy(whole.value, part.value);
  copy(whole.error, part.error);
  copy(whole.exact, part.exact);
  whole.deviations.resize(std::max(whole.deviations.size(), part.deviations.size()));
  for (size_t i = 0; i < part.deviations.size(); ++i) copy(whole.deviations[i], part.deviations[i]);
}

}  // namespace

bool is_blockwise(const Terms& targets, int64_t blocks) {
  const Terms nodes = needed_for(targets);
  std::vector<bool> has_blocks(nodes.back()->index + 1);
  for (const Term node : nodes) {
    const std::optional<LocalOperands> local = split_into(node, blocks);
    has_blocks[node->index] = node->primitive == &kInput && local;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (!has_blocks[node->operands[i]->index]) continue;
      if (!local || !is_local(*local, i)) return false;
      has_blocks[node->index] = true;
    }
  }
  return true;
}

double work_for(const Terms& targets) {
  constexpr double kPerTerm = 0.125;  // a term of a product, beside an element of any other node
  const Terms nodes = needed_for(targets);
  const std::vector<bool> is_sampled = with_operands(where_errors_cancel(nodes), nodes);
  double work = 0;
  for (const Term node : nodes) {
    const double terms = node->primitive == &kProduct ? kPerTerm * static_cast<double>(node->lines.length) : 0;
    const bool has_samples = is_sampled[node->index] && !node->is_exact;
    if (node->primitive->evaluate != nullptr || node->stored != nullptr)
      work += static_cast<double>(node->size()) * (1 + terms) * (has_samples ? kSamples / 2 : 1);
  }
  return work;
}

Evaluator::Evaluator(const Terms& targets, const Shape& block_counts, const Contract& contract, Inputs& inputs,
                     bool is_exact)
    : contract_(contract),
      inputs_(inputs),
      is_exact_(is_exact),
      targets_(targets),
      nodes_(needed_for(targets)),
      is_tightened_(is_exact ? std::vector<bool>(nodes_.back()->index + 1) : where_errors_cancel(nodes_)),
      is_sampled_(with_operands(is_tightened_, nodes_)),
      wholes_(is_sampled_.size()) {
  constexpr int64_t kAtOnce = 1 << 13;  // elements, which then stay in L2
  const int64_t largest = (*std::ranges::max_element(nodes_, {}, &Node::size))->size();
  if (largest <= 2 * kAtOnce && !is_exact) return;
  std::pair<double, int64_t> best = {memory_for(targets), 1};
  for (const int64_t count : block_counts) {
    blocks_ = count;
    best = std::min(best, {memory_for(targets), count});
  }
  blocks_ = best.second;
  // A product is slow on few rows.
  const bool has_product = std::ranges::find(nodes_, &kProduct, &Node::primitive) != nodes_.end();
  blocks_at_once_ =
      is_exact ? 1 : std::max<int64_t>((has_product ? 8 : 1) * kAtOnce / std::max<int64_t>(largest / blocks_, 1), 1);
}

std::optional<LocalOperands> Evaluator::split(Term node) const { return split_into(node, blocks_); }

Terms Evaluator::streamed_with(const Terms& targets) const {
  std::vector<bool> is_wanted(wholes_.size());
  for (const Term target : targets) is_wanted[target->index] = true;
  Terms streamed;
  for (const Term node : nodes_ | std::views::reverse) {
    if (!is_wanted[node->index]) continue;
    const std::optional<LocalOperands> local = wholes_[node->index] ? std::nullopt : split(node);
    if (!local) continue;
    streamed.push_back(node);
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (is_local(*local, i)) is_wanted[node->operands[i]->index] = true;
    }
  }
  return {streamed.rbegin(), streamed.rend()};
}

// In elements. Of those that are streamed, few are alive at once.
double Evaluator::memory_for(const Terms& targets) const {
  constexpr double kAlive = 0.25;
  std::vector<bool> is_whole(wholes_.size());
  double memory = 0;
  for (const Term node : nodes_ | std::views::reverse) {
    const std::optional<LocalOperands> local = split(node);
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (!local || !is_local(*local, i)) is_whole[node->operands[i]->index] = true;
    }
    const bool is_kept = !local || (is_whole[node->index] && !contains(targets, node));
    memory += static_cast<double>(node->size()) * (is_kept ? 1 : kAlive / static_cast<double>(blocks_));
  }
  return memory;
}

SharedValue Evaluator::evaluate(Term node, const std::vector<SharedValue>& operands, int64_t start, Index size) {
  if (node->primitive->evaluate == nullptr && node->stored == nullptr) return operands[0];
  throw_if_interrupted();
  Evaluation step{*node, {}, start, size, contract_, inputs_, is_sampled_[node->index], is_exact_};
  // Samples go no further than they are needed.
  std::deque<Value> plain;
  for (const SharedValue& operand : operands) {
    const bool drops_samples = !step.is_sampled && !operand->deviations.empty();
    step.operands.push_back(
        drops_samples ? &plain.emplace_back(Value{operand->value, operand->error, {}, operand->exact, operand->start})
                      : operand.get());
  }
  Value result = node->primitive->evaluate == nullptr ? step.operand(0) : node->primitive->evaluate(step);
  if (is_tightened_[node->index]) tighten_by_samples(result);
  if (node->stored != nullptr) step.add_rounding(result);
  result.start = start;
  return std::make_shared<Value>(std::move(result));
}

std::vector<SharedValue> Evaluator::blocks_of(const Terms& targets, int64_t first, int64_t end) {
  const Terms streamed = streamed_with(targets);
  std::vector<int> uses(wholes_.size());
  for (const Term node : streamed) {
    for (const Term operand : node->operands) ++uses[operand->index];
  }
  for (const Term target : targets) ++uses[target->index];

  std::vector<SharedValue> parts(wholes_.size());
  const auto part_of = [&](Term node) {
    const int64_t block = node->size() / blocks_;
    SharedValue part =
        parts[node->index] ? parts[node->index] : stretch_of(whole(node), first * block, (end - first) * block);
    if (--uses[node->index] == 0) parts[node->index].reset();
    return part;
  };
  for (const Term node : streamed) {
    std::vector<SharedValue> operands;
    for (const Term operand : node->operands)
      operands.push_back(is_local(*split(node), operands.size()) ? part_of(operand) : whole(operand));
    const int64_t block = node->size() / blocks_;
    parts[node->index] = evaluate(node, operands, first * block, (end - first) * block);
  }
  std::vector<SharedValue> results;
  for (const Term target : targets) results.push_back(part_of(target));
  return results;
}

SharedValue Evaluator::whole(Term node) {
  if (wholes_[node->index]) return wholes_[node->index];
  // From the inputs on, so that no call goes deep.
  for (const Term one : needed_for({node})) {
    if (wholes_[one->index] || split(one)) continue;
    std::vector<SharedValue> operands;
    for (const Term operand : one->operands) operands.push_back(collected(operand));
    wholes_[one->index] = evaluate(one, operands, 0, one->size());
  }
  return collected(node);
}

SharedValue Evaluator::collected(Term node) {
  if (wholes_[node->index]) return wholes_[node->index];
  if (blocks_at_once_ >= blocks_) return wholes_[node->index] = blocks_of({node}, 0, blocks_).front();
  Value all{Array(node->size())};
  for (int64_t first = 0; first < blocks_; first += blocks_at_once_)
    copy_into(all, *blocks_of({node}, first, std::min(first + blocks_at_once_, blocks_)).front());
  return wholes_[node->index] = std::make_shared<Value>(std::move(all));
}

std::vector<SharedValue> Evaluator::around_row(const Terms& targets, int64_t row, int64_t rows) {
  const int64_t first = row / (rows / blocks_) / blocks_at_once_ * blocks_at_once_;
  if (std::exchange(current_, first) == first) return stretches_;
  stretches_.clear();
  if (blocks_ > 1) return stretches_ = blocks_of(targets, first, std::min(first + blocks_at_once_, blocks_));
  // All at once, since the outputs that have no rows share nodes with those that have.
  const std::vector<SharedValue> all = blocks_of(targets_, 0, 1);
  for (size_t i = 0; i < all.size(); ++i) wholes_[targets_[i]->index] = all[i];
  for (const Term target : targets) stretches_.push_back(wholes_[target->index]);
  return stretches_;
}

}  // namespace normcheck::formula
