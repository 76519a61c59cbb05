#pragma once

#include "harness/commands/audit/audit.h"
#include "harness/commands/bisect/bisect.h"
#include "harness/commands/nightly/nightly.h"
#include "harness/commands/sweep/into_folder.h"

namespace normcheck {

struct ReportOptions {
  std::string folder;
  std::string baseline;
  std::string versus;
  std::string history;
  std::string search;
  std::string out;
  std::vector<std::string> problems;
};

struct Arguments {
  RunOptions options{.by_flags = true};
  ReportOptions report;
  std::string out = "out";
  std::string names;
  std::string format = "safetensors";
  AuditOptions audit;
  Search search;
  NightlyOptions nightly;
  bool resumes = false;
  std::vector<std::string> folders;  // of runs
  bool as_markdown = false;
  std::string added;  // the run that becomes a night of the history
  std::string known_file = "known.toml";
};

// Each returns the exit status, or throws InputError.
int list_command(Arguments& arguments);
int run_command(Arguments& arguments);
int bench_command(Arguments& arguments);
int search_command(Arguments& arguments);
int replay_command(Arguments& arguments);
int report_command(Arguments& arguments);
int dump_command(Arguments& arguments);
int judge_command(Arguments& arguments);
int infer_command(Arguments& arguments);
int audit_command(Arguments& arguments);
int compare_command(Arguments& arguments);
int trend_command(Arguments& arguments);
int merge_command(Arguments& arguments);
int bisect_command(Arguments& arguments);
int known_command(Arguments& arguments);
int nightly_command(Arguments& arguments);

}  // namespace normcheck
