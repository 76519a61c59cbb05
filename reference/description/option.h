#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "support/changed.h"
#include "support/text.h"

namespace normcheck {

class Problem;

// A type option with this value follows the problem's dtype.
inline constexpr std::string_view kSameType = "same";

struct Option {
  enum class Kind { flag, number, integer, choice, type };

  static Option flag(std::string name, bool fallback);
  static Option number(std::string name, double fallback, double least, double most);
  static Option integer(std::string name, double fallback, double least, double most);
  // The first of the choices is the default.
  static Option choice(std::string name, std::vector<std::string> choices);
  static Option type(std::string name, std::vector<std::string> choices);

  // Other values than the default go only to kernels whose `supports` lists this name.
  [[nodiscard]] Option needs(std::string name) const;
  // More choices, each of which goes only to kernels whose `supports` lists it by its own name.
  [[nodiscard]] Option on_request(const std::vector<std::string>& more) const;
  // It only decides what the tensors hold or how they lie in memory, so kernels are not told of it.
  [[nodiscard]] Option for_tensors() const;
  [[nodiscard]] Option only_if(std::function<bool(const Problem&)> condition) const;
  [[nodiscard]] Option also_called(std::vector<std::string> names) const;
  // A type option sets the type of these tensors.
  [[nodiscard]] Option of(std::vector<std::string> tensors) const;

  // All that it can take, the default first; none for a number.
  [[nodiscard]] std::vector<std::string> values() const;
  // That which the settings give it, or else its default.
  [[nodiscard]] const std::string& value_in(const Settings& settings) const;
  // The one spelling of a value. Throws InputError for a value that the option cannot take.
  [[nodiscard]] std::string canonical(std::string_view value) const;

  std::string name;
  Kind kind = Kind::flag;
  std::string fallback;
  std::vector<std::string> choices;
  double least = 0;
  double most = 0;
  std::string feature;
  std::vector<std::string> choices_on_request;
  std::vector<std::string> typed;
  std::vector<std::string> aliases;
  bool told_to_kernels = true;
  bool is_layout = false;  // it says how tensors are handed over, which a file cannot show
  std::function<bool(const Problem&)> applies;
};

using Options = std::vector<Option>;

// What the incoming gradient of a backward pass holds.
inline constexpr std::array kOrdinaryDy = {"normal", "constant", "correlated"};
inline constexpr std::array kHardDy = {"tiny", "huge", "inf", "nan"};
Option dy_option();

}  // namespace normcheck
