// A kernel that tunes itself may take any of its configs on a user's machine, so each is judged.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace normcheck {

// Those of one case. The first call takes the first config of each autotuner, and each further call changes one.
class Configs {
 public:
  // Of the first call; see KernelCall::configs_met.
  Configs(const std::vector<std::string>& met, bool fails);

  std::optional<std::string> next();
  // Of the call with the last of those. One that cannot be launched is not among what that call has met.
  void note(const std::vector<std::string>& met, bool fails);

  // Which of them fail, or how many were judged. Empty if all fail.
  [[nodiscard]] std::string text() const;

 private:
  enum class State { due, passes, fails, unusable };

  struct Config {
    std::string name;
    State state;
  };

  std::vector<Config> all_;
  bool first_fails_;
  size_t last_ = 0;
};

}  // namespace normcheck
