#include "harness/publish/manifest.h"

#include "harness/report/layout.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

const Json& field_of(const Json& object, const std::string& key) {
  static const Json absent;
  return object.contains(key) ? object[key] : absent;
}

std::string text_of(const Json& object, const std::string& key) {
  const Json& value = field_of(object, key);
  if (value.is_string()) return value.get<std::string>();
  return value.is_number() ? value.dump() : "";
}

std::vector<std::string> texts_of(const Json& object, const std::string& key) {
  std::vector<std::string> texts;
  for (const Json& value : field_of(object, key)) {
    if (value.is_string()) texts.push_back(value.get<std::string>());
  }
  return texts;
}

Facts facts_of(const SavedRun& run) {
  constexpr size_t kShortCommit = 12;
  const std::string commit = run.fact("/commit");
  const std::string mark = commit.substr(std::min(commit.find_first_not_of("0123456789abcdef"), commit.size()));
  Facts facts = {{"suite", run.fact("/suite")},
                 {"cases", run.fact("/cases")},
                 {"commit", commit.substr(0, std::min(kShortCommit, commit.size() - mark.size())) + mark},
                 {"machine", run.fact("/machine/cpu")},
                 {"finished", run.fact("/finished")}};
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

std::string backend_name(const SavedRun& run, std::string_view impl) {
  const bool is_listed = field_of(run.manifest, "backends").contains(impl);
  return std::string(is_listed ? impl : impl.substr(0, impl.find('/')));
}

std::string backend_fact(const SavedRun& run, std::string_view impl, const std::string& key) {
  return text_of(field_of(field_of(run.manifest, "backends"), backend_name(run, impl)), key);
}

std::string impl_flags(const SavedRun& run, std::string_view impl) {
  const std::string given = backend_fact(run, impl, "given_as");
  std::vector<std::string> flags;
  if (!given.empty()) flags.push_back("--impl " + shell_quoted(given));
  if (given.empty() || impl != backend_name(run, impl)) flags.push_back("--impl " + shell_quoted(std::string(impl)));
  if (const std::string more = run.fact("/replay_flags"); !more.empty()) flags.push_back(more);
  return join(flags, " ");
}

std::string replay_command(const SavedRun& run, std::string_view impl, std::string_view id) {
  return fmt::format("normcheck replay {} {}", shell_quoted(std::string(id)), impl_flags(run, impl));
}

}  // namespace normcheck
