// The table of the cpu back end: every kernel on the best target, and on request on each target by its name.
#include "cpu/kernels.h"
#include "cpu/rows/routines.h"

namespace impls::cpu {
namespace {

const std::string kMethod = kTwoPassContract + ",rsqrt_ulps=1,repeatable=true";
// See sum_pair and ColumnTotals::kRowsInFloat. The matrix product promises no order, so the chains have no depth.
const std::string kContract = kMethod + ",batch_invariant=true,y_rounded=false,depth=46,batch_depth=33";
const std::string kIntegerContract = kMethod + ",depth=1";

// The operators that are defined by formulas. Only a variance from one pass needs more depth than its sums have.
std::vector<Entry> layers() {
  const std::string any = kMethod + ",y_rounded=false,batch_depth=33";
  const std::string by_rows = any + ",batch_invariant=true";
  const std::string unrounded = ",steps_rounded=false";
  const std::string plain = by_rows + unrounded + ",depth=28";
  const std::string features = kAnyLayout + "stats,recompute,mixed_types,";
  const std::string channels = features + "channels_last,no_gamma,no_beta,";
  std::vector<Entry> entries;
  for (const std::string pass : {"", "_backward"}) {
    const bool is_forward = pass.empty();
    entries.insert(
        entries.end(),
        {{"softmax" + pass, prepare<softmax>, is_forward ? plain : by_rows + ",depth=28",
          features + "scale,mask,causal"},
         {"group_norm" + pass, prepare<channel_norm>, by_rows + unrounded + ",depth=46", channels + "instance,silu"},
         {"batch_norm" + pass, prepare<channel_norm>, any + unrounded + ",depth=46",
          channels + "inference,biased,no_running"},
         {"l2_norm" + pass, is_forward ? prepare<norm> : prepare<norm_backward>, plain, features + "eps_as"},
         {"gated_rms_norm" + pass, prepare<gated_rms_norm>, plain, features + "gated,activation,groups"},
         {"modulated_norm" + pass, prepare<modulated_norm>, by_rows + unrounded + ",depth=46", features + "rms_norm"},
         {"qk_norm_rope" + pass, prepare<qk_norm_rope>, plain, features + "interleaved"},
         {"glu" + pass, prepare<glu>, plain, kAnyNorm + kAnyCodes + ",activation"}});
  }
  return entries;
}

std::vector<Entry> kernels() {
  std::vector<Entry> entries;
  for (const std::string op : {"layer_norm", "rms_norm"}) {
    entries.push_back({op, prepare<norm>, kContract, kAnyNorm + kAnyCodes + ",in_place"});
    entries.push_back({op + "_backward", prepare<norm_backward>, kContract, kAnyNorm + ",in_place"});
  }
  for (const std::string pass : {"", "_backward"}) {
    entries.push_back({"cross_entropy" + pass, prepare<cross_entropy>, kContract, kAnySoftmax + ",in_place"});
    entries.push_back({"norm_linear" + pass, prepare<fused_norm_linear>, kMethod + ",y_rounded=false", kAnyChain});
    entries.push_back(
        {"norm_linear" + pass, prepare<sequential_norm_linear>, kMethod + ",y_rounded=true", kAnyChain, "sequence"});
  }
  entries.push_back({"log_softmax", prepare<log_softmax>, kContract, kAnySoftmax + ",in_place"});
  entries.push_back({"log_softmax_backward", prepare<log_softmax_backward>, kContract, kAnySoftmax + ",in_place"});
  entries.push_back({"quantize", prepare<quantize>, kContract, kAnyCast + kAnyCodes});
  entries.push_back({"dequantize", prepare<dequantize>, kContract, kAnyCast + kAnyCodes});
  entries.push_back({"quantized_layer_norm", prepare<quantized_layer_norm>, kIntegerContract, kAnyAffine});
  entries.push_back(
      {"quantized_layer_norm", prepare<quantized_layer_norm_with_float_sums>, kContract, kAnyAffine, "float_sums"});
  std::ranges::move(layers(), std::back_inserter(entries));
  return entries;
}

std::vector<Entry> kernels_on_all_targets() {
  std::vector<Target> targets = simd_targets();
  targets.push_back({"scalar", &scalar_routines()});
  targets.insert(targets.begin(), {"", targets.front().routines});

  std::vector<Entry> entries;
  for (const Target& target : targets) {
    for (Entry entry : kernels()) {
      // The scalar quantized kernel always runs: with float_sums it shows what each step of tuning buys.
      const bool is_baseline = target.name == "scalar" && entry.op == "quantized_layer_norm" && entry.name.empty();
      entry.on_request = !target.name.empty() && !is_baseline;
      entry.name = target.name + (target.name.empty() || entry.name.empty() ? "" : "/") + entry.name;
      entry.context = target.routines;
      entries.push_back(entry);
    }
  }
  return entries;
}

}  // namespace
}  // namespace impls::cpu

const nc_library* normcheck_library() {
  static const impls::Library library("cpu", NORMCHECK_VERSION, impls::cpu::kernels_on_all_targets());
  return library.table();
}
