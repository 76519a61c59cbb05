#include "harness/run/call/configs.h"

#include <fmt/core.h>

#include "support/lists.h"
#include "support/text.h"

namespace normcheck {
namespace {

// As a config: the call in which an autotuner runs the kernel for its times, before the run that counts.
constexpr std::string_view kTuning = ": while it tunes";

std::string autotuner_of(const std::string& config) { return config.substr(0, config.find(':')); }

}  // namespace

Configs::Configs(const std::vector<std::string>& met, bool fails) : first_fails_(fails) {
  std::vector<std::string> autotuners;
  for (const std::string& name : met) {
    const bool was_taken = !contains(autotuners, autotuner_of(name));
    if (was_taken) autotuners.push_back(autotuner_of(name));
    all_.push_back({name, !was_taken ? State::due : fails ? State::fails : State::passes});
  }
}

std::optional<std::string> Configs::next() {
  const auto is_due = [&](const Config& one) {
    return one.state == State::due && !(first_fails_ && one.name.ends_with(kTuning));
  };
  last_ = std::ranges::find_if(all_, is_due) - all_.begin();
  return last_ < all_.size() ? std::optional(all_[last_].name) : std::nullopt;
}

void Configs::note(const std::vector<std::string>& met, bool fails) {
  all_[last_].state = fails ? State::fails : contains(met, all_[last_].name) ? State::passes : State::unusable;
  // A config may lead to a further autotuner, such as that of a split sum's second kernel.
  for (const std::string& name : met) {
    if (std::ranges::count(all_, name, &Config::name) == 0) all_.push_back({name, State::due});
  }
}

std::string Configs::text() const {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> named;
  size_t failing = 0;
  size_t judged = 0;
  for (const Config& config : all_) {
    const auto shows_a_difference = [&](const Config& other) {
      return other.state == State::passes && autotuner_of(other.name) == autotuner_of(config.name);
    };
    if (config.state == State::fails && std::ranges::any_of(all_, shows_a_difference) && ++failing <= kMostNamed)
      named.push_back(config.name);
    if ((config.state == State::passes || config.state == State::fails) && !config.name.ends_with(kTuning)) ++judged;
  }
  if (failing == 1 && named[0].ends_with(kTuning))
    return fmt::format("only while {} tunes, which runs it more than once; it may lack restore_value or reset_to_zero",
                       autotuner_of(named[0]));
  if (failing > kMostNamed) named.push_back(fmt::format("and {} more", failing - kMostNamed));
  if (failing > 0) return fmt::format("only with {} of its {} Triton configs: {}", failing, judged, join(named, "; "));
  return first_fails_ ? "" : fmt::format("judged with each of {} Triton configs", judged);
}

}  // namespace normcheck
