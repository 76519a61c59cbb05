#pragma once

#include <array>

#include "reference/operator/operator.h"

namespace normcheck {

// The limits and habits of a kernel that are no faults. Each field is a list with commas.
struct Declaration {
  // For a kernel of `op`. The parts must each make sense for one of `ops` or for its other pass, and those that do not
  // for `op` are left out. Errors name the field after `prefix`. Throws InputError.
  [[nodiscard]] Declaration checked(const Operator& op, const std::vector<const Operator*>& ops,
                                    std::string_view prefix = "") const;
  // A contract in `more` takes the place of ours. The rest adds to ours, and wins where both set one thing.
  [[nodiscard]] Declaration with(const Declaration& more) const;

  // The options that `options` and `types` settle.
  [[nodiscard]] Settings built_in(const Operator& op) const;
  // What it would have to list under `supports` to be given this problem; empty if nothing.
  [[nodiscard]] std::string missing_feature(const Problem& problem) const;
  [[nodiscard]] bool asks_for(const Tensor& output) const;
  // It is asked for it, and may not leave it out.
  [[nodiscard]] bool owes(const Tensor& output) const;
  // Those that it is asked for, in the types that it gives them.
  [[nodiscard]] Tensors outputs(const Problem& problem) const;

  bool operator==(const Declaration&) const = default;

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
  std::string Declaration::*text;
  std::string_view example;
  std::string_view meaning;
};

inline constexpr std::array kDeclarationFields = std::to_array<DeclarationField>({
    {"contract", &Declaration::contract, "llama", "The kernels' precision and deliberate roundings"},
    {"where", &Declaration::where, "cols%8==0,cols<=32768", "Their domain, into which cases are fitted"},
    {"options", &Declaration::options, "eps=1e-5,zero_centered=true", "Options that they have built in"},
    {"types", &Declaration::types, "gamma=f32,y=e4m3", "Tensors whose type is not the case's"},
    {"supports", &Declaration::supports, "strides,no_beta", "What they take beyond the plain dense call"},
    {"overwrites", &Declaration::overwrites, "dy", "Inputs that they may destroy"},
    {"accumulates", &Declaration::accumulates, "dgamma,dbeta", "Outputs that they add to"},
});

// The cause of an `unsupported` for want of this feature; empty for none.
std::string undeclared(std::string_view feature);

// Whether a checked field has this part.
bool lists(std::string_view field, std::string_view part);

}  // namespace normcheck
