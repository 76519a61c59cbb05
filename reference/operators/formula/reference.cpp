#include "reference/operators/formula/reference.h"

#include "reference/description/tiles.h"
#include "reference/execute/executor.h"
#include "reference/passes/cancellation.h"
#include "reference/passes/ties.h"

namespace normcheck::formula {
namespace {

// One way to take a formula's branches, with its near ties left in doubt or settled by a turn.
struct Side {
  Side(const Formula& formula, const Setup& setup, const Inputs& inputs, int turn)
      : instance(formula, setup), executor(targets_for(setup, inputs, turn), setup.contract) {}

  Terms targets_for(const Setup& setup, const Inputs& inputs, int turn) {
    const Terms targets = instance.targets_under(setup.contract);
    Terms answers;
    for (const Instance::Port& output : instance.outputs) {
      const bool may_be_order = !is_float(*output.type) && inputs.has_answer(output.name);
      answers.push_back(may_be_order ? instance.answer_for(output, setup) : nullptr);
    }
    const Terms followed = following(turn < 0 ? targets : turned(targets, turn), answers);
    return setup.cancelling_share > 0 ? sizes_of_terms(followed, setup.cancelling_share) : followed;
  }

  [[nodiscard]] size_t target_of(std::string_view output) const {
    return std::ranges::find(instance.outputs, output, &Instance::Port::name) - instance.outputs.begin();
  }

  Instance instance;
  Executor executor;
};

// First the exact side, then the other sides of recorded branches, and then the turns. Few judgments need any but the
// first.
class AllSides {
 public:
  AllSides(const Formula& formula, Setup setup, std::shared_ptr<const Recording> recording, const Inputs& inputs)
      : others(recording == nullptr ? formula.sides : recording->sides),
        formula_(formula),
        setup_(std::move(setup)),
        recording_(std::move(recording)),
        inputs_(inputs) {
    if (recording_ != nullptr) setup_.lines = &recording_->program;
    sides_.resize(1 + others.programs.size() + kTurns);
    if (!has_order((*this)[0].executor.targets)) sides_.resize(1 + others.programs.size());
  }

  [[nodiscard]] size_t size() const { return sides_.size(); }
  [[nodiscard]] bool is_branch(size_t index) const { return index > 0 && index <= others.programs.size(); }

  Side& operator[](size_t index) {
    const std::scoped_lock lock(mutex_);
    if (sides_[index] != nullptr) return *sides_[index];
    const Setup setup = is_branch(index) ? changed(setup_, &Setup::lines, &others.programs[index - 1]) : setup_;
    const int turn = index == 0 || is_branch(index) ? -1 : static_cast<int>(index - 1 - others.programs.size());
    return *(sides_[index] = std::make_unique<Side>(formula_, setup, inputs_, turn));
  }

  const Sides& others;

 private:
  friend class FormulaReference;

  const Formula& formula_;
  Setup setup_;
  std::shared_ptr<const Recording> recording_;
  const Inputs& inputs_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Side>> sides_;
};

class FormulaReader : public TileReader {
 public:
  FormulaReader(AllSides& sides, Inputs& inputs, int threads)
      : sides_(sides), exact_(sides[0]), inputs_(inputs), threads_(threads), cursors_(sides.size()) {}

  void screen(std::string_view output, int64_t tile, const Use& use) override {
    cursor(0).screen(exact_.target_of(output), tile, use);
  }

  // Each element is held to the side that it fits with the least bound.
  Expected simulate(std::string_view output, int64_t first, std::span<const double> got) override {
    const size_t target = exact_.target_of(output);
    const auto read = [&](size_t side) { return cursor(side).read(Stage::simulation, target, first, std::ssize(got)); };
    const Expected exact = read(0);
    if (sides_.size() == 1) return exact;
    values_.assign(exact.value.begin(), exact.value.end());
    errors_.assign(exact.error.begin(), exact.error.end());
    cleared_.assign(exact.cleared.begin(), exact.cleared.end());
    const Grid grid = stored_as(*exact_.instance.outputs[target].type).grid();
    std::vector<bool> is_settled(got.size());
    auto status = exact.status;
    for (size_t side = 1; side < sides_.size() && contains(is_settled, false); ++side) {
      const Expected other = read(side);
      for (size_t i = 0; i < got.size(); ++i) {
        const bool fits_exact = fits(exact, i, got[i], grid);
        if (is_settled[i] || (fits_exact && sides_.is_branch(side))) continue;
        is_settled[i] = fits(other, i, got[i], grid);
        if (is_settled[i])
          std::tie(values_[i], errors_[i], cleared_[i]) = std::tie(other.value[i], other.error[i], other.cleared[i]);
        if (!is_settled[i] && sides_.is_branch(side)) widen(i, exact, other);
      }
      if (!contains(is_settled, false)) status = other.status;
    }
    return {values_, errors_, {}, status, cleared_, exact.reached};
  }

  std::vector<double> weighted_errors(std::string_view output, int64_t first,
                                      std::span<const double> weights) override {
    const Samples sums = cursor(0).weighted_errors(exact_.target_of(output), first, weights);
    return {sums.begin(), sums.end()};
  }

 private:
  static bool fits(const Expected& side, size_t i, double got, const Grid& grid) {
    if (!std::isfinite(side.value[i])) return side.value[i] == got;
    return grid.round(side.value[i] - side.error[i]) <= got && got <= grid.round(side.value[i] + side.error[i]);
  }

  // An element that a branch changes may be on a side that was not recorded.
  void widen(size_t i, const Expected& exact, const Expected& other) {
    const double apart = std::abs(other.value[i] - exact.value[i]);
    if (sides_.others.cover == Sides::Cover::all || errors_[i] == kAnything || other.value[i] == exact.value[i]) return;
    if (sides_.others.cover == Sides::Cover::between && apart < kInfinity && other.error[i] != kAnything) {
      errors_[i] = std::max(errors_[i], apart + other.error[i]);
    } else if (!(apart <= exact.error[i])) {
      errors_[i] = kAnything;
    }
  }

  Cursor& cursor(size_t side) {
    std::optional<Cursor>& found = cursors_[side];
    return found ? *found : found.emplace(sides_[side].executor, inputs_, threads_);
  }

  AllSides& sides_;
  const Side& exact_;
  Inputs& inputs_;
  int threads_;
  std::vector<std::optional<Cursor>> cursors_;
  std::vector<double> values_;
  std::vector<double> errors_;
  std::vector<double> cleared_;
};

class FormulaReference : public Reference, public Tiles {
 public:
  FormulaReference(const Formula& formula, const Setup& setup, std::shared_ptr<const Recording> recording,
                   Inputs& inputs, bool is_exact)
      : sides_(formula, setup, std::move(recording), inputs),
        instance_(sides_[0].instance),
        executor_(sides_[0].executor),
        cursor_(executor_, inputs),
        has_rows_(setup.has_rows),
        is_exact_(is_exact) {}

  void row(int64_t index, const Sink& sink) override { give(true, index, instance_.rows, sink); }
  void finish(const Sink& sink) override { give(false, 0, 1, sink); }
  Tiles* tiles() override { return this; }

  void focus(const Focus& focus) override {
    focus_ = focus;
    const auto [first, end] = focus.rows;
    for (size_t target = 0; target < instance_.outputs.size() && first < end; ++target) {
      const int64_t cols = executor_.targets[target]->size() / instance_.rows;
      if (has_rows_(instance_.outputs[target].name)) cursor_.narrow(target, first * cols, (end - first) * cols);
    }
  }

  int64_t count(std::string_view output) override {
    const size_t target = sides_[0].target_of(output);
    return target == instance_.outputs.size() ? 0 : executor_.plan(Stage::screen).tilings[target].count();
  }

  std::unique_ptr<TileReader> reader(Inputs& inputs, int threads) override {
    return std::make_unique<FormulaReader>(sides_, inputs, threads);
  }

  std::unique_ptr<Tiles> sizes_of_terms(double share, Inputs& inputs) override {
    return std::make_unique<FormulaReference>(sides_.formula_, changed(sides_.setup_, &Setup::cancelling_share, share),
                                              sides_.recording_, inputs, false);
  }

 private:
  void give(bool has_rows, int64_t row, int64_t rows, const Sink& sink) {
    const Stage stage = is_exact_ ? Stage::exact : focus_.needs_bounds ? Stage::simulation : Stage::screen;
    for (size_t target = 0; target < instance_.outputs.size(); ++target) {
      const std::string& name = instance_.outputs[target].name;
      if (has_rows_(name) != has_rows || !(focus_.outputs.empty() || contains(focus_.outputs, name))) continue;
      const int64_t cols = executor_.targets[target]->size() / rows;
      sink(name, cursor_.read(stage, target, row * cols, cols));
    }
  }

  AllSides sides_;
  const Instance& instance_;
  Executor& executor_;
  Cursor cursor_;
  std::function<bool(const std::string&)> has_rows_;
  bool is_exact_;
  Focus focus_;
};

}  // namespace

std::unique_ptr<Reference> make_reference(const Formula& formula, const Setup& setup,
                                          std::shared_ptr<const Recording> recording, Inputs& inputs, bool is_exact) {
  return std::make_unique<FormulaReference>(formula, setup, std::move(recording), inputs, is_exact);
}

}  // namespace normcheck::formula
