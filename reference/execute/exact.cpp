#include "reference/execute/exact.h"

#include "reference/graph/build.h"
#include "reference/graph/functions.h"
#include "support/interrupt.h"

namespace normcheck::formula {
namespace {

// A step takes the side that it takes in double, so that both references judge by the same function.
void of_function(const Task& task, Run result) {
  const Function& function = *task.node.as<Call>().function;
  std::array<Block, 3> operands;
  for (size_t k = 0; k < 3; ++k) operands[k] = task.buffers.dense(task.operand(std::min(k, function.arity - 1)));
  for (int64_t i = 0; i < task.box.volume() && function.exact != nullptr; ++i) {
    const auto is_number = [i](const Block& x) { return is_finite(x.run[kValue][i]); };
    const auto operand = [&](size_t k) { return exact_at(operands[k].run, i); };
    if (std::abs(result[kValue][i]) < 1e290 &&
        (function.kind == Function::Kind::choice || std::ranges::all_of(operands, is_number)))
      set_exact(result, i, function.exact(operand(0), operand(1), operand(2)));
  }
}

void of_lines(const Task& task, const Block& result) {
  const Axes& axes = task.node.as<Axes>();
  const Block x = task.buffers.dense(task.operand(0));
  const auto [outer, length, inner] = lines_in(span_of(x.box.size), axes);
  const Primitive primitive = task.node.primitive;
  const double scale = axes.divisor == 0 ? 1 : axes.divisor;
  const int64_t first = task.box.start[axes.first];
  const int64_t count = primitive == Primitive::sum ? 1 : task.box.size[axes.first];
  for (int64_t line = 0; line < outer * inner; ++line) {
    throw_if_interrupted();
    Exact total = primitive == Primitive::cumprod ? 1 : 0;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = (line / inner * length + i) * inner + line % inner;
      if (!is_finite(x.run[kValue][at])) break;
      total = primitive == Primitive::cumprod ? total * exact_at(x.run, at) : total + exact_at(x.run, at);
      const int64_t place = primitive == Primitive::sum ? i + 1 - length : i - first;
      if (place >= 0 && place < count)
        set_exact(result.run, (line / inner * count + place) * inner + line % inner, total / scale);
    }
  }
}

void of_product(const Task& task, Run result) {
  const Block a = task.buffers.dense(task.operand(0));
  const Block b = task.buffers.dense(task.operand(1));
  const int64_t terms = a.box.size[2];
  const int64_t rows = task.box.size[1];
  const int64_t cols = task.box.size[2];
  for (int64_t i = 0; i < task.box.volume(); ++i) {
    throw_if_interrupted();
    Exact total;
    for (int64_t k = 0; k < terms && is_finite(result[kValue][i]); ++k)
      total += exact_at(a.run, i / cols * terms + k) * exact_at(b.run, (i / cols / rows * terms + k) * cols + i % cols);
    set_exact(result, i, total);
  }
}

}  // namespace

Exact exact_at(Run run, int64_t at) {
  Exact value = run[kValue][at];
  for (int plane = 1; plane < run.planes; ++plane) {
    if (run[plane][at] != 0) value += run[plane][at];
  }
  return value;
}

void set_exact(Run run, int64_t at, const Exact& value) {
  if (!is_finite(run[kValue][at])) return;
  Exact rest = value - run[kValue][at];
  for (int plane = 1; plane < run.planes; ++plane) rest -= run[plane][at] = static_cast<double>(rest);
}

void add_residuals(const Task& task, const Block& result) {
  using enum Primitive;
  const Primitive primitive = task.node.primitive;
  if (!result.run.has_errors() || !contains(std::array{function, sum, cumsum, cumprod, product}, primitive)) return;
  clear(result, 1);
  primitive == function  ? of_function(task, result.run)
  : primitive == product ? of_product(task, result.run)
                         : of_lines(task, result);
}

}  // namespace normcheck::formula
