// What reports take from run.json. It may be missing or edited, so a field of the wrong kind counts as absent.
#pragma once

#include "harness/history/saved_run.h"

namespace normcheck {

using Json = nlohmann::ordered_json;

const Json& field_of(const Json& object, const std::string& key);  // null if absent
std::string text_of(const Json& object, const std::string& key);
std::vector<std::string> texts_of(const Json& object, const std::string& key);

// Those that it has of the suite, cases, commit, machine and finish, by these names.
using Facts = std::vector<std::pair<std::string, std::string>>;
Facts facts_of(const SavedRun& run);

std::string backend_name(const SavedRun& run, std::string_view impl);
// Such as its "version" or its "device".
std::string backend_fact(const SavedRun& run, std::string_view impl, const std::string& key);

// "--impl ./libmine.so --impl mine/fast": what makes a command run this kernel as the run did.
std::string impl_flags(const SavedRun& run, std::string_view impl);
std::string replay_command(const SavedRun& run, std::string_view impl, std::string_view id);

}  // namespace normcheck
