#include "specimens/steps.h"

namespace impls::specimens {
namespace {

// A norm that takes its rows one by one, forward or backward.
class Norm {
 public:
  explicit Norm(const Steps& steps)
      : steps_(steps),
        narrow_(steps.type("cast")),
        gain_(read("gamma", 0, 1)),
        beta_(read("beta")),
        dgamma_(steps.cols),
        dbeta_(steps.cols) {
    if (steps.is(Trait::adds_to_dgamma)) dgamma_ = steps.read("dgamma");
    if (steps.flag("zero_centered") && !steps.is(Trait::zero_centered_lost)) {
      const Type type = casts() ? narrow_ : steps["gamma"].type;
      for (float& gain : gain_) gain = steps.pass_on(type, 1 + gain);
    }
    if ((steps.is(Trait::gamma_needs_beta) && !steps["beta"]) || steps.is(Trait::gamma_lost_in_dx))
      gain_.assign(steps.cols, 1);
  }

  void load(int64_t row) {
    const Statistics before = statistics_;
    x_ = xhat_ = input(row);
    const bool saved = steps_["dy"] && steps_["rstd"];
    const size_t width = steps_.is(Trait::last_axis_only) ? steps_.shape.back() : x_.size();
    for (size_t end = x_.size(); end > 0; end -= width) {
      const std::span part = std::span(xhat_).subspan(end - width, width);
      statistics_ =
          saved ? as_saved({steps_.read("mean", row)[0], steps_.read("rstd", row)[0]}) : statistics(steps_, part);
      if (steps_.is(Trait::race) && steps_.is_second_call && row == 1) statistics_ = before;
      // A block of a persistent kernel that takes a second row does not clear its sum.
      if (steps_.is(Trait::stale_sum) && row >= 132)
        statistics_.rstd = 1 / std::hypot(1 / statistics_.rstd, 1 / first_rstd_);
      if (row == 0) first_rstd_ = statistics_.rstd;
      if (steps_.is(Trait::saves_stored_sum) && steps_["residual"]) {
        for (float& sum : part) sum = round_to(steps_["residual"].type, sum);
      }
      normalize(steps_, statistics_, part);
    }
    if (saved) return;
    steps_.write("mean", row, {as_saved(statistics_).mean});
    steps_.write("rstd", row, {as_saved(statistics_).rstd});
  }

  [[nodiscard]] Floats y() const {
    const Trait stores_xhat = steps_.is_centred ? Trait::stores_xhat : Trait::stores_steps;
    Floats y = xhat_;
    for (size_t i = 0; i < y.size(); ++i) {
      const float xhat = steps_.pass_on(narrow_, y[i], stores_xhat);
      y[i] = steps_.multiply_add(xhat, gain_[i], beta_[i]);
      if (steps_.is(Trait::stores_product)) y[i] = round_to(narrow_, xhat * gain_[i]) + beta_[i];
      if (steps_.is(Trait::beta_before_gamma)) y[i] = (xhat + beta_[i]) * gain_[i];
    }
    return y;
  }

  Floats dx(int64_t row, const Floats& dy) {
    const auto stored = [&](float value) { return steps_.pass_on(narrow_, value, Trait::stores_gradient); };
    Floats g(dy.size());
    // Without dx, such a kernel skips the normalization that dgamma needs too.
    const bool takes_x = steps_.is(Trait::x_for_xhat) || (steps_.is(Trait::dgamma_needs_dx) && !steps_["dx"]);
    for (size_t i = 0; i < dy.size(); ++i) {
      if (steps_.is(Trait::xhat_from_y)) xhat_[i] = xhat_[i] * gain_[i] / gain_[i];
      g[i] = stored(dy[i] * gain_[i]);
      steps_.accumulate(dgamma_[i], row, stored(dy[i] * stored(takes_x ? x_[i] : xhat_[i])));
      steps_.accumulate(dbeta_[i], row, dy[i]);
    }
    return norm_gradient(steps_, statistics_, x_, xhat_, std::move(g));
  }

  void write_weight_gradients() const {
    steps_.write("dgamma", 0, dgamma_);
    steps_.write("dbeta", 0, dbeta_);
  }

 private:
  [[nodiscard]] Statistics as_saved(const Statistics& statistics) const {
    const auto saved = [&](float value) { return steps_.pass_on(Type::bf16, value, Trait::narrow_saved_statistics); };
    return {saved(statistics.mean), steps_.is(Trait::variance_saved) ? statistics.variance : saved(statistics.rstd)};
  }

  [[nodiscard]] bool casts() const { return narrow_ != steps_.dtype && !steps_.is(Trait::cast_skipped); }

  [[nodiscard]] Floats read(const std::string& tensor, int64_t row = 0, float absent = 0) const {
    Floats values = steps_.read(tensor, row, absent);
    if (!casts()) return values;
    for (float& value : values) value = round_to(narrow_, value);
    return values;
  }

  [[nodiscard]] Floats input(int64_t row) const {
    Floats x = read(steps_["x"] ? "x" : "residual_out", row);
    if (const View scale = steps_["x_scale"]) {
      const auto zero = static_cast<float>(steps_.number("x_zero"));
      for (float& code : x) code = (code - zero) * scale.get();
    }
    if (!steps_["residual"]) return x;
    Floats sum = read("residual", row);
    for (size_t i = 0; i < x.size(); ++i) {
      sum[i] = steps_.pass_on(steps_.type("residual_type"), x[i] + sum[i]);
      if (steps_["residual"].type != steps_.dtype)
        sum[i] = steps_.pass_on(steps_.dtype, sum[i], Trait::narrow_residual);
    }
    steps_.write("residual_out", row, sum);
    return steps_.is(Trait::residual_lost) ? x : sum;
  }

  const Steps& steps_;
  Type narrow_;  // in which steps are stored
  Floats gain_;
  Floats beta_;
  Floats dgamma_;
  Floats dbeta_;
  Floats x_;
  Floats xhat_;
  Statistics statistics_{};
  float first_rstd_ = 0;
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
  const Type narrow = steps.type(steps["dresidual_out"] ? "residual_type" : "cast");
  for (int64_t turn = 0; turn < steps.rows; ++turn) {
    // Atomic additions come in whatever order the rows finish.
    const int64_t row = steps.is(Trait::atomics) && steps.is_second_call ? steps.rows - 1 - turn : turn;
    norm.load(row);
    Floats dx = norm.dx(row, steps.read("dy", row));
    const Floats more = steps.read(steps.is(Trait::residual_gradient_lost) ? "" : "dresidual_out", row);
    for (size_t i = 0; i < dx.size(); ++i) dx[i] = steps.pass_on(narrow, dx[i]) + more[i];
    steps.write("dx", row, dx);
    for (float& value : dx) value = steps.pass_on(steps.dtype, value, Trait::narrow_residual_gradient);
    steps.write("dresidual", row, dx);
  }
  norm.write_weight_gradients();
}

void norm_linear(const Steps& steps) {
  const int64_t features = steps["weight"].rows;
  std::vector<Floats> weight(features);
  for (int64_t feature = 0; feature < features; ++feature) weight[feature] = steps.read("weight", feature);
  std::vector<Floats> dweight(features, Floats(steps.cols));
  Floats dbias(features);

  Norm norm(steps);
  for (int64_t row = 0; row < steps.rows; ++row) {
    norm.load(row);
    const Floats h = operand(steps, norm.y());
    if (!steps["dy"]) {
      Floats y = steps["bias"] && !steps.is(Trait::bias_lost) ? steps.read("bias") : Floats(features);
      for (int64_t j = 0; j < features; ++j) y[j] += steps.dot(h, weight[j]);
      steps.write("y", row, y);
      continue;
    }
    const Floats dy = steps.read("dy", row);
    Floats dh(h.size());
    Floats column(features);
    for (size_t i = 0; i < h.size(); ++i) {
      for (int64_t j = 0; j < features; ++j) column[j] = weight[j][i];
      dh[i] = steps.pass_on(steps.dtype, steps.dot(dy, column));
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
