#include "harness/judge/cancelled.h"

namespace normcheck {
namespace {

constexpr double kSmall = 1.0 / 64;  // of the terms. Their own roundings to bf16 stay below it
// For each element that does not seem to cancel, as where the sizes of two sums meet with opposite signs.
constexpr int64_t kLeastCancelled = 64;

struct Tally {
  void add(const Stored& output, int64_t first, std::span<const double> sizes) {
    const int64_t cols = output.tensor->width();
    for (const double size : sizes) {
      double got = 0;
      output.load(first / cols, first % cols, {&got, 1});
      ++first;
      // An element with no terms, such as an unused row of an embedding's gradient, shows nothing either way.
      if (size != 0) ++(std::abs(got) <= kSmall * size && size < kInfinity ? cancelled : others);
    }
  }

  int64_t cancelled = 0;
  int64_t others = 0;
};

}  // namespace

bool is_cancelled(Tiles& tiles, const Stored& output, const std::vector<Stored>& inputs, double noise,
                  const TileSample& sample) {
  if (output.tensor->coding || !output.tensor->format->has_nan()) return false;
  StoredInputs stored(inputs);
  const std::unique_ptr<Tiles> sizes = tiles.sizes_of_terms(noise, stored);
  const std::unique_ptr<TileReader> reader = sizes->reader(stored, 1);
  Tally tally;
  for (const int64_t tile : sample.among(sizes->count(output.name))) {
    reader->screen(output.name, tile, [&](int64_t first, const Expected& run) { tally.add(output, first, run.value); });
    if (tally.others * kLeastCancelled > output.tensor->rows * output.tensor->width()) return false;
  }
  return tally.cancelled > 0 && tally.others * kLeastCancelled <= tally.cancelled;
}

}  // namespace normcheck
