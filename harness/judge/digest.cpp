#include "harness/judge/digest.h"

#include <fmt/core.h>
#include <xxhash.h>

// The same hash with the best instruction set at hand. Only some builds of the library have it.
extern "C" [[gnu::weak, gnu::visibility("default")]] decltype(XXH3_64bits_update) XXH3_64bits_update_dispatch;

namespace normcheck {

Digest::Digest() : state_(XXH3_createState()) {
  if (state_ == nullptr) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Digest::add(std::span<const std::byte> bytes) {
  const auto update = XXH3_64bits_update_dispatch != nullptr ? XXH3_64bits_update_dispatch : XXH3_64bits_update;
  update(state_.get(), bytes.data(), bytes.size());
}

std::string Digest::text() const { return fmt::format("{:016x}", XXH3_64bits_digest(state_.get())); }

void Digest::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

}  // namespace normcheck
