#pragma once

#include <array>

#include "harness/cases/region.h"

namespace normcheck {

// A declaration as it is typed. Each field is a list with commas.
struct DeclarationText {
  // A contract in `more` takes the place of ours. The rest adds to ours, and wins where both set one thing.
  [[nodiscard]] DeclarationText with(const DeclarationText& more) const;
  // As Python takes it: contract="llama", where="cols<=8". Empty if it has no field.
  [[nodiscard]] std::string as_keywords() const;

  bool operator==(const DeclarationText&) const = default;

  std::string contract;
  std::string where;
  std::string options;
  std::string types;
  std::string supports;
  std::string overwrites;
  std::string accumulates;
};

struct DeclarationField {
  std::string_view name;
  std::string DeclarationText::*text;
  std::string_view example;
  std::string_view meaning;
};

inline constexpr std::array kDeclarationFields = std::to_array<DeclarationField>({
    {"contract", &DeclarationText::contract, "llama", "The kernels' precision and deliberate roundings"},
    {"where", &DeclarationText::where, "cols%8==0,cols<=32768", "Their domain, into which cases are fitted"},
    {"options", &DeclarationText::options, "eps=1e-5,zero_centered=true", "Options that they have built in"},
    {"types", &DeclarationText::types, "gamma=f32,y=e4m3", "Tensors whose type is not the case's"},
    {"supports", &DeclarationText::supports, "strides,no_beta", "What they take beyond the plain dense call"},
    {"overwrites", &DeclarationText::overwrites, "dy", "Inputs that they may destroy"},
    {"accumulates", &DeclarationText::accumulates, "dgamma,dbeta", "Outputs that they add to"},
});

// What a kernel of one operator says of itself: its limits, and what it does on purpose.
struct Declaration {
  // Each part must make sense for `op`, for one of `others`, or for their other pass; those that do not for `op` are
  // left out. Errors name the field after `prefix`. Throws InputError.
  static Declaration parse(const DeclarationText& text, const Operator& op,
                           const std::vector<const Operator*>& others = {}, std::string_view prefix = "");

  // What it would have to list under `supports` to be given this problem.
  [[nodiscard]] std::vector<std::string> missing_features(const Problem& problem) const;
  [[nodiscard]] bool asks_for(const Tensor& output) const;
  // It is asked for it, and may not leave it out.
  [[nodiscard]] bool owes(const Tensor& output) const;
  // Those that it is asked for, in the types that it gives them.
  [[nodiscard]] Tensors outputs(const Problem& problem) const;
  // Whether it takes tensors in the case's own rank, and not as rows x cols.
  [[nodiscard]] bool keeps_rank(const Operator& op) const;

  DeclarationText text;  // each part in its one spelling
  Contract contract;
  Region domain;
  Settings built_in;      // the options that `options` and `types` settle
  Settings output_types;  // the rest of `types`
  std::vector<std::string> supports;
  std::vector<std::string> overwrites;
  std::vector<std::string> accumulates;
};

// The cause of an `unsupported` for want of this feature.
std::string undeclared(std::string_view feature);

}  // namespace normcheck
