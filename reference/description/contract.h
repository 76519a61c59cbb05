#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace normcheck {

struct Contract;

// A rounding that a kernel makes (true), does not make (false), or has said nothing about.
using Rounding = std::optional<bool>;
using OpenRoundings = std::vector<Rounding Contract::*>;

// The values that a field may be given, the tightest first: {"xhat_rounded=false", "xhat_rounded=true"}.
using Tightening = std::vector<std::string>;
Tightening depth_tightening();
Tightening batch_depth_tightening();
Tightening tightening_of(Rounding Contract::*rounding);

// What a kernel promises about its arithmetic, which is f32. The defaults admit every common sound method.
struct Contract {
  static constexpr int64_t kUnlimited = int64_t{1} << 44;
  static constexpr int64_t kLargestTile = 6;

  // From "llama", "lanes=32,welford=false" or both together. Throws InputError.
  static Contract parse(std::string_view text);
  // The fields that differ from the defaults, as parse() reads them.
  [[nodiscard]] std::string text() const;

  // The contracts that settle each open rounding among `open_roundings` one way or the other.
  [[nodiscard]] std::vector<Contract> settled(const OpenRoundings& open_roundings) const;

  [[nodiscard]] bool has_narrow_sums() const { return split_k > 1 || atomics > 1; }
  // Of a field that is true or false. None if there is no such field.
  [[nodiscard]] std::optional<Rounding> flag(std::string_view name) const;
  // Throws InputError unless the field may be left unsaid.
  static Rounding Contract::*rounding_named(std::string_view name);

  bool operator==(const Contract&) const = default;

  int64_t lanes = 1;                 // a sum along a row runs in at least this many parts, joined by a tree
  int64_t depth = kUnlimited;        // the most f32 additions that a term passes through, along a row
  int64_t batch_depth = kUnlimited;  // the same down a column
  int64_t rsqrt_ulps = 2;
  int64_t exp_ulps = 2;
  int64_t log_ulps = 2;
  int64_t tanh_ulps = 2;

  bool welford = true;             // the variance may come from a running mean
  bool shifted = true;             // or from one pass over x - x[0]; two passes are always allowed
  bool online = true;              // a sum of exponentials may be rescaled as its maximum rises
  bool max_differentiated = true;  // the maximum that is taken off may pass a gradient of its own, which is 0
  bool product_rounded = false;    // gamma xhat may be stored in 16 bits before beta is added
  bool gradient_rounded = false;   // so may dy gamma, and xhat and dy xhat on their way to dgamma

  bool steps_rounded = true;  // a step of a formula may be stored in the 16-bit type that the formula gives it
  bool eager = false;         // any elementwise result may be stored in the dtype, forward and backward

  bool tf32 = false;                   // a matrix product may take f32 in TF32
  int64_t sum_bits = kUnlimited;       // the fraction bits that a tensor core keeps as it adds products up
  int64_t promote_every = kUnlimited;  // after so many of them its sum is added to one in f32

  // These are 0 if unsaid.
  int64_t split_k = 0;   // a product may be taken in so many parts, which are stored and added in 16 bits
  int64_t atomics = 0;   // so may a scatter or a sum, and a product if split_k is unsaid
  int64_t winograd = 0;  // a convolution may be Winograd's, with tiles of up to so many results along an axis

  // No field of a user's: the simulation adds no margin for the ways of a narrow sum that it has not tried.
  bool takes_sums_as_simulated = false;

  bool repeatable = false;       // the same call gives the same bits
  bool batch_invariant = false;  // and a row the same bits whatever other rows come with it

  Rounding lse_formed;        // max + log(sum) may be rounded before it is subtracted; unsaid, too, but with a warning
  Rounding xhat_rounded;      // xhat may be stored in 16 bits before times gamma; unsaid, only in RMSNorm
  Rounding logp_rounded;      // log-probabilities may be stored in 16 bits; unsaid, not for a plain gradient
  Rounding residual_rounded;  // the stored x + residual is normalized, not the f32 sum
  Rounding gamma_rounded;     // 1 + gamma is formed in the type of gamma
  Rounding y_rounded;         // a norm's result is stored in the dtype before a cast or a product takes it
};

}  // namespace normcheck
