#pragma once

#include <memory>
#include <span>
#include <string>

struct XXH3_state_s;

namespace normcheck {

// The XXH3 hash of bytes that come in pieces.
class Digest {
 public:
  Digest();

  void add(std::span<const std::byte> bytes);
  [[nodiscard]] std::string text() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };

  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace normcheck
