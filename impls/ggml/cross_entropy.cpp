// ggml's loss is always the mean over rows, and takes a probability for each class in the place of a target.
#include "ggml/graph.h"

namespace impls::ggml {
namespace {

class CrossEntropy : public Graph {
 public:
  explicit CrossEntropy(const Call& call) : Graph(call), target_(call["target"]) {
    ggml_tensor* logits = input(call["logits"]);
    one_hot_ = scratch(call.rows, call.cols);
    if (const View dloss = call["dloss"]) {
      // The gradient comes first, whatever ggml.h says.
      into(call["dlogits"], ggml_cross_entropy_loss_back(context(), input(dloss), logits, input(one_hot_)));
    } else {
      into(call["loss"], ggml_cross_entropy_loss(context(), logits, input(one_hot_)));
    }
  }

  void run() override {
    mark_targets(1);
    Graph::run();
    mark_targets(0);
  }

 private:
  void mark_targets(float value) const {
    constexpr int64_t kNoIgnoredClass = INT64_MIN;
    for (int64_t row = 0; row < one_hot_.rows; ++row) {
      one_hot_.row<float>(row)[target_class(target_, row, one_hot_.cols, kNoIgnoredClass)] = value;
    }
  }

  View target_;
  View one_hot_;
};

}  // namespace

std::unique_ptr<Kernel> cross_entropy(const Call& call) { return make<CrossEntropy>(call); }

}  // namespace impls::ggml
