#include "reference/language/library.h"

#include <numeric>
#include <utility>

#include "reference/description/reference.h"
#include "reference/graph/build.h"
#include "reference/graph/functions.h"
#include "reference/language/indexing.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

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

Term table_of_numbers(const Bound& call, const Format& type) {
  std::vector<double> numbers = call["values"].numbers;
  for (const Argument& item : numbers.empty() ? call["values"].list() : std::vector<Argument>())
    numbers.push_back(item.number());
  if (!is_float(type) && !std::ranges::all_of(numbers, [](double one) { return one == std::trunc(one); }))
    reject("whole numbers are due");
  return constant(call.scope.graph, numbers, type, {std::ssize(numbers)});
}

Term counting_up(const Bound& call) {
  constexpr int64_t kLongest = 1 << 26;
  if (call.integer("count") < 0 || call.integer("count") > kLongest)
    reject("it counts up to between 0 and {}", kLongest);
  std::vector<double> numbers(call.integer("count"));
  std::iota(numbers.begin(), numbers.end(), 0);
  return constant(call.scope.graph, numbers, format("i64"), {call.integer("count")});
}

Term squeezed(const Bound& call) {
  Shape shape = call.x()->shape;
  for (const int64_t axis : call.axes()) {
    if (std::exchange(shape[axis_of(call.x(), axis)], -1) != 1) reject("the axis {} does not have the size 1", axis);
  }
  std::erase(shape, -1);
  return reshape(call.x(), shape);
}

Term maybe_rounded(const Bound& call) {
  std::vector<const Format*> types;
  for (const Term one : call.tensors("types")) {
    if (is_16_bits(*one->type)) add_once(types, one->type);
  }
  Term x = cast(call.tensor("x"), format("f32"));
  for (const Format* type : types)
    x = call.scope.mutation.makes_roundings ? marked(fmt::format("as_{}_alone", type->name), x)
                                            : marked("may_round", x, type);
  return x;
}

Term assumed_choice(const Bound& call) {
  const Term result = reshape(cast(call.tensor("result"), *call.x()->type), call.x()->shape);
  return call.scope.assumed.emplace_back(call.x(), result).second;
}

// Of a sort or of the first k.
Term in_order(const Bound& call, bool gives_places) {
  const int64_t axis = call.integer("axis");
  const bool is_whole = !call.names.contains("k");
  const int64_t count = is_whole ? call.x()->shape[axis_of(call.x(), axis)] : call.integer("k");
  const Ranking ranking{!call.flag(is_whole ? "descending" : "largest"), is_whole && call.flag("stable"),
                        is_whole || call.flag("sorted")};
  return gives_places ? order(call.x(), {axis}, count, ranking) : ranked(call.x(), axis, count, ranking);
}

// It only shows the shape and the type of a result, and which inputs its gradient reaches.
Term stand_in(const Bound& call) {
  Term all = constant(call.scope.graph, {kUnset}, format("f32"), {});
  for (const Term input : call.tensors("inputs"))
    all = applied("add", {all, reshape(sum(reshape(cast(input, format("f32")), {-1}), {0}), {})});
  return broadcast(cast(all, *call["type"].tensor()->type), call.integers("shape"));
}

constexpr std::string_view kSort = "x, axis=-1, descending=false, stable=false";
constexpr std::string_view kTop = "x, k, axis=-1, largest=true, sorted=true";
constexpr std::string_view kMaxPool = "x, size, stride, padding=0, dilation=1, ceil=false";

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
      coded("rounded", "x, type", [](const Bound& c) { return rounded(c.tensor("x"), *c["type"].tensor()->type); }),
      coded("maybe_rounded", "x, types", maybe_rounded),
      coded("bitcast", "x, type", [](const Bound& c) { return bitcast(c.tensor("x"), *c["type"].tensor()->type); }),
      {"bit_not", "x", "-1 - x"},
      {"in_place_of", "x, value, axis=0", "value", "g"},
      coded("assume", "x, result", assumed_choice),
      coded("recorded", "shape, type, inputs", stand_in),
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
      coded("argmax", "x, axis=-1", [](const Bound& c) { return order(c.x(), c.axes(), 1, {}); }),
      coded("sort", kSort, [](const Bound& c) { return in_order(c, false); }),
      coded("argsort", kSort, [](const Bound& c) { return in_order(c, true); }),
      coded("topk", kTop, [](const Bound& c) { return in_order(c, false); }),
      coded("argtopk", kTop, [](const Bound& c) { return in_order(c, true); }),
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
      {"log_softmax", "x, axis=-1, like=x",
       "h = f32(x) - max(f32(x), axis) \n y = like(h - log(sum(exp(h), axis)), like)",
       "d = f32(g) - exp(f32(y)) * sum(f32(g), axis) \n dx = d + slack(winner(x, axis) * sum(d, axis))"},
      {"logsumexp", "x, axis=-1", "m = max(x, axis) \n y = log(sum(exp(x - m), axis)) + m",
       "d = g * exp(x - y) \n dx = d + slack(winner(x, axis) * (g - sum(d, axis)))"},

      coded("size", "x, axis",
            [](const Bound& c) {
              const int64_t size = c.x()->shape[axis_of(c.x(), c.integer("axis"))];
              if (size == 0) reject("the axis has no elements");
              return literal(c.scope.graph, static_cast<double>(size), format("i64"));
            }),
      coded("tensor", "values", [](const Bound& c) { return table_of_numbers(c, format("f32")); }),
      coded("integers", "values", [](const Bound& c) { return table_of_numbers(c, format("i64")); }),
      coded("unset", "shape, type=f32",
            [](const Bound& c) {
              return broadcast(constant(c.scope.graph, {kUnset}, *c["type"].tensor()->type, {}), c.integers("shape"));
            }),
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
      coded("concat", "parts, axis=-1", [](const Bound& c) { return concat(c.tensors("parts"), c.integer("axis")); }),
      coded("pad", "x, amounts, value=0",
            [](const Bound& c) { return pad(c.x(), c.integers("amounts"), c["value"].number()); }),
      coded("gather", "x, index, axis=-1",
            [](const Bound& c) { return gather(c.x(), c.tensor("index"), c.integer("axis")); }),
      coded("take", "x, index, axis=0", taken_slices),
      coded("scatter", "x, index, source, axis=-1", [](const Bound& c) { return scattered_into(c, Primitive::put); }),
      coded("scatter_add", "x, index, source, axis=-1",
            [](const Bound& c) { return scattered_into(c, Primitive::scatter); }),
      coded("index_put", "x, index, source, axis=0", [](const Bound& c) { return with_slices(c, Primitive::put); }),
      coded("index_add", "x, index, source, axis=0", [](const Bound& c) { return with_slices(c, Primitive::scatter); }),
      coded("strided", "x, shape, strides, offset=0", strided_view),
      coded("overwrite", "x, parts, strides, offsets", overwritten),

      coded("matmul", "a, b", [](const Bound& c) { return matmul(c.tensor("a"), c.tensor("b")); }),
      coded("solve_triangular", "a, b, upper=false, unit=false",
            [](const Bound& c) {
              return solve_triangular(c.tensor("a"), c.tensor("b"), c.flag("upper"), c.flag("unit"));
            }),
      coded("conv", "x, weight, stride=1, padding=0, dilation=1, groups=1",
            [](const Bound& c) { return convolution(c.x(), c.tensor("weight"), c.sliding(), c.integer("groups")); }),
      coded("conv_transpose", "x, weight, stride=1, padding=0, dilation=1, groups=1, output_padding=0",
            [](const Bound& c) {
              return transposed_convolution(c.x(), c.tensor("weight"), c.sliding(), c.integers("output_padding"),
                                            c.integer("groups"));
            }),
      coded("max_pool", kMaxPool, [](const Bound& c) { return max_pool(c.x(), c.sliding(), c.flag("ceil")); }),
      coded("argmax_pool", kMaxPool,
            [](const Bound& c) { return max_pool_places(c.x(), c.sliding(), c.flag("ceil")); }),
      coded("avg_pool", "x, size, stride, padding=0, ceil=false, count_padding=true, dilation=1",
            [](const Bound& c) { return average_pool(c.x(), c.sliding(), c.flag("ceil"), c.flag("count_padding")); }),
  };
  return table;
}

struct Parameters {
  std::vector<Setting> with_defaults;
  std::vector<std::string> names;
};

const Parameters& parameters_of(const Definition& definition) {
  static const std::vector<Parameters> all = [] {
    std::vector<Parameters> parsed;
    for (const Definition& one : definitions()) {
      auto& [with_defaults, names] = parsed.emplace_back();
      for (const std::string& parameter : split(one.parameters, ','))
        names.push_back(with_defaults.emplace_back(split_setting(parameter)).key);
    }
    return parsed;
  }();
  return all[&definition - definitions().data()];
}

Names bind(Scope& scope, const Definition& definition, const std::vector<Argument>& arguments) {
  const auto& [parameters, known] = parameters_of(definition);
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
    return one.is_offered || (one.is_imitation && scope.mutation.may_imitate());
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
