#include "harness/run/call/loaded_case.h"

#include "harness/judge/element.h"
#include "harness/judge/usual_checks.h"
#include "harness/run/call/configs.h"
#include "harness/run/call/float_mode.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

void call_once(CallRecord& record) {
  const FloatMode mode;
  KernelCall& call = record.call;
  record.status = call.prepare();
  if (record.status == NC_OK) record.status = call.run();
  if (record.status == NC_OK) record.status = call.finish();
  call.collect();
  call.release();
  record.changed_mode = mode.has_changed();
}

std::vector<Result> refusal(const Case& test_case, const CallRecord& record) {
  const std::string message = record.call.message();
  const bool refuses = record.status == NC_UNSUPPORTED;
  std::vector<Result> results =
      refuses ? results_without_outputs(test_case, record.kernel, Verdict::unsupported,
                                        message.empty() ? "refused" : message)
              : results_without_outputs(test_case, record.kernel, Verdict::crash,
                                        "returned an error" + (message.empty() ? "" : ": " + message));
  const bool fails_to_import = record.status == kImportFailed && !record.kernel.host.empty();
  const Tensors tensors = test_case.tensors();
  for (Result& result : results) {
    if (!record.kernel.declared.owes(*find_named(tensors, result.output))) continue;
    result.absence = refuses ? Absence::refused : fails_to_import ? Absence::import_failed : Absence::none;
    result.traceback = record.call.traceback();
  }
  return results;
}

std::string_view side_effect_of(const CallRecord& record, const Operand& output) {
  if (!output.is_contained() || !record.call.stayed_within_elements()) return cause::kWriteOutside;
  if (!record.modified.empty()) return cause::kInputModified;
  if (record.wrote_beside_input) return cause::kWriteOutside;
  return record.changed_mode ? cause::kModeChanged : "";
}

// Optional outputs have one column.
bool is_untouched(const Stored& output) {
  for (int64_t row = 0; row < output.tensor->rows; ++row) {
    if (!output.is_poison(row, 0)) return false;
  }
  return true;
}

// Adds what the values alone do not show, and a result for each output that the kernel was not asked for.
std::vector<Result> complete(const Case& test_case, const CallRecord& record, std::vector<Result> judged) {
  const KernelInfo& kernel = record.kernel;
  for (size_t i = 0; i < judged.size(); ++i) {
    const Operand& output = record.call.outputs()[i];
    Result& result = judged[i];
    result.test_case = &test_case;
    result.impl = kernel.name;
    result.contract = kernel.declared.text.contract;
    result.warning = record.call.warning();
    const std::string_view side_effect = side_effect_of(record, output);
    if (!kernel.declared.owes(*output.stored().tensor) && is_untouched(output.stored())) {
      result = {&test_case,      kernel.name,          result.output,
                result.contract, Verdict::unsupported, fmt::format("{} {}", result.output, cause::kNotGiven)};
      result.absence = Absence::not_given;
      continue;
    }
    if (side_effect.empty()) continue;
    if (result.verdict != Verdict::fail) result.worst = {};
    result.verdict = Verdict::fail;
    result.cause = side_effect;
    result.score = kInfinity;
  }
  for (const Tensor& tensor : test_case.tensors()) {
    if (!tensor.is_output || kernel.declared.asks_for(tensor)) continue;
    judged.push_back({&test_case, kernel.name, tensor.name, kernel.declared.text.contract, Verdict::unsupported,
                      undeclared(tensor.feature)});
  }
  return judged;
}

std::vector<std::string> digests_of(const CallRecord& record) {
  std::vector<std::string> digests;
  for (const Operand& output : record.call.outputs()) digests.push_back(output.stored().digest());
  return digests;
}

// All that the verdicts on a call's values hang on, beside the case.
std::string what_is_judged(const CallRecord& record, const std::vector<std::string>& digests) {
  std::string text = record.kernel.declared.contract.text();
  for (size_t i = 0; i < digests.size(); ++i) {
    const Stored& output = record.call.outputs()[i].stored();
    text += fmt::format(" {} {} {} {}", output.name, output.tensor->format->name, output.accumulated, digests[i]);
  }
  return text;
}

using Standing = std::pair<Verdict, double>;  // with the score

// Calls that leave the same have the same results.
std::string traces_of(const CallRecord& record) {
  std::string traces = std::to_string(record.status);
  for (const Operand& output : record.call.outputs())
    traces += output.stored().digest() + std::string(side_effect_of(record, output));
  return traces;
}

}  // namespace

LoadedCase::LoadedCase(const Case& test_case, CallOptions calling, const LoadedCase* whole, int64_t first_row)
    : test_case(test_case),
      calling_(std::move(calling)),
      whole_(whole),
      first_row_(first_row),
      tensors_(test_case.tensors()) {
  lay_inputs();
}

void LoadedCase::lay_inputs() {
  const Problem& problem = test_case.problem();
  inputs_.clear();
  if (whole_ == nullptr) {
    const Flush end = (problem.rows() + problem.cols()) % 3 == 0 ? Flush::start : Flush::end;
    inputs_ = make_inputs(test_case, tensors_, calling_.guards_inputs ? end : Flush::none);
    return;
  }
  for (const Tensor& tensor : tensors_) {
    if (tensor.is_output) continue;
    const Stored& all = whole_->inputs_[inputs_.size()].stored();
    inputs_.emplace_back(tensor, problem).copy_rows(all, tensor.extent == Tensor::Extent::shared ? 0 : first_row_);
  }
}

CallRecord& LoadedCase::add_call(const KernelInfo& kernel, bool may_be_in_place) {
  return *records_.emplace_back(
      new CallRecord{kernel, {kernel, test_case, inputs_, calling_.threads, may_be_in_place}});
}

const CallRecord& LoadedCase::run(const KernelInfo& kernel, size_t index) {
  const CallRecord& first = run_with(kernel, index, "");
  if (first.call.is_to_be_repeated()) {
    forget_last();
    return run(kernel, index);
  }
  if (first.call.configs_met().empty()) return first;
  std::map<std::string, Standing> by_bits;  // many configs give the same
  const auto standing_of_last = [&] {
    const auto [entry, is_new] = by_bits.try_emplace(traces_of(*records_.back()));
    for (const std::vector<Result>& results : results_of(std::span(records_).last(is_new ? 1 : 0))) {
      for (const Result& result : results) {
        if (result.verdict != Verdict::unsupported)
          entry->second = std::max(entry->second, {result.verdict, result.score});
      }
    }
    return entry->second;
  };
  Standing worst = standing_of_last();
  Configs configs(first.call.configs_met(), is_failure(worst.first));
  while (const std::optional<std::string> config = configs.next()) {
    const CallRecord& other = run_with(kernel, index, *config);
    const Standing standing = standing_of_last();
    configs.note(other.status == NC_UNSUPPORTED ? std::vector<std::string>() : other.call.configs_met(),
                 is_failure(standing.first));
    if (standing > worst) std::swap(records_.back(), records_.end()[-2]);
    worst = std::max(worst, standing);
    forget_last();
  }
  records_.back()->configs = configs.text();
  return *records_.back();
}

CallRecord& LoadedCase::run_with(const KernelInfo& kernel, size_t index, const std::string& config,
                                 bool may_be_in_place) {
  CallRecord& record = add_call(kernel, may_be_in_place);
  record.call.force(config);
  calling_.watch({index, test_case, config}, [&] { call_once(record); });
  bool spoilt = false;
  for (const Operand& input : inputs_) {
    const Stored& stored = input.stored();
    if (!input.is_contained()) record.wrote_beside_input = true;
    if (input.is_unchanged()) continue;
    spoilt = true;
    if (!contains(record.kernel.declared.overwrites, stored.name)) record.modified.emplace_back(stored.name);
  }
  if (spoilt || record.wrote_beside_input) lay_inputs();
  return record;
}

Answer LoadedCase::answer_of(const CallRecord& record) const {
  Answer answer{record.kernel.declared.contract};
  for (const Operand& input : inputs_) answer.tensors.push_back(input.stored());
  for (const Operand& output : record.call.outputs()) answer.tensors.push_back(output.stored());
  return answer;
}

std::vector<std::vector<Result>> LoadedCase::results() const { return results_of(records_); }

std::vector<std::vector<Result>> LoadedCase::results_of(std::span<const std::unique_ptr<CallRecord>> records) const {
  // Kernels often give the very same bits, and those are judged once.
  std::map<std::string, size_t> places;  // among the answers
  std::vector<size_t> place_of_record;
  std::vector<Answer> answers;
  std::vector<std::vector<std::string>> digests_of_answer;
  for (const auto& record : records) {
    if (record->status != NC_OK) continue;
    const std::vector<std::string> digests = digests_of(*record);
    const auto [place, is_new] = places.try_emplace(what_is_judged(*record, digests), answers.size());
    place_of_record.push_back(place->second);
    if (!is_new) continue;
    answers.push_back(answer_of(*record));
    digests_of_answer.push_back(digests);
  }
  std::vector<std::vector<Result>> judged = judge(test_case.problem(), answers, calling_.judges);
  if (calling_.compares) add_usual_alarms(test_case.problem(), answers, judged);
  for (size_t i = 0; i < answers.size(); ++i) {
    for (Result& result : judged[i]) {
      result.digest = digests_of_answer[i][&result - judged[i].data()];
      if (result.output == calling_.weighed) result.harm = harm_of(test_case.problem(), answers[i], result);
    }
  }

  std::vector<std::vector<Result>> results;
  results.reserve(records.size());
  auto place = place_of_record.begin();
  for (const auto& record : records) {
    results.push_back(record->status == NC_OK ? complete(test_case, *record, judged[*place++])
                                              : refusal(test_case, *record));
    const bool fails = std::ranges::any_of(results.back(), is_failure, &Result::verdict);
    for (Result& result : results.back()) result.configs = is_failure(result.verdict) == fails ? record->configs : "";
  }
  return results;
}

std::vector<Result> results_without_outputs(const Case& test_case, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause) {
  std::vector<Result> results;
  for (const Tensor& tensor : test_case.tensors()) {
    if (!tensor.is_output) continue;
    results.push_back({&test_case, kernel.name, tensor.name, kernel.declared.text.contract, verdict, cause});
    if (verdict == Verdict::fail) results.back().score = kInfinity;
    if (kernel.declared.owes(tensor)) continue;
    results.back().verdict = Verdict::unsupported;
    results.back().cause = undeclared(tensor.feature);
  }
  return results;
}

}  // namespace normcheck
