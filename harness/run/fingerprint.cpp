#include "harness/run/fingerprint.h"

#include <xxhash.h>

#include <fstream>
#include <set>

#include "harness/run/catalog.h"
#include "support/input_error.h"
#include "support/machine.h"
#include "support/text.h"

namespace normcheck {
namespace {

class Hash {
 public:
  void add(std::string_view text) { value_ = XXH3_64bits_withSeed(text.data(), text.size(), value_ + 1); }

  void add_file(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string piece(1 << 18, '\0');
    while (file.read(piece.data(), std::ssize(piece)).gcount() > 0)
      add({piece.data(), static_cast<size_t>(file.gcount())});
  }

  [[nodiscard]] std::string text() const { return fmt::format("{:016x}", value_); }

 private:
  uint64_t value_ = 0;
};

// What a Python function imports cannot be seen from here, so the checkout stands for that.
void add_build(Hash& hash, const Backend& backend) {
  hash.add(backend.version);
  if (!backend.path.starts_with(kPythonPrefix)) return hash.add_file(backend.path);
  const std::string file = backend.path.substr(kPythonPrefix.size());
  hash.add_file(file.substr(0, file.rfind(':')));
  hash.add(current_commit().substr(0, 40) + uncommitted_python());
}

}  // namespace

Fingerprint fingerprint_of(const std::vector<Job>& jobs, const std::vector<Backend>& backends,
                           const std::vector<KnownFailure>& known, const Limits& limits) {
  std::map<std::string, Hash> hashes;
  Hash& cases = hashes["cases"];
  for (const Job& job : jobs) cases.add(job.timed ? job.test_case->id() + " timed" : job.test_case->id());
  hashes["build of normcheck"].add_file("/proc/self/exe");
  hashes["threads"].add(std::to_string(limits.threads));
  hashes["timeout"].add(to_text(limits.timeout));
  for (const Backend& backend : backends) {
    if (backend.kernels.empty()) continue;
    add_build(hashes["build of " + backend.name], backend);
    for (const KernelInfo& kernel : backend.kernels) {
      hashes["kernels"].add(kernel.name + " " + kernel.op);
      for (const DeclarationField& field : kDeclarationFields)
        hashes["declarations"].add(kernel.declared.text.*field.text);
    }
  }
  std::set<std::string> files;
  for (const KnownFailure& record : known) {
    if (files.insert(record.file).second) hashes["known failures"].add_file(record.file);
  }
  Fingerprint fingerprint;
  for (const auto& [name, hash] : hashes) fingerprint[name] = hash.text();
  return fingerprint;
}

std::string differences(const Fingerprint& one, const Fingerprint& other) {
  std::vector<std::pair<std::string, std::string>> odd;
  std::ranges::set_symmetric_difference(one, other, std::back_inserter(odd));
  std::vector<std::string> names;
  for (const auto& entry : odd) {
    if (!contains(names, entry.first)) names.push_back(entry.first);
  }
  return join(names, ", ");
}

}  // namespace normcheck
