#pragma once

#include <memory>
#include <string>
#include <vector>

#include "reference/bound/contract.h"
#include "reference/exact/exact.h"
#include "reference/operator/option.h"
#include "reference/operator/problem.h"
#include "reference/operator/reference.h"
#include "reference/operator/tensor.h"

namespace normcheck {

struct References {
  using Make = std::unique_ptr<Reference> (*)(const Problem&, const Contract&, Inputs&);

  // The two references that one class template gives.
  template <template <class> class Kind>
  static References of() {
    return {&make<Kind<double>>, &make<Kind<Exact>>};
  }

  Make fast;
  Make exact;

 private:
  template <class Kind>
  static std::unique_ptr<Reference> make(const Problem& problem, const Contract& contract, Inputs& inputs) {
    return std::make_unique<Kind>(problem, contract, inputs);
  }
};

struct Operator {
  std::string name;
  std::vector<std::string> dtypes;
  Options options;
  Tensors (*tensors)(const Problem&);
  References reference;
  // The roundings that change this problem's answer, and that a contract may leave open.
  Forks (*forks)(const Problem&) = nullptr;
  // Throws InputError for options that do not go together.
  void (*check)(const Problem&) = nullptr;
  // Whether the outputs of one row depend on the other rows.
  bool (*couples_rows)(const Problem&) = nullptr;
};

// Descriptions are put together from lists of options and lists of tensors.
template <class T>
std::vector<T> operator+(std::vector<T> list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

inline const std::vector<std::string> kFloatTypes = {"f32", "bf16", "f16"};
inline const std::vector<std::string> kSameOrFloatTypes = {std::string(kSameType), "f32", "bf16", "f16"};

// Every contract without open choices that `contract` admits for this problem. Meeting one of them is enough.
std::vector<Contract> readings(const Problem& problem, const Contract& contract);

const std::vector<Operator>& operators();
// Throws InputError for an unknown name.
const Operator& find_operator(std::string_view name);
// The forward pass of a backward one, and else the operator itself.
const Operator& forward_pass(const Operator& op);
// Each input and each output that the operator has under any options.
const Tensors& possible_tensors(const Operator& op);
// A kernel that supports this is offered each optional output, and is judged on those that it writes.
inline constexpr std::string_view kAnyOptionalOutputs = "optional_outputs";
// Every name that a kernel's `supports` may list.
std::vector<std::string> features();

}  // namespace normcheck
