#include "harness/run/job.h"

#include "harness/run/call/operand.h"
#include "support/input_error.h"

namespace normcheck {

double Job::bytes() const {
  // The reference holds, in double, some copies of a row of each tensor and of each shared one.
  constexpr double kWorkingCopies = 6;
  double bytes = 0;
  for (const Tensor& tensor : test_case->tensors()) {
    const auto cols = static_cast<double>(tensor.cols);
    const auto rows = static_cast<double>(tensor.rows);
    bytes += Operand::layout_of(tensor, test_case->problem()).touched() *
             static_cast<double>(tensor.is_output ? kernels.size() : 1);
    if (test_case->problem().sets("layout"))
      bytes += 2 * rows * cols * tensor.format->bytes * static_cast<double>(2 * kernels.size());
    bytes += kWorkingCopies * sizeof(double) * cols * (tensor.extent == Tensor::Extent::shared ? rows : 1);
  }
  return bytes;
}

void require_room(const Job& job, double bytes, double memory) {
  if (bytes <= memory) return;
  reject("{} needs {:.1f} GiB of memory, and {:.1f} GiB can be had here", job.test_case->id(), bytes * 0x1p-30,
         memory * 0x1p-30);
}

}  // namespace normcheck
