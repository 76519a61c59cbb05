#pragma once

#include <optional>
#include <string>
#include <vector>

namespace normcheck {

inline constexpr int kPassed = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;  // or nothing was judged

struct Arguments {
  std::string subject;  // a suite, or a case id
  std::vector<std::string> also_judged;
  std::vector<std::string> impls;
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  std::vector<std::string> known;
  std::optional<std::string> contract;
  std::optional<std::string> supports;
  std::string out = "out";
  int jobs = 0;  // as many as the cores allow
  int threads = 1;
  double timeout = 60;
};

// Each returns the exit status, or throws InputError.
int list_command(const Arguments& arguments);
int run_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);
int replay_command(const Arguments& arguments);

}  // namespace normcheck
