#include "harness/frontends/python/calls.h"

#include <fmt/core.h>

#include <list>
#include <nlohmann/json.hpp>

#include "reference/operators/formula/formulas.h"

namespace normcheck {
namespace {

// A model has a few formulas, and meets each in every layer.
const Operator& pass_for(const std::string& text, bool is_backward) {
  constexpr size_t kMostKept = 256;
  constexpr size_t kMostText = 4 << 20;
  static std::list<Operator> recent;
  const auto found = std::ranges::find_if(
      recent, [&](const Operator& op) { return op.forward.empty() != is_backward && op.formula == text; });
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
    return recent.front();
  }
  size_t size = 0;
  size_t count = 0;
  recent.remove_if([&](const Operator& op) { return (size += op.formula.size()) > kMostText || ++count >= kMostKept; });
  return recent.emplace_front(lone_pass(text, "formula.toml", is_backward));
}

constexpr std::array<std::pair<const char*, double AccuracyRow::*>, 5> kFigures = {{{"score", &AccuracyRow::score},
                                                                                    {"max_ulp", &AccuracyRow::max_ulp},
                                                                                    {"max_abs", &AccuracyRow::max_abs},
                                                                                    {"decided", &AccuracyRow::decided},
                                                                                    {"bounds", &AccuracyRow::bounds}}};
constexpr std::array<std::pair<const char*, std::string_view AccuracyRow::*>, 6> kWords = {
    {{"output", &AccuracyRow::output},
     {"dtype", &AccuracyRow::dtype},
     {"cause", &AccuracyRow::cause},
     {"contract", &AccuracyRow::contract},
     {"digest", &AccuracyRow::digest},
     {"note", &AccuracyRow::note}}};

// JSON has no infinity, so the figures go as text.
Message message_of(const AccuracyRow& row) {
  Message message = {{"verdict", name_of(row.verdict)}, {"rows", row.rows}, {"cols", row.cols}};
  for (const auto& [name, field] : kFigures) message[name] = fmt::format("{}", row.*field);
  for (const auto& [name, field] : kWords) message[name] = row.*field;
  return message;
}

AccuracyRow row_in(const Message& message, Texts& texts) {
  const auto text = [&](const char* name) { return texts.share(message.value(name, "")); };
  AccuracyRow row{{text("impl"), text("op"), text("case"), "", message.value("rows", int64_t{0}),
                   message.value("cols", int64_t{0})}};
  row.inputs = "saved";
  row.verdict = Verdict(std::ranges::find(kVerdictNames, text("verdict")) - kVerdictNames.begin());
  for (const auto& [name, field] : kFigures) row.*field = std::strtod(message.value(name, "nan").c_str(), nullptr);
  for (const auto& [name, field] : kWords) row.*field = text(name);
  return row;
}

}  // namespace

std::vector<BorrowedTensor> borrowed_in(const Message& call) {
  std::vector<BorrowedTensor> borrowed;
  for (const Message& given : call.at("tensors")) {
    borrowed.push_back({given.at("name"), given.at("type"), given.at("shape"),
                        std::bit_cast<std::byte*>(given.at("data").get<uintptr_t>())});
  }
  return borrowed;
}

Message rows_of_call(const Message& call, const RunOptions& options) {
  const Operator& op = pass_for(call.at("formula"), call.at("backward"));
  Texts texts;
  Message rows = Message::array();
  for (const AccuracyRow& row : judge_call(op, borrowed_in(call), options, call.at("most_work"), texts))
    rows.push_back(message_of(row));
  return {{"rows", rows}};
}

SavedRun run_of_calls(const Message& call) {
  SavedRun run = save(Sweep());
  run.manifest.judged.clear();
  Message manifest = Message::parse(run.manifest.json("", {}));
  manifest.update(call.at("manifest"));
  run.manifest = Manifest::parse(manifest.dump());
  for (const Message& row : call.at("rows")) {
    run.accuracy.push_back(row_in(row, *run.texts[0]));
    ++run.manifest.verdicts[std::string(name_of(run.accuracy.back().verdict))];
    add_once(run.manifest.ops, run.accuracy.back().op);
  }
  sort_by_key(run.accuracy);
  return run;
}

}  // namespace normcheck
