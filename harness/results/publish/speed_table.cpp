#include "harness/results/publish/speed_table.h"

#include <set>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

constexpr ptrdiff_t kShapePart = 2;  // of an id

void require_timed(const SavedRun& run, const std::string& impl) {
  std::set<std::string_view> timed;
  for (const SpeedRow& row : run.speed) timed.insert(row.impl);
  if (timed.empty()) reject("--versus: {} has no timings; `normcheck bench` makes them", run.path.string());
  if (!timed.contains(impl)) at("--versus", [&] { reject_name("timed kernel", impl, {timed.begin(), timed.end()}); });
}

}  // namespace

std::string SpeedLine::variant() const {
  std::vector<std::string> parts = split(first_row().id, '/');
  parts.erase(parts.begin(), parts.begin() + std::min(kShapePart + 1, std::ssize(parts)));
  std::erase_if(parts, [](const std::string& part) { return part == "normal" || part == "seed=1"; });
  return join(parts, ", ");
}

std::string SpeedLine::shape() const {
  const std::vector<std::string> parts = split(first_row().id, '/');
  return std::ssize(parts) > kShapePart ? parts[kShapePart] : std::string(first_row().id);
}

std::string SpeedLine::title() const {
  return fmt::format("{} {}{}{}", first_row().dtype, shape(), variant().empty() ? "" : ", ", variant());
}

double SpeedLine::speed_up(const SpeedRow& timing) const {
  return versus != nullptr && timing.ns.median > 0 ? versus->ns.median / timing.ns.median : kNoFigure;
}

const SpeedRow* SpeedLine::fastest() const {
  std::vector<const SpeedRow*> rivals;
  for (const auto& [impl, timing] : timings) {
    if (timing->verdict == Verdict::pass && timing->ns.median > 0) rivals.push_back(timing);
  }
  if (rivals.size() < 2) return nullptr;
  return std::ranges::min(rivals, {}, [](const SpeedRow* timing) { return timing->ns.median; });
}

std::vector<SpeedLine> speed_table(const SavedRun& run, const std::string& versus) {
  if (!versus.empty()) require_timed(run, versus);
  const auto place_of = [](const SpeedRow& row) {
    const double size = static_cast<double>(row.rows) * static_cast<double>(row.cols);
    return std::tuple(row.op, row.cold, row.threads, row.dtype, size, row.id);
  };
  std::map<std::invoke_result_t<decltype(place_of), SpeedRow>, SpeedLine> placed;
  for (const SpeedRow& row : run.speed) {
    SpeedLine& line = placed[place_of(row)];
    line.timings[row.impl] = &row;
    if (row.impl == versus) line.versus = &row;
  }
  std::vector<SpeedLine> lines;
  lines.reserve(placed.size());
  for (auto& entry : placed) lines.push_back(std::move(entry.second));
  return lines;
}

}  // namespace normcheck
