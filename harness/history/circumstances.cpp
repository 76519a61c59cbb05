#include "harness/history/circumstances.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

struct Fact {
  std::string pointer;
  std::string words;
  bool is_hardware = false;
};

// Those that both runs state, and not alike.
std::vector<Fact> differing_facts(const SavedRun& before, const SavedRun& after) {
  std::vector<Fact> facts = {{"/machine/cpu", "the machines differ: the processor", true},
                             {"/machine/system", "the machines differ: the system", true},
                             {"/machine/cores", "the machines differ: the number of cores"},
                             {"/normcheck", "the version of normcheck"},
                             {"/suite", "the suite"},
                             {"/threads", "the number of threads"},
                             {"/commit", "the commit"}};
  const auto backends = after.manifest.value("backends", nlohmann::ordered_json::object());
  for (const auto& backend : backends.items()) {
    const std::string place = (nlohmann::ordered_json::json_pointer("/backends") / backend.key()).to_string();
    facts.push_back({place + "/device", "the machines differ: the device of " + backend.key(), true});
    facts.push_back({place + "/version", "the version of " + backend.key()});
  }
  std::erase_if(facts, [&](const Fact& fact) {
    const std::string old = before.fact(fact.pointer);
    const std::string now = after.fact(fact.pointer);
    return old.empty() || now.empty() || old == now;
  });
  return facts;
}

}  // namespace

std::vector<std::string> differing_circumstances(const SavedRun& before, const SavedRun& after) {
  std::vector<std::string> notes;
  for (const Fact& fact : differing_facts(before, after))
    notes.push_back(
        fmt::format("{} is {}, and was {}", fact.words, after.fact(fact.pointer), before.fact(fact.pointer)));
  for (const SavedRun* run : {&before, &after}) {
    const std::string name = run->path.string();
    if (run->manifest.empty()) notes.push_back(name + " has no run.json, so its machine and versions are unknown");
    if (!run->is_complete()) notes.push_back(name + " is incomplete: its run was interrupted");
    if (!run->fact("/shard").empty()) notes.push_back(fmt::format("{} is only shard {}", name, run->fact("/shard")));
    if (!miscount(*run).empty()) notes.push_back(miscount(*run));
  }
  return notes;
}

bool is_same_machine(const SavedRun& before, const SavedRun& after) {
  return std::ranges::none_of(differing_facts(before, after), &Fact::is_hardware);
}

std::string miscount(const SavedRun& run) {
  if (!run.manifest.contains("verdicts")) return "";
  size_t counted = 0;
  for (const auto& count : run.manifest["verdicts"]) counted += count.is_number_unsigned() ? count.get<size_t>() : 0;
  if (counted == run.accuracy.size()) return "";
  return fmt::format("{} has {} rows in accuracy.csv, but its run wrote {}", run.path.string(), run.accuracy.size(),
                     counted);
}

}  // namespace normcheck
