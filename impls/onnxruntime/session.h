#pragma once

#include "common/library.h"
#include "onnxruntime/model.h"

namespace impls::ort {

// One node on ONNX Runtime's CPU provider, with its inputs and outputs bound in place.
class BoundSession : public Kernel {
 public:
  // Throws Unsupported if there is no kernel for the node's types.
  BoundSession(const Node& node, int threads);
  void run() override { session_.Run(options_, binding_); }

 private:
  Ort::Session& session_;
  Ort::IoBinding binding_{session_};
  Ort::RunOptions options_;
};

}  // namespace impls::ort
