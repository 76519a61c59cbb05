// Kernels against the judge, in this process, so that the sanitizers see both.
#include <gmock/gmock.h>

#include <cstring>
#include <set>

#include "harness/cases/testing.h"
#include "harness/run/call/check_case.h"
#include "harness/run/call/kernel_call.h"
#include "harness/run/call/library.h"
#include "support/files/text_file.h"

namespace normcheck {
namespace {

std::vector<KernelInfo> kernels_for(const Case& test_case, const std::string& prefix) {
  static const std::vector<KernelInfo> all = describe_library(program_folder() / "backends/cpu.so").kernels +
                                             describe_library(program_folder() / "specimens/specimens.so").kernels;
  std::vector<KernelInfo> kernels;
  std::copy_if(all.begin(), all.end(), std::back_inserter(kernels), [&](const KernelInfo& kernel) {
    return kernel.op == test_case.problem().op().name && kernel.name.starts_with(prefix);
  });
  return kernels;
}

std::vector<Result> results_of(const Case& test_case, const std::string& prefix, int threads = 1) {
  return check_case(test_case, kernels_for(test_case, prefix),
                    {threads, [](const Visit&, const std::function<void()>& code) { code(); }});
}

void assert_no_alarm(const Case& test_case, const std::string& prefix) {
  const std::vector<Result> results = results_of(test_case, prefix);
  RC_ASSERT(!results.empty());
  for (const Result& result : results) {
    if (is_failure(result.verdict))
      RC_FAIL(fmt::format("{} {} {}: {}", result.impl, test_case.id(), result.output, result.cause));
  }
}

TEST(SameBits, AreJudgedUnderEachKernelsOwnContract) {
  const Case test_case = Case::parse("layer_norm/bf16/8x256/stats=false");
  const KernelInfo strict = kernels_for(test_case, "specimens/faulty/narrow_xhat").front();
  KernelInfo lenient = strict;
  lenient.declare({.contract = "xhat_rounded=true"});
  const std::vector<Result> results = check_case(test_case, {strict, lenient, strict, lenient},
                                                 {1, [](const Visit&, const std::function<void()>& code) { code(); }});
  ASSERT_EQ(results.size(), 4);
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i].digest, results[0].digest);
    EXPECT_EQ(results[i].verdict, i % 2 == 0 ? Verdict::fail : Verdict::pass);
  }
}

TEST(SoundSpecimens, RaiseNoFalseAlarm) {
  EXPECT_TRUE(holds_for_any_case([](const Case& test_case) { assert_no_alarm(test_case, "specimens/sound/"); }));
}

TEST(SoundSpecimens, MayHandOnANaNOrAnOverflow) {
  for (const char* id :
       {"rms_norm/f16/1x8/masked_start/y_type=e2m1x2", "softmax_backward/bf16/8x1003/masked_start/causal=true",
        "softmax_backward/f32/3x7/masked_start/causal=true/recompute=true",
        "norm_linear_backward/f32/3x100/codes=0/beta=false/dy=inf/eps=0.03/gamma=false/seed=0",
        "layer_norm_backward/f32/1x255/codes=0/cast=f16/dy=huge/seed=823770", "layer_norm/f32/2x1/huge/seed=0",
        "cross_entropy/f32/3x31/large/cast=f16/label_smoothing=1/reduction=none/seed=671225",
        "modulated_norm_backward/f16/2x65x8/masked=5/dy=tiny/norm=rms_norm/on=scale/weight_type=bf16/seed=629490",
        "layer_norm_backward/f16/2x31/huge/dy=huge/weight_type=f32/y_type=bf16/seed=0"}) {
    for (const Result& result : results_of(Case::parse(id), "specimens/sound/"))
      EXPECT_FALSE(is_failure(result.verdict)) << id << " " << result.impl;
  }
}

void expect_sound(const char* id, const std::string& specimen) {
  for (const Result& result : results_of(Case::parse(id), "specimens/sound/" + specimen))
    EXPECT_EQ(result.verdict, Verdict::pass) << id << " " << result.output;
}

TEST(SoundSpecimens, MayTakeTheGradientOfAZLossFromRoundedLogProbabilities) {
  expect_sound("cross_entropy_backward/bf16/1x255/codes=0/cast=f32/z_loss=1/seed=0", "stores_steps");
}

// The cap makes all log-probabilities nearly equal, so that they round the same way and their errors add up.
TEST(SoundSpecimens, MayRoundManyLikeValuesTheSameWay) {
  expect_sound("cross_entropy/f16/2x255/ties/cast=f32/label_smoothing=1/softcap=0.001/seed=0", "stores_steps");
}

TEST(SoundSpecimens, MayTakeTheMeanOfAnotherSumThanTheyStored) {
  const Case test_case = Case::parse("layer_norm_backward/f16/8x1/outliers=1000/recompute=true/residual=true/seed=0");
  for (const Result& result : results_of(test_case, "specimens/sound/saves_stored_sum"))
    EXPECT_FALSE(is_failure(result.verdict)) << result.output;
}

TEST(SoundSpecimens, MayLoseAllOfAVarianceThatTheirMethodLeavesInDoubt) {
  for (const std::string& dtype : kFloatTypes) {
    const Case test_case = Case::parse("layer_norm/" + dtype + "/2x70001/spike_first=1000/seed=1");
    for (const Result& result : results_of(test_case, "specimens/sound/shifted"))
      EXPECT_FALSE(is_failure(result.verdict)) << dtype << " " << result.output;
  }
}

TEST(Kernels, AreDecidedWhereTheErrorOfASumOfExponentialsExceedsIt) {
  const auto results = results_of(Case::parse("log_softmax/f32/5x33/offset=-1e7/seed=1"), "cpu/scalar");
  ASSERT_EQ(results.size(), 1);
  EXPECT_EQ(results[0].verdict, Verdict::pass);
}

TEST(SoundSpecimens, MayTakeOffTheMeanAfterTheSumOfAGradient) {
  const Case test_case = Case::parse("batch_norm_backward/f32/8x8x65/offset=100/dy=constant/seed=1");
  for (const Result& result : results_of(test_case, "specimens/sound/uncentred_gradient"))
    EXPECT_FALSE(is_failure(result.verdict)) << result.output;
}

TEST(SoundSpecimens, MayHaveAnAmaxBelowWhatTheScreenClears) {
  expect_sound("layer_norm/bf16/2x64/outliers=10/gamma_zeros=0.03/y_type=e2m1/seed=421145", "stores_every_step");
}

TEST(SoundSpecimens, MayTakeAnyCodeBetweenTheEndsOfAClamp) {
  const Case test_case =
      Case::parse("norm_linear/f32/8x1003/flat=1.7/bias=false/eps=0.001/gamma_spread=1/scale=1e-6/via=e4m3/seed=0");
  for (const Result& result : results_of(test_case, "specimens/sound/plain"))
    EXPECT_TRUE(result.verdict == Verdict::pass || result.cause == cause::kTooWide) << result.output;
}

TEST(SoundSpecimens, MayLoseASmallLogarithmBesideALargeMaximum) {
  expect_sound("cross_entropy_backward/f16/8x33/large/seed=113285", "online");
}

TEST(SoundSpecimens, MayRoundOppositeValuesOppositeWays) {
  expect_sound("norm_linear_backward/f16/8x33/two_valued=0.17/eps=0.03/gamma_spread=0.03/norm=rms_norm/seed=939288",
               "stores_steps");
}

// A mean of 32768 with a spread of 16384 takes about one dloss in 44 beyond f16.
TEST(SoundSpecimens, AndOurKernelsMayHandOnALossScaleThatOverflowed) {
  for (const std::string more : {"", "/ignored=0.5", "/label_smoothing=0.1/softcap=30/weight=true/z_loss=0.01"}) {
    const Case test_case = Case::parse("cross_entropy_backward/f16/600x5/dloss=32768/reduction=none" + more);
    for (const Result& result : results_of(test_case, "specimens/sound/") + results_of(test_case, "cpu"))
      EXPECT_FALSE(is_failure(result.verdict)) << test_case.id() << " " << result.impl;
  }
}

TEST(SoundSpecimens, GetTheSavedSumAloneWhenAnAddendIsFrozen) {
  for (const char* id : {"rms_norm_backward/bf16/3x64/frozen=main/residual=true",
                         "layer_norm_backward/f32/3x64/frozen=rest/residual=true"}) {
    const Case test_case = Case::parse(id);
    for (const Tensor& tensor : test_case.tensors()) EXPECT_TRUE(tensor.name != "x" && tensor.name != "residual") << id;
    const std::vector<Result> results = results_of(test_case, "specimens/sound/plain");
    ASSERT_FALSE(results.empty());
    for (const Result& result : results) EXPECT_EQ(result.verdict, Verdict::pass) << id << " " << result.output;
  }
}

TEST(CpuKernels, PassOnEveryTarget) {
  // They always give every gradient.
  EXPECT_TRUE(holds_for_any_case([](const Case& test_case) { assert_no_alarm(test_case, "cpu"); }, "frozen"));
}

TEST(CpuKernels, HandOnANaNThatIsMasked) {
  for (const std::string recompute : {"false", "true"}) {
    const Case test_case = Case::parse("softmax_backward/f32/3x255/normal/causal=true/dy=nan/recompute=" + recompute);
    for (const Result& result : results_of(test_case, "cpu")) EXPECT_FALSE(is_failure(result.verdict)) << result.impl;
  }
}

TEST(CpuKernels, DivideByScalesWhoseProductIsSubnormal) {
  for (const char* id :
       {"rms_norm/bf16/3x100/codes=0/misalign=3/scaling=nvfp4/y_type=e5m2fnuz/zero_centered=true/seed=270784",
        "quantize/f32/3x100/spread=1e-35/scaling=nvfp4/y_type=e5m2"}) {
    for (const Result& result : results_of(Case::parse(id), "cpu")) EXPECT_FALSE(is_failure(result.verdict)) << id;
  }
}

TEST(CpuKernels, GiveAZeroTheSameSignInAnyBatch) {
  for (const Result& result : results_of(Case::parse("gated_rms_norm/f32/2x32/zero/gated=before"), "cpu"))
    EXPECT_EQ(result.verdict, Verdict::pass) << result.impl;
}

TEST(CpuKernels, GiveTheSameBitsOnAnyNumberOfThreads) {
  for (const char* id :
       {"layer_norm/f32/700x300", "rms_norm/f16/700x300", "layer_norm/bf16/700x300/residual=true",
        "layer_norm_backward/f32/700x300/dy=correlated", "rms_norm/f32/700x300/scaling=current/y_type=e4m3",
        "cross_entropy/f32/700x300", "rms_norm/f32/700x300/scaling=per_block/y_type=e4m3",
        "quantize/f32/700x301/scaling=nvfp4/y_type=e2m1x2", "norm_linear/f32/1200x20/features=140",
        "norm_linear_backward/f32/1200x20/features=140"}) {
    const Case test_case = Case::parse(id);
    const std::vector<Result> alone = results_of(test_case, "cpu");
    const std::vector<Result> shared = results_of(test_case, "cpu", 3);
    for (size_t i = 0; i < alone.size(); ++i) {
      EXPECT_EQ(shared[i].verdict, Verdict::pass) << id << " " << shared[i].impl;
      EXPECT_EQ(shared[i].digest, alone[i].digest) << id << " " << shared[i].impl;
    }
  }
}

TEST(CpuKernels, AreDecidedAtAMeanWhereTheDefaultContractIsNot) {
  const Case test_case = Case::parse("layer_norm/f32/2x16384/offset=10000");
  for (const Result& result : results_of(test_case, "cpu")) EXPECT_EQ(result.verdict, Verdict::pass) << result.impl;
  const std::vector<Result> plain = results_of(test_case, "specimens/sound/plain");
  const auto y = std::ranges::find(plain, "y", &Result::output);
  ASSERT_NE(y, plain.end());
  EXPECT_EQ(y->verdict, Verdict::undecided);
}

TEST(CpuKernels, NameATargetOutOfRange) {
  const Case test_case = Case::parse("cross_entropy/f32/3x5");
  const Tensors tensors = test_case.tensors();
  const std::vector<Operand> inputs = make_inputs(test_case, tensors);
  const int64_t stray = 5;
  std::memcpy(inputs[1].stored().at(2), &stray, sizeof stray);
  KernelCall call(kernels_for(test_case, "cpu").front(), test_case, inputs, 1);
  ASSERT_EQ(call.prepare(), NC_OK);
  EXPECT_EQ(call.run(), NC_ERROR);
  EXPECT_EQ(call.message(), "target[2] is 5, but the classes are 0 to 4");
}

struct Planted {
  std::string fault;
  std::string id;
  std::vector<std::string> outputs;
};

std::vector<Planted> planted_faults() {
  std::vector<Planted> faults = {
      {"narrow_statistics", "layer_norm/f32/4x64/offset=3", {"mean"}},
      {"one_pass_variance", "layer_norm/f32/4x64/offset=1000", {"y"}},
      {"one_pass_variance", "quantized_layer_norm/u8/2x200/flat=3.8125/x_scale=1/y_scale=0.25/y_zero=100", {"y"}},
      {"truncating_cast", "quantized_layer_norm/i8/4x64", {"y"}},
      {"cast_skipped", "layer_norm/f32/4x64/cast=bf16", {"y"}},
      {"truncating_cast", "quantize/f32/8x256/ties", {"y"}},
      {"clamp_at_448", "quantize/f32/4x64/spread=1000/y_type=e5m2", {"y"}},
      {"narrow_scale", "dequantize/i8/4x64/scale=0.3", {"y"}},
      {"no_max_subtraction", "log_softmax/f32/4x64/offset=100", {"y"}},
      {"coarse_exp", "log_softmax_backward/f32/4x64/dy=constant", {"dx"}},
      {"ignored_rows_counted", "cross_entropy/bf16/16x8/ignored=0.3", {"loss"}},
      {"dloss_ignored", "cross_entropy_backward/bf16/4x64/dloss=1.1", {"dlogits"}},
      {"cast_skipped", "norm_linear/bf16/4x64/via=e4m3", {"y"}},
      {"mean_term", "norm_linear_backward/bf16/4x64/via=e4m3", {"dx"}},
      {"dropped_rows", "norm_linear_backward/bf16/40x64/via=e4m3", {"dgamma", "dbeta", "dweight", "dbias"}},
      {"dropped_tail", "softmax/f32/4x13", {"y"}},
      {"dropped_tail", "softmax_backward/f32/4x13", {"dx"}},
      {"n_minus_1", "group_norm/f32/2x3x5", {"y", "rstd"}},
      {"dropped_tail", "group_norm/f32/2x3x5", {"mean"}},
      {"dropped_tail", "group_norm_backward/f32/2x3x5/recompute=true", {"dx", "dgamma"}},
      {"narrow_column_sums", "group_norm_backward/bf16/64x2x64/dy=constant", {"dbeta"}},
      {"dropped_tail", "batch_norm/f32/3x2x5", {"y", "mean", "rstd", "running_mean_out", "running_var_out"}},
      {"dropped_tail", "batch_norm_backward/f32/3x2x5/recompute=true", {"dx", "dgamma"}},
      {"narrow_column_sums", "batch_norm_backward/bf16/64x2x64/dy=constant", {"dbeta"}},
      {"eps_dropped", "l2_norm/f32/4x8/near_eps", {"y", "rstd"}},
      {"cut_gradient", "l2_norm_backward/f32/4x8", {"dx"}},
      {"dropped_tail", "gated_rms_norm/f32/4x13", {"y", "rstd"}},
      {"dropped_tail", "gated_rms_norm_backward/f32/4x13/recompute=true", {"dx", "dgate", "dgamma"}},
      {"dropped_tail", "modulated_norm/f32/2x2x13", {"y", "mean", "rstd"}},
      {"dropped_tail", "modulated_norm_backward/f32/2x2x13/recompute=true", {"dx", "dscale"}},
      {"narrow_column_sums", "modulated_norm_backward/bf16/1x4096x3/dy=constant", {"dshift"}},
      {"n_minus_1", "qk_norm_rope/f32/2x2x8x1", {"q_out", "k_out"}},
      {"rotation_not_undone", "qk_norm_rope_backward/f32/2x2x8x1", {"dq", "dk", "dq_gamma", "dk_gamma"}},
      {"other_gelu", "glu/f32/4x64/activation=gelu", {"y"}},
      {"other_gelu", "glu_backward/f32/4x64/activation=gelu", {"dgate", "dup"}},
  };
  for (const std::string norm : {"layer_norm", "rms_norm"}) {
    faults =
        faults + std::vector<Planted>{
                     {"n_minus_1", norm + "/f32/4x768", {"y", "rstd"}},
                     {"eps_outside_root", norm + "/bf16/4x768/near_eps", {"y", "rstd"}},
                     {"dropped_tail", norm + "/f16/4x1003/spike_last=30", {"y"}},
                     {"truncating_cast", norm + "/bf16/4x768/residual=true", {"y", "residual_out"}},
                     {"zero_centered_lost", norm + "/f32/4x64/zero_centered=true", {"y"}},
                     {"stride_ignored", norm + "/f32/4x64/pad=16", {"y"}},
                     {"mean_term", norm + "_backward/bf16/4x768", {"dx"}},
                     {"narrow_column_sums", norm + "_backward/bf16/4096x8/beta=true/dy=constant", {"dgamma", "dbeta"}},
                     {"residual_ignored", norm + "_backward/f32/4x64/residual=true", {"dx", "dresidual"}},
                 };
  }
  for (const std::string op : {"layer_norm", "rms_norm", "quantize"}) {
    const std::string stem = op + "/f32/4x64/spike_last=-30/y_type=e4m3/scaling=";
    faults.push_back({"amax_of_positives", stem + "nvfp4", {"scale", "global_scale"}});
    for (const char* scaling : {"current", "per_row", "per_group", "per_block", "mx"})
      faults.push_back({"amax_of_positives", stem + scaling, {"scale"}});
    faults.push_back({"amax_of_positives", stem + "given", {"amax"}});
    faults.push_back({"history_not_rolled", stem + "delayed", {"history_out"}});
    faults.push_back({"margin_ignored", stem + "delayed/margin=1", {"scale_out"}});
  }
  const std::string glu = "glu/f32/4x64/activation=gelu/y_type=e4m3/scaling=";
  faults.push_back({"other_gelu", glu + "current", {"scale", "amax"}});
  faults.push_back({"other_gelu", glu + "nvfp4", {"global_scale"}});
  faults.push_back({"other_gelu", glu + "delayed/step=0", {"history_out", "scale_out"}});
  return faults;
}

TEST(PlantedFaults, FailWhereThePlainKernelPasses) {
  for (const Planted& planted : planted_faults()) {
    const Case test_case = Case::parse(planted.id);
    std::vector<std::string> failed;
    for (const Result& result : results_of(test_case, "specimens/faulty/" + planted.fault)) {
      if (result.verdict == Verdict::fail) failed.push_back(result.output);
    }
    EXPECT_THAT(failed, testing::IsSupersetOf(planted.outputs)) << planted.fault << " on " << planted.id;
    for (const Result& result : results_of(test_case, "specimens/sound/plain")) {
      EXPECT_TRUE(contains(planted.outputs, result.output) ? result.verdict == Verdict::pass
                                                           : !is_failure(result.verdict))
          << planted.id;
    }
  }
}

TEST(PlantedFaults, CoverEveryOutputOfEveryOperator) {
  std::set<std::pair<std::string, std::string>> covered;
  for (const Planted& planted : planted_faults()) {
    for (const std::string& output : planted.outputs)
      covered.emplace(Case::parse(planted.id).problem().op().name, output);
  }
  EXPECT_TRUE(holds_for_any_case([&](const Case& test_case) {
    for (const Tensor& tensor : test_case.tensors())
      RC_ASSERT(!tensor.is_output || covered.contains({test_case.problem().op().name, tensor.name}));
  }));
}

}  // namespace
}  // namespace normcheck
