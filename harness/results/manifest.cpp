#include "harness/results/manifest.h"

#include "harness/diagnosis/causes/table.h"
#include "harness/judge/element.h"
#include "support/files/json.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

using Json = nlohmann::ordered_json;

// Each of these calls `field` with the place in the JSON, the member, and whether to write it. They serve both ways.
void for_each_field(ListedBackend& it, auto field) {
  field("/version", it.version, it.unavailable.empty());
  field("/unavailable", it.unavailable, !it.unavailable.empty());
  field("/given_as", it.given_as, !it.given_as.empty());
  field("/device", it.device, !it.device.empty());
  field("/emulated", it.is_emulated, it.is_emulated);
}

void for_each_field(Weighed& it, auto field) {
  field("/case", it.id);
  field("/output", it.output);
  field("/elements", it.harm.elements);
  field("/wrong", it.harm.wrong, it.harm.wrong > 0);
  field("/wrong_is_estimate", it.harm.is_estimate, it.harm.is_estimate);
  field("/pattern", it.harm.pattern, !it.harm.pattern.empty());
  std::string extent = it.harm.extent();
  field("/extent", extent, !extent.empty());
  field("/error_ratio", it.harm.error_ratio);
  field("/good_bits", it.harm.good_bits);
  field("/zeroed", it.harm.zeroed);
  field("/not_finite", it.harm.not_finite);
  field("/hides_non_finite", it.harm.hidden);
}

void for_each_field(ListedFailure& it, auto field) {
  field("/impl", it.impl);
  field("/op", it.op);
  field("/dtypes", it.dtypes);
  field("/outputs", it.outputs);
  field("/verdict", it.verdict);
  field("/cause", it.cause);
  field("/cases", it.cases);
  field("/smallest", it.smallest);
  field("/region", it.region);
  field("/likely_cause", it.likely_cause);
  field("/advice", it.advice);
  field("/examined", it.was_examined);
  field("/worst", it.worst);
  field("/severity/realistic", it.severity.usual, !it.severity.usual.id.empty());
  field("/severity/worst", it.severity.worst, !it.severity.worst.id.empty());
  field("/configs", it.configs, !it.configs.empty());
  field("/replay", it.replay, !it.replay.empty());
  field("/hint", it.hint, !it.hint.empty());
  field("/traceback", it.traceback, !it.traceback.empty());
}

void for_each_field(KnownCount& it, auto field) {
  field("/impl", it.impl);
  field("/reason", it.reason);
  field("/place", it.place);
  field("/judged", it.judged);
  field("/matched", it.matched);
  field("/worse", it.worse);
  field("/has_older_ceiling", it.has_older_ceiling, it.has_older_ceiling);
}

void for_each_field(ListedCall& it, auto field) {
  field("/case", it.id);
  field("/title", it.title);
}

void for_each_field(Manifest& it, auto field) {
  field("/normcheck", it.normcheck);
  field("/made_by", it.made_by, it.has_calls());
  field("/suite", it.suite);
  field("/suites", it.suites, !it.suites.empty());
  field("/cases", it.cases);
  field("/ops", it.ops);
  field("/formulas", it.formulas, !it.formulas.empty());
  field("/domains", it.domains, !it.domains.empty());
  field("/complete", it.complete);
  field("/files", it.files);
  field("/rows", it.rows);
  field("/finished", it.finished);
  field("/nanosecond", it.nanosecond);
  field("/seconds", it.seconds);
  field("/commit", it.commit);
  field("/machine/cpu", it.cpu);
  field("/machine/cores", it.cores);
  field("/machine/system", it.system);
  field("/threads", it.threads);
  field("/backends", it.backends);
  field("/verdicts", it.verdicts);
  field("/failures", it.failures);
  field("/certified/rows", it.certified_rows);
  field("/certified/worst_share_of_bound", it.reference_share);
  field("/judged", it.judged);
  field("/fingerprint", it.fingerprint);
  field("/replay_flags", it.replay_flags, !it.replay_flags.empty());
  field("/shard", it.shard, !it.shard.empty());
  field("/search/cases", it.searched, it.searched > 0);
  field("/search/seed", it.seed, it.searched > 0);
  field("/strict", it.strict);
  field("/fail_on", it.fail_on, !it.fail_on.empty());
  field("/known", it.known);
  field("/notices", it.notices);
  field("/refused", it.refused);
  field("/undeclared", it.undeclared);
  field("/promises/checked", it.promises_checked);
  field("/promises/refused", it.promises_refused);
  field("/calls", it.calls, !it.calls.empty());
}

template <class Value>
void read_json(const Json& json, Value& value) {
  if constexpr (std::is_same_v<Value, std::string>) {
    if (json.is_string()) json.get_to(value);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    if (std::is_same_v<Value, bool> ? json.is_boolean() : json.is_number()) json.get_to(value);
  } else if constexpr (requires { typename Value::mapped_type; }) {
    for (auto item = json.begin(); json.is_object() && item != json.end(); ++item) read_json(*item, value[item.key()]);
  } else if constexpr (requires { value.emplace_back(); }) {
    for (size_t i = 0; json.is_array() && i < json.size(); ++i) read_json(json[i], value.emplace_back());
  } else {
    for_each_field(value, [&](const char* pointer, auto& member, bool = true) {
      const Json::json_pointer place(pointer);
      if (json.contains(place)) read_json(json[place], member);
    });
  }
}

template <class Value>
Json as_json(Value& value, Json json = Json::object()) {
  if constexpr (std::is_same_v<Value, std::string> || std::is_arithmetic_v<Value>) {
    json = value;
  } else if constexpr (requires { typename Value::mapped_type; }) {
    for (auto& [key, item] : value) json[key] = as_json(item);
  } else if constexpr (requires { value.emplace_back(); }) {
    json = Json::array();
    for (auto& item : value) json.push_back(as_json(item));
  } else {
    for_each_field(value, [&](const char* pointer, auto& member, bool is_written = true) {
      if (is_written) json[Json::json_pointer(pointer)] = as_json(member);
    });
  }
  return json;
}

}  // namespace

Manifest Manifest::parse(std::string_view text) {
  const std::string version = json_text(parse_json_object(text), "format_version");
  if (version != std::to_string(kRunFormatVersion))
    reject("it has format version {}, and this normcheck reads version {}", version, kRunFormatVersion);
  Manifest manifest{.exists = true};
  read_json(Json::parse(text), manifest);
  return manifest;
}

std::string Manifest::json(const std::string& conclusion, const std::vector<std::string>& warnings) const {
  Manifest copy = *this;
  return as_json(copy, {{"format_version", kRunFormatVersion}, {"conclusion", conclusion}, {"warnings", warnings}})
             .dump(2, ' ', false, Json::error_handler_t::replace) +
         "\n";
}

std::string ListedFailure::heading() const {
  return fmt::format("{} {}: {}", op, join(dtypes, ", "), join(outputs, ", "));
}

std::string ListedFailure::extent() const {
  return fmt::format("{}, in {}", cause.empty() ? verdict : cause, counted(cases, "case"));
}

double ListedFailure::weight() const { return contains(cause::kOfValues, cause) ? severity.weight() : kInfinity; }

std::vector<std::string> ListedFailure::diagnosis() const {
  std::vector<std::string> lines(configs.empty() ? 0 : 1, configs);
  const auto add_harm = [&](std::string_view where, const Weighed& one) {
    if (!one.id.empty())
      lines.push_back(fmt::format("{}: {} has {}, in {}", where, one.output, one.harm.text(), one.id));
  };
  const bool is_one = severity.usual.id == severity.worst.id;
  add_harm(is_one ? "at a realistic shape, and at its worst" : "at a realistic shape", severity.usual);
  if (!is_one) add_harm("at its worst", severity.worst);
  if (severity.worst.harm.wrong > 0) lines.push_back("in that case, " + severity.worst.harm.extent());
  const Cause* cause = find_named(causes(), likely_cause);
  if (!region.empty()) lines.push_back("only with: " + region);
  if (!likely_cause.empty())
    lines.push_back(fmt::format("likely cause: {}", cause != nullptr ? cause->text : likely_cause));
  if (!advice.empty()) {
    lines.push_back("if that is meant, declare: " + advice);
  } else if (was_examined && likely_cause.empty()) {
    const Weighed& shown = severity.worst;
    const double bits = shown.harm.good_bits;
    lines.push_back(
        "cause unknown: no cause that was tried fits its output" +
        (bits >= 1 ? fmt::format("; at its worst, about {:.0f} bits of {} are good", bits, shown.output) : ""));
  }
  return lines;
}

}  // namespace normcheck
