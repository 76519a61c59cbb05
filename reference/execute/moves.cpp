// Inputs, constants, and all that moves elements without arithmetic.
#include "reference/bounds/noise.h"
#include "reference/exact/loops.h"
#include "reference/execute/worker.h"

namespace normcheck::formula {
namespace {

// The same values, each of which may be off by own(value).
template <class Own>
Block with_own_errors(const Task& task, const Block& values, Own own) {
  Block result = task.fresh(true);
  copy(values, result);
  const Run run = result.run;
  for (int64_t i = 0; i < task.box.volume(); ++i) {
    const double error = run[kWorst][i] = own(run[kValue][i]);
    if (task.stage == Stage::screen) run[kVariance][i] = error * error / 3;
    if (std::isnan(error)) run[kState][i] = kReached;
  }
  add_noise(run, task.box.volume(), {run[kWorst], run[kValue], 24, 0}, task.node.index, 0);
  return result;
}

// The stride of each group's elements, if they are evenly spaced.
std::optional<int64_t> stride_within(const Block& block, const Axes& group) {
  std::optional<int64_t> stride;
  int64_t span = 1;
  for (size_t axis = group.first + group.count; axis-- > group.first; span *= block.box.size[axis]) {
    if (block.box.size[axis] == 1) continue;
    if (!stride) stride = block.strides[axis];
    if (block.strides[axis] != *stride * span) return std::nullopt;
  }
  return stride.value_or(0);
}

// The block holds the box's elements, and perhaps a few before and after them.
Block relabelled(const Task& task, Block block, const Box& box) {
  const Shape& ours = task.node.shape;
  const Shape& theirs = task.node.operands[0]->shape;
  const auto groups = groups_of(ours, theirs);
  if (!std::ranges::all_of(groups,
                           [&](const AxisGroup& one) { return stride_within(block, one.of_operand).has_value(); }))
    block = task.buffers.dense(block);
  Block result{block.memory, block.run, box, Extents(box.rank())};
  for (const auto& [mine, other] : groups) {
    const int64_t unit = stride_within(block, other).value_or(0);
    int64_t stride = unit;
    for (size_t axis = mine.first + mine.count; axis-- > mine.first; stride *= ours[axis])
      result.run.data += box.start[axis] * (result.strides[axis] = stride);
    stride = unit;
    for (size_t axis = other.first + other.count; axis-- > other.first; stride *= theirs[axis])
      result.run.data -= block.box.start[axis] * stride;
  }
  return result;
}

// A box that ends in the middle of long rows is taken in halves, so that those rows are not made whole.
Block reshaped_part(const Task& task, const Box& box) {
  const Box need = need_of(&task.node, 0, box);
  if (!streaming_of(task.stage, &task.node, 0, box, need)) return relabelled(task, task.operand(0, need), box);
  const auto wasted = [&](size_t axis) {
    return box.size[axis] == 1
               ? kInfinity
               : static_cast<double>(need_of(&task.node, 0, box.with(axis, box.start[axis], 1)).volume() *
                                     box.size[axis]);
  };
  size_t axis = 0;
  for (size_t other = 1; other < box.rank(); ++other) axis = wasted(other) < wasted(axis) ? other : axis;
  const int64_t half = box.size[axis] / 2;
  const Block first = reshaped_part(task, box.with(axis, box.start[axis], half));
  const Block second = reshaped_part(task, box.with(axis, box.start[axis] + half, box.size[axis] - half));
  Block result = task.buffers.fresh(box, std::max(first.run.planes, second.run.planes));
  for (const Block& part : {first, second}) copy(part, result.part(part.box));
  return result;
}

// The places that an index may name. None if it is out of range, or may be anything.
struct Choice {
  Choice(Run index, int64_t at, int64_t length, Stage stage) {
    const double given = from_start(index[kValue][at], static_cast<double>(length));
    const double doubt = stage == Stage::simulation && index.has_errors() ? index[kWorst][at] : 0;
    if (!(given >= 0 && doubt < kInfinity)) return;
    exact = static_cast<int64_t>(given);
    first = static_cast<int64_t>(std::max(given - doubt, 0.0));
    end = static_cast<int64_t>(std::min(given + doubt + 1, static_cast<double>(length)));
  }

  int64_t exact = -1;
  int64_t first = 0;
  int64_t end = 0;
};

void gather_element(const Task& task, Run line, int64_t stride, Choice choice, Run result) {
  for (int plane = 0; plane < result.planes; ++plane)
    *result[plane] = plane < line.planes && choice.exact >= 0 ? line[plane][choice.exact * stride] : 0;
  if (choice.exact < 0) *result[kValue] = kNaN;
  if (task.stage != Stage::simulation || choice.end - choice.first == 1) return;
  double own = choice.exact < 0 ? kNaN : 0;
  for (int64_t other = choice.first; other < choice.end; ++other) {
    const double value = line[kValue][other * stride];
    const double apart = (value == *result[kValue] ? 0 : std::abs(value - *result[kValue])) +
                         (line.has_errors() ? line[kWorst][other * stride] : 0);
    own = apart > own || std::isnan(apart) ? apart : own;
  }
  *result[kWorst] = own;
  add_noise(result, 1, {&own, result[kValue]}, task.node.index, choice.exact);
}

}  // namespace

Block read_input(const Task& task) {
  const auto& source = task.node.as<Source>();
  Block values = task.fresh(false);
  const Extents strides = dense_strides(Box::whole(task.node.shape).size);
  const Runs<2> runs(task.box.size, {&strides, &values.strides});
  const int64_t first = element_at(task.box.start, task.node.shape);
  const int64_t together = runs.steps()[0] == 1 ? runs.length() : 1;
  runs.each([&](Runs<2>::Offsets at) {
    for (int64_t i = 0; i < runs.length(); i += together) {
      const auto next = task.inputs.read_elements(source.name, source.cols, first + at[0] + i * runs.steps()[0],
                                                  {values.run.data + at[1] + i, static_cast<size_t>(together)});
      if (together == task.box.volume()) task.read_ahead.add(next);
    }
  });
  if (task.stage != Stage::simulation) return values;
  // A kernel may read a subnormal number as zero.
  const auto own = [&](double value) {
    return std::abs(value) < kFlush ? std::abs(value) : std::isnan(value) && !source.hands_on_nan ? kNaN : 0;
  };
  const double all = sum_of(Eigen::Map<const Array>(values.run.data, task.box.volume()).unaryExpr(own));
  return all == 0 ? values : with_own_errors(task, values, own);
}

// A number that f32 does not hold is rounded, and may be worked out in f32, as 1 / sqrt(cols) is.
Block read_constant(const Task& task) {
  const Box whole = Box::whole(task.node.shape);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the blocks of operands are only read
  const Run run{const_cast<double*>(task.node.as<Table>().numbers->data()), 0, 1};
  Block values = Block{nullptr, run, whole, dense_strides(whole.size)}.part(task.box);
  if (task.stage == Stage::exact || task.plan.facts[task.node.index].is_exact) return values;
  return with_own_errors(task, values, [grid = format("f32").grid()](double value) {
    return grid.round(value) == value || std::isnan(value) ? 0 : 3 * u * std::abs(value);
  });
}

Block reshape_block(const Task& task) { return reshaped_part(task, task.box); }

Block view_block(const Task& task) {
  const auto& window = task.node.as<Window>();
  const Block x = task.operand(0);
  Block result{x.memory, x.run, task.box, Extents(task.box.rank())};
  for (size_t axis = 0; axis < x.box.rank(); ++axis)
    result.run.data += (window.origin[axis] - x.box.start[axis]) * x.strides[axis];
  for (size_t axis = 0; axis < task.box.rank(); ++axis) {
    result.strides[axis] = window.steps[axis] * x.strides[window.axes[axis]];
    result.run.data += task.box.start[axis] * result.strides[axis];
  }
  return result;
}

Block join_blocks(const Task& task) {
  const size_t axis = task.node.as<Axes>().first;
  std::vector<Block> parts;
  bool has_errors = false;
  for (size_t i = 0; i < task.node.operands.size(); ++i) {
    const Box need = need_of(&task.node, i, task.box);
    if (need.volume() > 0) has_errors |= parts.emplace_back(task.operand(i, need)).run.has_errors();
  }
  Block result = task.fresh(has_errors);
  int64_t start = task.box.start[axis];
  for (const Block& part : parts) {
    copy(part, result.part(task.box.with(axis, start, part.box.size[axis])));
    start += part.box.size[axis];
  }
  return result;
}

Block gather_block(const Task& task) {
  const size_t axis = task.node.as<Axes>().first;
  const int64_t length = task.node.operands[0]->shape[axis];
  const Block indices = task.buffers.dense(task.operand(1));
  Block result = task.fresh(task.stage == Stage::simulation || !task.plan.facts[task.node.operands[0]->index].is_exact);
  const Tiling parts(task.box, task.is_streamed(0) ? results_at_once(task.stage, &task.node, task.box) : task.box.size);
  for (int64_t part = 0; part < parts.count(); ++part) {
    const Box box = parts[part];
    const Run index = indices.part(box).run;  // a part's elements follow each other
    int64_t first = length - 1;
    int64_t end = 0;
    for (int64_t i = 0, volume = box.volume(); i < volume; ++i) {
      const Choice choice(index, i, length, task.stage);
      if (choice.exact >= 0) std::tie(first, end) = std::pair(std::min(first, choice.first), std::max(end, choice.end));
    }
    Block x = task.operand(0, box.with(axis, first, std::max<int64_t>(end - first, 1)));
    const int64_t stride = std::exchange(x.strides[axis], 0);
    const Runs<1> runs(box.size, {&x.strides});
    const Run results = result.part(box).run;
    int64_t at = 0;
    runs.each([&](Runs<1>::Offsets start) {
      for (int64_t i = 0; i < runs.length(); ++i, ++at) {
        Choice choice(index, at, length, task.stage);
        if (choice.exact >= 0) choice.exact -= first, choice.first -= first, choice.end -= first;
        gather_element(task, x.run.from(start[0] + i * runs.steps()[0]), stride, choice, results.from(at));
      }
    });
  }
  return result;
}

}  // namespace normcheck::formula
