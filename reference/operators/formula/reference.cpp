#include "reference/operators/formula/reference.h"

#include "reference/description/tiles.h"
#include "reference/execute/executor.h"

namespace normcheck::formula {
namespace {

using Ports = std::vector<Instance::Port>;

size_t place_among(const Ports& ports, std::string_view name) {
  return std::ranges::find(ports, name, &Instance::Port::name) - ports.begin();
}

class FormulaReader : public TileReader {
 public:
  FormulaReader(const Ports& outputs, Executor& executor, Inputs& inputs, int threads)
      : outputs_(outputs), cursor_(executor, inputs, threads) {}

  void screen(std::string_view output, int64_t tile, const Use& use) override {
    cursor_.screen(place_among(outputs_, output), tile, use);
  }

  Expected simulate(std::string_view output, int64_t first, std::span<const double> got) override {
    return cursor_.read_beside(place_among(outputs_, output), first, got);
  }

 private:
  const Ports& outputs_;
  Cursor cursor_;
};

class FormulaReference : public Reference, public Tiles {
 public:
  FormulaReference(const Formula& formula, const Setup& setup, Inputs& inputs, bool is_exact)
      : instance_(formula, setup),
        executor_(instance_.targets_under(setup.contract), setup.contract),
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
    const size_t target = place_among(instance_.outputs, output);
    return target == instance_.outputs.size() ? 0 : executor_.plan(Stage::screen).tilings[target].count();
  }

  std::unique_ptr<TileReader> reader(Inputs& inputs, int threads) override {
    return std::make_unique<FormulaReader>(instance_.outputs, executor_, inputs, threads);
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

  Instance instance_;
  Executor executor_;
  Cursor cursor_;
  std::function<bool(const std::string&)> has_rows_;
  bool is_exact_;
  Focus focus_;
};

}  // namespace

std::unique_ptr<Reference> make_reference(const Formula& formula, const Setup& setup, Inputs& inputs, bool is_exact) {
  return std::make_unique<FormulaReference>(formula, setup, inputs, is_exact);
}

}  // namespace normcheck::formula
