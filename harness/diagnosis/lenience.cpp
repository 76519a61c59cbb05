#include "harness/diagnosis/lenience.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

bool is_users(const std::string& impl, const std::vector<Backend>& backends) {
  return std::ranges::any_of(
      backends, [&](const Backend& one) { return !one.is_stock() && find_named(one.kernels, impl) != nullptr; });
}

bool is_batched(const Problem& problem) { return problem.op().takes_any_rank && problem.shape().size() > 2; }

std::string view_in_words(const Problem& problem) {
  const std::string_view view = problem.text("view");
  if (view == "broadcast") return "a gradient with stride 0";
  if (view == "whole") return "a 3-D tensor";
  return fmt::format("a {} {}tensor", view, is_batched(problem) ? "3-D " : "");
}

// On the same values, in dense rows or in a dense tensor of the same rank.
bool fails_if_dense(const Result& result, bool keeps_rank, const KernelInfo& kernel, Prober& prober) {
  const Case& test_case = *result.test_case;
  const Problem& problem = test_case.problem();
  Settings dense = {{"view", keeps_rank ? "whole" : "none"}};
  if (problem.text("view") == "broadcast" && problem.has("dy")) dense["dy"] = "constant";
  const std::vector<Result> results =
      prober.judge(kernel, {problem.with(dense), test_case.inputs(), test_case.seed(), test_case.saved()});
  return std::ranges::any_of(results,
                             [&](const Result& one) { return one.output == result.output && is_failure(one.verdict); });
}

}  // namespace

std::vector<std::string> excuse_views(std::vector<Result>& results, const std::vector<Backend>& backends,
                                      Prober& prober) {
  std::map<std::string, std::pair<std::vector<std::string>, std::string>> wrong;  // by kernel: the views, and a case
  std::map<std::pair<const Case*, std::string>, std::string> excuses;             // by case and kernel
  for (const Result& result : results) {
    const Problem& problem = result.test_case->problem();
    if (!is_failure(result.verdict) || !problem.sets("view")) continue;
    const KernelInfo& kernel = kernel_of(result, backends);
    const Declaration& declared = kernel.declared;
    // `strides` promises nothing about rank.
    const bool is_for_matrices =
        is_batched(problem) && !declared.keeps_rank(problem.op()) && fails_if_dense(result, true, kernel, prober);
    const bool takes_strides = contains(declared.supports, "strides") || contains(declared.supports, kAnyStrides);
    if (takes_strides && !is_for_matrices) continue;
    const bool is_by_view = !fails_if_dense(result, false, kernel, prober);
    if (is_by_view && is_users(kernel.name, backends)) {
      auto& [views, example] = wrong[kernel.name];
      add_once(views, is_for_matrices ? "a 3-D tensor" : view_in_words(problem));
      if (example.empty()) example = result.test_case->id();
    }
    excuses[{result.test_case, result.impl}] =
        is_by_view ? "wrong on a view that it does not declare" : "wrong on the same dense tensor too";
  }
  // The outputs that such a call got right show nothing either.
  for (Result& result : results) {
    if (const auto excuse = excuses.find({result.test_case, result.impl}); excuse != excuses.end())
      result = {result.test_case, result.impl, result.output, result.contract, Verdict::unsupported, excuse->second};
  }
  std::vector<std::string> warnings;
  warnings.reserve(wrong.size());
  for (const auto& [impl, found] : wrong) {
    warnings.push_back(fmt::format(
        "{} raises no error, and is wrong, on {}, as in {}; make its inputs contiguous matrices, or refuse them", impl,
        join(found.first, " and on "), found.second));
  }
  return warnings;
}

std::vector<std::string> lax_passes(const std::vector<Result>& results, const std::vector<Backend>& backends,
                                    Prober& prober) {
  constexpr double kFarOffset = 1e4;
  constexpr double kFarOff = 100;  // times the bound without it
  // For each kernel and operator, the result that is most off where the logits lie far from 0.
  std::map<std::pair<std::string, const Operator*>, const Result*> suspects;
  for (const Result& result : results) {
    const Case& test_case = *result.test_case;
    if (result.verdict != Verdict::pass || result.max_ulp < 8 || !test_case.problem().op().takes_masks ||
        test_case.inputs().family->name != "offset" || std::abs(test_case.inputs().level) < kFarOffset)
      continue;
    const Result*& suspect = suspects[{result.impl, &test_case.problem().op()}];
    if (suspect == nullptr || result.max_ulp > suspect->max_ulp) suspect = &result;
  }
  // A kernel that fails elsewhere may be off for the same cause.
  for (const Result& result : results) {
    if (result.verdict == Verdict::fail) suspects.erase({result.impl, &result.test_case->problem().op()});
  }
  std::map<std::string, std::string> warnings;  // by library
  for (const auto& [key, suspect] : suspects) {
    KernelInfo kernel = kernel_of(*suspect, backends);
    const std::string library = kernel.name.substr(0, kernel.name.find('/'));
    if (kernel.declared.contract.lse_formed || !is_users(kernel.name, backends) || warnings.contains(library)) continue;
    kernel.declared.contract.lse_formed = false;
    for (const Result& strict : prober.judge(kernel, *suspect->test_case)) {
      if (strict.output != suspect->output || strict.verdict != Verdict::fail || strict.score < kFarOff) continue;
      warnings[library] = fmt::format(
          "{} passes only since the default contract lets it round max + log(sum): {} is off by {:.2g} in {}; if that "
          "is "
          "meant, declare: contract=\"lse_formed\"",
          kernel.name, strict.output, strict.max_abs, suspect->test_case->id());
    }
  }
  std::vector<std::string> texts;
  texts.reserve(warnings.size());
  for (const auto& entry : warnings) texts.push_back(entry.second);
  return texts;
}

}  // namespace normcheck
