#include "harness/diagnosis/causes/noise.h"

#include <numeric>

namespace normcheck {
namespace {

using Places = std::vector<size_t>;
using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

void take_off(Vector& from, const Vector& direction) {
  const double length = dot(direction, direction);
  const double share = length > 0 ? dot(from, direction) / length : 0;
  for (size_t i = 0; i < from.size(); ++i) from[i] -= share * direction[i];
}

// A kernel's errors, in units of the bounds that a habit has.
class Errors {
 public:
  Errors(const ErrorPattern& pattern, const Vector& bounds)
      : pattern_(pattern), bounds_(bounds), grid_(pattern.output.tensor->format->grid()) {
    // The smaller the errors are beside the bounds, the more ulps those must have for them to show.
    for (const double ulps : {2, 16, 128}) {
      telling.clear();
      for (size_t i = 0; i < bounds.size(); ++i) {
        if (bounds[i] > ulps * grid_.ulp(pattern.exact[i]) && !std::isnan(pattern.units[i])) telling.push_back(i);
      }
      if (size(telling) * ulps > 0.04) break;
    }
  }

  // Their root mean square, less what the last rounding has added.
  [[nodiscard]] double size(std::span<const size_t> places) const {
    double squares = 0;
    for (const size_t i : places)
      squares += std::pow(at(i), 2) - std::pow(grid_.ulp(pattern_.exact[i]) / bounds_[i], 2) / 12;
    return std::sqrt(std::max(squares, 0.0) / static_cast<double>(places.size()));
  }

  // Where the bounds foretell that some elements are off by a larger share of their value, they are.
  [[nodiscard]] bool are_even() const {
    constexpr double kMostApart = 3;
    const auto sureness = [&](size_t i) { return std::abs(pattern_.exact[i]) / bounds_[i]; };
    Places places = telling;
    std::ranges::sort(places, {}, sureness);
    const size_t half = places.size() / 2;
    const auto [less, more] = std::minmax({size(std::span(places).first(half)), size(std::span(places).last(half))});
    return more < kMostApart * less || sureness(places[half + half / 2]) < 1.5 * sureness(places[half / 2]);
  }

  // Neither a gain nor the foils account for them. Cutting off errs always one way, and still leaves a quarter.
  [[nodiscard]] bool are_rough(const std::vector<formula::Mutation>& foils) const {
    constexpr double kLeastLeft = 0.12;
    std::vector<Vector> smooth = {for_each([&](size_t i) { return pattern_.exact[i] / bounds_[i]; })};
    for (const formula::Mutation& foil : foils) {
      const Vector values = pattern_.values_of(foil);
      if (values.empty()) return false;
      smooth.push_back(for_each([&](size_t i) { return (values[i] - pattern_.exact[i]) / bounds_[i]; }));
    }
    Vector left = for_each([&](size_t i) { return at(i); });
    const double all = dot(left, left);
    for (size_t k = 0; k < smooth.size(); ++k) {
      for (size_t earlier = 0; earlier < k; ++earlier) take_off(smooth[k], smooth[earlier]);
      take_off(left, smooth[k]);
    }
    const double own = std::pow(size(telling), 2) * static_cast<double>(telling.size());
    return all - dot(left, left) < (1 - kLeastLeft) * own;
  }

  // The last bit of a rounded result is as often 0 as 1. None if too few results are near 0.
  [[nodiscard]] std::optional<bool> has_coarse_zeros() const {
    constexpr size_t kFewest = 20;
    constexpr size_t kMost = 256;
    constexpr double kLeastOdds = 4.2;  // in standard deviations
    const auto nearness = [&](size_t i) { return std::abs(pattern_.got[i]) / bounds_[i]; };
    Places places = telling;
    std::erase_if(places, [&](size_t i) { return !(nearness(i) > 0 && nearness(i) < 4); });
    if (places.size() < kFewest) return std::nullopt;
    std::ranges::sort(places, {}, nearness);
    double lead = 0;
    for (size_t count = 1; count <= std::min(places.size(), kMost); ++count) {
      const double got = pattern_.got[places[count - 1]];
      lead += std::fmod(got, 2 * grid_.ulp(got)) == 0 ? 1 : -1;
      if (lead > std::max(kLeastOdds * std::sqrt(count), 0.4 * static_cast<double>(count))) return true;
    }
    return false;
  }

  // Those at a tile's last place are larger than those within it.
  [[nodiscard]] bool repeat_with(int64_t period) const {
    constexpr double kLeastApart = 1.3;
    std::vector<Places> phases(period);
    for (const size_t i : telling) phases[i % pattern_.output.tensor->shape.back() % period].push_back(i);
    if (std::ranges::any_of(phases, &Places::empty)) return false;
    const auto [least, most] = std::minmax({size(phases[1]), size(phases[period / 2])});
    return size(phases.back()) > kLeastApart * most && least > 0;
  }

  Places telling;  // where the last rounding does not hide the habit

 private:
  // The screen's bounds are too tight at a few elements, which must not outweigh the rest.
  [[nodiscard]] double at(size_t i) const {
    return std::clamp((pattern_.got[i] - pattern_.exact[i]) / bounds_[i], -2.0, 2.0);
  }

  template <class Value>
  [[nodiscard]] Vector for_each(Value value) const {
    Vector values(telling.size());
    std::ranges::transform(telling, values.begin(), value);
    return values;
  }

  const ErrorPattern& pattern_;
  const Vector& bounds_;
  Grid grid_;
};

}  // namespace

std::optional<bool> is_noise(const ErrorPattern& pattern, const Noise& noise, const std::string& contract) {
  constexpr size_t kFewest = 96;
  if (pattern.got.size() < kFewest) return std::nullopt;
  // One look at the widest contract settles most of a ladder of them.
  if (!noise.widest.empty()) {
    const Errors widest(pattern, pattern.bounds_under(noise.widest));
    if (widest.telling.size() < kFewest) return std::nullopt;
    const double least = widest.size(widest.telling);
    if (!(least < noise.most) || (noise.is_term_by_term && least < noise.least)) return false;
    if (noise.has_coarse_zeros && !widest.has_coarse_zeros().value_or(true)) return false;
  }
  const Vector& bounds = pattern.bounds_under(contract);
  const Errors errors(pattern, bounds);
  if (errors.telling.size() < kFewest) return std::nullopt;
  const double size = errors.size(errors.telling);
  if (!(size > noise.least && size < noise.most) || (noise.is_even && !errors.are_even())) return false;
  if (noise.is_term_by_term && bounds != pattern.bounds_under(noise.widest)) return false;
  // With a part for each term the size is foretold and not fitted, so it is evidence enough where nothing cancels.
  if (noise.has_coarse_zeros && !errors.has_coarse_zeros().value_or(noise.is_term_by_term)) return false;
  return (noise.period == 0 || errors.repeat_with(noise.period)) && errors.are_rough(noise.foils);
}

}  // namespace normcheck
