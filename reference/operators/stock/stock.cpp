#include "reference/operators/stock/stock.h"

#include "reference/operators/formula/formulas.h"

namespace normcheck {
namespace {

struct FormulaFile {
  std::string name;
  const char* text;
};

const std::vector<FormulaFile>& formula_files() {
  static const std::vector<FormulaFile> files = {
#include "formula_files.inc"
  };
  return files;
}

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
                                                           {"causal", "is_causal"},
                                                           {"label_smoothing", "smoothing"},
                                                           {"softcap", "logit_softcapping"},
                                                           {"z_loss", "lse_square_scale"}};
  return names.contains(name) ? split(names.at(name), ',') : std::vector<std::string>();
}

void add_other_names(Tensors& tensors, const Problem& /*problem*/) {
  for (Tensor& tensor : tensors) {
    tensor.aliases = other_names(tensor.name);
    tensor.view_of.clear();  // a sum over one row is no view
  }
}

}  // namespace

std::vector<Operator> passes_of_file(const std::string& name, const std::map<std::string, std::string>& stand_ins) {
  const FormulaFile& file = require_named(formula_files(), "file", name + ".toml");
  std::vector<Operator> passes = passes_of_stock_formula(file.text, file.name, stand_ins);
  for (Operator& op : passes) {
    for (Option& option : op.options) option.aliases = other_names(option.name);
    change_tensors(op, add_other_names);
  }
  return passes;
}

std::vector<Operator> with_own_inputs(std::vector<Operator> passes) {
  for (Operator& op : passes) {
    std::erase_if(op.options, [](const Option& option) { return option.name == "on"; });
    for (Option& option : op.options) {
      if (option.kind == Option::Kind::flag) option.aliases.clear();
    }
    op.by_position.clear();
    op.saver = nullptr;
    op.undefined = nullptr;
  }
  return passes;
}

void change_tensors(Operator& op, void (*change)(Tensors&, const Problem&)) {
  op.tensors = [change, before = op.tensors](const Problem& problem) {
    Tensors tensors = before(problem);
    change(tensors, problem);
    return tensors;
  };
}

void drop(Tensors& tensors, std::string_view name) {
  std::erase_if(tensors, [&](const Tensor& tensor) { return tensor.name == name; });
}

std::vector<Operator> stock_operators() {
  const std::vector<Operator> layer = norm_passes("layer_norm");
  const std::vector<Operator> rms = norm_passes("rms_norm");
  std::vector<Operator> all =
      std::vector{layer[0], rms[0], layer[1], rms[1], quantized_layer_norm(), quantize(), dequantize()} +
      log_softmax_passes() + cross_entropy_passes() + norm_linear_passes();
  for (const FormulaFile& file : formula_files()) {
    const std::string name = file.name.substr(0, file.name.find('.'));
    if (find_named(all, name) == nullptr) all = std::move(all) + passes_of_file(name);
  }
  return all;
}

}  // namespace normcheck
