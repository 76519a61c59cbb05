// What a model has as a few nodes in a row. The CPU provider fuses none of them, so each is a session of its own.
#include <deque>

#include "onnxruntime/kernels.h"

namespace impls::ort {
namespace {

class Chain : public Kernel {
 public:
  void run() override {
    for (BoundSession& session : sessions_) session.run();
  }

 protected:
  explicit Chain(const Call& call) : threads_(call.threads) {}
  void add(const Node& node) { sessions_.emplace_back(node, threads_); }

 private:
  int threads_;
  std::deque<BoundSession> sessions_;
};

class Glu : public Chain {
 public:
  explicit Glu(const Call& call) : Chain(call) {
    const Operand gate = matrix(call["gate"]);
    const Operand y = matrix(call["y"]);
    if (y.type != gate.type) throw Unsupported("its result has the type of its inputs");
    const std::string_view activation = call.text("activation");
    if (activation == "silu") {
      add({"QuickGelu", {gate}, {y}, {{"alpha", 1.0F}}, "com.microsoft"});  // what the optimizer makes of x sigmoid(x)
    } else {
      add({"Gelu", {gate}, {y}, {{"approximate", activation == "gelu" ? "none" : "tanh"}}});
    }
    add({"Mul", {y, matrix(call["up"])}, {y}});
  }
};

class QkNormRope : public Chain {
 public:
  explicit QkNormRope(const Call& call)
      : Chain(call), normalized_(call.rows * std::max(call["q"].cols, call["k"].cols) + 1) {
    const int64_t head_size = call["q_gamma"].cols;
    const auto sequence = [&](const View& view) { return Operand(view, {1, view.rows, view.cols}); };
    for (const std::string name : {"q", "k"}) {
      const View x = call[name];
      const View h{normalized_.data(), x.type, x.rows, x.cols, x.cols};
      const int64_t heads = x.cols / head_size;
      add({.op = "RMSNormalization",
           .inputs = {{x, {x.rows * heads, head_size}}, vector(call[name + "_gamma"])},
           .outputs = {{h, {x.rows * heads, head_size}}},
           .attributes = epsilon(call)});
      add({.op = "RotaryEmbedding",
           .inputs = {sequence(h), sequence(call["cos"]), sequence(call["sin"])},
           .outputs = {sequence(call[name + "_out"])},
           .attributes = {{"num_heads", heads}, {"interleaved", int64_t{call.flag("interleaved")}}}});
    }
  }

 private:
  std::vector<float> normalized_;
};

}  // namespace

std::unique_ptr<Kernel> glu(const Call& call) { return make<Glu>(call); }
std::unique_ptr<Kernel> qk_norm_rope(const Call& call) { return make<QkNormRope>(call); }

}  // namespace impls::ort
