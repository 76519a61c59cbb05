#pragma once

#include <nlohmann/json.hpp>

#include "support/text.h"

namespace normcheck {

// All of these throw InputError.
nlohmann::json parse_json_object(std::string_view text);
const nlohmann::json& json_field(const nlohmann::json& object, const std::string& key);
// Of a string, a number or a boolean.
std::string json_text(const nlohmann::json& object, const std::string& key);
// The fields of the object at `key`, as texts; none if it is absent.
Settings json_settings(const nlohmann::json& object, const std::string& key);
// `version`, if the object has it, must be one that this program reads.
void check_json_version(const nlohmann::json& object);

}  // namespace normcheck
