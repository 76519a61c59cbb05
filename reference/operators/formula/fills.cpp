#include "reference/operators/formula/fills.h"

namespace normcheck::formula {
namespace {

template <class Change>
Fill then(const Fill& fill, const Change& change) {
  return [=](Draw& draw, std::span<double> row) {
    fill(draw, row);
    std::ranges::transform(row, row.begin(), change);
  };
}

void fill_family(Draw& draw, std::span<double> row) { draw.family(row); }
double positive(double x) { return std::max(std::abs(x), 0x1p-10); }

}  // namespace

bool takes_families(const Input& input) {
  const bool holds_bits = input.type != nullptr && !is_float(*input.type) && input.type->bytes > 1;
  return input.domain.kind <= Domain::Kind::positive && !holds_bits;
}

Fill input_fill(const Input& input, const Shape& shape, const std::vector<double>& arguments, bool has_family) {
  const bool is_integer = input.type != nullptr && !is_float(*input.type);
  const double middle = is_integer ? (input.type->lowest + input.type->highest + 1) / 2 : 0;
  const Fill usual = has_family ? fill_family : fill_normal(middle, is_integer ? 32 : 1);
  // Wider ones hold codes or flags, so all their bits count.
  if (is_integer && input.type->bytes > 1 && input.domain.kind == Domain::Kind::any)
    return structured_fill(Domain::Kind::any, shape,
                           {input.type->highest + 1 - input.type->lowest, input.type->lowest});
  switch (input.domain.kind) {
    case Domain::Kind::any: return has_family ? Fill() : usual;
    case Domain::Kind::normal: return then(usual, [=](double x) { return arguments[0] + arguments[1] * x; });
    case Domain::Kind::positive: return then(usual, positive);
    case Domain::Kind::uniform: return fill_uniform(arguments[0], arguments[1]);
    case Domain::Kind::mask: return then(fill_uniform(0, 1), [](double x) { return x < 0.7 ? 1.0 : 0.0; });
    default: return structured_fill(input.domain.kind, shape, arguments);
  }
}

Fill narrowed(const Fill& fill, std::string_view domain) {
  const Fill usual = then(fill ? fill : fill_family, positive);
  if (domain == "unit") return then(usual, [](double x) { return std::min(1 - 1 / (1 + x), 1 - 0x1p-8); });
  return domain == "above_one" ? then(usual, [](double x) { return 1 + 0x1p-7 + x; }) : usual;
}

Fill correlated_fill(const std::string& like) {
  if (like.empty()) return fill_normal(0.5, 1);
  return [=](Draw& draw, std::span<double> row) {
    const std::span<const double> x = draw.input(like);
    draw.normal(row);
    for (size_t i = 0; i < row.size(); ++i) row[i] = row[i] / 8 + (std::isnan(x[i]) ? 0 : std::clamp(x[i], -4.0, 4.0));
  };
}

}  // namespace normcheck::formula
