#include "harness/results/publish/worst_points.h"

#include <charconv>
#include <cmath>
#include <map>

namespace normcheck {
namespace {

using Curve = std::map<int, const AccuracyRow*>;  // by stretch

int stretch_of(double x) {
  constexpr double kPerOctave = 8;
  constexpr double kOctaves = 64;  // on either side of 1
  return static_cast<int>(kPerOctave * (std::clamp(std::log2(x), -kOctaves, kOctaves) + kOctaves));
}

Curve with_stretches_doubled(const Curve& fine) {
  Curve coarse;
  for (const auto& [stretch, row] : fine) keep_worse(coarse[stretch / 2], row);
  return coarse;
}

size_t points_in(const std::vector<Curve>& curves) {
  size_t count = 0;
  for (const Curve& curve : curves) count += curve.size();
  return count;
}

}  // namespace

void keep_worse(const AccuracyRow*& kept, const AccuracyRow* row) {
  const auto badness = [](const AccuracyRow* one) { return std::pair(one->verdict, std::fmax(one->score, 0)); };
  if (kept == nullptr || badness(row) > badness(kept)) kept = row;
}

double width_of(const AccuracyRow& row) { return row.cols > 0 ? static_cast<double>(row.cols) : kNoFigure; }

double offset_of(const AccuracyRow& row) {
  constexpr std::string_view kFamily = "offset=";
  if (row.inputs == "normal") return 0;
  double offset = kNoFigure;
  if (row.inputs.starts_with(kFamily))
    std::from_chars(row.inputs.data() + kFamily.size(), row.inputs.data() + row.inputs.size(), offset);
  return std::abs(offset);
}

std::vector<std::vector<const AccuracyRow*>> worst_points(const std::vector<Group>& groups, Abscissa x, size_t most) {
  std::vector<Curve> curves;
  for (const Group& group : groups) {
    Curve& curve = curves.emplace_back();
    for (const AccuracyRow* row : group.rows) {
      if (is_decided(row->verdict) && std::isfinite(x(*row))) keep_worse(curve[stretch_of(x(*row))], row);
    }
  }
  while (points_in(curves) > std::max(most, groups.size()))
    std::ranges::transform(curves, curves.begin(), with_stretches_doubled);
  std::vector<std::vector<const AccuracyRow*>> points(curves.size());
  for (size_t i = 0; i < curves.size(); ++i) {
    for (const auto& entry : curves[i]) points[i].push_back(entry.second);
  }
  return points;
}

}  // namespace normcheck
