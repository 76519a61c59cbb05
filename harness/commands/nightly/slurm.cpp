#include "harness/commands/nightly/slurm.h"

#include <fstream>
#include <iostream>

#include "harness/results/conclusion.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/process.h"
#include "support/terminal.h"

namespace normcheck {
namespace {

using Words = std::vector<std::string>;

// The job runs this very command again, with the night's seed even if it starts after midnight.
Words sbatch_for(const NightlyOptions& options, const std::string& part, const std::string& log) {
  Words command = Words{program_folder() / "normcheck"} + options.words + Words{"--part", part};
  const auto is_seed = [](const std::string& word) { return word == "--seed" || word.starts_with("--seed="); };
  if (std::ranges::none_of(command, is_seed)) command.push_back(fmt::format("--seed={}", options.seed.value_or(0)));
  std::ranges::transform(command, command.begin(), shell_quoted);
  std::string logs;
  for (const char letter : options.shard_folders().string()) logs.append(letter == '%' ? 2 : 1, letter);
  return Words{"sbatch", "--parsable", "--chdir=" + std::filesystem::current_path().string(), "--requeue",
               "--open-mode=append"} +
         options.sbatch_flags + Words{fmt::format("--output={}/{}", logs, log), "--wrap=exec " + join(command, " ")};
}

}  // namespace

void require_slurm() {
  if (!run_program({"sh", "-c", "command -v sbatch"}).is_ok) reject("--slurm needs sbatch, which is not on the PATH");
}

int submit_to_slurm(const NightlyOptions& options) {
  require_writable_folder(options.shard_folders());
  const Ended shards =
      run_program(sbatch_for(options, "shard", "%a.log") +
                  Words{"--job-name=normcheck-shard", fmt::format("--array=0-{}", options.shards - 1)});
  if (!shards.is_ok) reject("sbatch refused the shards: {}", shards.errors);
  const std::string array = shards.output.substr(0, shards.output.find(';'));
  say("The shards are job {}, with their logs in {}; the next job will leave the reports in {}\n", array,
      options.shard_folders().string(), options.out.string());
  const std::string name = "normcheck-report-" + array;
  int status = kPassed;
  try {
    // afterany, so that there is a report also when a shard has failed or died.
    status = run_in_view(sbatch_for(options, "gather", "report.log") +
                         Words{"--job-name=" + name, "--dependency=afterany:" + array} +
                         Words(options.waits ? 1 : 0, "--wait"));
  } catch (const Interrupted&) {
    for (const std::string& jobs : {"--name=" + name, array}) run_program({"scancel", jobs});
    throw;
  }
  if (!options.waits && status == kPassed) return kPassed;
  if (const std::ifstream log(options.shard_folders() / "report.log"); log) {
    std::cout << log.rdbuf() << std::flush;
  } else {
    run_program({"scancel", array});
  }
  if (!std::filesystem::exists(options.out / "junit.xml"))
    reject("the job that makes the reports was refused, or did not finish");
  return status;
}

Shard shard_of_this_job(const NightlyOptions& options) {
  const char* index = std::getenv("SLURM_ARRAY_TASK_ID");
  return at("SLURM_ARRAY_TASK_ID",
            [&] { return Shard::parse(fmt::format("{}/{}", index == nullptr ? "" : index, options.shards)); });
}

}  // namespace normcheck
