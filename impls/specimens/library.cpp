// The table of specimens: sound/NAME must pass everywhere, faulty/NAME must fail, and unruly/NAME tries the harness.
#include "common/library.h"

#include <unistd.h>

#include <csignal>

#include "specimens/steps.h"

namespace impls::specimens {
namespace {

struct Specimen {
  Trait trait;
  const char* name;
};

constexpr std::array kSpecimens = std::to_array<Specimen>({
    {Trait::plain, "sound/plain"},
    {Trait::welford, "sound/welford"},
    {Trait::shifted, "sound/shifted"},
    {Trait::scale_and_shift, "sound/scale_and_shift"},
    {Trait::stores_steps, "sound/stores_steps"},
    {Trait::online, "sound/online"},
    {Trait::n_minus_1, "faulty/n_minus_1"},
    {Trait::eps_outside_root, "faulty/eps_outside_root"},
    {Trait::one_pass_variance, "faulty/one_pass_variance"},
    {Trait::dropped_tail, "faulty/dropped_tail"},
    {Trait::truncating_cast, "faulty/truncating_cast"},
    {Trait::narrow_statistics, "faulty/narrow_statistics"},
    {Trait::zero_centered_lost, "faulty/zero_centered_lost"},
    {Trait::stride_ignored, "faulty/stride_ignored"},
    {Trait::missing_term, "faulty/missing_term"},
    {Trait::narrow_column_sums, "faulty/narrow_column_sums"},
    {Trait::last_row_dropped, "faulty/last_row_dropped"},
    {Trait::residual_gradient_lost, "faulty/residual_gradient_lost"},
    {Trait::clamp_at_448, "faulty/clamp_at_448"},
    {Trait::narrow_scale, "faulty/narrow_scale"},
    {Trait::amax_of_positives, "faulty/amax_of_positives"},
    {Trait::history_not_rolled, "faulty/history_not_rolled"},
    {Trait::margin_ignored, "faulty/margin_ignored"},
    {Trait::cast_skipped, "faulty/cast_skipped"},
    {Trait::no_max_subtraction, "faulty/no_max_subtraction"},
    {Trait::coarse_exp, "faulty/coarse_exp"},
    {Trait::ignored_rows_counted, "faulty/ignored_rows_counted"},
    {Trait::dloss_ignored, "faulty/dloss_ignored"},
    {Trait::crashes, "unruly/crashes"},
    {Trait::hangs, "unruly/hangs"},
    {Trait::exits, "unruly/exits"},
    {Trait::returns_error, "unruly/returns_error"},
    {Trait::writes_outside, "unruly/writes_outside"},
    {Trait::modifies_input, "unruly/modifies_input"},
    {Trait::writes_nothing, "unruly/writes_nothing"},
});

void misbehave(const Steps& steps) {
  if (steps.is(Trait::crashes)) std::raise(SIGSEGV);
  if (steps.is(Trait::exits)) _exit(0);
  if (steps.is(Trait::returns_error)) throw std::runtime_error("out of luck");
  while (steps.is(Trait::hangs)) pause();
  if (steps.is(Trait::writes_outside)) steps["y"].set(steps.rows - 1, steps.cols, 0);
  if (steps.is(Trait::modifies_input)) steps["x"].set(0, 0, 42);
}

template <void (*kOperator)(const Steps&)>
class Plain : public Kernel {
 public:
  explicit Plain(const Call& call) : steps_(call) {}

  void run() override {
    const bool unruly = steps_.cols == 3 && steps_.rows > 0 && steps_["x"] && steps_["y"];
    if (!unruly || !steps_.is(Trait::writes_nothing)) kOperator(steps_);
    if (unruly) misbehave(steps_);
  }

 private:
  Steps steps_;
};

template <void (*kOperator)(const Steps&)>
Entry entry(std::string op, std::string supports) {
  return {std::move(op), prepare<make<Plain<kOperator>>>, "", std::move(supports)};
}

std::vector<Entry> kernels() {
  const std::vector<Entry> plain = {
      entry<norm>("layer_norm", kAnyNorm),
      entry<norm>("rms_norm", kAnyNorm),
      entry<norm_backward>("layer_norm_backward", kAnyNorm),
      entry<norm_backward>("rms_norm_backward", kAnyNorm),
      entry<norm>("quantized_layer_norm", kAnyAffine),
      entry<quantize>("quantize", kAnyCast),
      entry<dequantize>("dequantize", kAnyCast),
      entry<log_softmax>("log_softmax", kAnySoftmax),
      entry<log_softmax_backward>("log_softmax_backward", kAnySoftmax),
      entry<cross_entropy>("cross_entropy", kAnySoftmax),
      entry<cross_entropy_backward>("cross_entropy_backward", kAnySoftmax),
      entry<norm_linear>("norm_linear", kAnyChain),
      entry<norm_linear>("norm_linear_backward", kAnyChain),
  };
  std::vector<Entry> entries;
  for (const Specimen& specimen : kSpecimens) {
    for (Entry kernel : plain) {
      kernel.name = specimen.name;
      kernel.context = &specimen.trait;
      kernel.on_request = specimen.trait != Trait::plain;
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
