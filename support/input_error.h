#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace normcheck {

// Something that the user wrote cannot be used. The message names the place and the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

// Rejects `name`, and offers the one of `valid` that it may be a slip for, or else all.
[[noreturn]] void reject_name(std::string_view kind, std::string_view name, const std::vector<std::string>& valid);

// Runs `read`, and puts `place` before the message of any InputError that it throws.
template <class Read>
decltype(auto) at(std::string_view place, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    reject("{}: {}", place, error.what());
  }
}

template <class Table>
std::vector<std::string> names_of(const Table& table) {
  std::vector<std::string> names;
  names.reserve(std::size(table));
  for (const auto& entry : table) names.emplace_back(entry.name);
  return names;
}

// The entry of `table` with this name, or null.
template <class Table>
auto find_named(Table& table, std::string_view name) -> decltype(&*std::begin(table)) {
  for (auto& entry : table) {
    // The first letter spares most calls of memcmp, which a small case would spend a twentieth of its time in.
    const std::string_view its = entry.name;
    if (its.size() == name.size() && (name.empty() || its[0] == name[0]) && its == name) return &entry;
  }
  return nullptr;
}

template <class Table>
auto& require_named(Table& table, std::string_view kind, std::string_view name) {
  auto* entry = find_named(table, name);
  if (entry == nullptr) reject_name(kind, name, names_of(table));
  return *entry;
}

}  // namespace normcheck
