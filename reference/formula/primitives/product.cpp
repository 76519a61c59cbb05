// Matrix products.
#include <fmt/ranges.h>

#include "reference/formula/language/interpreter.h"
#include "reference/formula/primitives/value.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck::formula {
namespace {

// `lines` has the terms of a sum and the columns of the result. The second operand has one matrix, or one for each of
// the first's.
template <class S>
Row<S> multiplied(const Row<S>& a, const Row<S>& b, Lines lines) {
  using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto [terms, cols] = lines;
  const Index count = b.size() / (terms * cols);
  const Index rows = a.size() / (count * terms);
  Row<S> result(count * rows * cols);
  // A part takes about a tenth of a second, after which Ctrl-C is heard.
  const Index part = std::max<Index>((Index{1} << 28) / (terms * cols), 8);
  for (Index i = 0; i < count; ++i) {
    const Eigen::Map<const Matrix> right(b.data() + i * terms * cols, terms, cols);
    for (Index first = i * rows, end = first + rows; first < end; first += part) {
      throw_if_interrupted();
      const Eigen::Map<const Matrix> left(a.data() + first * terms, std::min(part, end - first), terms);
      Eigen::Map<Matrix> product(result.data() + first * cols, left.rows(), cols);
      if constexpr (std::is_same_v<S, double>) {
        product.noalias() = left * right;
      } else {
        product = left.lazyProduct(right);
      }
    }
  }
  return result;
}

// What a contract adds to a sum of products, relative to their magnitudes.
double unit_error(const Evaluation& step) {
  const Contract& contract = step.contract;
  const bool is_tf32 = contract.tf32 && step.node.type->bytes == 4;
  return matrix_unit_error(contract, step.node.lines.length, is_tf32);
}

Value evaluate_product(const Evaluation& step) {
  const Value& a = step.operand(0);
  const Value& b = step.operand(1);
  const auto multiply = [&](const auto& left, const auto& right) { return multiplied(left, right, step.node.lines); };
  Value y{multiply(a.value, b.value)};
  if (step.is_exact) y.exact = multiply(a.exact, b.exact);
  if (!is_float(*step.node.type) && !a.has_error() && !b.has_error()) return y;

  const Array a_sizes = a.sizes();
  const Array b_sizes = b.sizes();
  if (a.has_error()) y.error = multiply(a.error, b_sizes);
  if (b.has_error())
    y.error = multiply(Array(a.value.abs()), b.error) + (a.has_error() ? y.error : Array(Array::Zero(step.size)));
  for (size_t i = 0; i < std::max(a.deviations.size(), b.deviations.size()); ++i) {
    Array& deviation = y.deviations.emplace_back(Array::Zero(step.size));
    if (!a.deviations.empty()) deviation += multiply(a.deviations[i], b.value);
    if (!b.deviations.empty()) deviation += multiply(a.value, b.deviations[i]);
  }

  const auto is_term = [](const Array& sizes) { return Array((sizes > 0x1p-100).cast<double>()); };
  const bool is_dense = (a_sizes > 0x1p-100).all() && (b_sizes > 0x1p-100).all();
  const int64_t terms = step.node.lines.length;
  const Array counts =
      is_dense ? Array::Constant(step.size, static_cast<double>(terms)) : multiply(is_term(a_sizes), is_term(b_sizes));
  const Array sizes = multiply(a_sizes, b_sizes);
  Array own = summing_error(y.value, sizes, counts, row_sum_error(step.contract, terms) / u) +
              unit_error(step) * sizes + kFlush;
  // The samples leave out the products of two errors.
  if (step.is_sampled && a.has_error() && b.has_error())
    own += multiply(Array(a.error.square()), Array(b.error.square())).sqrt();
  // A kernel may skip what it would multiply by zero, and so lose a NaN.
  own = y.value.isFinite().select(own, (counts < static_cast<double>(terms)).select(kNaN, Array::Zero(step.size)));
  if (y.has_error()) y.error = y.value.isFinite().select(y.error, 0);
  step.add_own_error(y, own, y.value + own);
  return y;
}

Term gradient_of_product(Term node, size_t operand, Term gradient) {
  const Term other = transpose(node->operands[1 - operand], -1, -2);
  if (operand == 1) return matmul(other, gradient);
  Term source = node->operands[0];
  while (source->argument == nullptr && source->primitive->only_selects && source->operands.size() == 1)
    source = source->operands[0];
  if (source->argument == nullptr) return matmul(gradient, other);
  // After a softmax, flash attention takes the sum in that one's gradient from this product's stored result.
  return expand(*node->graph, "f32(g @ b) + doubt(sum(f32(g) * f32(y)))",
                {{"g", {gradient}}, {"b", {other}}, {"y", {node}}});
}

std::optional<LocalOperands> split_product(const Node& node, int64_t blocks) {
  const int64_t count = node.shape[0];
  if (count % blocks == 0) return 0b11;
  return count == 1 && node.shape[1] % blocks == 0 ? std::optional<LocalOperands>(0b01) : std::nullopt;
}

}  // namespace

const Primitive kProduct = {evaluate_product, gradient_of_product, split_product};

Term matmul(Term a, Term b) {
  if (a->rank() == 0 || b->rank() == 0 || a->shape.back() != b->shape.end()[b->rank() == 1 ? -1 : -2])
    reject("{} and {} cannot be multiplied", fmt::join(a->shape, "x"), fmt::join(b->shape, "x"));
  if (b->rank() == 1) return reshape(matmul(a, reshape(b, {-1, 1})), {a->shape.begin(), a->shape.end() - 1});
  if (a->rank() == 1) {
    Shape shape = b->shape;
    shape.erase(shape.end() - 2);
    return reshape(matmul(reshape(a, {1, -1}), b), shape);
  }
  const Lines lines{a->shape.back(), b->shape.back()};
  Shape batch(std::max(a->rank(), b->rank()) - 2, 1);
  for (const Term term : {a, b}) {
    for (int64_t i = 3; i <= term->rank(); ++i)
      batch.end()[2 - i] = std::max(batch.end()[2 - i], term->shape.end()[-i]);
  }
  const int64_t rows = a->shape.end()[-2];
  const Format& type = promoted({a, b});
  if (a->graph->varies(Variation::Kind::operands)) std::tie(a, b) = std::pair(narrowed(a), narrowed(b));
  a = broadcast(cast(as_summed(a, a->rank() - 1), type), batch + Shape{rows, lines.length});
  // One matrix for all needs no copies.
  const int64_t count = b->size() == lines.length * lines.inner ? 1 : elements_of(batch);
  b = count == 1 ? cast(b, type) : broadcast(cast(b, type), batch + Shape{lines.length, lines.inner});
  Node node{
      &kProduct, {reshape(a, {count, -1, lines.length}), reshape(b, {count, lines.length, lines.inner})}, {}, &type};
  node.shape = {count, node.operands[0]->shape[1], lines.inner};
  node.lines = lines;
  return reshape(a->graph->add_arithmetic(std::move(node)), batch + Shape{rows, lines.inner});
}

}  // namespace normcheck::formula
