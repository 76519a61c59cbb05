// Prints reports/low-precision.md: what 16-bit LayerNorm and 16-bit gamma lose, next to f32. Unlike a verdict, which
// starts from the rounded inputs, this counts the roundings too.
#include <fmt/core.h>

#include "harness/cases/generator.h"
#include "harness/run/call/kernel_call.h"
#include "harness/run/call/library.h"
#include "support/files/text_file.h"

namespace normcheck {
namespace {

// The root mean square of the cpu kernel's error over that of the answer to `truth`, which has the same f32 inputs.
double relative_error(const std::string& id, const std::string& truth) {
  static const Backend cpu = describe_library(program_folder() / "backends" / "cpu.so");
  const Case subject = Case::parse(id);
  const Tensors tensors = subject.tensors();
  const std::vector<Operand> inputs = make_inputs(subject, tensors);
  const auto is_wanted = [](const KernelInfo& kernel) { return kernel.name == "cpu" && kernel.op == "layer_norm"; };
  KernelCall call(*std::find_if(cpu.kernels.begin(), cpu.kernels.end(), is_wanted), subject, inputs, 1);
  if (call.prepare() != NC_OK || call.run() != NC_OK) throw std::runtime_error(id + ": " + call.message());
  const Stored& y = call.outputs().front().stored();

  const Case exact = Case::parse(truth);
  Generator exact_inputs(exact);
  const auto reference = reference_for(exact.problem(), {}, exact_inputs);
  std::vector<double> got(y.tensor->cols);
  double errors = 0;
  double values = 0;
  for (int64_t row = 0; row < y.tensor->rows; ++row) {
    y.tensor->format->load(y.at(row), got);
    reference->row(row, [&](std::string_view /*output*/, const Expected& expected) {
      for (size_t i = 0; i < got.size(); ++i) {
        errors += std::pow(got[i] - expected.value[i], 2);
        values += std::pow(expected.value[i], 2);
      }
    });
  }
  return std::sqrt(errors / values);
}

const std::string kStem = "layer_norm/f32/256x4096/stats=false/";

void print_casts() {
  fmt::print(
      "## Low-precision LayerNorm\n\nx, gamma and beta are cast first, and y has the narrow type.\n\n"
      "| Inputs | f32 | cast=f16 | cast=bf16 |\n| --- | ---: | ---: | ---: |\n");
  for (const std::string inputs : {"normal", "outliers=100", "offset=10", "offset=100", "spread=1e-6"}) {
    fmt::print("| `{}` |", inputs);
    const std::string truth = kStem + inputs;
    for (const char* cast : {"", "/cast=f16", "/cast=bf16"})
      fmt::print(" {:.1e} |", relative_error(truth + cast, truth));
    fmt::print("\n");
  }
}

void print_gammas() {
  fmt::print(
      "\n## Zero-centred gamma\n\nOnly gamma is narrow. It is 1 + d, with d normal; plain stores 1 + d, and "
      "zero-centred stores d.\n\n"
      "| Spread of d | f32 plain | f16 plain | f16 zero-centred | bf16 plain | bf16 zero-centred |\n"
      "| --- | ---: | ---: | ---: | ---: | ---: |\n");
  for (const std::string spread : {"0.001", "0.01", "0.1", "1"}) {
    const std::string plain = fmt::format("{}beta=false/gamma_spread={}", kStem, spread);
    const std::string truth = plain + "/zero_centered=true";
    fmt::print("| {} | {:.1e} |", spread, relative_error(plain, truth));
    for (const char* type : {"/weight_type=f16", "/weight_type=bf16"}) {
      fmt::print(" {:.1e} | {:.1e} |", relative_error(plain + type, truth), relative_error(truth + type, truth));
    }
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace normcheck

int main() try {
  fmt::print(
      "# What low precision costs\n\nMade by `scripts/reports`. Each figure is the root mean square error of the `cpu` "
      "LayerNorm on 256x4096 elements,\n"
      "relative to that of the exact answer for the unrounded f32 inputs.\n\n");
  normcheck::print_casts();
  normcheck::print_gammas();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
