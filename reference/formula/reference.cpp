#include "reference/formula/reference.h"

#include <set>

#include "reference/formula/evaluator.h"

namespace normcheck::formula {
namespace {

// Notes where a NaN or a positive infinity goes in. Minus infinity is a mask, and excuses nothing.
class WatchedInputs : public Inputs {
 public:
  WatchedInputs(Inputs& inputs, const Setup& setup) : inputs_(inputs), has_rows_(setup.has_rows) {}

  [[nodiscard]] bool has(std::string_view tensor) const override { return inputs_.has(tensor); }

  std::span<const double> read(std::string_view tensor, int64_t row) override {
    const std::span<const double> values = inputs_.read(tensor, row);
    if (sum_of(normcheck::view(values).max(0)) < kInfinity && !std::isnan(sum_of(normcheck::view(values).abs())))
      return values;
    const int64_t place = has_rows_(std::string(tensor)) ? row : kAllRows;
    tainted_rows.insert(place);
    if (contains(handing_on, tensor) && normcheck::view(values).hasNaN()) rows_with_nan.insert(place);
    return values;
  }

  static constexpr int64_t kAllRows = -1;
  std::set<int64_t> tainted_rows;
  std::vector<std::string> handing_on;  // the tensors whose NaN must come out
  std::set<int64_t> rows_with_nan;      // in those

 private:
  Inputs& inputs_;
  std::function<bool(const std::string&)> has_rows_;
};

// The products of the first few of the sizes that count the rows.
Shape block_counts(const Formula& formula, const Setup& setup) {
  Shape counts;
  for (size_t i = 1; i <= formula.row_dimensions; ++i) counts.push_back(elements_of(std::span(setup.sizes).first(i)));
  return counts;
}

class FormulaReference : public Reference {
 public:
  FormulaReference(const Formula& formula, const Setup& setup, Inputs& inputs, bool is_exact)
      : instance_(formula, setup),
        contract_(setup.contract),
        inputs_(inputs, setup),
        evaluator_(instance_.targets(), block_counts(formula, setup), contract_, inputs_, is_exact),
        is_backward_(setup.goal == Goal::backward) {
    for (const Instance::Port& output : instance_.outputs) {
      (setup.has_rows(output.name) ? with_rows_ : shared_).push_back(&output);
      if (setup.has_rows(output.name)) row_targets_.push_back(output.term);
    }
    for (const Instance::Port& saved : instance_.saved) {
      if (is_backward_ && inputs.has(saved.name) && setup.has_rows(saved.name)) given_.push_back(saved.name);
    }
    for (const Instance::Port& input : instance_.inputs) {
      if (!is_backward_ || input.input == nullptr) inputs_.handing_on.push_back(input.name);
    }
    couples_rows_ = !row_targets_.empty() && !is_blockwise(row_targets_, instance_.rows);
  }

  void row(int64_t index, const Sink& sink) override {
    if (row_targets_.empty()) return;
    const std::vector<SharedValue> values = evaluator_.around_row(row_targets_, index, instance_.rows);
    // The formula computes these anew, but the kernel takes them in, with any NaN that the forward pass made.
    for (const std::string& name : given_) inputs_.read(name, index);
    const bool is_tainted =
        couples_rows_ ? !inputs_.tainted_rows.empty()
                      : inputs_.tainted_rows.contains(index) || inputs_.tainted_rows.contains(WatchedInputs::kAllRows);
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t cols = row_targets_[i]->size() / instance_.rows;
      give(sink, *with_rows_[i], *values[i], index * cols - values[i]->start, cols, is_tainted,
           inputs_.rows_with_nan.contains(index));
    }
  }

  void finish(const Sink& sink) override {
    for (const Instance::Port* output : shared_) {
      const SharedValue value = evaluator_.whole(output->term);
      give(sink, *output, *value, 0, value->size(), !inputs_.tainted_rows.empty(), !inputs_.rows_with_nan.empty());
    }
  }

 private:
  // A NaN that goes into a forward pass, or comes with an incoming gradient, must come out. Another sound way to
  // compute the formula may avoid any other, as of 0 / 0. Where a row of a gradient has NaN, the zeros that a mask
  // selects in it may be products with NaN.
  void give(const Sink& sink, const Instance::Port& output, const Value& all, Index start, Index size, bool is_tainted,
            bool has_nan) const {
    const Array value = all.exact.size() == 0 ? Array(all.value.segment(start, size))
                                              : as<double>(Row<Exact>(all.exact.segment(start, size)));
    const Array error =
        tabulated(size, [v = all.value.data() + start, e = all.has_error() ? all.error.data() + start : nullptr,
                         demands_nan = has_nan, spoils_zeros = is_backward_ && value.hasNaN()](Index i) {
          const double bound = e == nullptr ? 0 : e[i];
          // NOLINTNEXTLINE(misc-redundant-expression): it is false for a NaN
          return (bound < kInfinity) & ((v[i] == v[i]) | demands_nan) & !(spoils_zeros & (v[i] == 0)) ? bound
                                                                                                      : kAnything;
        });
    is_tainted = is_tainted || (is_backward_ && value.isInf().any());  // as from a factor of minus infinity
    is_tainted = is_tainted && output.type->name != "bool";            // which is true or false of NaN too
    sink(output.name, {span_of(value), span_of(error), {}, is_tainted ? BoundStatus::tainted : BoundStatus::decided});
  }

  Instance instance_;
  Contract contract_;
  WatchedInputs inputs_;
  Evaluator evaluator_;
  bool is_backward_;
  bool couples_rows_ = false;
  std::vector<const Instance::Port*> with_rows_;
  std::vector<const Instance::Port*> shared_;
  Terms row_targets_;
  std::vector<std::string> given_;  // what the forward pass saved for each row
};

}  // namespace

std::unique_ptr<Reference> make_reference(const Formula& formula, const Setup& setup, Inputs& inputs, bool is_exact) {
  return std::make_unique<FormulaReference>(formula, setup, inputs, is_exact);
}

}  // namespace normcheck::formula
