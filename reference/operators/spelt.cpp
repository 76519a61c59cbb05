#include "reference/operators/spelt.h"

#include <mutex>

#include "reference/operators/formula/reference.h"
#include "reference/operators/norm/description.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

const formula::Formula& parsed(const Spelling& spelling) {
  static std::mutex mutex;
  static std::map<std::string, formula::Formula> formulas;
  const std::string text = fmt::format("outputs = '{}'\nformula = '''\n{}'''\n[inputs]\n{}", spelling.outputs,
                                       spelling.lines, spelling.inputs);
  const std::scoped_lock lock(mutex);
  if (!formulas.contains(text)) formulas[text] = formula::Formula::parse(text, "stock.toml");
  return formulas.at(text);
}

class Spelt : public Reference {
 public:
  Spelt(std::unique_ptr<Reference> by_hand, const Spelling& spelling, const Problem& problem, const Contract& contract,
        Inputs& inputs, bool is_exact, const formula::Mutation& mutation = {})
      : by_hand_(std::move(by_hand)), rows_left_(problem.rows()) {
    formula::Setup setup{&problem.dtype(),
                         {problem.rows(), problem.cols()},
                         {},
                         spelling.is_differentiated ? formula::Goal::backward : formula::Goal::forward,
                         contract,
                         mutation};
    setup.has_rows = [tensors = problem.op().tensors(problem)](const std::string& name) {
      const Tensor* tensor = find_named(tensors, name);
      return tensor != nullptr && tensor->extent != Tensor::Extent::shared;
    };
    derived_ = formula::make_reference(parsed(spelling), setup, nullptr, inputs, is_exact);
  }

  void row(int64_t index, const Sink& sink) override {
    --rows_left_;
    join([&](Reference& reference, const Sink& to) { reference.row(index, to); }, sink);
  }

  // A formula's shared outputs are over all rows, and not over those that were asked for.
  void finish(const Sink& sink) override {
    if (rows_left_ > 0) return by_hand_->finish(sink);
    join([](Reference& reference, const Sink& to) { reference.finish(to); }, sink);
  }

  void focus(const Focus& focus) override { derived_->focus(focus); }
  Tiles* tiles() override { return derived_->tiles(); }

 private:
  template <class Step>
  void join(Step step, const Sink& sink) {
    std::vector<std::string> given;
    step(*derived_,
         [&](std::string_view output, const Expected& expected) { sink(given.emplace_back(output), expected); });
    step(*by_hand_, [&](std::string_view output, const Expected& expected) {
      if (!contains(given, output)) sink(output, expected);
    });
  }

  std::unique_ptr<Reference> by_hand_;
  std::unique_ptr<Reference> derived_;
  int64_t rows_left_;
};

// The value as it may be after it has been stored in any of the 16-bit types that these options give.
std::string stored_as(std::string value, const Problem& problem, const std::vector<std::string>& options,
                      bool is_stored) {
  for (const char* type : {"bf16", "f16"}) {
    if (is_stored &&
        std::ranges::any_of(options, [&](const std::string& one) { return problem.type(one).name == type; }))
      value = fmt::format("f32({}({}))", type, value);
  }
  return value;
}

// Eager code takes the steps one by one.
std::string log_softmax_of(const std::string& x, const Contract& contract) {
  return contract.eager ? fmt::format("h = f32({0}) - max(f32({0}))\nlogp = h - log(sum(exp(h)))\n", x)
                        : fmt::format("logp = log_softmax(f32({}))\n", x);
}

// The lines that make z and logp of the logits.
std::string capped_log_softmax(const Problem& problem, const Contract& contract) {
  const bool is_backward = !problem.op().forward.empty();
  const std::string z = problem.sets("softcap")
                            ? fmt::format("z = {0} * tanh(f32(logits) / {0})\n", problem.text("softcap"))
                            : "z = f32(logits)\n";
  if (contract.eager || !contract.logp_rounded.value_or(!is_backward))
    return z + log_softmax_of("z", changed(contract, &Contract::eager, contract.eager && !is_backward));
  return z + (problem.sets("softcap") ? "logp = f32(dtype(log_softmax(z)))\n" : "logp = f32(log_softmax(logits))\n");
}

// The lines that smooth the loss of each row.
std::string smoothed(const Problem& problem, const Contract& contract) {
  std::string lines = fmt::format("spread = broadcast({} * {} / cols, [1, cols])\nsmooth = -sum(spread * logp)\n",
                                  problem.flag("weight") ? "f32(weight)" : "f32(1)", problem.text("label_smoothing"));
  if (contract.lse_formed.value_or(true))
    lines += "smooth = smooth + doubt(sum(spread) * logsumexp(z) - sum(spread * z))\n";
  return lines + fmt::format("loss = loss * (1 - {}) + where(counts, reshape(smooth, [rows]), 0)\n",
                             problem.text("label_smoothing"));
}

}  // namespace

std::optional<Spelling> spell_norm(const Problem& problem, const Contract& contract) {
  const bool is_backward = !problem.op().forward.empty();
  if (problem.sets("cast") || problem.type("y_type").bytes == 1 || (is_backward && problem.flag("residual")))
    return std::nullopt;
  const auto stored = [&](const std::string& value, bool is_stored) {
    return stored_as(value, problem, {"cast", "weight_type", "y_type"}, is_stored);
  };
  const std::string_view weights = problem.type("weight_type").name;
  const bool has_statistics = !is_backward && problem.flag("stats");
  Spelling spelling{"x = 'rows cols'\n", "h = f32(x)\n",
                    has_statistics ? is_centred(problem) ? "y,mean,rstd" : "y,rstd" : "y", is_backward};
  if (problem.flag("residual")) {
    spelling.inputs += fmt::format("residual = 'rows cols: {}'\n", problem.type("residual_type").name);
    spelling.lines += contract.residual_rounded.value_or(false) ? "h = f32(x + residual)\n" : "h = h + f32(residual)\n";
  }
  if (is_centred(problem)) spelling.lines += "mean = mean(h)\nh = h - mean\n";
  spelling.lines +=
      fmt::format("rstd = {}(mean(h * h) + {})\n", contract.eager ? "1 / sqrt" : "rsqrt", spell(problem.number("eps")));
  const bool stores_xhat =
      is_backward ? contract.gradient_rounded : contract.xhat_rounded.value_or(!is_centred(problem));
  spelling.lines += fmt::format("y = {}\n", stored("h * rstd", stores_xhat));
  if (problem.flag("gamma")) {
    spelling.inputs += fmt::format("gamma = 'cols: {}'\n", weights);
    const std::string gain = !problem.flag("zero_centered")           ? "f32(gamma)"
                             : contract.gamma_rounded.value_or(false) ? "f32(1 + gamma)"
                                                                      : "1 + f32(gamma)";
    // Spread over the rows first, so that each term of its gradient may be stored.
    const std::string spread =
        stored(fmt::format("broadcast({}, [rows, cols])", gain), is_backward && contract.gradient_rounded);
    spelling.lines += fmt::format("y = {}\n", stored("y * " + spread, !is_backward && contract.product_rounded));
  }
  if (has_beta(problem)) {
    spelling.inputs += fmt::format("beta = 'cols: {}'\n", weights);
    spelling.lines += "y = y + f32(beta)\n";
  }
  spelling.lines += fmt::format("y = {}(y)\n", problem.type("y_type").name);
  return spelling;
}

std::optional<Spelling> spell_log_softmax(const Problem& problem, const Contract& contract) {
  if (problem.op().forward.empty())
    return Spelling{"x = 'rows cols'\n", log_softmax_of("x", contract) + "y = dtype(logp)\n", "y"};
  if (!problem.flag("recompute"))
    return Spelling{"y = 'rows cols'\ndy = 'rows cols'\n", "dx = dtype(f32(dy) - exp(f32(y)) * sum(f32(dy)))\n", "dx"};
  return Spelling{"x = 'rows cols'\n",
                  contract.logp_rounded.value_or(false) ? "y = log_softmax(x)\n" : "y = dtype(log_softmax(f32(x)))\n",
                  "y", true};
}

std::optional<Spelling> spell_cross_entropy(const Problem& problem, const Contract& contract) {
  if (problem.sets("cast")) return std::nullopt;
  Spelling spelling{"logits = 'rows cols'\ntarget = 'rows: index(cols)'\n", capped_log_softmax(problem, contract),
                    "loss", !problem.op().forward.empty()};
  if (problem.flag("weight")) spelling.inputs += "weight = 'cols: constant'\n";
  spelling.lines +=
      fmt::format("counts = target != {}\nclass = where(counts, target, 0)\nshare = where(counts, {}, 0)\n",
                  problem.integer("ignore_index"), problem.flag("weight") ? "f32(take(weight, class))" : "1");
  spelling.lines += "loss = where(counts, -squeeze(gather(logp, reshape(class, [rows, 1]))) * share, 0)\n";
  if (problem.sets("label_smoothing")) spelling.lines += smoothed(problem, contract);
  const auto reduced = [reduction = problem.text("reduction")](const std::string& terms, const char* shares) {
    if (reduction == "none") return terms;
    return reduction == "sum" ? fmt::format("sum({})", terms) : fmt::format("sum({}) / sum({})", terms, shares);
  };
  std::string loss = reduced("loss", "share");
  if (problem.sets("z_loss")) {
    spelling.lines += "lse = reshape(logsumexp(z), [rows])\n";
    loss += " + " + reduced(fmt::format("where(counts, {} * lse * lse, 0)", problem.text("z_loss")), "f32(counts)");
  }
  spelling.lines += fmt::format("loss = dtype({})\n", loss);
  return spelling;
}

Operator with_formula(Operator op, Speller speller) {
  const References::Make by_hand = op.reference.fast;
  for (const bool is_exact : {false, true}) {
    References::Make& make = is_exact ? op.reference.exact : op.reference.fast;
    make = [=, own = make](const Problem& problem, const Contract& contract,
                           Inputs& inputs) -> std::unique_ptr<Reference> {
      std::unique_ptr<Reference> reference = own(problem, contract, inputs);
      const auto spelling = contract.needs_formula() && problem.rows() > 0 ? speller(problem, contract) : std::nullopt;
      if (!spelling) return reference;
      return std::make_unique<Spelt>(std::move(reference), *spelling, problem, contract, inputs, is_exact);
    };
  }
  op.imitation = [=](bool spares_gradients) {
    return [=](const Problem& problem, const Contract& contract, Inputs& inputs) -> std::unique_ptr<Reference> {
      constexpr int kFirstLine = 3;  // of the text that `parsed` makes
      const auto spelling = problem.rows() > 0 ? speller(problem, contract) : std::nullopt;
      if (!spelling || (contract.eager && problem.dtype().bytes != 2))
        reject("it has no imitation under these options");
      // Of eager code, what is known here is the cap on logits, which is the first line.
      formula::Mutation mutation = contract.eager ? formula::Mutation{formula::Mutation::Kind::narrow, kFirstLine, 0, 0,
                                                                      fmt::format("as_{}", problem.dtype().name)}
                                                  : formula::Mutation{.makes_roundings = true};
      mutation.spares_gradients = spares_gradients;
      return std::make_unique<Spelt>(by_hand(problem, contract, inputs), *spelling, problem, contract, inputs, false,
                                     mutation);
    };
  };
  return op;
}

}  // namespace normcheck
