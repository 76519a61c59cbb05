#include "harness/results/history/merge.h"

#include "harness/run/shard.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

Shard shard_of(const SavedRun& run) {
  const std::string& text = run.manifest.shard;
  return at((run.path / "run.json").string(), [&] { return text.empty() ? Shard() : Shard::parse(text); });
}

Fingerprint fingerprint_of(const SavedRun& run) {
  Fingerprint parts = run.manifest.fingerprint;
  parts["--fail-on"] = join(run.manifest.fail_on, ",");
  parts["number of shards"] = std::to_string(shard_of(run).count);
  return parts;
}

SavedRun read_shard(const std::string& folder) {
  SavedRun run = read_latest_run(folder);
  if (!run.manifest.exists) reject("{}: it has no run.json, which says what it is a shard of", folder);
  if (!run.manifest.complete) reject("{}: its run was interrupted; go on with --resume", folder);
  if (run.manifest.verdicts.empty() || run.manifest.judged.empty() || run.manifest.files.empty())
    reject("{}: its run.json is not as normcheck wrote it", folder);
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

void add_failure(std::vector<ListedFailure>& failures, const ListedFailure& more) {
  const auto key = [](const ListedFailure& it) {
    return std::tie(it.impl, it.op, it.verdict, it.cause, it.likely_cause);
  };
  const auto same = std::ranges::find(failures, key(more), key);
  if (same == failures.end()) return failures.push_back(more);
  same->cases += more.cases;
  if (more.weight() > same->weight()) same->severity = more.severity;
  if (same->region != more.region) same->region.clear();  // each shard saw only a part of it
  for (const std::string& dtype : more.dtypes) add_once(same->dtypes, dtype);
  for (const std::string& output : more.outputs) add_once(same->outputs, output);
}

void add_known(std::vector<KnownCount>& records, const KnownCount& more) {
  const auto same = std::ranges::find(records, more.place, &KnownCount::place);
  if (same == records.end()) return records.push_back(more);
  for (const auto count : {&KnownCount::judged, &KnownCount::matched, &KnownCount::worse})
    (*same).*count += more.*count;
  same->has_older_ceiling |= more.has_older_ceiling;
}

void add_manifest(Manifest& whole, const Manifest& part) {
  for (const auto& [verdict, count] : part.verdicts) whole.verdicts[verdict] += count;
  whole.cases += part.searched;
  whole.searched += part.searched;
  whole.certified_rows += part.certified_rows;
  whole.reference_share = std::max(whole.reference_share, part.reference_share);
  whole.seconds = std::max(whole.seconds, part.seconds);
  if (std::tie(part.finished, part.nanosecond) > std::tie(whole.finished, whole.nanosecond))
    std::tie(whole.finished, whole.nanosecond) = std::tie(part.finished, part.nanosecond);
  whole.strict = whole.strict || part.strict;
  std::vector<std::string> cpus = split(whole.cpu, ';');
  add_once(cpus, part.cpu);
  std::ranges::sort(cpus);
  whole.cpu = join(cpus, "; ");
  for (const ListedFailure& failure : part.failures) add_failure(whole.failures, failure);
  for (const KnownCount& record : part.known) add_known(whole.known, record);
  for (const auto& [what, is_judged] : part.judged) whole.judged[what] |= is_judged;
  whole.domains.insert(part.domains.begin(), part.domains.end());
  for (const std::string& notice : part.notices) add_once(whole.notices, notice);
  for (const auto counts :
       {&Manifest::refused, &Manifest::undeclared, &Manifest::promises_checked, &Manifest::promises_refused}) {
    for (const auto& [impl, by_name] : part.*counts) {
      for (const auto& [name, count] : by_name) (whole.*counts)[impl][name] += count;
    }
  }
}

}  // namespace

SavedRun merge(const std::vector<std::string>& folders) {
  std::vector<SavedRun> shards = read_shards(folders);
  SavedRun whole = std::move(shards.front());
  whole.manifest.shard.clear();
  for (const SavedRun& shard : std::span(shards).subspan(1)) {
    add_manifest(whole.manifest, shard.manifest);
    whole.accuracy = std::move(whole.accuracy) + shard.accuracy;
    whole.speed = std::move(whole.speed) + shard.speed;
    whole.texts = std::move(whole.texts) + shard.texts;
  }
  std::ranges::stable_sort(whole.manifest.failures, std::greater(), &ListedFailure::weight);
  sort_by_key(whole.accuracy);
  sort_by_key(whole.speed);
  return whole;
}

}  // namespace normcheck
