#include "harness/run/catalog.h"

#include <fnmatch.h>

#include <functional>
#include <set>

#include "harness/files/text_file.h"
#include "harness/run/worker_process.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

Backend load(const fs::path& path, double timeout) {
  constexpr double kLeastTimeout = 30;  // a large library may take long to come from the disk
  Backend failed{.name = path.stem(), .path = path};
  try {
    const Outcome outcome = WorkerProcess().ask({Request::Kind::describe, path}, std::max(timeout, kLeastTimeout));
    if (outcome.reply) return outcome.reply->backend;
    failed.unavailable = "while it was loading: " + outcome.cause;
    failed.broken = true;
  } catch (const InputError& error) {
    failed.unavailable = error.what();
    failed.broken = failed.name == "cpu";  // it needs nothing that the program does not
  }
  return failed;
}

std::set<fs::path> own_files() {
  std::set<fs::path> files;
  std::error_code none_there;
  for (const auto& file : fs::directory_iterator(program_folder() / "backends", none_there)) {
    const fs::path library = fs::path(file).replace_extension(".so");
    if (file.path() == library || (file.path().extension() == ".missing" && !fs::exists(library))) files.insert(file);
  }
  return files;
}

Backend load_own(const fs::path& file, double timeout) {
  return file.extension() == ".so" ? load(file, timeout)
                                   : Backend{.name = file.stem(), .unavailable = read_text_file(file)};
}

bool is_path(const std::string& request) {
  return request.ends_with(".so") || request.find(".so.") != std::string::npos;
}

bool asks_for(const std::string& request, const Backend& backend, const KernelInfo& kernel, bool every_kernel) {
  if (request == backend.name) return every_kernel || !kernel.on_request;
  return kernel.name == request || kernel.name.starts_with(request + "/") ||
         fnmatch(request.c_str(), kernel.name.c_str(), 0) == 0;
}

void require_match(const std::string& request, const std::vector<Backend>& backends) {
  std::vector<std::string> names;
  for (const Backend& backend : backends) {
    if (!backend.unavailable.empty() && request.substr(0, request.find('/')) == backend.name) {
      reject("{} is unavailable: {}", backend.name, backend.unavailable);
    }
    if (!contains(names, backend.name)) names.push_back(backend.name);
    for (const KernelInfo& kernel : backend.kernels) {
      if (asks_for(request, backend, kernel, true)) return;
      if (!contains(names, kernel.name)) names.push_back(kernel.name);
    }
  }
  reject_name("back end or kernel", request, names);
}

// A library that is given by its path takes the place of one of ours with its name.
std::vector<Backend> load_all(std::vector<std::string>& requests, double timeout) {
  std::vector<Backend> backends;
  std::vector<std::string> names;
  std::copy_if(requests.begin(), requests.end(), std::back_inserter(names), std::not_fn(is_path));
  const bool needs_own = requests.empty() || !names.empty();
  for (const std::string& request : requests) {
    if (!is_path(request)) continue;
    if (!fs::is_regular_file(request)) reject("{}: there is no such file", request);
    Backend backend = load(fs::canonical(request), timeout);
    if (!backend.unavailable.empty()) reject("{}: {}", request, backend.unavailable);
    backend.given_as = request;
    const Backend* twin = find_named(backends, backend.name);
    if (twin != nullptr && twin->path != backend.path)
      reject("{} and {} are both named {}", twin->path, request, twin->name);
    // Naming some of its kernels as well narrows it to those.
    const auto narrows = [&](const std::string& name) { return name.starts_with(backend.name + "/"); };
    if (std::none_of(names.begin(), names.end(), narrows)) names.push_back(backend.name);
    if (twin == nullptr) backends.push_back(std::move(backend));
  }
  for (const fs::path& file : needs_own ? own_files() : std::set<fs::path>()) {
    if (find_named(backends, file.stem().string()) == nullptr) backends.push_back(load_own(file, timeout));
  }
  requests = names;
  return backends;
}

}  // namespace

std::vector<Backend> select_backends(const std::vector<std::string>& requests, bool every_kernel, double timeout) {
  std::vector<std::string> names = requests;
  std::vector<Backend> backends = at("--impl", [&] { return load_all(names, timeout); });
  for (const std::string& name : names) at("--impl", [&] { require_match(name, backends); });
  for (Backend& backend : backends) {
    const std::vector<std::string> wanted = names.empty() ? std::vector{backend.name} : names;
    std::erase_if(backend.kernels, [&](const KernelInfo& kernel) {
      return std::none_of(wanted.begin(), wanted.end(),
                          [&](const auto& name) { return asks_for(name, backend, kernel, every_kernel); });
    });
    if (backend.kernels.empty() && contains(names, backend.name)) {
      reject("--impl: every kernel of {0} runs on request only; name one, or all with '{0}/*'", backend.name);
    }
  }
  if (!names.empty()) std::erase_if(backends, [](const Backend& backend) { return backend.kernels.empty(); });
  return backends;
}

}  // namespace normcheck
