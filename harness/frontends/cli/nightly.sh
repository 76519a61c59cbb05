#!/usr/bin/env bash
# Judges and times kernels, compares them with a baseline and the history, and leaves the reports.
# Usage: normcheck nightly [FLAGS] [flags of normcheck bench, such as --impl and --known]
#   --build CMD      builds the kernels first; if it fails, nothing is run
#   --suite SUITE    what is judged (nightly)
#   --timed SUITE    what is timed too (speed)
#   --no-timing      time nothing
#   --search S       search fresh cases for so many seconds (60 with the suite nightly, and else 0)
#   --seed N         of that search (the date)
#   --also CMD       a further check, which gets the suite and the folder as $1 and $2
#   --versus IMPL    the kernel that speed-ups are taken over
#   --out DIR        for the run and its reports (out/nightly)
#   --baseline DIR   the run to compare with (out/baseline)
#   --history DIR    where the nights are kept (history, inside --out)
#   --accept         run nothing, and make the last run the baseline
#   --slurm N        run as N shards under Slurm, and wait for them
#   --sbatch FLAG    hand this to sbatch; may repeat
#   --no-wait        only submit
set -euo pipefail

program=$1 # which has started this script
shift
run_files=(accuracy.csv speed.csv benchmark.json run.json)
report_files=(junit.xml summary.md report.html performance.md performance.csv)
suite=nightly timed=speed versus='' out=out/nightly baseline=out/baseline history='' build='' also=''
search='' seed=$(date -u +%Y%m%d) accept='' shards='' wait=--wait gather=''
sbatch_flags=() passed=() impls=() problems=()
status=0

say() { echo "nightly: $*" >&2; }

die() {
  say "$@"
  exit 2
}

read_flags() {
  local flag value
  while (($#)); do
    flag=${1%%=*}
    case $flag in
      --suite | --timed | --search | --seed | --versus | --out | --baseline | --history | --build | --also | \
        --slurm | --sbatch | --gather | --impl)
        if [[ $1 == *=* ]]; then value=${1#*=}; else value=${2-} && shift; fi
        [[ -n $value && ($value != --* || $flag == --sbatch) ]] || die "$flag needs a value"
        ;;
      --shard) die "one shard cannot be compared; --slurm N runs them all and merges them" ;;
      *) flag=$1 ;;
    esac
    case $flag in
      --suite | --timed | --search | --seed | --versus | --out | --baseline | --history | --build | --also | --gather)
        printf -v "${flag#--}" %s "$value"
        ;;
      --slurm) shards=$value ;;
      --sbatch) sbatch_flags+=("$value") ;;
      --impl) impls+=("$value") passed+=(--impl "$value") ;;
      --no-timing) timed='' ;;
      --no-wait) wait='' ;;
      --accept) accept=yes ;;
      --help | -h) sed -n '2,/^set /s/^# //p' "$0" && exit ;;
      *) passed+=("$1") ;;
    esac
    shift
  done
  baseline=$(realpath -m --relative-base=. "$baseline")
  out=$(realpath -m --relative-base=. "$out")
  shard_folders=$out/slurm-shards
  history=${history:-$out/history}
  [[ -n $search ]] || if [[ $suite == nightly ]]; then search=60; else search=0; fi
}

check_flags() {
  [[ $out != "$baseline" ]] || die "--out and --baseline are both $out, so each run would replace the baseline"
  [[ -z $shards || $shards =~ ^[1-9][0-9]{0,3}$ ]] || die "--slurm: '$shards' is not a number of shards from 1 to 9999"
  [[ $search =~ ^[0-9]{1,7}$ && $seed =~ ^[0-9]{1,14}$ ]] || die "--search and --seed take whole numbers"
  [[ -z $shards ]] || command -v sbatch >/dev/null || die "--slurm needs sbatch, which is not on the PATH"
  [[ -n $shards || ${#sbatch_flags[@]} == 0 && -n $wait ]] || die "--sbatch and --no-wait need --slurm"
  [[ -z $versus || -n $timed ]] || die "--versus has no effect with --no-timing"
}

# forget FOLDER NAMES
forget() {
  local name
  for name in "${@:2}"; do rm -f -- "$1/$name"; done
}

# The new baseline is finished beside the old one, and takes its place only by renaming.
accept_run() {
  local file copied=0
  [[ -f $out/run.json ]] || die "$out has no finished run to accept"
  [[ ! -e $baseline || -d $baseline ]] || die "--baseline: $baseline is not a folder"
  shopt -s nullglob dotglob
  for file in "$baseline"/*; do
    [[ " .journal ${run_files[*]} ${report_files[*]} " == *" ${file##*/} "* ]] ||
      die "--accept replaces all of $baseline, and $file is not normcheck's"
  done
  rm -rf -- "$baseline".{incoming,outgoing}
  "$program" merge "$out" --out "$baseline.incoming" >/dev/null || copied=$?
  if ((copied > 1)); then
    rm -rf -- "$baseline.incoming"
    die "the run in $out was not accepted, and the baseline is as it was"
  fi
  [[ ! -e $baseline ]] || mv -T -- "$baseline" "$baseline.outgoing"
  mv -T -- "$baseline.incoming" "$baseline"
  rm -rf -- "$baseline.outgoing"
  echo "The run in $out is now the baseline, $baseline."
  ((copied == 0)) || echo "It has failures, which go on failing until they are fixed or known; see normcheck known."
}

undo_unfinished_accept() {
  [[ -e $baseline || ! -d $baseline.outgoing ]] || mv -T -- "$baseline.outgoing" "$baseline"
}

# problem STATUS TEXT: for the reports, and the exit status.
problem() {
  status=$(($1 > 1 ? 2 : status > 1 ? 2 : 1))
  problems+=("--problem=$2")
  say "$2"
}

# Runs a command of normcheck. Its status 1 is a result; above that there is none, and the reports must say why.
step() {
  local ended=0 said
  { "$program" "$@" 2>&1 >&3 3>&- | tee "$errors" >&2; } 3>&1 || ended=$?
  if ((ended > 1)); then
    said=$(grep '^normcheck: ' "$errors" | tail -n 1) || true
    problem "$ended" "normcheck $1 ended with status $ended${said:+: ${said#normcheck: }}"
    return 1
  fi
  status=$((ended > status ? ended : status))
}

submit() {
  local array ended=0 logs=${shard_folders//%/%%}
  mkdir -p -- "$shard_folders"
  local shard=("$program" "${sweep[@]}" --resume)
  local finish=("$program" nightly --gather "$shards" --suite "$suite" --out "$out" --baseline "$baseline")
  finish+=(--history "$history" --search "$search" --seed "$seed" "${passed[@]}")
  [[ -z $versus ]] || finish+=(--versus "$versus")
  [[ -z $also ]] || finish+=(--also "$also")
  [[ -z $build ]] || finish+=(--build "$build")
  local sbatch=(sbatch --parsable --chdir="$PWD" --requeue --open-mode=append "${sbatch_flags[@]}")

  array=$("${sbatch[@]}" --job-name=normcheck-shard --array="0-$((shards - 1))" --output="$logs/%a.log" <<JOB
#!/usr/bin/env bash
exec ${shard[*]@Q} --shard "\$SLURM_ARRAY_TASK_ID/$shards" --out ${shard_folders@Q}/"\$SLURM_ARRAY_TASK_ID"
JOB
  ) || die "sbatch refused the shards"
  array=${array%%;*}
  say "the shards are job $array, with their logs in $shard_folders; the next job will leave the reports in $out"
  # afterany, so that there is a report also when a shard has failed or died.
  "${sbatch[@]}" --job-name=normcheck-report --dependency="afterany:$array" --output="$logs/report.log" $wait <<JOB ||
#!/usr/bin/env bash
exec ${finish[*]@Q}
JOB
    ended=$?
  [[ -n $wait || $ended != 0 ]] || exit 0
  if [[ -f $shard_folders/report.log ]]; then cat -- "$shard_folders/report.log"; else scancel "$array"; fi
  [[ -f $out/junit.xml ]] || die "the job that makes the reports was refused, or did not finish"
  exit "$ended"
}

gather_shards() {
  local index folder said folders=()
  for ((index = 0; index < gather; ++index)); do
    folder=$shard_folders/$index
    if [[ -f $folder/run.json ]]; then
      folders+=("$folder")
    else
      said=$(tail -n 1 -- "$folder.log" 2>/dev/null) || true
      problem 2 "shard $index/$gather left no run${said:+, and its log ends: $said}"
    fi
  done
  ((${#folders[@]} > 0)) || return 0
  step merge "${folders[@]}" --out "$out" && return
  for folder in "${folders[@]}"; do "$program" report "$folder" || true; done
  problem 2 "the shards that finished have reports of their own in $shard_folders"
}

# Its cases are new each night, so it has a folder of its own and is not compared. Records of others' libraries cover the
# cases of the suites, so what it finds in one that was not asked for is a finding.
search_fresh_cases() {
  local flags=() word skips='' ended=0
  for word in "${passed[@]}"; do
    if [[ -n $skips || $word == --judge=* || $word == --resume ]]; then
      skips=''
    elif [[ $word == --judge ]]; then
      skips=yes
    else
      flags+=("$word")
    fi
  done
  ((${#impls[@]} > 0)) || flags+=(--fail-on cpu)
  "$program" search "$suite" --seconds "$search" --seed "$seed" "${flags[@]}" --out "$out/search" || ended=$?
  ((ended == 0)) || problem "$ended" "the search with the seed $seed did not pass; see $out/search"
}

compare_and_report() {
  local extras=()
  ((10#$search == 0)) || search_fresh_cases
  if [[ -n $also ]]; then
    bash -c "$also" also "$suite" "$out" || problem $? "a further check failed: $also"
  fi
  if [[ ! -e $baseline ]]; then
    say "there is no baseline at $baseline, so NOTHING WAS COMPARED; --accept makes this run the baseline"
  elif [[ -f $out/run.json ]] && step compare "$baseline" "$out"; then
    extras+=(--baseline "$baseline")
  fi
  if [[ -f $out/run.json ]] && step trend "$history" --add "$out" ${build:+--build "$build"} "${extras[@]}"; then
    extras+=(--history "$history")
  fi
  if [[ -z $versus || ! -f $out/run.json ]]; then
    step report "$out" "${problems[@]}" "${extras[@]}"
  else
    # A kernel that was not timed after all must not cost the reports.
    step report "$out" "${problems[@]}" "${extras[@]}" --versus "$versus" ||
      step report "$out" "${problems[@]}" "${extras[@]}"
  fi
}

read_flags "$@"
check_flags
undo_unfinished_accept
if [[ -n $accept ]]; then
  accept_run
  exit
fi

# Whatever happens from here on, last night's reports must not be taken for tonight's.
forget "$out" "${report_files[@]}"
errors=$(mktemp)
trap 'rm -f "$errors"' EXIT
if [[ -n $gather ]]; then
  gather_shards
else
  sweep=(run "$suite" "${passed[@]}")
  [[ -z $timed ]] || sweep=(bench "$timed" --judge "$suite" "${passed[@]}")
  "$program" "${sweep[@]}" --help >/dev/null # a misspelt --accept must not cost the run that it was meant for
  forget "$out" "${run_files[@]}"
  rm -rf -- "$shard_folders"
  # What an earlier build has left must not be judged under this commit's name.
  if [[ -n $build ]] && ! bash -c "$build"; then
    problem 2 "the build failed, so nothing was run: $build"
    step report "$out" "${problems[@]}" || true
    exit "$status"
  fi
  [[ -z $shards ]] || submit
  step "${sweep[@]}" --out "$out" || true
fi
compare_and_report || true
exit "$status"
