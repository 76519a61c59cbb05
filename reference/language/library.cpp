#include "reference/language/library.h"

#include <numeric>
#include <utility>

#include "reference/graph/build.h"
#include "reference/graph/functions.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// The arguments of one call, by their parameters' names.
struct Bound {
  const Argument& operator[](std::string_view name) const { return names.find(name)->second; }
  [[nodiscard]] Term x() const { return (*this)["x"].tensor(); }
  [[nodiscard]] Term tensor(std::string_view name) const { return as_tensor((*this)[name].tensor()); }
  [[nodiscard]] int64_t integer(std::string_view name) const { return (*this)[name].integer(); }
  [[nodiscard]] Shape integers(std::string_view name) const { return (*this)[name].integers(); }
  [[nodiscard]] Shape axes() const { return integers("axis"); }
  [[nodiscard]] Sliding sliding() const {
    return {names.contains("size") ? integers("size") : Shape(), integers("stride"), integers("padding"),
            names.contains("dilation") ? integers("dilation") : Shape{1}};
  }
  [[nodiscard]] Window slice() const {
    const auto end = [&](const char* name) {
      return static_cast<int64_t>(std::clamp((*this)[name].number(), -0x1p44, 0x1p44));
    };
    if (std::isunordered((*this)["start"].number(), (*this)["stop"].number())) reject("a slice needs numbers");
    return slice_of(x()->shape, axis_of(x(), integer("axis")), end("start"), end("stop"), integer("step"));
  }

  Scope& scope;
  Names names;
};

// A function is written in the language if it can be. A gradient of its own, in g and y, is for what kernels compute
// from the stored result.
struct Definition {
  std::string_view name;
  std::string_view parameters;
  std::string_view text;
  std::string_view gradient;
  Term (*code)(const Bound&) = nullptr;
};

Definition coded(std::string_view name, std::string_view parameters, Term (*code)(const Bound&)) {
  return {name, parameters, "", "", code};
}

Term raised(const Bound& call) {
  const Argument& exponent = call["b"];
  const Names base = {{"a", call["a"]}};
  if (!is_literal(exponent.tensor()) || is_literal(call["a"].tensor()))
    return applied("pow", {call["a"].tensor(), exponent.tensor()});
  const std::map<double, std::string_view> usual = {{0, "a * 0 + 1"}, {1, "a"},         {2, "a * a"},
                                                    {3, "a * a * a"}, {0.5, "sqrt(a)"}, {-0.5, "rsqrt(a)"}};
  if (!std::isfinite(exponent.number())) reject("an exponent must be finite");
  if (usual.contains(exponent.number())) return expand(call.scope, usual.at(exponent.number()), base);
  return exponent.number() < 0 ? expand(call.scope, "1 / a ** -b", call.names)
                               : applied("pow", {call["a"].tensor(), exponent.tensor()});
}

// Whole numbers stay whole, so that they can be sizes.
Term power(const Bound& call) {
  const Term result = raised(call);
  const bool is_whole =
      is_literal(result) && !is_float(promoted({call["a"].tensor(), call["b"].tensor()})) && call["b"].number() >= 0;
  return is_whole ? literal(call.scope.graph, number_in(result), format("i64")) : result;
}

Term table_of_numbers(const Bound& call) {
  std::vector<double> numbers = call["values"].numbers;
  for (const Argument& item : numbers.empty() ? call["values"].list() : std::vector<Argument>())
    numbers.push_back(item.number());
  return constant(call.scope.graph, numbers, format("f32"), {std::ssize(numbers)});
}

Term counting_up(const Bound& call) {
  constexpr int64_t kLongest = 1 << 26;
  if (call.integer("count") < 1 || call.integer("count") > kLongest)
    reject("it counts up to between 1 and {}", kLongest);
  std::vector<double> numbers(call.integer("count"));
  std::iota(numbers.begin(), numbers.end(), 0);
  return constant(call.scope.graph, numbers, format("i64"), {call.integer("count")});
}

Term squeezed(const Bound& call) {
  Shape shape = call.x()->shape;
  for (const int64_t axis : call.axes()) {
    if (std::exchange(shape[axis_of(call.x(), axis)], 0) != 1) reject("the axis {} does not have the size 1", axis);
  }
  std::erase(shape, 0);
  return reshape(call.x(), shape);
}

Term joined(const Bound& call) {
  Terms parts;
  for (const Argument& part : call["parts"].list()) parts.push_back(part.tensor());
  return concat(parts, call.integer("axis"));
}

Term with_slice_replaced(const Bound& call) {
  const Window window = call.slice();
  const Term part = broadcast(cast(call["part"].tensor(), *call.x()->type), window.shape);
  return applied(
      "where", {place(filled_like(part, 1), window, call.x()->shape), place(part, window, call.x()->shape), call.x()});
}

// Each index picks a whole slice.
Term taken_slices(const Bound& call) {
  const Shape& shape = call.x()->shape;
  const auto axis = static_cast<ptrdiff_t>(axis_of(call.x(), call.integer("axis")));
  const Shape before(shape.begin(), shape.begin() + axis);
  const Term lines = reshape(call.x(), {elements_of(before), shape[axis], -1});
  return reshape(gather(lines, reshape(call.tensor("index"), {1, -1, 1}), 1),
                 before + call.tensor("index")->shape + Shape(shape.begin() + axis + 1, shape.end()));
}

const std::vector<Definition>& definitions() {
  static const std::vector<Definition> table = {
      {"+", "a, b", "add(a, b)"},
      {"-", "a, b", "sub(a, b)"},
      {"*", "a, b", "mul(a, b)"},
      {"/", "a, b", "div(a, b)"},
      {"//", "a, b", "floor_divide(a, b)"},
      {"%", "a, b", "a - a // b * b"},
      {"@", "a, b", "matmul(a, b)"},
      {"<", "a, b", "less(a, b)"},
      {">", "a, b", "less(b, a)"},
      {"<=", "a, b", "at_most(a, b)"},
      {">=", "a, b", "at_most(b, a)"},
      {"==", "a, b", "a <= b & b <= a"},
      {"!=", "a, b", "~(a == b)"},
      {"&", "a, b", "both(a, b)"},
      {"|", "a, b", "~(~a & ~b)"},
      {"~", "a", "not(a)"},
      coded("**", "a, b", power),

      coded("like", "x, other", [](const Bound& c) { return cast(c.x(), *c["other"].tensor()->type); }),
      coded("i32", "x", [](const Bound& c) { return wrapped_to_32_bits(c.x()); }),
      coded("detach", "x", [](const Bound& c) { return detach(c.x()); }),
      coded("anew", "x", [](const Bound& c) { return marked("anew", c.x()); }),
      coded("recomputed", "x", [](const Bound& c) { return c.scope.is_for_gradient ? marked("anew", c.x()) : c.x(); }),
      {"sign", "x", "like(x > 0, x) - like(x < 0, x)"},
      {"clamp", "x, low, high", "minimum(maximum(x, low), high)"},
      {"relu", "x", "maximum(x, 0)"},
      {"log1p", "x", "like(log(1 + f32(x)), x)"},
      {"expm1", "x", "like(exp(f32(x)) - 1, x)"},
      {"silu", "x", "h = f32(x) \n y = like(h * sigmoid(h), x)"},
      {"gelu", "x", "h = f32(x) \n y = like(0.5 * h * (1 + erf(h * sqrt(0.5))), x)"},
      {"gelu_tanh", "x", "h = f32(x) \n y = like(0.5 * h * (1 + tanh(sqrt(2 / pi) * (h + 0.044715 * h ** 3))), x)"},

      coded("sum", "x, axis=-1", [](const Bound& c) { return sum(c.x(), c.axes()); }),
      coded("mean", "x, axis=-1, correction=0",
            [](const Bound& c) { return mean(c.x(), c.axes(), c["correction"].number()); }),
      coded("max", "x, axis=-1", [](const Bound& c) { return maximum(c.x(), c.axes()); }),
      coded("argmax", "x, axis=-1", [](const Bound& c) { return argmax(c.x(), c.axes()); }),
      coded("winner", "x, axis=-1", [](const Bound& c) { return winner(c.x(), c.axes()); }),
      coded("cumsum", "x, axis=-1", [](const Bound& c) { return cumsum(c.x(), c.integer("axis")); }),
      coded("cumprod", "x, axis=-1", [](const Bound& c) { return cumprod(c.x(), c.integer("axis")); }),
      {"min", "x, axis=-1", "-max(-x, axis)"},
      {"argmin", "x, axis=-1", "argmax(-x, axis)"},
      {"prod", "x, axis=-1", "slice(cumprod(x, axis), axis, -1)"},
      {"var", "x, axis=-1, correction=0",
       "h = f32(x) \n y = like(mean((h - mean(h, axis)) ** 2, axis, correction), x)"},
      // Where the maximum is not detached, autograd sends it minus the sum of the gradient, which is 0 but for
      // roundings. Flash attention's backward pass divides new exponentials by the sum that its forward pass saved,
      // and an online softmax has each exponential twice, under two maxima.
      {"softmax", "x, axis=-1, like=x",
       "e = exp(f32(x) - max(f32(x), axis)) \n y = like(e / recomputed(sum(e, axis)), like)",
       "t = f32(g * y) \n d = t - anew(f32(y)) * anew(sum(t, axis)) \n dx = d + slack(winner(x, axis) * sum(d, axis))"},
      {"log_softmax", "x, axis=-1", "h = f32(x) - max(f32(x), axis) \n y = like(h - log(sum(exp(h), axis)), x)",
       "d = f32(g) - exp(f32(y)) * sum(f32(g), axis) \n dx = d + slack(winner(x, axis) * sum(d, axis))"},
      {"logsumexp", "x, axis=-1", "m = max(x, axis) \n y = log(sum(exp(x - m), axis)) + m",
       "d = g * exp(x - y) \n dx = d + slack(winner(x, axis) * (g - sum(d, axis)))"},

      coded("size", "x, axis",
            [](const Bound& c) {
              return literal(c.scope.graph, static_cast<double>(c.x()->shape[axis_of(c.x(), c.integer("axis"))]),
                             format("i64"));
            }),
      coded("tensor", "values", table_of_numbers),
      coded("arange", "count", counting_up),
      coded("reshape", "x, shape", [](const Bound& c) { return reshape(c.x(), c.integers("shape")); }),
      coded("squeeze", "x, axis=-1", squeezed),
      coded("broadcast", "x, shape", [](const Bound& c) { return broadcast(c.x(), c.integers("shape")); }),
      coded("permute", "x, axis", [](const Bound& c) { return permute(c.x(), c.axes()); }),
      coded("transpose", "x, first=-2, second=-1",
            [](const Bound& c) { return transpose(c.x(), c.integer("first"), c.integer("second")); }),
      coded("flip", "x, axis=-1", [](const Bound& c) { return flip(c.x(), c.integer("axis")); }),
      coded("slice", "x, axis, start=0, stop=inf, step=1", [](const Bound& c) { return view(c.x(), c.slice()); }),
      coded("replace", "x, part, axis, start=0, stop=inf, step=1", with_slice_replaced),
      coded("concat", "parts, axis=-1", joined),
      coded("pad", "x, amounts, value=0",
            [](const Bound& c) { return pad(c.x(), c.integers("amounts"), c["value"].number()); }),
      coded("gather", "x, index, axis=-1",
            [](const Bound& c) { return gather(c.x(), c.tensor("index"), c.integer("axis")); }),
      coded("take", "x, index, axis=0", taken_slices),

      coded("matmul", "a, b", [](const Bound& c) { return matmul(c.tensor("a"), c.tensor("b")); }),
      coded("conv", "x, weight, stride=1, padding=0, dilation=1, groups=1",
            [](const Bound& c) { return convolution(c.x(), c.tensor("weight"), c.sliding(), c.integer("groups")); }),
      coded("conv_transpose", "x, weight, stride=1, padding=0, dilation=1, groups=1, output_padding=0",
            [](const Bound& c) {
              return transposed_convolution(c.x(), c.tensor("weight"), c.sliding(), c.integers("output_padding"),
                                            c.integer("groups"));
            }),
      coded("max_pool", "x, size, stride, padding=0, dilation=1, ceil=false",
            [](const Bound& c) { return max_pool(c.x(), c.sliding(), c.integer("ceil") != 0); }),
      coded("avg_pool", "x, size, stride, padding=0, ceil=false, count_padding=true",
            [](const Bound& c) {
              return average_pool(c.x(), c.sliding(), c.integer("ceil") != 0, c.integer("count_padding") != 0);
            }),
  };
  return table;
}

Names bind(Scope& scope, const Definition& definition, const std::vector<Argument>& arguments) {
  std::vector<Setting> parameters;
  std::vector<std::string> known;
  for (const std::string& parameter : split(definition.parameters, ','))
    known.push_back(parameters.emplace_back(split_setting(parameter)).key);
  if (arguments.size() > parameters.size()) reject("{} takes ({})", definition.name, definition.parameters);
  Names names;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = arguments[i].keyword.empty() ? known[i] : arguments[i].keyword;
    if (!contains(known, name)) reject_name(fmt::format("parameter of {},", definition.name), name, known);
    if (!names.emplace(name, arguments[i]).second) reject("{} is given twice", name);
  }
  for (const auto& [name, fallback] : parameters) {
    if (names.contains(name)) continue;
    if (fallback.empty()) reject("{} takes ({}), and {} is missing", definition.name, definition.parameters, name);
    names[name] = names.contains(fallback) ? names[fallback] : Argument{expand(scope, fallback, {})};
  }
  return names;
}

Term call_defined(Scope& scope, const Definition& definition, const std::vector<Argument>& arguments) {
  const Bound call{scope, bind(scope, definition, arguments)};
  if (definition.code != nullptr) return definition.code(call);
  const Term result = expand(scope, definition.text, call.names);
  if (definition.gradient.empty()) return result;
  return scope.graph.add({Primitive::own_gradient,
                          {result, call.tensor("x")},
                          result->shape,
                          result->type,
                          Rule{definition.gradient, call.axes()}});
}

}  // namespace

Term call(Scope& scope, const std::string& name, const std::vector<Argument>& arguments) {
  const bool swaps = scope.mutates(Mutation::Kind::other_gelu) && name.starts_with("gelu");
  if (const Definition* definition = find_named(definitions(), !swaps ? name : name == "gelu" ? "gelu_tanh" : "gelu"))
    return call_defined(scope, *definition, arguments);
  const std::span<const Function> elementwise = functions();
  const Format* type = name == "dtype" ? &scope.dtype : contains(type_names(), name) ? &type_named(name) : nullptr;
  const auto is_offered = [&](const Function& one) {
    return one.is_offered || (one.is_imitation && (scope.mutation.makes_roundings || !scope.mutation.rounding.empty()));
  };
  const Function* function = find_named(elementwise, name);
  if (type == nullptr && (function == nullptr || !is_offered(*function))) {
    std::vector<std::string> known = names_of(definitions()) + type_names();
    for (const Function& one : elementwise) known.emplace_back(is_offered(one) ? one.name : "");
    std::erase_if(known, std::not_fn(is_name));
    reject_name("function", name, known);
  }
  Terms operands;
  for (const Argument& argument : arguments) {
    if (!argument.keyword.empty()) reject("{} takes no names", name);
    operands.push_back(argument.tensor());
  }
  if (type != nullptr && operands.size() != 1) reject("{} takes 1 argument", name);
  return type != nullptr ? cast(operands[0], *type) : applied(name, operands);
}

}  // namespace normcheck::formula
