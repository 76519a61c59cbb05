// Zeros, to which elements are added where a window or an index says.
#include "reference/bounds/noise.h"
#include "reference/bounds/sums.h"
#include "reference/execute/exact.h"

namespace normcheck::formula {
namespace {

// The sums of a box, whose terms come in any order.
class Bins {
 public:
  explicit Bins(const Task& task)
      : result(task.fresh(true)),
        task_(task),
        tallies_(task.box.volume()),
        exact_(task.stage == Stage::exact ? tallies_.size() : 0) {
    clear(result);
  }

  void add(Run term, int64_t bin) {
    for (int plane = 0; plane < term.planes; ++plane) result.run[plane][bin] += *term[plane];
    tallies_[bin].sizes += std::abs(*term[kValue]);
    tallies_[bin].count += *term[kValue] != 0 ? 1 : 0;
    if (!exact_.empty() && is_finite(*term[kValue])) exact_[bin] += exact_at(term, 0);
  }

  void finish() {
    const Run run = result.run;
    if (task_.stage == Stage::exact) clear(result, 1);
    std::vector<double> own(tallies_.size());
    for (int64_t i = 0; i < std::ssize(tallies_); ++i) {
      const auto [sizes, count] = tallies_[i];
      const double sum = run[kValue][i];
      if (task_.stage == Stage::exact) {
        set_exact(run, i, exact_[i]);
      } else if (task_.stage == Stage::screen && count > 1 && is_finite(sum)) {
        const Summing plain = summing(count, 1);
        const double variance = plain.of_total * sum * sum + plain.of_squares * sizes * sizes / count;
        run[kWorst][i] += std::min(kScreenReach * std::sqrt(variance), unordered_error(sum, sizes, count));
        run[kVariance][i] += variance;
      } else if (task_.stage == Stage::simulation && settle_sum(run.from(i), std::isnan(sizes), false)) {
        run[kWorst][i] += own[i] = sizes < kNearOverflow ? unordered_error(sum, sizes, count) : kNaN;
      }
    }
    add_noise(run, std::ssize(own), {own.data(), run[kValue]}, task_.node.index, task_.place_of(task_.box));
    tighten_by_samples(run, std::ssize(own));
  }

  Block result;

 private:
  struct Tally {
    double sizes = 0;
    double count = 0;
  };

  const Task& task_;
  std::vector<Tally> tallies_;
  std::vector<Exact> exact_;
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

}  // namespace

Block place_block(const Task& task) {
  const auto& window = task.node.as<Window>();
  const Box need = need_of(&task.node, 0, task.box);
  const Block x = need.volume() == 0 ? Block() : task.operand(0, need);
  if (need.volume() == 0 || !may_overlap(window)) {
    Block result = task.fresh(x.run.has_errors());
    clear(result);
    const auto put = [&](const Box& part) { copy(x.part(part), target_of(window, part, result)); };
    if (need.volume() > 0) for_plain_parts(window, need, task.box, put);
    return result;
  }
  Bins bins(task);
  for_plain_parts(window, need, task.box, [&](const Box& part) {
    const Run source = x.part(part).run;
    const Block target = target_of(window, part, bins.result);
    const int64_t first = target.run.data - bins.result.run.data;
    const Runs<2> runs(part.size, {&x.strides, &target.strides});
    runs.each([&](Runs<2>::Offsets at) {
      for (int64_t i = 0; i < runs.length(); ++i)
        bins.add(source.from(at[0] + i * runs.steps()[0]), first + at[1] + i * runs.steps()[1]);
    });
  });
  bins.finish();
  return bins.result;
}

Block scatter_block(const Task& task) {
  const size_t axis = task.node.as<Axes>().first;
  const auto length = static_cast<double>(task.node.shape[axis]);
  const Block x = task.operand(0);
  const Block index = task.operand(1);
  Bins bins(task);
  Extents strides = bins.result.strides;
  const int64_t stride = std::exchange(strides[axis], 0);
  const Runs<3> runs(x.box.size, {&x.strides, &index.strides, &strides});
  bool is_sure = true;
  runs.each([&](Runs<3>::Offsets at) {
    for (int64_t i = 0; i < runs.length(); ++i) {
      const Run named = index.run.from(at[1] + i * runs.steps()[1]);
      const double given = *named[kValue] + (*named[kValue] < 0 ? length : 0);
      const bool is_in_range = given >= 0 && given < length;
      is_sure = is_sure && is_in_range && (!named.has_errors() || *named[kWorst] == 0);
      const int64_t place = is_in_range ? static_cast<int64_t>(given) - task.box.start[axis] : -1;
      if (place >= 0 && place < task.box.size[axis])
        bins.add(x.run.from(at[0] + i * runs.steps()[0]), at[2] + i * runs.steps()[2] + place * stride);
    }
  });
  bins.finish();
  if (!is_sure && task.stage == Stage::simulation) std::fill_n(bins.result.run[kWorst], task.box.volume(), kNaN);
  return bins.result;
}

}  // namespace normcheck::formula
