// Which other results the choices of a recording may have.
#include "reference/execute/executor.h"
#include "reference/graph/build.h"
#include "reference/operators/formula/formulas.h"
#include "reference/operators/formula/instance.h"
#include "reference/passes/ties.h"

namespace normcheck {
namespace formula {
namespace {

bool is_order(Term choice) { return before_moves(choice)->primitive == Primitive::order; }

class SideFinder {
 public:
  SideFinder(Instance& instance, const Contract& contract, Inputs& inputs) : contract_(contract), inputs_(inputs) {
    instance.outputs.clear();
    for (const auto& [choice, result] : instance.scope.assumed) {
      for (const Term one : {choice, result})  // in f32, a last rounding counts too
        instance.outputs.push_back({"", is_float(*one->type) ? cast(one, format("f32")) : one});
    }
    targets_ = instance.targets_under(contract);
  }

  OtherSides find() {
    Executor executor(targets_, contract_);
    Cursor cursor(executor, inputs_);
    for (size_t choice = 0; choice < targets_.size() / 2; ++choice) {
      const int64_t size = targets_[2 * choice]->size();
      const std::span<const double> taken = cursor.read(Stage::screen, 2 * choice + 1, 0, size).value;
      const std::vector<double> result(taken.begin(), taken.end());
      const std::span<const double> errors = cursor.read(Stage::simulation, 2 * choice, 0, size).error;
      if (std::ranges::all_of(errors, [](double error) { return error == 0; })) continue;
      is_open_ = is_open_ || contains(errors, kAnything);
      is_order(targets_[2 * choice]) ? add_turns(choice, result, errors) : add_neighbours(choice, result, errors);
    }
    std::erase_if(sides_, std::mem_fn(&OtherSides::Side::empty));
    sides_.erase(std::unique(sides_.begin(), sides_.end()), sides_.end());
    const bool is_some = is_open_ || ties_ > 1 || (ties_ > 0 && has_numbers_);
    return {sides_, is_some ? "some" : has_numbers_ ? "between" : "all"};
  }

 private:
  void add_turns(size_t choice, const std::vector<double>& result, std::span<const double> errors) {
    std::vector<std::vector<double>> seen = {result};
    for (int turn = 0; turn < kTurns; ++turn) {
      Executor executor(turned({targets_[2 * choice]}, turn), contract_);
      Cursor cursor(executor, inputs_);
      const std::span<const double> places = cursor.read(Stage::simulation, 0, 0, std::ssize(result)).value;
      if (!std::ranges::equal(places, result)) add_once(seen, sides_[turn][choice] = {places.begin(), places.end()});
    }
    // Two elements that may change places are one tie.
    const bool is_one = seen.size() == 2 && std::ssize(errors) - std::ranges::count(errors, 0.0) <= 2;
    ties_ += is_one ? 1 : 2;
  }

  // All go up, all go down, or they take turns.
  void move_each_way(size_t choice, size_t i, const Format& type, double error) {
    const double sign = count_++ % 2 == 0 ? 1 : -1;
    const std::array signs = {1.0, -1.0, sign, -sign};
    for (size_t side = 0; side < sides_.size(); ++side) {
      double& other = sides_[side][choice][i];
      if (&type == &boolean()) {
        other = side < 2 || signs[side] > 0 ? 1 - other : other;
      } else {
        other += signs[side] * (is_float(type) ? error : std::floor(error));
      }
    }
  }

  void add_neighbours(size_t choice, const std::vector<double>& result, std::span<const double> errors) {
    const Format& type = *targets_[2 * choice]->type;
    for (OtherSides::Side& side : sides_) side[choice] = result;
    for (size_t i = 0; i < result.size(); ++i) {
      if (!(errors[i] > 0)) continue;
      move_each_way(choice, i, type, errors[i]);
      has_numbers_ = has_numbers_ || is_float(type);
      ties_ += is_float(type) ? 0 : errors[i] < 2 ? 1 : 2;
    }
    for (OtherSides::Side& side : sides_) {
      if (side[choice] == result) side.erase(choice);
    }
  }

  const Contract& contract_;
  Inputs& inputs_;
  Terms targets_;  // each choice, and then the result that was assumed for it
  std::vector<OtherSides::Side> sides_ = std::vector<OtherSides::Side>(kTurns);
  int64_t count_ = 0;  // of the elements in doubt
  int64_t ties_ = 0;
  bool has_numbers_ = false;
  bool is_open_ = false;
};

}  // namespace
}  // namespace formula

OtherSides other_sides(const std::string& text, const Contract& contract, Inputs& inputs) {
  const formula::Formula parsed = formula::Formula::parse(text, "the recorded lines");
  formula::Setup setup{&format(parsed.dtypes.front())};
  for (const Dimension& dimension : parsed.dimensions) setup.sizes.push_back(dimension.least);
  formula::Instance instance(parsed, setup);
  return instance.scope.assumed.empty() ? OtherSides() : formula::SideFinder(instance, contract, inputs).find();
}

}  // namespace normcheck
