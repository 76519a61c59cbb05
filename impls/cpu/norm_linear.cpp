// Norm, cast and linear. The sequence runs our kernels one after another through whole tensors; the fused form hands
// tiles of f32 rows from step to step while they are in the cache.
#include <optional>

#include "cpu/kernels.h"
#include "cpu/norm_gradient.h"
#include "cpu/product.h"
#include "cpu/rows/fused.h"
#include "cpu/team.h"

namespace impls::cpu {
namespace {

// Fixed, so that no bit depends on the number of threads.
constexpr int64_t kTile = 128;
constexpr int64_t kTilesAtOnce = 8;

int64_t tiles_in(int64_t count) { return (count + kTile - 1) / kTile; }

Block rows_of(const Scratch& scratch, int64_t first, int64_t count) {
  return {scratch[first], count, scratch.view.cols, scratch.view.stride};
}

// The rows that enter the product.
class Operand {
 public:
  Operand(const Call& call, int workers, bool fused)
      : normalizer_(call, workers),
        scale_(call["scale"]),
        stored_(fused ? 0 : call.rows, call.cols, call.dtype),
        codes_(fused ? workers : call.rows, call.cols, call.type("via")) {
    if (fused) return;
    steps_.push_back(norm(call.with("y", stored_.view)));
    if (scale_) steps_.push_back(quantize(call.with("x", stored_.view).with("y", codes_.view)));
  }

  void start() {
    if (steps_.empty()) normalizer_.weights.load();
    for (const auto& step : steps_) step->run();
  }

  void read(int worker, int64_t row, float* values) const {
    const Routines& routines = normalizer_.routines;
    const int64_t cols = normalizer_.cols;
    const View& stored = scale_ ? codes_.view : stored_.view;
    if (steps_.empty()) {
      const void* x = normalizer_.row(worker, row);
      routines[normalizer_.type].normalize_to_f32(x, cols, normalizer_.with(normalizer_.statistics(x), row), {values});
      if (!scale_) return;
      routines[stored.type].narrow(values, cols, 1 / scale_.get(), {stored.row(worker)});
    }
    routines[stored.type].widen(stored.row(steps_.empty() ? worker : row), cols, values);
    if (scale_) routines[Type::f32].narrow(values, cols, scale_.get(), {values});
  }

 private:
  Normalizer normalizer_;
  View scale_;
  Scratch stored_;
  Scratch codes_;
  std::vector<std::unique_ptr<Kernel>> steps_;
};

class Chain : public Kernel {
 protected:
  Chain(const Call& call, bool fused)
      : team_(call.threads, call.rows * call.cols * call["weight"].rows / 16),
        routines_(call.context<Routines>()),
        typed_(routines_[call.dtype]),
        operand_(call, team_.size(), fused),
        rows_(call.rows),
        cols_(call.cols),
        features_(call["weight"].rows),
        weight_(call["weight"]),
        widened_(weight_.type == Type::f32 ? 0 : features_, cols_) {}

  // Returns the weight as floats.
  Block start() {
    operand_.start();
    if (weight_.type == Type::f32) return {weight_.row<float>(0), features_, cols_, weight_.stride};
    team_.for_each(features_,
                   [&](int /*worker*/, int64_t row) { typed_.widen(weight_.row(row), cols_, widened_[row]); });
    return rows_of(widened_, 0, features_);
  }

  Team team_;
  const Routines& routines_;
  const TypedRoutines& typed_;
  Operand operand_;
  int64_t rows_;
  int64_t cols_;
  int64_t features_;

 private:
  View weight_;
  Scratch widened_;
};

class Forward : public Chain {
 public:
  Forward(const Call& call, bool fused)
      : Chain(call, fused),
        bias_(call["bias"]),
        y_(call["y"]),
        h_(kTile * team_.size(), cols_),
        sums_(kTile * team_.size() + 1, features_),
        transposed_(rows_ < kFewestToTranspose ? 0 : cols_, features_) {}

  void run() override {
    const Block weight = start();
    if (rows_ >= kFewestToTranspose) transpose(weight);
    const float* bias =
        bias_ ? as_floats(routines_, bias_.data, bias_.type, features_, sums_[sums_.view.rows - 1]) : nullptr;
    team_.for_each(tiles_in(rows_), [&](int worker, int64_t tile) {
      const int64_t own = kTile * worker;
      const int64_t count = std::min(kTile, rows_ - tile * kTile);
      for (int64_t i = 0; i < count; ++i) operand_.read(worker, tile * kTile + i, h_[own + i]);
      multiply(rows_of(h_, own, count), weight, rows_of(sums_, own, count));
      for (int64_t i = 0; i < count; ++i) {
        if (bias != nullptr) routines_[Type::f32].add(sums_[own + i], bias, features_, sums_[own + i]);
        typed_.narrow(sums_[own + i], features_, 1, y_[tile * kTile + i]);
      }
    });
  }

 private:
  static constexpr int64_t kFewestToTranspose = 16;  // rows

  // A cache line of the result at a time.
  void transpose(const Block& weight) {
    constexpr int64_t kStrip = kCacheLine / sizeof(float);
    team_.for_each((features_ + kStrip - 1) / kStrip, [&](int /*worker*/, int64_t strip) {
      const int64_t end = std::min(features_, (strip + 1) * kStrip);
      for (int64_t col = 0; col < cols_; ++col) {
        float* to = transposed_[col];
        for (int64_t row = strip * kStrip; row < end; ++row) to[row] = weight.data[row * weight.stride + col];
      }
    });
  }

  void multiply(const Block& h, const Block& weight, const Block& sums) const {
    if (rows_ >= kFewestToTranspose) return set_product(routines_, h, rows_of(transposed_, 0, cols_), sums);
    for (int64_t feature = 0; feature < features_; ++feature) {
      for (int64_t row = 0; row < h.rows; ++row) {
        sums.data[row * sums.stride + feature] = static_cast<float>(
            routines_.fused[Type::f32].dot(h.data + row * h.stride, weight.data + feature * weight.stride, cols_));
      }
    }
  }

  View bias_;
  Destination y_;
  Scratch h_;
  Scratch sums_;
  Scratch transposed_;  // the weight
};

class Backward : public Chain {
 public:
  Backward(const Call& call, bool fused)
      : Chain(call, fused),
        dy_(call["dy"]),
        dweight_(call["dweight"]),
        dbias_(call["dbias"]),
        h_(std::min(rows_, kTile * kTilesAtOnce), cols_),
        dys_(h_.view.rows, features_),
        dh_(std::min(rows_, kTile) * team_.size(), cols_),
        stored_dh_(fused ? 0 : rows_, cols_, call.dtype),
        weight_sums_(features_, cols_),
        bias_sums_(1, features_) {
    if (fused) {
      gradient_.emplace(call, team_.size(), std::clamp<int64_t>(tiles_in(rows_), 1, kTilesAtOnce), Type::f32);
    } else {
      norm_step_ = norm_backward(call.with("dy", stored_dh_.view));
    }
  }

  void run() override {
    const Block weight = start();
    if (gradient_) gradient_->start();
    std::fill_n(weight_sums_[0], features_ * weight_sums_.view.stride, 0);
    std::fill_n(bias_sums_[0], features_, 0);
    for (int64_t first = 0; first < rows_; first += h_.view.rows) {
      const int64_t count = std::min(h_.view.rows, rows_ - first);
      team_.for_each(tiles_in(count), [&](int worker, int64_t tile) {
        propagate(worker, tile, first + tile * kTile, std::min(kTile, count - tile * kTile), weight);
      });
      accumulate(count);
    }
    gradient_ ? gradient_->finish() : norm_step_->run();
    for (int64_t row = 0; row < features_; ++row) typed_.narrow(weight_sums_[row], cols_, 1, {dweight_.row(row)});
    if (dbias_) typed_.narrow(bias_sums_[0], features_, 1, {dbias_.data});
  }

 private:
  // dh = dy weight for one tile, and on into the norm.
  void propagate(int worker, int64_t tile, int64_t first, int64_t count, const Block& weight) {
    for (int64_t i = 0; i < count; ++i) {
      operand_.read(worker, first + i, h_[tile * kTile + i]);
      typed_.widen(dy_.row(first + i), features_, dys_[tile * kTile + i]);
    }
    const Block dh = rows_of(dh_, std::min(rows_, kTile) * worker, count);
    set_product(routines_, rows_of(dys_, tile * kTile, count), weight, dh);
    if (gradient_) return gradient_->add(worker, tile, first, {dh.data, Type::f32, count, cols_, dh.stride});
    for (int64_t i = 0; i < count; ++i)
      typed_.narrow(dh.data + i * dh.stride, cols_, 1, {stored_dh_.view.row(first + i)});
  }

  // dweight += dy^T h, and dbias += dy.
  void accumulate(int64_t count) {
    team_.for_each(tiles_in(features_), [&](int /*worker*/, int64_t tile) {
      const int64_t first = tile * kTile;
      const Block dy = {dys_[0] + first, count, std::min(kTile, features_ - first), dys_.view.stride};
      add_product(routines_, dy.transposed(), rows_of(h_, 0, count), rows_of(weight_sums_, first, dy.cols));
      float* bias = bias_sums_[0] + first;
      for (int64_t i = 0; i < count; ++i) routines_[Type::f32].add(bias, dys_[i] + first, dy.cols, bias);
    });
  }

  View dy_;
  View dweight_;
  View dbias_;
  Scratch h_;
  Scratch dys_;
  Scratch dh_;
  Scratch stored_dh_;
  Scratch weight_sums_;
  Scratch bias_sums_;
  std::optional<NormGradient> gradient_;
  std::unique_ptr<Kernel> norm_step_;
};

std::unique_ptr<Kernel> chain(const Call& call, bool fused) {
  if (call["dy"]) return std::make_unique<Backward>(call, fused);
  return std::make_unique<Forward>(call, fused);
}

}  // namespace

std::unique_ptr<Kernel> fused_norm_linear(const Call& call) { return chain(call, true); }
std::unique_ptr<Kernel> sequential_norm_linear(const Call& call) { return chain(call, false); }

}  // namespace impls::cpu
