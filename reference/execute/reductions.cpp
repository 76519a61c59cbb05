// Sums, maxima and scans.
#include "reference/bounds/lines.h"
#include "reference/bounds/sums.h"
#include "reference/exact/loops.h"
#include "reference/execute/worker.h"
#include "reference/graph/build.h"

namespace normcheck::formula {
namespace {

template <class Term>
NORMCHECK_VECTORIZED void add_lines(const double* x, Lines lines, double* __restrict sums, Term term) {
  const auto [outer, length, inner] = lines;
  for (int64_t o = 0; o < outer && inner == 1; ++o)
    sums[o] += sum_of(Eigen::Map<const Array>(x + o * length, length).unaryExpr(term));
  for (int64_t row = 0; row < outer * length && inner > 1; ++row) {
    double* to = sums + row / length * inner;
    for (int64_t i = 0; i < inner; ++i) to[i] += term(x[row * inner + i]);
  }
}

// The counts of the terms that are not zero, and the sums of their squares.
void add_moments(const double* x, Lines lines, double* counts, double* squares) {
  if (lines.inner > 1) {
    add_lines(x, lines, squares, [](double term) { return term * term; });
    return add_lines(x, lines, counts, [](double term) { return term != 0 ? 1.0 : 0.0; });
  }
  for (int64_t line = 0; line < lines.outer; ++line) {
    const Moments moments = moments_of({x + line * lines.length, static_cast<size_t>(lines.length)});
    counts[line] += moments.count;
    squares[line] += moments.squares;
  }
}

double summed_in(const NarrowOrder& order, Numbers terms) {
  const Grid grid = order.type->grid();
  const size_t part = (terms.size() + order.parts - 1) / order.parts;
  double total = 0;
  for (size_t first = 0; first < terms.size(); first += part) {
    double partial = 0;
    for (size_t i = first; i < std::min(first + part, terms.size()); i += order.block) {
      const double block = sum_of(normcheck::view(terms.subspan(i, std::min(order.block, terms.size() - i))));
      partial = grid.round(partial + (order.rounds_blocks ? grid.round(block) : block));
    }
    total += partial;
  }
  return total;
}

// The sums of one part of a box. Their terms come in pieces, in the order of the rows.
class Sums {
 public:
  Sums(const Task& task, const Block& result)
      : task_(task),
        site_(task.site()),
        result_(result),
        count_(result.box.volume()),
        need_(need_of(&task.node, 0, result.box)),
        lines_(lines_in(span_of(need_.size), task.node.as<Axes>())),
        spread_(spread_of(site_)),
        narrowing_(narrowing_of(site_)) {
    if (task.stage == Stage::screen && result.run.has_errors()) clear(moments_ = task.buffers.fresh(result.box, 2));
    if (task.stage == Stage::simulation) simulated_.assign(count_, SimulatedSum(site_));
  }

  void take() {
    task_.plan.folded(&task_.node) != nullptr&& order_.type == nullptr ? take_tiles() : take_pieces();
    finish();
  }

 private:
  void take_tiles() {
    const Block parts = task_.fold(kPlainPlanes + 2, [](Run x, int64_t size, Run part) {
      for (int plane = 0; plane < x.planes; ++plane) add_lines(x[plane], {1, size, 1}, part[plane], std::identity());
      add_moments(x.data, {1, size, 1}, part[kPlainPlanes], part[kPlainPlanes + 1]);
    });
    const Lines all{1, parts.box.volume(), 1};
    for (int plane = 0; plane < result_.run.planes; ++plane)
      add_lines(parts.run[plane], all, result_.run[plane], std::identity());
    for (int plane = 0; plane < moments_.run.planes; ++plane)
      add_lines(parts.run[kPlainPlanes + plane], all, moments_.run[plane], std::identity());
  }

  void take_pieces() {
    const Tiling pieces(
        need_, task_.is_streamed(0) ? in_row_order(need_.size, terms_at_once(task_.stage, &task_.node)) : need_.size);
    for (int64_t index = 0, done = 0; index < pieces.count(); done += pieces[index++].volume()) {
      const Block x = task_.buffers.dense(task_.operand(0, pieces[index]));
      add(x, done);
      if (simulated_.empty() && order_.type == nullptr) continue;
      if (count_ == 1 && order_.type == nullptr && std::ssize(terms_) + x.box.volume() > kMostTerms) simulate();
      terms_.insert(terms_.end(), x.run.data, x.run.data + x.box.volume());
      if (task_.node.operands.size() == 1 || simulated_.empty()) continue;
      const Block centred = task_.buffers.dense(task_.operand(1, x.box).values());
      centred_.insert(centred_.end(), centred.run.data, centred.run.data + x.box.volume());
    }
    simulate();
  }

  void add(const Block& x, int64_t done) {
    const int64_t volume = x.box.volume();
    const int64_t line = lines_.length * lines_.inner;
    const Lines lines = volume < lines_.inner ? Lines{1, 1, volume}
                        : volume < line       ? Lines{1, volume / lines_.inner, lines_.inner}
                                              : Lines{volume / line, lines_.length, lines_.inner};
    const int64_t first = done / line * lines_.inner + done % lines_.inner;
    for (int plane = 0; plane < std::min(x.run.planes, result_.run.planes); ++plane)
      add_lines(x.run[plane], lines, result_.run[plane] + first, std::identity());
    if (moments_.run.planes > 0) add_moments(x.run.data, lines, moments_.run[0] + first, moments_.run[1] + first);
  }

  void simulate() {
    const int64_t length = std::ssize(terms_) / count_;
    std::array<std::vector<double>, 2> spares;
    for (int64_t sum = 0; sum < count_ && length > 0; ++sum) {
      for (int64_t start = 0; start < length; start += kMostTerms) {
        const auto stretch = [&](const std::vector<double>& all, std::vector<double>& spare) {
          spare.resize(all.empty() ? 0 : std::min(kMostTerms, length - start));
          const int64_t first = (sum / lines_.inner * length + start) * lines_.inner + sum % lines_.inner;
          for (size_t i = 0; i < spare.size(); ++i) spare[i] = all[first + i * lines_.inner];
          return Numbers(spare);
        };
        const Numbers terms = stretch(terms_, spares[0]);
        if (order_.type != nullptr)
          result_.run[kValue][sum] += summed_in(order_, terms) - sum_of(normcheck::view(terms));
        if (!simulated_.empty()) simulated_[sum].add(terms, stretch(centred_, spares[1]));
      }
    }
    terms_.clear();
    centred_.clear();
  }

  void finish() {
    const Run run = result_.run;
    for (int64_t i = 0; i < std::ssize(simulated_); ++i)
      simulated_[i].finish(run.from(i), task_.place_of(result_.box) + i);
    for (int64_t i = 0; i < count_ && moments_.run.planes > 0; ++i) {
      const double sum = run[kValue][i];
      const double terms = moments_.run[0][i];
      const Summing plain =
          summing(terms, static_cast<double>(spread_.parts(static_cast<int64_t>(terms)))) + narrowing_.summing(terms);
      const double own = plain.of_total * sum * sum + plain.of_squares * moments_.run[1][i];
      run[kWorst][i] = is_finite(own) ? run[kWorst][i] + kScreenReach * std::sqrt(own) : 0;
      run[kVariance][i] = is_finite(own) ? run[kVariance][i] + own : 0;
    }
    const double divisor = task_.node.as<Axes>().divisor;
    for (int plane = 0; plane < run.planes && divisor != 0; ++plane) {
      const double scale = plane != kState ? 1 / divisor : task_.stage == Stage::screen ? 1 / (divisor * divisor) : 1;
      for (int64_t i = 0; i < count_; ++i) run[plane][i] *= scale;
    }
  }

  const Task& task_;
  const Site site_;
  const Block result_;
  const int64_t count_;
  const Box need_;
  const Lines lines_;
  const Spread spread_;
  const Narrowing narrowing_;
  const NarrowOrder order_ = task_.node.as<Axes>().order;
  Block moments_;  // for the screen: the counts of the terms, and the sums of their squares
  std::vector<SimulatedSum> simulated_;
  std::vector<double> terms_;
  std::vector<double> centred_;
};

// The same elements, with the axes of the lines moved to the end.
Block with_lines_last(Block block, const Axes& axes) {
  for (Extents* extents : {&block.box.start, &block.box.size, &block.strides}) {
    const auto first = extents->begin() + static_cast<ptrdiff_t>(axes.first);
    std::rotate(first, first + static_cast<ptrdiff_t>(axes.count), extents->end());
  }
  return block;
}

auto taker_of(Primitive primitive) {
  switch (primitive) {
    case Primitive::maximum: return take_maximum;
    case Primitive::order: return take_order;
    case Primitive::ranked: return take_ranked;
    case Primitive::winner: return mark_winner;
    case Primitive::cumsum: return take_cumsum;
    default: return take_cumprod;
  }
}

bool may_be_off(const Task& task) {
  return task.stage == Stage::simulation || (is_float(*task.node.type) && !task.plan.facts[task.node.index].is_exact);
}

}  // namespace

Block add_up(const Task& task) {
  Block result = task.fresh(may_be_off(task));
  clear(result);
  const Tiling parts(task.box, results_at_once(task.stage, &task.node, task.box));
  for (int64_t part = 0; part < parts.count(); ++part) Sums(task, result.part(parts[part])).take();
  return result;
}

Block go_along_lines(const Task& task) {
  const Axes& axes = task.node.as<Axes>();
  const Site site = task.site();
  const auto take = taker_of(task.node.primitive);
  const int64_t length = lines_in(task.node.operands[0]->shape, axes).length;
  const int64_t results = lines_in(task.node.shape, axes).length;
  Block result = task.fresh(may_be_off(task));
  if (task.plan.folded(&task.node) != nullptr) {
    const auto reduce = [&](Run x, int64_t size, Run maximum) { take({site, task.stage, x, size, 0}, maximum); };
    const Block maxima = task.fold(result.run.planes, reduce);
    reduce(maxima.run, maxima.box.volume(), result.run);
    return result;
  }
  const Tiling parts(task.box, results_at_once(task.stage, &task.node, task.box));
  for (int64_t index = 0; index < parts.count(); ++index) {
    const Box part = parts[index];
    const Box need = need_of(&task.node, 0, part);
    const Block x = task.buffers.dense(with_lines_last(task.operand(0, need), axes));
    const Block target = with_lines_last(result.part(part), axes);
    const Box whole = with_whole_lines(part, axes, task.node.shape);
    const Block lines =
        task.buffers.fresh(with_lines_last({.box = whole, .strides = whole.size}, axes).box, result.run.planes);
    const Block second =
        task.node.operands.size() > 1 ? task.buffers.dense(with_lines_last(task.operand(1, whole), axes)) : Block();
    for (int64_t line = 0; line < need.volume() / length; ++line) {
      take({site, task.stage, x.run.from(line * length), length, task.place_of(part) + line * results,
            second.run.planes > 0 ? second.run.from(line * results) : Run(), results},
           lines.run.from(line * results));
    }
    copy(lines.part(target.box), target);
  }
  return result;
}

}  // namespace normcheck::formula
