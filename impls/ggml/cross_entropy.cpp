// ggml's loss is always the mean over rows, and takes a probability for each class in the place of a target.
#include "ggml/graph.h"

namespace impls::ggml {
namespace {

class CrossEntropy : public Graph {
 public:
  explicit CrossEntropy(const Call& call)
      : Graph(call),
        target_(call["target"]),
        smoothing_(static_cast<float>(call.number("label_smoothing"))),
        share_(smoothing_ / static_cast<float>(call.cols)) {
    ggml_tensor* logits = input(call["logits"]);
    labels_ = scratch(call.rows, call.cols);
    std::fill_n(labels_.row<float>(0), call.rows * labels_.stride, share_);
    if (const View dloss = call["dloss"]) {
      // The gradient comes first, whatever ggml.h says.
      into(call["dlogits"], ggml_cross_entropy_loss_back(context(), input(dloss), logits, input(labels_)));
    } else {
      into(call["loss"], ggml_cross_entropy_loss(context(), logits, input(labels_)));
    }
  }

  void run() override {
    mark_targets(1 - smoothing_ + share_);
    Graph::run();
    mark_targets(share_);
  }

 private:
  void mark_targets(float value) const {
    constexpr int64_t kNoIgnoredClass = INT64_MIN;
    for (int64_t row = 0; row < labels_.rows; ++row) {
      labels_.row<float>(row)[target_class(target_, row, labels_.cols, kNoIgnoredClass)] = value;
    }
  }

  View target_;
  float smoothing_;
  float share_;  // of each class
  View labels_;
};

}  // namespace

std::unique_ptr<Kernel> cross_entropy(const Call& call) { return make<CrossEntropy>(call); }

}  // namespace impls::ggml
