#include "harness/history/merge.h"

#include "harness/history/circumstances.h"
#include "harness/history/saved_run.h"
#include "harness/report/layout.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

using Manifest = nlohmann::ordered_json;

Shard shard_of(const SavedRun& run) {
  const std::string text = run.fact("/shard");
  return at((run.path / "run.json").string(), [&] { return text.empty() ? Shard() : Shard::parse(text); });
}

Fingerprint fingerprint_of(const SavedRun& run) {
  Fingerprint parts = run.manifest.value("fingerprint", Fingerprint());
  parts["number of shards"] = std::to_string(shard_of(run).count);
  return parts;
}

SavedRun read_shard(const std::string& folder) {
  SavedRun run = read_latest_run(folder);
  if (run.manifest.empty()) reject("{}: it has no run.json, which says what it is a shard of", folder);
  if (!run.is_complete()) reject("{}: its run was interrupted; go on with --resume", folder);
  if (!miscount(run).empty()) reject("{}", miscount(run));
  return run;
}

// In the order of their numbers.
std::vector<SavedRun> read_shards(const std::vector<std::string>& folders) {
  std::map<int, SavedRun> found;
  for (const std::string& folder : folders) {
    SavedRun run = read_shard(folder);
    const SavedRun& first = found.empty() ? run : found.begin()->second;
    if (const std::string other = differences(fingerprint_of(first), fingerprint_of(run)); !other.empty())
      reject("{} and {} are not shards of one run: they differ in their {}", first.path.string(), folder, other);
    const Shard shard = shard_of(run);
    if (found.contains(shard.index))
      reject("shard {} is given twice: {} and {}", shard.text(), found[shard.index].path.string(), folder);
    found[shard.index] = std::move(run);
  }
  const int count = shard_of(found.begin()->second).count;
  std::vector<std::string> missing;
  std::vector<SavedRun> shards;
  for (int index = 0; index < count; ++index) {
    if (found.contains(index)) {
      shards.push_back(std::move(found[index]));
    } else {
      missing.push_back(Shard{index, count}.text());
    }
  }
  if (!missing.empty()) reject("shard{} missing: {}", missing.size() == 1 ? " is" : "s are", join(missing, ", "));
  return shards;
}

void add_failure(Manifest& failures, const Manifest& failure) {
  const auto same = std::find_if(failures.begin(), failures.end(), [&](const Manifest& other) {
    return std::ranges::all_of(std::array{"impl", "op", "verdict", "cause", "likely_cause"},
                               [&](const char* key) { return other.at(key) == failure.at(key); });
  });
  if (same == failures.end()) return failures.push_back(failure);
  (*same)["cases"] = same->at("cases").get<int64_t>() + failure.at("cases").get<int64_t>();
  if (same->at("region") != failure.at("region")) (*same)["region"] = "";  // each shard saw only a part of it
  for (const char* key : {"dtypes", "outputs"}) {
    for (const Manifest& name : failure.at(key)) {
      if (!contains(same->at(key), name)) (*same)[key].push_back(name);
    }
  }
}

void add_manifest(Manifest& whole, const Manifest& part) {
  const auto join_at = [&](const std::string& pointer, auto join_both) {
    const Manifest::json_pointer place(pointer);
    whole[place] = join_both(whole.at(place), part.at(place));
  };
  const auto sum = [](const Manifest& a, const Manifest& b) { return a.get<int64_t>() + b.get<int64_t>(); };
  const auto most = [](const Manifest& a, const Manifest& b) { return std::max(a, b); };
  for (const std::string_view name : kVerdictNames) join_at("/verdicts/" + std::string(name), sum);
  join_at("/certified/rows", sum);
  for (const char* pointer : {"/certified/worst_share_of_bound", "/seconds", "/finished"}) join_at(pointer, most);
  join_at("/machine/cpu", [](const Manifest& so_far, const Manifest& more) {
    std::vector<std::string> names = split(so_far.get<std::string>(), ';');
    if (!contains(names, more.get<std::string>())) names.push_back(more);
    std::ranges::sort(names);
    return join(names, "; ");
  });
  for (const Manifest& failure : part.at("failures")) add_failure(whole.at("failures"), failure);
  for (const auto& claim : part.at("judged").items())
    whole["judged"][claim.key()] = whole["judged"].value(claim.key(), false) || claim.value().get<bool>();
}

std::string summary_of(const Manifest& whole, size_t shards) {
  std::vector<std::string> counts;
  for (const auto& count : whole.at("verdicts").items()) counts.push_back(count.value().dump() + " " + count.key());
  std::string text =
      fmt::format("{}: {} from {}; {}\n", whole.value("suite", ""), counted(whole.value("cases", 0), "case"),
                  counted(static_cast<int64_t>(shards), "folder"), join(counts, ", "));
  for (const Manifest& failure : whole.at("failures")) {
    text += fmt::format("\n{}  {}  {}  {}: {}\n  {}\n", failure.value("verdict", ""), failure.value("impl", ""),
                        failure.value("op", ""), failure.value("cause", ""), counted(failure.value("cases", 0), "case"),
                        failure.value("replay", failure.value("smallest", "")));
  }
  return printable(text);
}

Merged merge_shards(const std::vector<SavedRun>& shards) {
  Manifest whole = shards[0].manifest;
  whole.erase("shard");
  std::vector<AccuracyRow> accuracy;
  std::vector<SpeedRow> speed;
  for (const SavedRun& shard : shards) {
    if (&shard != shards.data()) add_manifest(whole, shard.manifest);
    accuracy.insert(accuracy.end(), shard.accuracy.begin(), shard.accuracy.end());
    speed.insert(speed.end(), shard.speed.begin(), shard.speed.end());
  }
  const bool has_failed = std::ranges::any_of(accuracy, [](const AccuracyRow& row) { return is_failure(row.verdict); });
  Merged merged{{{"accuracy.csv", accuracy_csv(std::move(accuracy))}, {"run.json", whole.dump(2) + "\n"}},
                summary_of(whole, shards.size()),
                conclude(whole.at("judged").get<Coverage>(), has_failed)};
  if (contains(whole.at("files"), "speed.csv")) merged.files["speed.csv"] = speed_csv(std::move(speed));
  return merged;
}

}  // namespace

Merged merge(const std::vector<std::string>& folders) {
  try {
    return merge_shards(read_shards(folders));
  } catch (const nlohmann::json::exception& error) {
    reject("a run.json of {} is not as normcheck wrote it: {}", join(folders, ", "), error.what());
  }
}

}  // namespace normcheck
