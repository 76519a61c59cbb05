#include "reference/operators/quantize/coded.h"

#include "reference/operators/quantize/quantizer.h"

namespace normcheck {
namespace {

class Coded : public Reference {
 public:
  Coded(std::unique_ptr<Reference> values, const Problem& problem, const Contract& contract, Inputs& inputs)
      : values_(std::move(values)),
        quantizer_(problem, inputs),
        stored_(problem.dtype().bytes == 2 && contract.y_rounded.value_or(false) ? &problem.dtype() : nullptr) {}

  void row(int64_t index, const Sink& sink) override {
    values_->row(index, [&](std::string_view output, const Expected& expected) {
      if (output != "y") return sink(output, expected);
      Bounded y{view(expected.value), view(expected.error).max(0), {}, expected.status};
      // What may be anything leaves the scale open, and so all the codes.
      if (contains(expected.error, kAnything)) y.status = BoundStatus::overflows;
      if (stored_ != nullptr) y.must_round(stored_->grid());
      quantizer_.add(y, index, sink);
      sink("y", y.expected());
    });
  }

  void finish(const Sink& sink) override {
    values_->finish(sink);
    quantizer_.finish(sink);
  }

 private:
  std::unique_ptr<Reference> values_;
  Quantizer quantizer_;
  const Format* stored_;
};

References::Make coding(const References::Make& values) {
  return [=](const Problem& problem, const Contract& contract, Inputs& inputs) -> std::unique_ptr<Reference> {
    if (!has_scaled_output(problem)) return values(problem, contract, inputs);
    return std::make_unique<Coded>(values(problem, contract, inputs), problem, contract, inputs);
  };
}

}  // namespace

Operator with_codes(Operator op) {
  op.options = op.options + Options{y_type_option({std::string(kSameType)})} + scaling_options();
  op.tensors = [plain = op.tensors](const Problem& problem) {
    Tensors tensors = plain(problem);
    if (!has_scaled_output(problem)) return tensors;
    std::erase_if(tensors, [](const Tensor& tensor) { return tensor.name == "y"; });
    return tensors + scaled_output_tensors(problem);
  };
  op.reference = {coding(op.reference.fast), coding(op.reference.exact)};
  op.forks = [](const Problem& problem) {
    return has_scaled_output(problem) && problem.dtype().bytes == 2 ? Forks{&Contract::y_rounded} : Forks();
  };
  op.couples_rows = [plain = op.couples_rows](const Problem& problem) {
    return plain(problem) || scales_by_all_rows(problem);
  };
  return op;
}

}  // namespace normcheck
