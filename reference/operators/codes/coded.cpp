#include "reference/operators/codes/coded.h"

#include "reference/operators/codes/quantizer.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// Takes each row of y from a formula, and hands the other outputs on.
class Stage : public Reference {
 public:
  explicit Stage(std::unique_ptr<Reference> formula) : formula_(std::move(formula)) {}

  void row(int64_t index, const Sink& sink) override {
    formula_->row(index, [&](std::string_view output, const Expected& expected) {
      output == "y" ? take(index, expected, sink) : sink(output, expected);
    });
  }

  void finish(const Sink& sink) override { formula_->finish(sink); }

  void focus(const Focus& focus) override {
    Focus wider = focus;
    if (!wider.outputs.empty()) add_once(wider.outputs, "y");
    formula_->focus(wider);
  }

 private:
  virtual void take(int64_t index, const Expected& y, const Sink& sink) = 0;

  std::unique_ptr<Reference> formula_;
};

class Encoder : public Stage {
 public:
  Encoder(std::unique_ptr<Reference> formula, const Problem& problem, const Contract& contract, Inputs& inputs)
      : Stage(std::move(formula)),
        quantizer_(problem, inputs),
        stored_(problem.dtype().bytes == 2 && contract.y_rounded.value_or(false) ? &problem.dtype() : nullptr),
        narrows_(problem.dtype().bytes == 8),
        scale_from_amax_(scaling_of(problem) >= Scaling::current) {}

  void finish(const Sink& sink) override {
    Stage::finish(sink);
    quantizer_.finish(sink);
  }

 private:
  void take(int64_t index, const Expected& expected, const Sink& sink) override {
    Bounded y{view(expected.value), evaluated(view(expected.error).max(0)), {}, expected.status};
    // A number that may be anything leaves the scale open, and so all the codes.
    for (size_t i = 0; i < expected.error.size() && !expected.cleared.empty(); ++i) {
      if (expected.error[i] == kAnything && !std::isnan(expected.value[i])) y.status = BoundStatus::overflows;
    }
    if (stored_ != nullptr) y.must_round(stored_->grid());
    // amax is taken in f32, which an f64 may not fit. Nor do the codes make sense then, if their scale comes from it.
    const bool overflows = narrows_ && (y.value.isFinite() && y.value.abs() >= kNearOverflow).any();
    if (overflows && scale_from_amax_) y.status = BoundStatus::overflows;
    const Bounded of_codes = narrows_ ? y : Bounded();
    if (overflows) y.status = BoundStatus::overflows;
    if (narrows_) y.error = y.value.isFinite().select(u * y.value.abs(), 0);
    sink("y", (narrows_ ? of_codes : y).expected());
    quantizer_.add(std::move(y), index, sink);
  }

  Quantizer quantizer_;
  const Format* stored_;
  bool narrows_;
  bool scale_from_amax_;
};

class Decoder : public Stage {
 public:
  Decoder(std::unique_ptr<Reference> formula, const Problem& problem, Inputs& inputs)
      : Stage(std::move(formula)),
        inputs_(inputs),
        groups_(problem),
        zero_(problem.number("x_zero")),
        is_reciprocal_(problem.flag("reciprocal")) {}

 private:
  void take(int64_t index, const Expected& codes, const Sink& sink) override {
    Bounded y = Bounded::exactly(view(codes.value));
    const std::span<const double> scales = inputs_.read("scale", groups_.rows == 0 ? 0 : index / groups_.rows);
    const double global = groups_.is_nvfp4() ? inputs_.read("global_scale", 0)[0] : 1;
    for (Eigen::Index i = 0; i < y.value.size(); ++i) {
      const double own = scales[groups_.cols == 0 ? 0 : i / groups_.cols];
      const auto [in_f32, code] = groups_.is_nvfp4() ? std::pair(global, own) : std::pair(own, 1.0);
      const double unscaled = (y.value[i] - zero_) * code;  // which is exact
      // A kernel may scale the code and the zero point apart.
      const double apart = zero_ == 0 ? 0 : u * (std::abs(y.value[i]) + std::abs(zero_));
      y.value[i] = is_reciprocal_ ? unscaled / in_f32 : unscaled * in_f32;
      y.error[i] = scaling_error(in_f32) * std::abs(y.value[i]) +
                   (is_power_of_two(in_f32) ? 0 : apart * (is_reciprocal_ ? 1 / in_f32 : in_f32));
    }
    sink("y", y.expected());
  }

  Inputs& inputs_;
  Grouping groups_;
  double zero_;
  bool is_reciprocal_;
};

Tensors with_coded_y(Tensors tensors, const Problem& problem) {
  const Tensor y = *find_named(tensors, "y");
  if (y.extent == Tensor::Extent::shared || y.shape.size() > std::max(y.row_rank + 1, problem.shape().size()))
    reject("codes need y to have a row for each row of the first input");
  std::erase_if(tensors, [](const Tensor& tensor) { return tensor.name == "y"; });
  for (const Tensor& added : scaled_output_tensors(problem, y.cols)) {
    if (find_named(tensors, added.name) != nullptr) reject("codes need the name {} for a tensor", added.name);
    tensors.push_back(added);
  }
  return tensors;
}

}  // namespace

Operator with_codes(Operator op) {
  Option* own = find_named(op.options, "y_type");
  const Option y_type = y_type_option(own != nullptr ? own->choices : std::vector{std::string(kSameType)});
  (own != nullptr ? *own : op.options.emplace_back()) = y_type;
  for (const Option& option : scaling_options()) {
    if (find_named(op.options, option.name) != nullptr) reject("codes need the name {} for an option", option.name);
    op.options.push_back(option);
  }
  op.tensors = [plain = op.tensors](const Problem& problem) {
    return has_scaled_output(problem) ? with_coded_y(plain(problem), problem) : plain(problem);
  };
  op.make_reference = [make = op.make_reference](const Problem& problem, const Contract& contract, Inputs& inputs,
                                                 const Evaluation& how) {
    std::unique_ptr<Reference> values = make(problem, contract, inputs, how);
    return has_scaled_output(problem) ? std::make_unique<Encoder>(std::move(values), problem, contract, inputs)
                                      : std::move(values);
  };
  op.open_roundings = [plain = op.open_roundings](const Problem& problem) {
    OpenRoundings open_roundings = plain(problem);
    if (has_scaled_output(problem) && problem.dtype().bytes == 2) add_once(open_roundings, &Contract::y_rounded);
    return open_roundings;
  };
  op.couples_rows = [plain = op.couples_rows](const Problem& problem) {
    return plain(problem) || scales_by_all_rows(problem);
  };
  return op;
}

Operator with_scales_applied(Operator op) {
  op.make_reference = [make = op.make_reference](const Problem& problem, const Contract& contract, Inputs& inputs,
                                                 const Evaluation& how) {
    return std::make_unique<Decoder>(make(problem, contract, inputs, how), problem, inputs);
  };
  op.couples_rows = [](const Problem& problem) { return scaling_of(problem) == Scaling::per_block; };
  return op;
}

}  // namespace normcheck
