#include "reference/execute/executor.h"

#include "reference/exact/loops.h"
#include "reference/execute/exact.h"

namespace normcheck::formula {
namespace {

// Several times what the coarsest rounding loses, so that few sound results need the simulation.
double most_cleared_in(const Terms& targets, const Contract& contract) {
  if (contract.has_narrow_sums()) return 0.5;  // a thousand additions in bf16 lose a third of that
  double coarsest =
      std::max({0x1p-17, 2 * u * static_cast<double>(contract.tanh_ulps), contract.winograd > 1 ? 0x1p-11 : 0});
  for (const Term node : needed_for(targets)) {
    if (node->primitive == Primitive::function && node->as<Call>().function->storing != Function::Storing::no)
      coarsest = std::max(coarsest, node->as<Call>().grid->grid().epsilon);
    if (node->primitive != Primitive::product || node->as<Unit>().sum_bits == 0) continue;
    const auto [sum_bits, is_tf32] = node->as<Unit>();
    const double drift = u * static_cast<double>(node->operands[0]->shape[2]) / 64;
    coarsest = std::max({coarsest, drift, is_tf32 ? 0x1p-10 : 0, std::exp2(3 - static_cast<double>(sum_bits))});
  }
  return std::min(8 * coarsest, 0.125);
}

NORMCHECK_VECTORIZED void bound_by_screen(Run found, int64_t size, double most_cleared) {
  const double* values = found[kValue];
  const auto size_of = [](double value) { return is_finite(value) ? std::abs(value) : 0.0; };
  const double usual = mean_of(Eigen::Map<const Array>(values, size).unaryExpr(size_of));
  double* __restrict bounds = found[kWorst];
  const double* variances = found[kVariance];
  for (int64_t i = 0; i < size; ++i) {
    const double scale = std::max(size_of(values[i]), usual);
    const double bound = std::min(bounds[i], kScreenReach * rough_root(variances[i]));
    // Where even zeros would pass, it is for the simulation to say whether anything can be told.
    bounds[i] = bound < scale ? std::min(bound, most_cleared * scale) : 0;
  }
}

}  // namespace

Executor::Executor(Terms targets, const Contract& contract)
    : targets(std::move(targets)), most_cleared(most_cleared_in(this->targets, contract)), contract_(contract) {}

const Plan& Executor::plan(Stage stage) {
  const auto index = static_cast<size_t>(stage);
  std::call_once(planned_[index], [&] { plans_[index].emplace(targets, stage, contract_); });
  return *plans_[index];
}

Worker& Cursor::worker(Stage stage) {
  std::optional<Worker>& found = workers_[static_cast<size_t>(stage)];
  return found ? *found : found.emplace(executor_.plan(stage), inputs_, threads_);
}

void Cursor::narrow(size_t target, int64_t first, int64_t count) {
  const Box box = box_around(executor_.targets[target]->shape, first, count);
  if (box.volume() <= tiling_of(Stage::screen, target)[0].volume()) narrowed_[target] = {box, box.size};
}

const Tiling& Cursor::tiling_of(Stage stage, size_t target) {
  return stage == Stage::screen && narrowed_.contains(target) ? narrowed_[target]
                                                              : executor_.plan(stage).tilings[target];
}

Block Cursor::bounded(Stage stage, size_t target, const Box& box) {
  Worker& own = worker(stage);
  const Block found = own.buffers.dense(own.evaluate(executor_.targets[target], box));
  const int64_t size = box.volume();
  const bool has_bounds = stage != Stage::exact && found.run.has_errors();
  const bool is_ours = stage == Stage::screen && has_bounds && own.buffers.is_only_user(found);
  Block result = is_ours ? found : own.buffers.fresh(box, kPlainPlanes);
  const Run run = result.run;
  if (!is_ours) copy(has_bounds ? found : found.values(), result);
  if (stage == Stage::screen) {
    if (has_bounds) bound_by_screen(run, size, executor_.most_cleared);
    return result;
  }
  for (int64_t i = 0; i < size && stage == Stage::exact; ++i) {
    if (is_finite(run[kValue][i])) run[kValue][i] = static_cast<double>(exact_at(found.run, i));
  }
  for (int64_t i = 0; i < size && has_bounds; ++i) {
    const double state = run[kState][i];
    if (!(run[kWorst][i] < kInfinity) || (state > 0 && state < kReached)) run[kWorst][i] = kAnything;
    run[kState][i] = state >= kReached ? 1 : 0;
  }
  return result;
}

const Block& Cursor::remembered(Stage stage, size_t target, int64_t tile) {
  constexpr int64_t kMostElements = 1 << 20;
  const auto key = std::tuple(stage, target, tile);
  if (const auto found = tiles_.find(key); found != tiles_.end()) return found->second;
  if (elements_ > kMostElements || tiles_.size() > 256) {
    tiles_.clear();
    elements_ = 0;
  }
  Block block = bounded(stage, target, tiling_of(stage, target)[tile]);
  elements_ += block.box.volume();
  return tiles_[key] = std::move(block);
}

void Cursor::screen(size_t target, int64_t tile, const std::function<void(int64_t first, const Expected&)>& use) {
  const Block block = bounded(Stage::screen, target, tiling_of(Stage::screen, target)[tile]);
  const Shape& shape = executor_.targets[target]->shape;
  const Extents strides = dense_strides(Box::whole(shape).size);
  const Runs<2> runs(block.box.size, {&strides, &block.strides});
  const int64_t first = element_at(block.box.start, shape);
  const int64_t together = runs.steps()[0] == 1 ? runs.length() : 1;
  runs.each([&](Runs<2>::Offsets at) {
    for (int64_t i = 0; i < runs.length(); i += together) {
      const auto plane = [&](int index) { return std::span<const double>(block.run[index] + at[1] + i, together); };
      use(first + at[0] + i * runs.steps()[0],
          {.value = plane(kValue), .error = plane(kWorst), .cleared = plane(kWorst)});
    }
  });
}

Samples Cursor::weighted_errors(size_t target, int64_t first, std::span<const double> weights) {
  const Shape& shape = executor_.targets[target]->shape;
  const Box box = box_around(shape, first, std::ssize(weights));
  Worker& own = worker(Stage::simulation);
  const Block found = own.buffers.dense(own.evaluate(executor_.targets[target], box));
  Samples sums{};
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    Extents place = coordinates_of(first + i, shape);
    for (size_t axis = 0; axis < place.size(); ++axis) place[axis] -= box.start[axis];
    const Run element = found.run.from(element_at(place, span_of(box.size)));
    for (int s = 0; s < element.samples() && weights[i] != 0; ++s)
      sums[s] += weights[i] * (*element[kSample + s] + 0 * *element[kWorst]);
  }
  return sums;
}

void Cursor::collect(Stage stage, size_t target, int64_t first, const std::array<std::vector<double>*, 3>& planes) {
  const Shape& shape = executor_.targets[target]->shape;
  const Tiling& tiling = tiling_of(stage, target);
  for (int64_t done = 0, count = std::ssize(values_); done < count;) {
    Extents place = coordinates_of(first + done, shape);
    const Block& block = remembered(stage, target, tiling.index_at(place));
    for (size_t axis = 0; axis < place.size(); ++axis) place[axis] -= block.box.start[axis];
    const int64_t at = element_at(place, span_of(block.box.size));
    const int64_t length = shape.empty() ? 1 : std::min(count - done, block.box.size.back() - place.back());
    for (int plane = 0; plane < block.run.planes; ++plane) {
      if (planes[plane] != nullptr) std::copy_n(block.run[plane] + at, length, planes[plane]->begin() + done);
    }
    done += length;
  }
}

Expected Cursor::read(Stage stage, size_t target, int64_t first, int64_t count) {
  for (std::vector<double>* plane : {&values_, &errors_, &cleared_, &reached_}) plane->resize(count);
  collect(stage == Stage::screen ? stage : Stage::simulation, target, first, {&values_, &errors_, &reached_});
  if (stage == Stage::screen) return {values_, errors_};
  if (stage == Stage::exact) collect(stage, target, first, {&values_, nullptr, nullptr});
  collect(Stage::screen, target, first, {nullptr, &cleared_, nullptr});
  for (int64_t i = 0; i < count; ++i)
    errors_[i] = errors_[i] == kAnything ? kAnything : std::max(errors_[i], cleared_[i]);
  if (!contains(reached_, 1)) return {.value = values_, .error = errors_, .cleared = cleared_};
  return {values_, errors_, {}, BoundStatus::tainted, cleared_, reached_};
}

}  // namespace normcheck::formula
