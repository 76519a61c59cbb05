#include "harness/explanations/fit.h"

#include <list>

#include "harness/judge/output_judge.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

class StoryInputs : public StoredInputs {
 public:
  StoryInputs(const Story& story, Scene& scene) : StoredInputs(scene.tensors), story_(story), scene_(scene) {}

  std::span<const double> read(std::string_view tensor, int64_t row) override {
    const std::span<const double> stored = StoredInputs::read(tensor, row);
    if (!story_.input) return stored;
    std::vector<double>& changed = changed_[std::string(tensor)];
    changed.assign(stored.begin(), stored.end());
    story_.input(scene_, tensor, row, changed);
    return changed;
  }

  bool tap(Step step, int64_t row, std::span<double> values, std::span<const double> source) override {
    const bool changed = story_.step && story_.step(scene_, step, row, values, source);
    if (step == Step::statistics) scene_.rstd = values[1];
    if (step == Step::xhat && story_.output) scene_.xhat.assign(values.begin(), values.end());
    return changed;
  }

 private:
  const Story& story_;
  Scene& scene_;
  std::map<std::string, std::vector<double>> changed_;
};

Problem problem_under(const Story& story, const Problem& problem) {
  Settings settings = story.options;
  settings.insert(problem.settings().begin(), problem.settings().end());
  return {problem.op(), problem.dtype().name, problem.shape(), settings};
}

// None of the cases may fail under it, and a third of the failures must be decided.
bool story_fits(const Story& story, const std::list<Probe>& probes) {
  int mended = 0;
  int unsettled = 0;
  for (const Probe& probe : probes) {
    if (probe.subject.problem().cols() < story.least_cols) continue;
    const Verdict verdict = probe.verdict_under(story);
    if (verdict == Verdict::fail) return false;
    if (probe.failed) ++(verdict == Verdict::pass || story.reads_filler ? mended : unsettled);
  }
  return mended > 0 && 2 * mended >= unsettled;
}

struct Candidate {
  const Explanation* explanation;
  const Story* story;
  int64_t objections = 0;
};

// Few failures, and those in few or coarse values, can fit by coincidence.
bool is_thin(const std::list<Probe>& probes) {
  const auto is_rich = [](const Probe& one) {
    return one.failed && one.tensor().format->bytes > 1 && one.tensor().cols >= 64;
  };
  return std::ranges::count_if(probes, &Probe::failed) <= 2 && std::ranges::none_of(probes, is_rich);
}

// Witnesses also object to the right explanation of a fault that starts at some size, and never to a loose one. So a
// loose one sets the standard only where the evidence is too thin to trust an exact fit; and if they object to all,
// none is weeded out.
void weed_out(std::vector<Candidate>& candidates, const std::list<Probe>& witnesses, bool thin) {
  int64_t fewest = std::ssize(witnesses);
  for (Candidate& candidate : candidates) {
    candidate.objections = std::ranges::count_if(
        witnesses, [&](const Probe& one) { return one.verdict_under(*candidate.story) == Verdict::fail; });
    if (thin || !candidate.explanation->loose) fewest = std::min(fewest, candidate.objections);
  }
  if (fewest == 0) std::erase_if(candidates, [](const Candidate& candidate) { return candidate.objections > 0; });
}

}  // namespace

Probe::Probe(const Case& subject, const KernelInfo& kernel, std::string_view output, const Rig& rig)
    : subject(subject), trial_(subject, rig) {
  constexpr int64_t kWindow = 1 << 16;  // elements
  const Attempt& attempt = trial_.run(kernel, 0);
  if (attempt.status != NC_OK) return;
  answer_ = trial_.answer_of(attempt);
  output_ = find_named(answer_.tensors, output);
  if (output_ == nullptr) return;
  const Problem& problem = subject.problem();
  const std::vector<Result> results = judge(problem, {answer_}).front();
  const Result& result =
      *std::find_if(results.begin(), results.end(), [&](const Result& one) { return one.output == output; });
  failed = result.verdict == Verdict::fail;
  const int64_t count = output_->tensor->extent == Tensor::Extent::shared
                            ? problem.rows()
                            : std::clamp<int64_t>(kWindow / problem.cols(), 2, 64);
  first_row_ = std::clamp<int64_t>(result.worst.row - count / 2, 0, std::max<int64_t>(problem.rows() - count, 0));
  end_row_ = std::min(first_row_ + count, problem.rows());
}

Verdict Probe::verdict_under(const Story& story) const {
  const Problem& own = subject.problem();
  const auto applies = [&](const auto& setting) {
    return own.has(setting.first) && own.text(setting.first) != setting.second;
  };
  if (!story.options.empty() && std::none_of(story.options.begin(), story.options.end(), applies))
    return failed ? Verdict::fail : Verdict::pass;
  Verdict best = Verdict::fail;
  try {
    const Problem problem = problem_under(story, own);
    for (const Contract& reading : readings(problem, Contract::parse(answer_.contract.text() + "," + story.contract))) {
      if (best != Verdict::pass) best = std::min(best, verdict_under(story, problem, reading));
    }
  } catch (const InputError&) {
    return Verdict::fail;  // its options do not go with the case's
  }
  return best;
}

Verdict Probe::verdict_under(const Story& story, const Problem& problem, const Contract& reading) const {
  Tensor tensor = *output_->tensor;
  if (tensor.coding) tensor.coding->saturates = tensor.coding->saturates && story.saturates;
  Stored output = *output_;
  output.tensor = &tensor;
  OutputJudge judge(output, tensor.coding ? find_named(answer_.tensors, tensor.coding->scale) : nullptr);
  Scene scene{subject.problem(), answer_.tensors, output};
  StoryInputs inputs(story, scene);
  int64_t row = first_row_;
  bool was_told = first_row_ == end_row_;  // other options may leave no such output
  const Sink sink = [&](std::string_view name, const Expected& expected) {
    if (name != output.name || expected.value.size() % tensor.cols != 0) return;
    was_told = true;
    Told told{row,
              {expected.value.begin(), expected.value.end()},
              {expected.error.begin(), expected.error.end()},
              {expected.allowance.begin(), expected.allowance.end()}};
    told.allowance.resize(told.value.size());
    if (story.output) story.output(scene, told);
    add_expected(judge, row, {told.value, told.error, told.allowance, expected.standing}, problem, reading);
  };
  const std::unique_ptr<Reference> reference = problem.op().reference.fast(problem, reading, inputs);
  for (; row < end_row_ && judge.verdict() != Verdict::fail; ++row) reference->row(row, sink);
  row = 0;
  if (tensor.extent == Tensor::Extent::shared) reference->finish(sink);
  return was_told ? judge.verdict() : Verdict::fail;
}

Explained fitting_explanations(std::span<const Case> cases, std::span<const Case> witnesses, const KernelInfo& kernel,
                               std::string_view output, const Rig& rig) {
  const auto probes_of = [&](std::span<const Case> subjects) {
    std::list<Probe> probes;
    for (const Case& subject : subjects) {
      if (!probes.emplace_back(subject, kernel, output, rig).has_output()) probes.pop_back();
    }
    return probes;
  };
  const std::list<Probe> probes = probes_of(cases);
  std::vector<Candidate> candidates;
  Explained explained;
  for (const Explanation& explanation : explanations()) {
    if (probes.empty() || !explanation.applies(probes.front().subject.problem(), output)) continue;
    const auto story = std::find_if(explanation.stories.begin(), explanation.stories.end(),
                                    [&](const Story& one) { return story_fits(one, probes); });
    if (story == explanation.stories.end()) continue;
    candidates.push_back({&explanation, &*story});
    explained.fitting.emplace_back(explanation.name);
  }
  if (candidates.size() > 1) weed_out(candidates, probes_of(witnesses), is_thin(probes));

  for (const Candidate& candidate : candidates) explained.favoured.emplace_back(candidate.explanation->name);
  return explained;
}

}  // namespace normcheck
