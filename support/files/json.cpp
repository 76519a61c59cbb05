#include "support/files/json.h"

#include "support/input_error.h"

namespace normcheck {

nlohmann::json parse_json_object(std::string_view text) {
  static constexpr int kDeepest = 32;
  const auto limit_depth = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > kDeepest) reject("its JSON is nested more than {} deep", kDeepest);
    return true;
  };
  try {
    nlohmann::json value = nlohmann::json::parse(text, limit_depth);
    if (!value.is_object()) reject("its JSON must be an object");
    return value;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    reject("its JSON is broken:{}", message.substr(message.find(']') + 1, 200));
  }
}

const nlohmann::json& json_field(const nlohmann::json& object, const std::string& key) {
  if (!object.is_object() || !object.contains(key)) reject("'{}' is missing", key);
  return object[key];
}

std::string json_text(const nlohmann::json& object, const std::string& key) {
  const nlohmann::json& value = json_field(object, key);
  if (value.is_structured() || value.is_null()) reject("'{}' must be a single value", key);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Settings json_settings(const nlohmann::json& object, const std::string& key) {
  Settings settings;
  if (!object.contains(key) || object[key].is_null()) return settings;
  if (!object[key].is_object()) reject("'{}' must be an object", key);
  for (const auto& field : object[key].items()) settings[field.key()] = json_text(object[key], field.key());
  return settings;
}

void check_json_version(const nlohmann::json& object) {
  if (object.contains("version") && json_text(object, "version") != "1") {
    reject("it has version {}, and this normcheck reads version 1", json_text(object, "version"));
  }
}

}  // namespace normcheck
