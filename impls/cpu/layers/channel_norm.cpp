#include "cpu/kernels.h"
#include "cpu/layers/channel_layout.h"
#include "cpu/layers/layer.h"
#include "cpu/normalizer.h"

namespace impls::cpu {
namespace {

// GroupNorm and BatchNorm, both ways. Each slab is summed and then written, from the cache if it fits.
class ChannelNorm : public Layer {
 public:
  explicit ChannelNorm(const Call& call)
      : Layer(call, call["x"].rows * call["x"].cols),
        layout_(call),
        loops_(layout_.in_columns ? fused_.channels_in_columns : fused_.channels_in_rows),
        weights_(with_cols(call, layout_.channels)),
        x_(call["x"]),
        dy_(call["dy"]),
        out_(call[dy_ ? "dx" : "y"]),
        mean_(call["mean"]),
        rstd_(call["rstd"]),
        running_{call["running_mean"], call["running_var"]},
        running_out_{call["running_mean_out"], call["running_var_out"]},
        dweights_{call["dbeta"], call["dgamma"]},
        eps_(call.number("eps")),
        momentum_(call.number("momentum")),
        infers_(layout_.pools_samples && !call.flag("training")),
        unbiased_(call.flag("unbiased")),
        silu_(call.flag("silu")),
        shares_slabs_(layout_.parts() >= team_.size() && layout_.slabs() < 4 * team_.size()),
        zeros_(layout_.channels),
        floats_(kRowsEach * team_.size(), layout_.width),
        sums_(team_.size() * layout_.parts(), 2 * layout_.width, Type::f64),
        gradient_sums_(dy_ ? layout_.samples * layout_.channels : 0) {}

  void run() override {
    weights_.load();
    if (shares_slabs_) {
      for (int64_t index = 0; index < layout_.slabs(); ++index) process({layout_.slab(index), 0});
    } else {
      team_.for_each(layout_.slabs(), [&](int worker, int64_t index) { process({layout_.slab(index), worker}); });
    }
    if (dy_) write_dweights();
  }

 private:
  struct Job : ChannelLayout::Slab {
    int owner;  // the worker whose rows it uses
  };

  // Each worker has these rows, with a value for each channel of a slab.
  enum { kMean, kRstd, kC1, kC2, kFactor, kFirst, kSecond, kRowsEach };
  [[nodiscard]] float* floats(int worker, int which) const { return floats_[kRowsEach * worker + which]; }

  static Call with_cols(Call call, int64_t cols) {
    call.cols = cols;
    return call;
  }

  void process(const Job& job) {
    const ChannelWeights how{
        floats(job.owner, kMean),    floats(job.owner, kRstd),
        weights_.gain + job.channel, weights_.beta != nullptr ? weights_.beta + job.channel : zeros_.data(),
        floats(job.owner, kC1),      floats(job.owner, kC2),
        floats(job.owner, kFactor),  silu_};
    infers_ || (dy_ && rstd_) ? read_statistics(job) : take_statistics(job, how);
    std::transform(how.rstd, how.rstd + job.width, how.gain, floats(job.owner, kFactor), std::multiplies());
    if (!dy_) return write(job, loops_.normalize, how, x_);
    take_gradient_sums(job, how);
    if (!infers_) return write(job, loops_.gradient, how, x_);
    // dx = dy rstd gain, whatever x may be.
    write(job, loops_.normalize, {zeros_.data(), how.rstd, how.gain, zeros_.data(), how.c1, how.c2, how.factor}, dy_);
  }

  // Calls work(worker, part) for each.
  void for_parts(const Job& job, auto work) {
    if (shares_slabs_) return team_.for_each(layout_.parts(), work);
    for (int64_t part = 0; part < layout_.parts(); ++part) work(job.owner, part);
  }

  void write(const Job& job, decltype(ChannelRoutines::normalize) loop, const ChannelWeights& how, const View& x) {
    // The next slab is fetched meanwhile, if L2 has room for it.
    const bool fetches_next = !infers_ && layout_.slab_elements() * bytes_of(type_) * (dy_ ? 2 : 1) <= kLargestFetched;
    const size_t lead = out_.lead(fetches_next ? layout_.slab_step() * bytes_of(type_) : kLoadLead);
    for_parts(job, [&](int /*worker*/, int64_t part) {
      for (int64_t i = layout_.first_block(part), end = layout_.first_block(part + 1); i < end; ++i) {
        loop({layout_.block(x, job, i), layout_.block(dy_, job, i), layout_.block(out_.view, job, i), out_.streams(),
              lead},
             how);
      }
    });
  }

  // Two sums for each channel. They last until the next call.
  const SumPair* sum(const Job& job, decltype(ChannelRoutines::deviations) loop, const ChannelWeights& how) {
    const auto sums_of = [&](int64_t part) { return sums_.view.row<SumPair>(job.owner * layout_.parts() + part); };
    for_parts(job, [&](int worker, int64_t part) {
      float* first = floats(worker, kFirst);
      float* second = floats(worker, kSecond);
      SumPair* sums = sums_of(part);
      std::fill_n(sums, job.width, SumPair{});
      for (int64_t i = layout_.first_block(part), end = layout_.first_block(part + 1); i < end; ++i) {
        std::fill_n(first, job.width, 0);
        std::fill_n(second, job.width, 0);
        loop({layout_.block(x_, job, i), layout_.block(dy_, job, i), {}, false, out_.lead(kLoadLead)}, how, first,
             second);
        for (int64_t c = 0; c < job.width; ++c) sums[c] += {first[c], second[c]};
      }
    });
    SumPair* total = sums_of(0);
    for (int64_t part = 1, parts = layout_.parts(); part < parts; ++part) {
      const SumPair* sums = sums_of(part);
      for (int64_t c = 0; c < job.width; ++c) total[c] += sums[c];
    }
    return total;
  }

  // Of the group that starts with the slab's channel c.
  [[nodiscard]] SumPair group_sums(const SumPair* sums, int64_t c, const float* gain = nullptr) const {
    SumPair total{};
    for (int64_t i = c; i < c + layout_.group; ++i) {
      const double factor = gain != nullptr ? gain[i] : 1;
      total += {factor * sums[i].first, factor * sums[i].second};
    }
    return total;
  }

  void set_group(const Job& job, int which, int64_t c, double value) const {
    std::fill_n(floats(job.owner, which) + c, layout_.group, static_cast<float>(value));
  }

  [[nodiscard]] float& statistic(const View& view, const Job& job, int64_t c) const {
    return view.row<float>(job.sample)[(job.channel + c) / layout_.group];
  }

  void read_statistics(const Job& job) const {
    for (int64_t c = 0; c < job.width; c += layout_.group) {
      set_group(job, kMean, c, statistic(infers_ ? running_[0] : mean_, job, c));
      set_group(job, kRstd, c,
                infers_ ? 1 / std::sqrt(statistic(running_[1], job, c) + eps_) : statistic(rstd_, job, c));
    }
  }

  // A second pass is made if the mean of any group is not small.
  void take_statistics(const Job& job, const ChannelWeights& how) {
    const double share = 1 / static_cast<double>(layout_.count);
    std::fill_n(floats(job.owner, kMean), job.width, 0);
    const SumPair* sums = sum(job, loops_.deviations, how);
    bool one_will_do = true;
    for (int64_t c = 0; c < job.width; c += layout_.group) {
      const SumPair total = group_sums(sums, c);
      const double mean = total.first * share;
      one_will_do = one_will_do && is_mean_small(mean, total.second * share);
      set_group(job, kMean, c, mean);
      if (one_will_do) keep(job, c, {how.mean[c], 0, total.second * share - mean * mean});
    }
    if (one_will_do) return;
    sums = sum(job, loops_.deviations, how);
    for (int64_t c = 0; c < job.width; c += layout_.group)
      keep(job, c, corrected_moments(group_sums(sums, c), layout_.count, how.mean[c]));
  }

  void keep(const Job& job, int64_t c, const Moments& moments) const {
    const float mean = moments.mean + moments.rest;
    const auto rstd = static_cast<float>(1 / std::sqrt(moments.variance + eps_));
    set_group(job, kMean, c, mean);
    set_group(job, kRstd, c, rstd);
    if (mean_) statistic(mean_, job, c) = mean;
    if (rstd_) statistic(rstd_, job, c) = rstd;
    const auto n = static_cast<double>(layout_.count);
    const std::array<double, 2> news = {mean, moments.variance * (unbiased_ ? n / std::max(n - 1, 1.0) : 1)};
    for (size_t i = 0; i < news.size() && running_out_[i]; ++i) {
      statistic(running_out_[i], job, c) =
          static_cast<float>((1 - momentum_) * statistic(running_[i], job, c) + momentum_ * news[i]);
    }
  }

  void take_gradient_sums(const Job& job, const ChannelWeights& how) {
    const double share = 1 / static_cast<double>(layout_.count);
    const SumPair* sums = sum(job, loops_.gradient_sums, how);
    std::copy_n(sums, job.width, &gradient_sums_[job.sample * layout_.channels + job.channel]);
    for (int64_t c = 0; c < job.width; c += layout_.group) {
      const SumPair total = group_sums(sums, c, how.gain);
      set_group(job, kC1, c, total.first * share);
      set_group(job, kC2, c, total.second * share);
    }
  }

  void write_dweights() const {
    for (int64_t c = 0; c < layout_.channels; ++c) {
      SumPair total{};
      for (int64_t sample = 0; sample < layout_.samples; ++sample)
        total += gradient_sums_[sample * layout_.channels + c];
      if (dweights_[0]) dweights_[0].set(0, c, static_cast<float>(total.first));
      if (dweights_[1]) dweights_[1].set(0, c, static_cast<float>(total.second));
    }
  }

  static constexpr size_t kLargestFetched = 512 << 10;  // bytes

  ChannelLayout layout_;
  const ChannelRoutines& loops_;
  Weights weights_;
  View x_;
  View dy_;
  Destination out_;  // y or dx
  View mean_;
  View rstd_;
  std::array<View, 2> running_;  // the mean and the variance
  std::array<View, 2> running_out_;
  std::array<View, 2> dweights_;
  double eps_;
  double momentum_;
  bool infers_;
  bool unbiased_;
  bool silu_;
  bool shares_slabs_;  // if there are too few to go round, all threads work on each
  std::vector<float> zeros_;
  Scratch floats_;
  Scratch sums_;                        // for each owner and part
  std::vector<SumPair> gradient_sums_;  // for each sample and channel
};

}  // namespace

std::unique_ptr<Kernel> channel_norm(const Call& call) { return make<ChannelNorm>(call); }

}  // namespace impls::cpu
