#include "harness/cases/recording.h"

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "harness/cases/generator.h"

namespace normcheck {
namespace {

struct Served {
  Recorder record;
  bool was_asked = false;
};

std::map<const Recordings*, Served> recorders;

Recordings::Entry entry_for(const Case& test_case, bool wants_lines,
                            const std::function<std::optional<std::string>()>& key) {
  Recordings& recordings = *test_case.problem().op().recordings;
  if (const std::optional<std::string> known = key()) return {*known, *recordings.find(*known)};
  const auto recorder = recorders.find(&recordings);
  if (recorder == recorders.end()) throw Unrecorded("that takes the formula's Python code");
  recorder->second.was_asked = true;
  for (const Recordings::Entry& entry : recorder->second.record(test_case, wants_lines)) recordings.add(entry);
  const std::string added = key().value();
  return {added, *recordings.find(added)};
}

}  // namespace

void record_by(const Operator& op, Recorder recorder) {
  // A worker may load the code after it has been sent a case's recordings.
  if (std::exchange(recorders[op.recordings.get()], {std::move(recorder)}).was_asked) op.recordings->clear();
}

bool has_recorder(const Operator& op) { return recorders.contains(op.recordings.get()); }

std::vector<Recordings::Entry> recordings_for(const Case& test_case, bool wants_lines) {
  const Problem& problem = test_case.problem();
  const Recordings* recordings = problem.op().recordings.get();
  if (recordings == nullptr) return {};
  std::vector<Recordings::Entry> entries;
  const auto is_saved = [&](const std::string& name) {
    return test_case.saved() && find_named(test_case.saved()->tensors, name) != nullptr;
  };
  if (!std::ranges::all_of(recordings->made_inputs, is_saved)) {
    entries.push_back(entry_for(test_case, false, [&, key = Recordings::key_of_inputs(problem, test_case.seed())] {
      return recordings->find(key) == nullptr ? std::nullopt : std::optional(key);
    }));
  }
  if (wants_lines && recordings->has_lines_of(problem)) {
    Generator inputs(test_case);
    entries.push_back(entry_for(test_case, true, [&] { return recordings->key_for(problem, inputs); }));
  }
  return entries;
}

void trim_recordings(const Operator& op) {
  constexpr size_t kMostBytes = 256 << 20;
  if (op.recordings != nullptr && op.recordings->bytes() > kMostBytes) op.recordings->clear();
}

std::vector<SavedTensor> made_inputs(const Case& test_case) {
  std::vector<SavedTensor> made;
  for (const Recordings::Entry& entry : recordings_for(test_case, false)) {
    const Tensors tensors = test_case.tensors();
    for (const std::string& line : split(entry.second, '\n')) {
      const auto [name, digits] = split_setting(line);
      const Tensor& due = require_named(tensors, "input", name);
      if (std::ssize(digits) != 2 * due.rows * due.cols * due.format->bytes ||
          digits.find_first_not_of("0123456789ABCDEF") != std::string::npos)
        reject("the recorded values of {} are damaged", name);
      made.push_back({name, std::string(due.format->name), due.shape, boost::algorithm::unhex(digits)});
    }
  }
  return made;
}

Recordings::Entry entry_of_inputs(const Case& test_case, const std::vector<SavedTensor>& tensors) {
  std::vector<std::string> lines;
  lines.reserve(tensors.size());
  for (const SavedTensor& tensor : tensors) lines.push_back(tensor.name + "=" + boost::algorithm::hex(tensor.bytes));
  return {Recordings::key_of_inputs(test_case.problem(), test_case.seed()), join(lines, "\n")};
}

std::string formula_with_recordings(const Operator& op, const Cases& cases, size_t needed) {
  constexpr size_t kLarge = 32 << 20;
  std::string text = op.formula;
  std::set<std::string> keys;
  for (size_t i = 0; i < cases.size() && (i < needed || text.size() < kLarge); ++i) {
    try {
      for (const auto& [key, recorded] : recordings_for(*cases[i])) {
        // A string of JSON is one of TOML too.
        if (text.size() + recorded.size() < 4 * kLarge && keys.insert(key).second)
          text += fmt::format("{}key = {}\ntext = {}\n", Recordings::kHeading, nlohmann::json(key).dump(),
                              nlohmann::json(recorded).dump());
      }
    } catch (const Unrecorded&) {
      continue;
    }
  }
  return text;
}

}  // namespace normcheck
