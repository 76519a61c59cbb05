#include "harness/results/history/circumstances.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

struct Fact {
  std::string words;
  std::string old;
  std::string now;
  bool is_hardware = false;
};

// Those that both runs state, and not alike.
std::vector<Fact> differing_facts(const Manifest& before, const Manifest& after) {
  const auto number = [](int64_t count) { return count == 0 ? "" : std::to_string(count); };
  std::vector<Fact> facts = {{"the machines differ: the processor", before.cpu, after.cpu, true},
                             {"the machines differ: the system", before.system, after.system, true},
                             {"the machines differ: the number of cores", number(before.cores), number(after.cores)},
                             {"the version of normcheck", before.normcheck, after.normcheck},
                             {"the suite", before.suite, after.suite},
                             {"the number of threads", number(before.threads), number(after.threads)},
                             {"the commit", before.commit, after.commit}};
  for (const auto& [name, now] : after.backends) {
    const auto old = before.backends.find(name);
    if (old == before.backends.end()) continue;
    facts.push_back({"the machines differ: the device of " + name, old->second.device, now.device, true});
    facts.push_back({"the version of " + name, old->second.version, now.version});
  }
  std::erase_if(facts, [](const Fact& fact) { return fact.old.empty() || fact.now.empty() || fact.old == fact.now; });
  return facts;
}

}  // namespace

std::vector<std::string> differing_circumstances(const SavedRun& before, const SavedRun& after) {
  std::vector<std::string> notes;
  for (const Fact& fact : differing_facts(before.manifest, after.manifest))
    notes.push_back(fmt::format("{} is {}, and was {}", fact.words, fact.now, fact.old));
  for (const SavedRun* run : {&before, &after}) {
    const std::string name = run->path.string();
    if (!run->manifest.exists) notes.push_back(name + " has no run.json, so its machine and versions are unknown");
    if (!run->manifest.complete) notes.push_back(name + " is incomplete: its run was interrupted");
    if (!run->manifest.shard.empty()) notes.push_back(fmt::format("{} is only shard {}", name, run->manifest.shard));
  }
  return notes;
}

bool is_same_machine(const SavedRun& before, const SavedRun& after) {
  return std::ranges::none_of(differing_facts(before.manifest, after.manifest), &Fact::is_hardware);
}

}  // namespace normcheck
