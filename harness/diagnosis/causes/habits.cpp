#include "harness/diagnosis/causes/habits.h"

#include <fmt/core.h>

#include "support/changed.h"

namespace normcheck {
namespace {

// Sums in 16 bits come to about a tenth of the screen's bound. With terms of one sign, or a large start, it is more.
constexpr double kLeastOfNarrow = 0.025;
constexpr double kMostOfNarrow = 0.1;

// cuBLAS stores the parts, or adds each to the stored total. Triton's atomic additions round both.
Cause split_k() {
  Cause cause = of_kind("split_k",
                        "a product is summed in parts that are stored in 16 bits, as in cuBLAS's split-K; in PyTorch, "
                        "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False turns that off, "
                        "or the same with fp16");
  for (const int64_t step : {1, 32, 64}) {
    for (const int64_t parts : {2, 3, 4, 5, 6, 8, 12, 16, 32, 64}) {
      for (const auto& [rounds_parts, rounds_totals] : {std::pair(true, false), {false, true}, {true, true}}) {
        cause.mutations.push_back(
            imitating({.kind = Change::split, .split = {parts, step, rounds_parts, rounds_totals}},
                      fmt::format("split_k={}", parts)));
      }
    }
  }
  // Parts that are added in f32 lose the same however many they are, so no small number is guessed.
  for (const int parts : {16, 64}) {
    cause.mutations.push_back(
        {.contract = fmt::format("split_k={}", parts),
         .noise = Noise{.least = kLeastOfNarrow, .most = kMostOfNarrow, .has_coarse_zeros = true}});
  }
  return cause;
}

// First with an addition for each term, and then with one for each of some blocks of them.
Cause atomics() {
  Cause cause =
      of_kind("atomics",
              "a sum is added up in 16 bits, as by the atomic additions of index_add and of many backward "
              "passes; to add into a tensor in f32 avoids that, and PyTorch's deterministic mode mostly does not");
  const auto contract = [](int64_t additions) { return fmt::format("atomics={}", additions); };
  const Noise by_blocks{.least = kLeastOfNarrow,
                        .most = kMostOfNarrow,
                        .has_coarse_zeros = true,
                        .widest = contract(Contract::kUnlimited)};
  Noise by_terms = changed(by_blocks, &Noise::is_term_by_term, true);
  std::tie(by_terms.least, by_terms.most) = std::pair(kMostOfNarrow / 2, 3 * kMostOfNarrow);
  for (const Noise& noise : {by_terms, by_blocks}) {
    for (int64_t additions = 4; additions <= 1 << 16; additions *= 4)
      cause.mutations.push_back({.contract = contract(additions), .noise = noise});
  }
  return cause;
}

// PTX promises 2^-11 of the result, and chips have been measured at 1/44 of that.
Cause coarse_tanh() {
  Cause cause = of_kind("coarse_tanh",
                        "tanh is coarse, as the instruction tanh.approx is, which is good to 11 bits or more; tanhf "
                        "without --use_fast_math, or libdevice.tanh in Triton, avoids that");
  const Noise noise{.least = 0.003,
                    .most = 0.8,
                    .foils = {{.kind = Change::tanh, .number = 1 + 0x1p-12},
                              {.kind = Change::tanh_of, .number = 0x1p-12},
                              {.kind = Change::tanh_of, .column = 3, .number = 0x1p-12}}};
  cause.mutations = {imitating({.kind = Change::tanh, .rounding = "as_tf32"}, "tanh_ulps=4096"),
                     imitating({.kind = Change::tanh, .rounding = "cut_to_tf32"}, "tanh_ulps=8192"),
                     {.contract = "tanh_ulps=4096", .noise = noise}};
  return cause;
}

// With 2 results a tile, all places lose alike, and little: such a kernel fails only beside much larger pixels.
Cause winograd() {
  Cause cause = of_kind("winograd",
                        "the convolution is Winograd's, which mixes the pixels of a tile and so loses a few bits; in "
                        "PyTorch, only torch.backends.cudnn.enabled = False rules that out");
  for (const int64_t tile : {4, 6, 2}) {
    cause.mutations.push_back(
        {.contract = fmt::format("winograd={}", tile),
         .noise = Noise{.least = 0.0005, .most = 0.15, .is_even = false, .period = tile > 2 ? tile : 0}});
  }
  return cause;
}

}  // namespace

Causes habits_before_roundings(const formula::Formula& formula) {
  return formula.mentions("tanh gelu_tanh") ? std::vector{coarse_tanh()} : Causes();
}

Causes habits_after_roundings(const formula::Formula& formula, bool is_backward) {
  Causes causes;
  if (formula.mentions(kProducts)) causes.push_back(split_k());
  if (is_backward || formula.mentions("sum mean scatter_add index_add")) causes.push_back(atomics());
  if (formula.mentions("conv conv_transpose")) causes.push_back(winograd());
  return causes;
}

std::string where_tf32_comes_from(const formula::Formula& formula) {
  if (formula.mentions("conv conv_transpose"))
    return ", as cuDNN's convolutions are by default; torch.backends.cudnn.allow_tf32 = False turns that off";
  return "; torch.backends.cuda.matmul.allow_tf32 = False turns that off, or input_precision=\"ieee\" in Triton";
}

}  // namespace normcheck
