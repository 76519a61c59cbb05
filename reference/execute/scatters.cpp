// Elements that are added or written where a window or an index says.
#include "reference/bounds/noise.h"
#include "reference/bounds/sums.h"
#include "reference/execute/exact.h"
#include "reference/graph/build.h"

namespace normcheck::formula {
namespace {

// The sums of a box, whose terms come in any order; or of a put, any one of those terms.
class Bins {
 public:
  explicit Bins(const Task& task)
      : result(task.fresh(true)),
        task_(task),
        tallies_(task.box.volume()),
        rounds_(is_arithmetic(&task.node) && is_float(*task.node.type)),
        narrowing_(rounds_ ? narrowing_of(task.site()) : Narrowing()),
        exact_(task.stage == Stage::exact && rounds_ ? tallies_.size() : 0),
        terms_(task.stage == Stage::simulation && narrowing_.parts > 1 ? tallies_.size() : 0) {
    clear(result);
  }

  void add(Run term, int64_t bin) {
    for (int plane = 0; plane < term.planes; ++plane) result.run[plane][bin] += *term[plane];
    tallies_[bin].sizes += std::abs(*term[kValue]);
    tallies_[bin].count += *term[kValue] != 0 ? 1 : 0;
    tallies_[bin].squares += *term[kValue] * *term[kValue];
    if (!terms_.empty() && *term[kValue] != 0) terms_[bin].push_back(*term[kValue]);
    if (!exact_.empty() && is_finite(*term[kValue])) exact_[bin] += exact_at(term, 0);
  }

  void put(Run term, int64_t bin) {
    const Run old = result.run.from(bin);
    if (tallies_[bin].count++ > 0)
      widen(bin, (*old[kValue] == *term[kValue] ? 0 : std::abs(*old[kValue] - *term[kValue])) + old.error_at(0));
    for (int plane = 0; plane < old.planes; ++plane) *old[plane] = plane < term.planes ? *term[plane] : 0;
  }

  // For a term that a kernel may have there too, or in the place of another.
  void widen(int64_t bin, double doubt) { tallies_[bin].doubt += doubt; }

  void finish() {
    const Run run = result.run;
    if (!exact_.empty()) clear(result, 1);
    std::vector<double> own(tallies_.size());
    const std::vector<double> starts = starts_of_sums();
    for (int64_t i = 0; i < std::ssize(tallies_); ++i) {
      const auto [sizes, count, doubt, squares] = tallies_[i];
      const double sum = run[kValue][i];
      if (!exact_.empty()) {
        set_exact(run, i, exact_[i]);
      } else if (task_.stage == Stage::screen && rounds_ && count > 1 && is_finite(sum)) {
        const Summing plain = summing(count, 1);
        const double variance = plain.of_total * sum * sum + plain.of_squares * sizes * sizes / count;
        run[kWorst][i] += std::min(kScreenReach * std::sqrt(variance), unordered_error(sum, sizes, count));
        const Summing narrow = narrowing_.summing(count);
        const double of_narrow = narrow.of_total * sum * sum + narrow.of_squares * squares;
        run[kWorst][i] += kScreenReach * std::sqrt(of_narrow);
        run[kVariance][i] += variance + of_narrow;
      } else if (task_.stage == Stage::simulation) {
        const bool has_rounding = rounds_ && settle_sum(run.from(i), std::isnan(sizes), false);
        if (has_rounding) own[i] = sizes < kNearOverflow ? unordered_error(sum, sizes, count) : kNaN;
        // Each addition to what was there rounds that too. The formula's own addition pays for one.
        if (has_rounding) own[i] += u * std::max(count - 1, 0.0) * std::abs(starts[i]);
        run[kWorst][i] += own[i] += doubt;
      }
    }
    add_noise(run, std::ssize(own), {own.data(), run[kValue]}, task_.node.index, task_.place_of(task_.box));
    tighten_by_samples(run, std::ssize(own));
    for (int64_t i = 0; i < std::ssize(terms_); ++i) {
      if (!(tallies_[i].sizes < kNearOverflow)) continue;
      NarrowSum narrow(narrowing_);
      narrow.add(terms_[i], starts[i]);
      narrow.finish(run.from(i), task_.node.index, task_.place_of(task_.box) + i);
    }
  }

  Block result;

 private:
  struct Tally {
    double sizes = 0;
    double count = 0;
    double doubt = 0;
    double squares = 0;
  };

  // What the memory held before; for the simulation alone.
  [[nodiscard]] std::vector<double> starts_of_sums() const {
    std::vector<double> starts(task_.stage == Stage::simulation ? tallies_.size() : 0);
    if (starts.empty() || task_.node.primitive != Primitive::scatter || task_.node.operands.size() < 3) return starts;
    const Block held = task_.buffers.dense(task_.operand(2, task_.box).values());
    std::transform(held.run.data, held.run.data + starts.size(), starts.begin(), start_of_sum);
    return starts;
  }

  const Task& task_;
  std::vector<Tally> tallies_;
  bool rounds_;
  Narrowing narrowing_;
  std::vector<Exact> exact_;
  std::vector<std::vector<double>> terms_;  // of each bin, where they may be added in 16 bits
};

// Where a part of the source lies in the result.
Block target_of(const Window& window, const Box& source, const Block& result) {
  Block target{result.memory, result.run, source, Extents(source.rank())};
  for (size_t axis = 0; axis < result.box.rank(); ++axis)
    target.run.data += (window.origin[axis] - result.box.start[axis]) * result.strides[axis];
  for (size_t axis = 0; axis < source.rank(); ++axis) {
    target.strides[axis] = window.steps[axis] * result.strides[window.axes[axis]];
    target.run.data += source.start[axis] * target.strides[axis];
  }
  return target;
}

// Calls use(part) for parts of the source that fall into the box, in none of which two axes go the same way.
template <class Use>
void for_plain_parts(const Window& window, const Box& need, const Box& box, Use use) {
  Extents size = need.size;
  for (size_t i = 0; i < size.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (window.axes[i] == window.axes[j]) size[size[i] > size[j] ? j : i] = 1;
    }
  }
  const Tiling parts(need, size);
  for (int64_t index = 0; index < parts.count(); ++index) {
    if (const Box part = placed_within(window, parts[index], box); part.volume() > 0) use(part);
  }
}

void write(const Window& window, const Block& x, const Block& result) {
  for_plain_parts(window, x.box, result.box,
                  [&](const Box& part) { copy(x.part(part), target_of(window, part, result)); });
}

void add(const Window& window, const Block& x, Bins& bins) {
  for_plain_parts(window, x.box, bins.result.box, [&](const Box& part) {
    const Run source = x.part(part).run;
    const Block target = target_of(window, part, bins.result);
    const int64_t first = target.run.data - bins.result.run.data;
    const Runs<2> runs(part.size, {&x.strides, &target.strides});
    runs.each([&](Runs<2>::Offsets at) {
      for (int64_t i = 0; i < runs.length(); ++i)
        bins.add(source.from(at[0] + i * runs.steps()[0]), first + at[1] + i * runs.steps()[1]);
    });
  });
}

// The terms of one line whose indices are in doubt.
struct Doubtful {
  void add(Run term, double doubt) {
    const double size = term.error_at(0) + 0 * doubt;
    sizes += std::abs(*term[kValue]) + size;
    least = std::min(least, *term[kValue] - size);
    most = std::max(most, *term[kValue] + size);
  }

  void widen(Bins& all, int64_t start, int64_t stride, int64_t count) const {
    const bool is_anywhere = may_leave || !is_finite(sizes);
    for (int64_t place = 0; place < count && is_anywhere; ++place) all.widen(start + place * stride, sizes);
    for (size_t i = 0; i < bins.size() && !is_anywhere; ++i) all.widen(bins[i], most - least);
  }

  double sizes = 0;
  double least = kInfinity;
  double most = -kInfinity;
  std::vector<int64_t> bins;
  bool may_leave = false;  // for a bin that none of them has
};

// Near ties of an order only change places with each other, unless the last that it takes is among them.
Term order_along(Term index, size_t axis) {
  const Lines lines = lines_in(index->shape, {axis});
  while (index->primitive == Primitive::same) index = index->operands[0];
  if (index->primitive != Primitive::order) return nullptr;
  const Lines own = lines_in(index->shape, index->as<Axes>());
  return own.length == lines.length && own.inner == lines.inner ? index : nullptr;
}

}  // namespace

Block place_block(const Task& task) {
  const auto& window = task.node.as<Window>();
  const Box need = need_of(&task.node, 0, task.box);
  const Block x = need.volume() == 0 ? Block() : task.operand(0, need);
  if (need.volume() == 0 || !may_overlap(window)) {
    Block result = task.fresh(x.run.has_errors());
    clear(result);
    if (need.volume() > 0) write(window, x, result);
    return result;
  }
  Bins bins(task);
  add(window, x, bins);
  bins.finish();
  return bins.result;
}

// What adds has only zeros to start from.
Block patch_block(const Task& task) {
  const auto& [windows, adds] = task.node.as<Patches>();
  const auto for_parts = [&, &windows = windows](auto use) {
    for (size_t i = 1; i < task.node.operands.size(); ++i) {
      if (const Box need = need_of(&task.node, i, task.box); need.volume() > 0)
        use((*windows)[i - 1], task.operand(i, need));
    }
  };
  if (adds) {
    Bins bins(task);
    for_parts([&](const Window& window, const Block& part) { add(window, part, bins); });
    bins.finish();
    return bins.result;
  }
  Block result = task.fresh(task.stage == Stage::simulation || !task.plan.facts[task.node.index].is_exact);
  copy(task.operand(0), result);
  for_parts([&](const Window& window, const Block& part) { write(window, part, result); });
  return result;
}

Block scatter_block(const Task& task) {
  const size_t axis = task.node.as<Axes>().first;
  const auto length = static_cast<double>(task.node.shape[axis]);
  const Block x = task.operand(0);
  const Block index = task.operand(1);
  const Term order = order_along(task.node.operands[1], axis);
  const bool takes_all = order != nullptr && order->size() == order->operands[0]->size();
  Bins bins(task);
  Extents strides = bins.result.strides;
  const int64_t stride = std::exchange(strides[axis], 0);
  const Runs<3> runs(x.box.size, {&x.strides, &index.strides, &strides});
  std::map<int64_t, Doubtful> doubtful_lines;  // by the start of a line
  const auto take = [&](Run term, Run named, int64_t line) {
    const double given = from_start(*named[kValue], length);
    const double doubt = given >= 0 ? named.error_at(0) : kNaN;
    const int64_t place = static_cast<int64_t>(given) - task.box.start[axis];
    const bool is_here = place >= 0 && place < task.box.size[axis];
    if (is_here)
      task.node.primitive == Primitive::put ? bins.put(term, line + place * stride)
                                            : bins.add(term, line + place * stride);
    if (task.stage != Stage::simulation || (doubt == 0 && !doubtful_lines.contains(line))) return;
    Doubtful& doubtful = doubtful_lines[line];
    doubtful.may_leave = order == nullptr || (!takes_all && doubt != 0);
    if (doubt != 0) doubtful.add(term, doubt);
    if (doubt != 0 && is_here) doubtful.bins.push_back(line + place * stride);
  };
  runs.each([&](Runs<3>::Offsets at) {
    for (int64_t i = 0; i < runs.length(); ++i) {
      const Run term = x.run.from(at[0] + i * runs.steps()[0]);
      const Run named = index.run.from(at[1] + i * runs.steps()[1]);
      const int64_t line = at[2] + i * runs.steps()[2];
      take(term, named, line);
    }
  });
  for (const auto& [line, doubtful] : doubtful_lines) doubtful.widen(bins, line, stride, task.box.size[axis]);
  bins.finish();
  return bins.result;
}

}  // namespace normcheck::formula
