#include <normcheck/check.h>

#include "harness/commands/sweep/sweep.h"
#include "harness/frontends/c/embedding.h"
#include "harness/results/run_folder.h"
#include "harness/run/call/library.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

SavedRun check_library(const nc_library* table, const nc_request& request) {
  const auto list = [](const char* text) { return split(text == nullptr ? "" : text, ','); };
  std::optional<RunFolder> folder;
  if (request.out != nullptr) folder.emplace(request.out);
  const LocalLibrary library(table);
  RunOptions options{.library = library.path,
                     .ops = list(request.ops),
                     .dtypes = list(request.dtypes),
                     .strict = request.strict != 0,
                     .needs_both_passes = true};
  if (request.suite != nullptr) options.suite = request.suite;
  if (request.known != nullptr) options.known = {request.known};
  read_formulas(options);
  SavedRun run = check(options);
  if (folder) folder->save(files_of(run), run.manifest.complete);
  return run;
}

}  // namespace
}  // namespace normcheck

int nc_check(const nc_library* library, const nc_request* request, char** summary) {
  nc_request ours{};
  if (request != nullptr) std::memcpy(&ours, request, std::min(request->size, sizeof ours));
  int status = normcheck::kBadInput;
  std::string text;
  try {
    if (request != nullptr && request->size == 0) normcheck::reject("the request's size is not sizeof(nc_request)");
    const normcheck::Embedding embedding(ours.out != nullptr);
    const normcheck::SavedRun run = normcheck::check_library(library, ours);
    text = normcheck::full_text(run);
    status = normcheck::conclude(run).status;
  } catch (const std::exception& error) {
    text = error.what();
  } catch (const normcheck::Interrupted&) {
    text = "it was interrupted before anything was judged";
  }
  if (summary != nullptr) *summary = strdup(text.c_str());
  return status;
}
