// The norms that gather their groups from rows, channels or heads.
#include "specimens/steps.h"

namespace impls::specimens {
namespace {

// The elements that share their statistics.
class Group {
 public:
  // A backward pass takes the statistics that were saved at this place, if it is given any.
  Group(const Steps& steps, Floats x, int64_t row, int64_t col) : xhat(x), steps_(steps), x_(std::move(x)) {
    const View mean = steps["mean"];
    const View rstd = steps["rstd"];
    if (rstd && steps["dy"]) {
      statistics = {mean ? mean.get(row, col) : 0, rstd.get(row, col)};
    } else {
      statistics = specimens::statistics(steps, x_);
      if (mean) mean.set(row, col, statistics.mean);
      if (rstd) rstd.set(row, col, statistics.rstd);
    }
    normalize(steps, statistics, xhat);
  }

  [[nodiscard]] Floats dx(Floats g) const { return norm_gradient(steps_, statistics, x_, xhat, std::move(g)); }

  Floats xhat;
  Statistics statistics{};

 private:
  const Steps& steps_;
  Floats x_;
};

Floats part_of(const Floats& values, int64_t index, int64_t size) {
  return {values.begin() + index * size, values.begin() + (index + 1) * size};
}

// A tensor of batch x channels x positions in either layout, held by sample and then by channel.
class Channels {
 public:
  Channels(const Steps& steps, const std::string& tensor)
      : steps_(steps),
        count_(steps.shape[1]),
        positions_(steps.shape[2]),
        lines_(steps.rows * count_, Floats(positions_)) {
    for (int64_t sample = 0; sample < steps.rows && steps[tensor]; ++sample) {
      const Floats row = steps.read(tensor, sample);
      for (int64_t i = 0; i < steps.cols; ++i) element(sample, i) = row[i];
    }
  }

  // The lines that are normalized together, one after the other.
  [[nodiscard]] Floats gather(const std::vector<int64_t>& lines) const {
    Floats all;
    for (const int64_t line : lines) all.insert(all.end(), lines_[line].begin(), lines_[line].end());
    return all;
  }

  void scatter(const std::vector<int64_t>& lines, const Floats& all) {
    for (int64_t i = 0; i < std::ssize(lines); ++i) lines_[lines[i]] = part_of(all, i, positions_);
  }

  void write(const std::string& tensor) {
    Floats row(steps_.cols);
    for (int64_t sample = 0; sample < steps_.rows; ++sample) {
      for (int64_t i = 0; i < steps_.cols; ++i) row[i] = element(sample, i);
      steps_.write(tensor, sample, row);
    }
  }

 private:
  float& element(int64_t sample, int64_t i) {
    return is_last_ ? lines_[sample * count_ + i % count_][i / count_]
                    : lines_[sample * count_ + i / positions_][i % positions_];
  }

  const Steps& steps_;
  int64_t count_;
  int64_t positions_;
  std::vector<Floats> lines_;
  bool is_last_ = steps_.flag("channels_last");
};

// What GroupNorm and BatchNorm do alike with each channel.
class ChannelNorm {
 public:
  explicit ChannelNorm(const Steps& steps)
      : x(steps, "x"),
        steps_(steps),
        dy_(steps, "dy"),
        result_(steps, ""),
        gamma_(steps.read("gamma", 0, 1)),
        beta_(steps.read("beta")),
        dgamma_(steps.shape[1]),
        dbeta_(steps.shape[1]) {}

  // Gives y, or in a backward pass the gradient of xhat.
  Floats affine(const std::vector<int64_t>& lines, Floats xhat) {
    const Floats dy = dy_.gather(lines);
    const bool has_silu = steps_.flag("silu");
    for (size_t i = 0; i < xhat.size(); ++i) {
      const int64_t channel = lines[i / steps_.shape[2]] % steps_.shape[1];
      const float h = steps_.multiply_add(xhat[i], gamma_[channel], beta_[channel]);
      const Activated y = has_silu ? activate(steps_, "silu", steps_.pass_on(steps_.dtype, h)) : Activated{h, 1};
      const float dh = dy[i] * y.slope;
      steps_.accumulate(dgamma_[channel], 0, dh * xhat[i]);
      steps_.accumulate(dbeta_[channel], 0, dh);
      xhat[i] = is_backward_ ? dh * gamma_[channel] : y.value;
    }
    return xhat;
  }

  void normalize(const std::vector<int64_t>& lines, const Group& group) {
    const Floats h = affine(lines, group.xhat);
    set(lines, is_backward_ ? group.dx(h) : h);
  }

  void set(const std::vector<int64_t>& lines, const Floats& values) { result_.scatter(lines, values); }

  void finish() {
    result_.write(is_backward_ ? "dx" : "y");
    steps_.write("dgamma", 0, dgamma_);
    steps_.write("dbeta", 0, dbeta_);
  }

  Channels x;

 private:
  const Steps& steps_;
  Channels dy_;
  Channels result_;
  Floats gamma_;
  Floats beta_;
  Floats dgamma_;
  Floats dbeta_;
  bool is_backward_ = static_cast<bool>(steps_["dy"]);
};

std::vector<int64_t> lines_from(int64_t first, int64_t count, int64_t step) {
  std::vector<int64_t> lines(count);
  for (int64_t i = 0; i < count; ++i) lines[i] = first + i * step;
  return lines;
}

// Turns each pair of a head by its angle, or with the sign -1 back.
Floats turned(const Steps& steps, int64_t token, Floats head, float sign) {
  const Floats cos = steps.read("cos", token);
  const Floats sin = steps.read("sin", token);
  const bool is_interleaved = steps.flag("interleaved");
  for (size_t i = 0; i < cos.size(); ++i) {
    float& a = head[is_interleaved ? 2 * i : i];
    float& b = head[is_interleaved ? 2 * i + 1 : i + cos.size()];
    const auto stored = [&](float value) {
      return steps["cos"].type == steps.dtype ? steps.pass_on(steps.dtype, value) : value;
    };
    std::tie(a, b) =
        std::pair(stored(a * cos[i]) - stored(sign * b * sin[i]), stored(b * cos[i]) + stored(sign * a * sin[i]));
  }
  return head;
}

void norm_and_turn(const Steps& steps, const std::string& name) {
  const Floats gamma = steps.read(name + "_gamma");
  const auto size = std::ssize(gamma);
  const bool is_backward = static_cast<bool>(steps["d" + name + "_out"]);
  Floats dgamma(size);
  for (int64_t token = 0; token < steps.rows; ++token) {
    const Floats x = steps.read(name, token);
    const Floats dy = steps.read("d" + name + "_out", token);
    Floats result;
    for (int64_t head = 0; head < std::ssize(x) / size; ++head) {
      const Group group(steps, part_of(x, head, size), 0, 0);
      Floats h = is_backward ? turned(steps, token, part_of(dy, head, size), steps.is(Trait::turned_onwards) ? 1 : -1)
                             : group.xhat;
      for (int64_t i = 0; i < size; ++i) {
        steps.accumulate(dgamma[i], token, h[i] * group.xhat[i]);
        h[i] = steps.pass_on(steps.dtype, steps.pass_on(steps.dtype, h[i]) * gamma[i]);
      }
      std::ranges::copy(is_backward ? group.dx(h) : turned(steps, token, h, 1), std::back_inserter(result));
    }
    steps.write(is_backward ? "d" + name : name + "_out", token, result);
  }
  steps.write("d" + name + "_gamma", 0, dgamma);
}

}  // namespace

void group_norm(const Steps& steps) {
  ChannelNorm norm(steps);
  const int64_t channels = steps.shape[1];
  const int64_t groups = steps.flag("instance") ? channels : static_cast<int64_t>(steps.number("groups"));
  for (int64_t i = 0; i < steps.rows * groups; ++i) {
    const std::vector<int64_t> lines = lines_from(i * (channels / groups), channels / groups, 1);
    norm.normalize(lines, Group(steps, norm.x.gather(lines), i / groups, i % groups));
  }
  norm.finish();
}

void batch_norm(const Steps& steps) {
  ChannelNorm norm(steps);
  Floats means = steps.read("running_mean");
  Floats variances = steps.read("running_var");
  const auto given = static_cast<float>(steps.number("momentum"));
  const float momentum = steps.is(Trait::momentum_flipped) ? 1 - given : given;
  for (int64_t channel = 0; channel < steps.shape[1]; ++channel) {
    const std::vector<int64_t> lines = lines_from(channel, steps.rows, steps.shape[1]);
    Floats x = norm.x.gather(lines);
    if (!steps.flag("training")) {
      const Statistics running{means[channel], 1 / std::sqrt(variances[channel] + steps.eps)};
      normalize(steps, running, x);
      x = norm.affine(lines, x);
      for (float& value : x) value *= steps["dy"] ? running.rstd : 1;
      norm.set(lines, x);
      continue;
    }
    const Group group(steps, x, 0, channel);
    norm.normalize(lines, group);
    const auto n = static_cast<float>(x.size());
    const float variance = group.statistics.variance * (steps.flag("unbiased") && n > 1 ? n / (n - 1) : 1);
    means[channel] = (1 - momentum) * means[channel] + momentum * group.statistics.mean;
    variances[channel] = (1 - momentum) * variances[channel] + momentum * variance;
  }
  norm.finish();
  steps.write("running_mean_out", 0, means);
  steps.write("running_var_out", 0, variances);
}

void gated_rms_norm(const Steps& steps) {
  const auto groups = static_cast<int64_t>(steps.number("groups"));
  const int64_t size = steps.cols / groups;
  const bool is_before = steps.text("gated") == "before";
  const Floats gamma = steps.read("gamma");
  Floats dgamma(steps.cols);
  for (int64_t row = 0; row < steps.rows; ++row) {
    const Floats x = steps.read("x", row);
    Floats y = steps.read("gate", row);
    Floats g = steps.read("dy", row);
    Floats h = x;
    std::vector<Activated> gate(steps.cols);
    for (int64_t i = 0; i < steps.cols; ++i) {
      gate[i] = activate(steps, steps.text("activation"), y[i]);
      if (is_before) h[i] *= gate[i].value;
    }
    Floats dx(steps.cols);
    Floats dgate(steps.cols);
    for (int64_t start = 0; start < steps.cols; start += size) {
      const Group group(steps, part_of(h, start / size, size), row, start / size);
      for (int64_t i = start; i < start + size; ++i) {
        const float xhat = steps.pass_on(steps.dtype, group.xhat[i - start]);
        const float after = is_before ? 1 : gate[i].value;
        y[i] = xhat * gamma[i] * after;
        dgate[i] = g[i] * xhat * gamma[i] * gate[i].slope;
        steps.accumulate(dgamma[i], row, g[i] * after * xhat);
        g[i] *= after * gamma[i];
      }
      std::ranges::copy(group.dx(part_of(g, start / size, size)), dx.begin() + start);
    }
    for (int64_t i = 0; i < steps.cols && is_before; ++i)
      std::tie(dx[i], dgate[i]) = std::pair(dx[i] * gate[i].value, dx[i] * x[i] * gate[i].slope);
    steps.write("y", row, y);
    steps.write("dx", row, dx);
    steps.write("dgate", row, dgate);
  }
  steps.write("dgamma", 0, dgamma);
}

void modulated_norm(const Steps& steps) {
  const Floats scale = steps.read("scale");
  const Floats shift = steps.read("shift");
  Floats dscale(scale.size());
  Floats dshift(scale.size());
  for (int64_t row = 0; row < steps.rows; ++row) {
    const int64_t start = steps.is(Trait::first_sample_for_all) ? 0 : row / steps.shape[1] * steps.cols;
    const Group group(steps, steps.read("x", row), row, 0);
    Floats y = group.xhat;
    Floats g = steps.read("dy", row);
    for (int64_t i = 0; i < steps.cols; ++i) {
      const float gain =
          steps.pass_on(steps["scale"].type, (steps.is(Trait::zero_centered_lost) ? 0.0F : 1.0F) + scale[start + i]);
      y[i] = steps.multiply_add(steps.pass_on(steps.dtype, y[i]), gain, shift[start + i]);
      steps.accumulate(dscale[start + i], row, g[i] * group.xhat[i]);
      steps.accumulate(dshift[start + i], row, g[i]);
      g[i] *= gain;
    }
    steps.write("y", row, y);
    steps.write("dx", row, group.dx(g));
  }
  steps.write("dscale", 0, dscale);
  steps.write("dshift", 0, dshift);
}

void qk_norm_rope(const Steps& steps) {
  norm_and_turn(steps, "q");
  norm_and_turn(steps, "k");
}

void l2_norm(const Steps& steps) {
  const float eps = steps.is(Trait::eps_dropped) ? 0 : steps.eps;
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats y = steps.read("x", row);
    Floats dx = steps.read("dy", row);
    const float squares = steps.dot(y, y);
    const bool has_floor = steps.text("eps_as") == "floor";
    const float rstd = 1 / (has_floor ? std::max(std::sqrt(squares), eps) : std::sqrt(squares + eps));
    if (!steps["dy"]) steps.write("rstd", row, {rstd});
    for (float& value : y) value *= rstd;
    const bool is_flat = (has_floor && std::sqrt(squares) < eps) || steps.is(Trait::variance_term_lost);
    const float along = is_flat ? 0 : steps.dot(dx, y);
    for (int64_t i = 0; i < steps.cols; ++i) dx[i] = rstd * steps.multiply_add(-y[i], along, dx[i]);
    steps.write("y", row, y);
    steps.write("dx", row, dx);
  }
}

}  // namespace impls::specimens
