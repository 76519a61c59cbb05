#pragma once

#include "reference/description/contract.h"
#include "reference/description/reference.h"
#include "reference/formats/format.h"

namespace normcheck {

// Gives `use` what an output holds after the kernel has added `added` to `start`. `terms` is the number of rows that
// `added` sums over.
void accumulate(std::span<const double> start, const Expected& added, const Format& type, const Contract& contract,
                int64_t terms, const std::function<void(const Expected&)>& use);

}  // namespace normcheck
