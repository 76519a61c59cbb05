#include "specimens/steps.h"

namespace impls::specimens {
namespace {

struct Statistics {
  float mean;
  float rstd;
};

// The mean, and the sum of squared deviations.
std::pair<float, float> moments(const Steps& steps, const Floats& x) {
  const auto n = static_cast<float>(x.size());
  if (steps.centred() && steps.is(Trait::welford)) {
    float mean = 0;
    float squares = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const float step = x[i] - mean;
      mean += step / static_cast<float>(i + 1);
      squares += step * (x[i] - mean);
    }
    return {mean, squares};
  }
  const auto squares_about = [&](float centre) {
    return steps.sum(x.size(), [&](size_t i) { return (x[i] - centre) * (x[i] - centre); });
  };
  if (!steps.centred()) return {0, squares_about(0)};
  const float shift = steps.is(Trait::shifted) ? x[0] : 0;
  const float mean = steps.sum(x.size(), [&](size_t i) { return x[i] - shift; }) / n;
  if (steps.is(Trait::shifted)) return {shift + mean, std::max(squares_about(shift) - n * mean * mean, 0.0F)};
  return {mean, steps.is(Trait::one_pass_variance) ? (squares_about(0) / n - mean * mean) * n : squares_about(mean)};
}

Statistics statistics(const Steps& steps, const Floats& x) {
  const auto [mean, squares] = moments(steps, x);
  const float variance = squares / static_cast<float>(x.size() - (steps.is(Trait::n_minus_1) && x.size() > 1 ? 1 : 0));
  const auto eps = static_cast<float>(steps.number("eps"));
  const float rstd = 1 / (steps.is(Trait::eps_outside_root) ? std::sqrt(variance) + eps : std::sqrt(variance + eps));
  if (steps.is(Trait::narrow_statistics)) return {round_to(Type::bf16, mean), round_to(Type::bf16, rstd)};
  return {mean, rstd};
}

// A norm that takes its rows one by one, forward or backward.
class Norm {
 public:
  explicit Norm(const Steps& steps)
      : steps_(steps), gain_(read("gamma", 0, 1)), beta_(read("beta")), dgamma_(steps.cols), dbeta_(steps.cols) {
    if (!steps.flag("zero_centered") || steps.is(Trait::zero_centered_lost)) return;
    for (float& gain : gain_) gain = steps.pass_on(casts() ? steps.type("cast") : steps["gamma"].type, 1 + gain);
  }

  void load(int64_t row) {
    xhat_ = input(row);
    const bool saved = steps_["dy"] && steps_["rstd"];
    statistics_ =
        saved ? Statistics{steps_.read("mean", row)[0], steps_.read("rstd", row)[0]} : statistics(steps_, xhat_);
    const auto [mean, rstd] = statistics_;
    for (float& x : xhat_) x = steps_.is(Trait::scale_and_shift) ? x * rstd + -mean * rstd : (x - mean) * rstd;
    if (saved) return;
    steps_.write("mean", row, {mean});
    steps_.write("rstd", row, {rstd});
  }

  [[nodiscard]] Floats y() const {
    Floats y = xhat_;
    for (size_t i = 0; i < y.size(); ++i) {
      y[i] = (steps_.centred() ? y[i] : steps_.pass_on(steps_.type("cast"), y[i])) * gain_[i] + beta_[i];
    }
    return y;
  }

  Floats dx(int64_t row, const Floats& dy) {
    const auto n = static_cast<float>(dy.size());
    const bool has_c1 = steps_.centred() != steps_.is(Trait::missing_term);  // RMSNorm's fault is to keep it
    const float c1 = has_c1 ? steps_.sum(dy.size(), [&](size_t i) { return dy[i] * gain_[i]; }) / n : 0;
    const float c2 = steps_.sum(dy.size(), [&](size_t i) { return dy[i] * gain_[i] * xhat_[i]; }) / n;
    Floats dx(dy.size());
    for (size_t i = 0; i < dy.size(); ++i) {
      dx[i] = statistics_.rstd * (dy[i] * gain_[i] - c1 - xhat_[i] * c2);
      steps_.accumulate(dgamma_[i], row, dy[i] * xhat_[i]);
      steps_.accumulate(dbeta_[i], row, dy[i]);
    }
    return dx;
  }

  void write_weight_gradients() const {
    steps_.write("dgamma", 0, dgamma_);
    steps_.write("dbeta", 0, dbeta_);
  }

 private:
  [[nodiscard]] bool casts() const { return steps_.type("cast") != steps_.dtype && !steps_.is(Trait::cast_skipped); }

  [[nodiscard]] Floats read(const std::string& tensor, int64_t row = 0, float absent = 0) const {
    Floats values = steps_.read(tensor, row, absent);
    for (float& value : values) value = casts() ? round_to(steps_.type("cast"), value) : value;
    return values;
  }

  [[nodiscard]] Floats input(int64_t row) const {
    Floats x = read(steps_["x"] ? "x" : "residual_out", row);
    if (const View scale = steps_["x_scale"]) {
      for (float& code : x) code = (code - static_cast<float>(steps_.number("x_zero"))) * scale.get();
    }
    if (!steps_["residual"]) return x;
    const Floats residual = read("residual", row);
    for (size_t i = 0; i < x.size(); ++i) x[i] = steps_.pass_on(steps_.dtype, x[i] + residual[i]);
    steps_.write("residual_out", row, x);
    return x;
  }

  const Steps& steps_;
  Floats gain_;
  Floats beta_;
  Floats dgamma_;
  Floats dbeta_;
  Floats xhat_;
  Statistics statistics_{};
};

// The norm's result as the product of a chain takes it.
Floats operand(const Steps& steps, Floats h) {
  const View scale = steps.is(Trait::cast_skipped) ? View() : steps["scale"];
  for (float& value : h) {
    value = steps.pass_on(steps.dtype, value);
    if (scale) value = round_to(steps.type("via"), value / scale.get()) * scale.get();
  }
  return h;
}

}  // namespace

void norm(const Steps& steps) {
  Norm norm(steps);
  std::vector<Floats> rows;
  for (int64_t row = 0; row < steps.rows; ++row) {
    norm.load(row);
    rows.push_back(norm.y());
  }
  if (bytes_of(steps["y"].type) > 1) {
    for (int64_t row = 0; row < steps.rows; ++row) steps.write("y", row, rows[row]);
    return;
  }
  for (Floats& y : rows) {
    for (float& value : y) value = bytes_of(steps.dtype) == 2 ? steps.pass_on(steps.dtype, value) : value;
  }
  write_codes(steps, rows);
}

void norm_backward(const Steps& steps) {
  Norm norm(steps);
  for (int64_t row = 0; row < steps.rows; ++row) {
    norm.load(row);
    Floats dx = norm.dx(row, steps.read("dy", row));
    const Floats more = steps.read(steps.is(Trait::residual_gradient_lost) ? "" : "dresidual_out", row);
    for (size_t i = 0; i < dx.size(); ++i) dx[i] = steps.pass_on(steps.type("cast"), dx[i]) + more[i];
    steps.write("dx", row, dx);
    steps.write("dresidual", row, dx);
  }
  norm.write_weight_gradients();
}

void norm_linear(const Steps& steps) {
  const int64_t features = steps["weight"].rows;
  std::vector<Floats> weight;
  for (int64_t feature = 0; feature < features; ++feature) weight.push_back(steps.read("weight", feature));
  std::vector<Floats> dweight(features, Floats(steps.cols));
  Floats dbias(features);

  Norm norm(steps);
  for (int64_t row = 0; row < steps.rows; ++row) {
    norm.load(row);
    const Floats h = operand(steps, norm.y());
    if (!steps["dy"]) {
      Floats y = steps["bias"] ? steps.read("bias") : Floats(features);
      for (int64_t j = 0; j < features; ++j) y[j] += steps.sum(h.size(), [&](size_t i) { return h[i] * weight[j][i]; });
      steps.write("y", row, y);
      continue;
    }
    const Floats dy = steps.read("dy", row);
    Floats dh(h.size());
    for (size_t i = 0; i < h.size(); ++i) {
      dh[i] = steps.pass_on(steps.dtype, steps.sum(features, [&](size_t j) { return dy[j] * weight[j][i]; }));
      for (int64_t j = 0; j < features; ++j) steps.accumulate(dweight[j][i], row, dy[j] * h[i]);
    }
    for (int64_t j = 0; j < features; ++j) steps.accumulate(dbias[j], row, dy[j]);
    steps.write("dx", row, norm.dx(row, dh));
  }
  norm.write_weight_gradients();
  for (int64_t j = 0; j < features; ++j) steps.write("dweight", j, dweight[j]);
  steps.write("dbias", 0, dbias);
}

}  // namespace impls::specimens
