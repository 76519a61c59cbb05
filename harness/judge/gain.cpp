#include "harness/judge/gain.h"

#include <numeric>

#include "support/changed.h"

namespace normcheck {
namespace {

constexpr double kLeastGain = 0x1p-9;  // steps that are cut off, and coarse functions, may all err one way by less
constexpr double kDeviations = 8;      // standard deviations
constexpr int64_t kMostWeighed = 1 << 15;
constexpr size_t kMostWeighedAtOnce = 256;

// For the least squares of a gain, in which each element counts in units of its bound.
struct GainSums {
  void operator+=(const GainSums& more) {
    count += more.count;
    values += more.values;
    errors += more.errors;
    squares += more.squares;
    of_rounding += more.of_rounding;
  }

  [[nodiscard]] double gain() const { return errors / values; }

  double count = 0;
  double values = 0;
  double errors = 0;
  double squares = 0;      // of those errors
  double of_rounding = 0;  // the variance that the last rounding adds to their sum
};

struct WeighedRun {
  int64_t first;
  std::vector<double> weights;
  GainSums sums;
};

WeighedRun run_of(const Stored& output, int64_t first, const Expected& expected) {
  const Grid grid = output.tensor->format->grid();
  const int64_t cols = output.tensor->width();
  std::vector<double> got(expected.value.size());
  output.load(first / cols, first % cols, got);
  WeighedRun run{first, std::vector<double>(got.size())};
  for (size_t i = 0; i < got.size(); ++i) {
    const double value = expected.value[i];
    const double bound = expected.error[i] + grid.ulp(value);
    // What the screen does not clear may lie at a tie, or have no bound.
    if (!(expected.error[i] > 0 && std::abs(got[i] - value) < bound)) continue;
    const double weight = run.weights[i] = value / bound / bound;
    const double error = weight * (got[i] - value);
    run.sums += {1, weight * value, error, error * error, std::pow(weight * grid.ulp(value), 2) / 12};
  }
  return run;
}

std::vector<WeighedRun> runs_of(Tiles& tiles, TileReader& reader, const Stored& output) {
  const int64_t cols = output.tensor->width();
  std::vector<WeighedRun> runs;
  int64_t seen = 0;
  for (int64_t tile = 0; tile < tiles.count(output.name) && seen < kMostWeighed; ++tile) {
    reader.screen(output.name, tile, [&](int64_t first, const Expected& expected) {
      for (size_t done = 0, size = 0; done < expected.value.size() && seen < kMostWeighed; done += size) {
        const int64_t start = first + static_cast<int64_t>(done);
        size = std::min({kMostWeighedAtOnce, expected.value.size() - done, static_cast<size_t>(cols - start % cols)});
        runs.push_back(run_of(output, start, expected.part(done, size)));
        seen += static_cast<int64_t>(size);
      }
    });
  }
  return runs;
}

// What all simulated kernels lose alike is no matter of chance, and needs less margin.
double allowed_for(const GainSums& sums, const std::vector<double>& simulated) {
  const auto count = static_cast<double>(simulated.size());
  const double bias = std::accumulate(simulated.begin(), simulated.end(), 0.0) / count;
  const double squares = std::inner_product(simulated.begin(), simulated.end(), simulated.begin(), 0.0) / count;
  return (3 * std::abs(bias) + kDeviations * std::sqrt(std::max(squares - bias * bias, 0.0) + sums.of_rounding)) /
         sums.values;
}

}  // namespace

// Equal terms round alike, and small ones are absorbed, so sound errors need not cancel. Where they do not seem to, the
// simulation says how far they may add up. It takes ever more elements, for as long as that may still decide.
std::optional<Gain> undue_gain(const Problem& problem, const Contract& settled, Tiles& tiles, const Stored& output,
                               const std::vector<Stored>& inputs) {
  if (output.tensor->coding || !output.tensor->format->has_nan()) return std::nullopt;
  StoredInputs stored(inputs);
  const std::vector<WeighedRun> runs = runs_of(tiles, *tiles.reader(stored, 1), output);
  GainSums all;
  for (const WeighedRun& run : runs) all += run.sums;
  if (!(std::abs(all.gain()) > std::max(kLeastGain, kDeviations * std::sqrt(all.squares) / all.values)))
    return std::nullopt;
  // That margin is for the rare element that errs most, and would only blur an average.
  const std::unique_ptr<Reference> reference =
      reference_for(problem, changed(settled, &Contract::takes_sums_as_simulated, true), stored);
  const std::unique_ptr<TileReader> reader = reference->tiles()->reader(stored, 1);
  GainSums taken;
  std::vector<double> simulated;
  double next_look = 512;
  for (const WeighedRun& run : runs) {
    const std::vector<double> more = reader->weighted_errors(output.name, run.first, run.weights);
    simulated.resize(more.size());
    if (std::ranges::all_of(more, [](double one) { return std::isfinite(one); })) {
      std::ranges::transform(simulated, more, simulated.begin(), std::plus());
      taken += run.sums;
    }
    if (taken.count < next_look && &run != &runs.back()) continue;
    next_look = 2 * taken.count;
    const double allowed = std::max(allowed_for(taken, simulated), kLeastGain);
    if (std::abs(taken.gain()) > allowed) return Gain{taken.gain(), allowed};
    if (allowed * std::sqrt(taken.count / all.count) > 2 * std::abs(all.gain())) break;
  }
  return std::nullopt;
}

}  // namespace normcheck
