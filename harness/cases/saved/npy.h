// One array in NumPy's format: a magic word, a version, a header that is a Python literal, and the data.
#pragma once

#include <functional>

#include "harness/cases/saved/tensor_file.h"

namespace normcheck {

// `read` gives the next bytes of an array that has `size` in all. Throws InputError.
SavedTensor read_npy(uint64_t size, const std::function<std::string(uint64_t count)>& read);
std::string npy_header(const SavedTensor& tensor);

}  // namespace normcheck
