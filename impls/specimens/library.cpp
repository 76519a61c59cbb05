#include "common/library.h"

#include "specimens/steps.h"

namespace impls::specimens {
namespace {

template <void (*kOperator)(const Steps&)>
class Plain : public Kernel {
 public:
  explicit Plain(const Call& call) : steps_(call) {}

  void run() override {
    misbehave_before(steps_);
    if (!steps_.is(Trait::writes_nothing) || !is_unruly(steps_)) kOperator(steps_);
    misbehave_after(steps_);
  }

 private:
  Steps steps_;
};

template <void (*kOperator)(const Steps&)>
Entry entry(std::string op, const std::string& supports) {
  return {std::move(op), prepare<make<Plain<kOperator>>>, "", supports + ",in_place,frozen"};
}

std::vector<Entry> kernels() {
  std::vector<Entry> plain = {
      entry<norm>("layer_norm", kAnyNorm + kAnyCodes),
      entry<norm>("rms_norm", kAnyNorm + kAnyCodes),
      entry<norm_backward>("layer_norm_backward", kAnyNorm),
      entry<norm_backward>("rms_norm_backward", kAnyNorm),
      entry<norm>("quantized_layer_norm", kAnyAffine),
      entry<quantize>("quantize", kAnyCast + kAnyCodes),
      entry<dequantize>("dequantize", kAnyCast + kAnyCodes),
      entry<log_softmax>("log_softmax", kAnySoftmax),
      entry<log_softmax_backward>("log_softmax_backward", kAnySoftmax),
      entry<cross_entropy>("cross_entropy", kAnySoftmax),
      entry<cross_entropy_backward>("cross_entropy_backward", kAnySoftmax),
      entry<norm_linear>("norm_linear", kAnyChain),
      entry<norm_linear>("norm_linear_backward", kAnyChain),
  };
  const std::string channels = kAnyAffine + "channels_last,mixed_types,stats,recompute,";
  const std::string rows = kAnyLayout + "mixed_types,stats,recompute,";
  const std::string coded = rows + "scaling,amax" + kAnyCodes;
  for (const std::string pass : {"", "_backward"}) {
    plain.insert(plain.end(), {entry<softmax>("softmax" + pass, rows + "scale,mask,causal"),
                               entry<group_norm>("group_norm" + pass, channels + "instance,silu"),
                               entry<batch_norm>("batch_norm" + pass, channels + "inference,biased"),
                               entry<l2_norm>("l2_norm" + pass, rows + "eps_as"),
                               entry<gated_rms_norm>("gated_rms_norm" + pass, rows + "gated,activation,groups"),
                               entry<modulated_norm>("modulated_norm" + pass, rows + "rms_norm"),
                               entry<qk_norm_rope>("qk_norm_rope" + pass, rows + "interleaved"),
                               entry<glu>("glu" + pass, coded + ",activation")});
  }
  std::vector<Entry> entries;
  for (const Specimen& specimen : specimens()) {
    for (Entry kernel : plain) {
      if (!specimen.ops.empty() && specimen.ops.find(" " + kernel.op + " ") == std::string::npos) continue;
      kernel.name = specimen.name;
      kernel.contract = specimen.contract;
      kernel.context = &specimen;
      kernel.on_request = specimen.name != "sound/plain";
      entries.push_back(kernel);
    }
  }
  return entries;
}

}  // namespace
}  // namespace impls::specimens

const nc_library* normcheck_library() {
  static const impls::Library library("specimens", NORMCHECK_VERSION, impls::specimens::kernels());
  return library.table();
}
