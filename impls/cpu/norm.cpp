#include <optional>

#include "cpu/kernels.h"
#include "cpu/normalizer.h"
#include "cpu/quantizer.h"

namespace impls::cpu {
namespace {

constexpr int64_t kTileBytes = 8192;
constexpr int64_t kSecondCache = 512 << 10;
constexpr int64_t kTallestTile = 16;

class Norm : public Kernel {
 public:
  explicit Norm(const Call& call)
      : samples_(call),
        team_(call.threads, samples_.rows * call.cols),
        normalizer_(call, team_.size()),
        x_(call["x"]),
        mean_(call["mean"]),
        rstd_(call["rstd"]),
        y_(call["y"]),
        floats_(team_.size(), call.cols),
        one_at_a_time_(x_.type == Type::f32 && call.cols > 2048 && call.cols <= 4096 && call.rows <= 256) {
    if (bytes_of(y_.view.type) == 1) quantizer_.emplace(call, team_);
  }

  void run() override {
    for (int64_t sample = 0; sample < samples_.count; ++sample) {
      normalizer_.weights.load(1, sample);
      run_from(sample * samples_.rows);
    }
  }

 private:
  void run_from(int64_t first) {
    const Routines& routines = normalizer_.routines;
    const TypedRoutines& typed = routines[normalizer_.type];
    const auto in_floats = [&](int worker, int64_t row) {
      normalize(worker, row, typed.normalize_to_f32, {floats_[worker]});
      return floats_[worker];
    };
    if (quantizer_) return quantizer_->run(in_floats);
    if (normalizer_.is_direct() && y_.view.type == normalizer_.type && !one_at_a_time_) {
      return team_.for_ranges(
          samples_.rows, [&](int /*worker*/, int64_t begin, int64_t end) { pipeline(first + begin, first + end); });
    }
    team_.for_each(samples_.rows, [&](int worker, int64_t index) {
      const int64_t row = first + index;
      if (y_.view.type == normalizer_.type) return normalize(worker, row, typed.normalize, y_[row]);
      routines[y_.view.type].narrow(in_floats(worker, row), normalizer_.cols, 1, y_[row]);
    });
  }

  [[nodiscard]] Statistics saved(const Statistics& statistics, int64_t row) const {
    if (mean_) *mean_.row<float>(row) = statistics.mean + statistics.rest;
    if (rstd_) *rstd_.row<float>(row) = statistics.rstd;
    return statistics;
  }

  void normalize(int worker, int64_t row, decltype(TypedRoutines::normalize) routine, Output y) const {
    const void* x = normalizer_.row(worker, row);
    Normalizing how = normalizer_.with(saved(normalizer_.statistics(x), row), row);
    if (one_at_a_time_) how.next = nullptr;
    routine(x, normalizer_.cols, how, y);
  }

  // Each tile of rows is summed while the one before it is written. The roots and divisions of a tile overlap, and
  // its rows share the reading of the weights.
  void pipeline(int64_t begin, int64_t end) const {
    const TypedRoutines& typed = normalizer_.routines[x_.type];
    const int64_t row_bytes = x_.cols * bytes_of(x_.type);
    const int64_t lowest = (end - begin) * row_bytes > kSecondCache ? 4 : 1;
    const int64_t height = std::min(std::clamp<int64_t>(kTileBytes / row_bytes, lowest, kTallestTile), end - begin);
    std::array<Statistics, kTallestTile> statistics;
    std::array<SumPair, kTallestTile> sums;
    for (int64_t i = 0; i < height; ++i) statistics[i] = saved(normalizer_.statistics(x_.row(begin + i)), begin + i);

    Tile tile{.x_pitch = x_.stride * bytes_of(x_.type),
              .y_pitch = y_.view.stride * bytes_of(x_.type),
              .gain = normalizer_.weights.gain,
              .beta = normalizer_.weights.beta,
              .statistics = statistics.data(),
              .later_sums = sums.data()};
    for (int64_t row = begin; row < end - height; row += height) {
      tile.rows = std::min(height, end - height - row);
      tile.x = x_.row(row);
      tile.later = x_.row(row + height);
      tile.y = y_[row];
      typed.normalize_and_sum(tile, x_.cols);
      for (size_t i = 0; i < tile.rows; ++i) {
        statistics[i] = saved(normalizer_.statistics(tile.later_row(i), sums[i]), row + height + i);
      }
    }
    for (int64_t row = end - height; row < end; ++row) {
      typed.normalize(x_.row(row), x_.cols, normalizer_.with(statistics[(row - begin) % height], row), y_[row]);
    }
  }

  Samples samples_;
  Team team_;
  Normalizer normalizer_;
  View x_;
  View mean_;
  View rstd_;
  Destination y_;
  Scratch floats_;
  // Such a row just stays in the first cache, unless the next is read meanwhile. So few of them are in some cache.
  bool one_at_a_time_;
  std::optional<Quantizer> quantizer_;
};

}  // namespace

std::unique_ptr<Kernel> norm(const Call& call) { return make<Norm>(call); }

}  // namespace impls::cpu
