#include "reference/operators/from_files.h"

#include "reference/operators/formula/formulas.h"
#include "reference/operators/quantize/coded.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

struct FormulaFile {
  const char* name;
  const char* text;
};

constexpr std::array kFormulaFiles = std::to_array<FormulaFile>({
#include "formula_files.inc"
});

// As PyTorch, ONNX and the kernels of models call them.
std::vector<std::string> other_names(const std::string& name) {
  static const std::map<std::string, std::string> names = {{"gamma", "weight,gain,w"},
                                                           {"beta", "bias,b"},
                                                           {"dgamma", "dweight"},
                                                           {"dbeta", "dbias"},
                                                           {"q_gamma", "q_weight"},
                                                           {"k_gamma", "k_weight"},
                                                           {"gate", "z"},
                                                           {"groups", "num_groups"},
                                                           {"eps", "epsilon,variance_epsilon"},
                                                           {"causal", "is_causal"}};
  return names.contains(name) ? split(names.at(name), ',') : std::vector<std::string>();
}

Operator as_stock(Operator op) {
  // Rows of any rank are those of the operators that are written by hand.
  if (names_of(op.dimensions) == std::vector<std::string>{"rows", "cols"}) {
    op.takes_any_rank = true;
    op.dimensions.front().least = 0;
  }
  op.is_layer = op.forward.empty() && contains(op.by_position, "gamma");
  for (Option& option : op.options) option.aliases = other_names(option.name);
  op.tensors = [plain = op.tensors](const Problem& problem) {
    Tensors tensors = plain(problem);
    for (Tensor& tensor : tensors) tensor.aliases = other_names(tensor.name);
    return tensors;
  };
  return op.name == "glu" ? with_codes(std::move(op)) : op;
}

}  // namespace

std::vector<Operator> operators_from_files() {
  std::vector<Operator> all;
  for (const auto& [name, text] : kFormulaFiles)
    std::ranges::transform(passes_of_stock_formula(text, name), std::back_inserter(all), as_stock);
  return all;
}

}  // namespace normcheck
