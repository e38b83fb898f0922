# Sourced after setup.sh: runs jobs beside a script. Each job's output is printed in one piece, and
# the script fails, after all have ended, if any of them failed.
job_logs=$(mktemp -d)
running_jobs=()
job_titles=()
failed_jobs=()

# Takes a title and a command, and sets `job` to the process id that await_job takes.
start_job() {
  local title=$1
  shift
  (
    trap - INT # A background job would otherwise ignore Ctrl-C.
    exec >"$job_logs/$BASHPID" 2>&1
    TIMEFORMAT='%0R s, with %0U s of CPU time'
    time "$@"
  ) &
  job=$!
  running_jobs[job]=$job
  job_titles[job]=$title
}

await_job() {
  local status=0
  wait "$1" || status=$?
  unset "running_jobs[$1]"
  echo "== ${job_titles[$1]}"
  cat "$job_logs/$1"
  [ $status = 0 ] || failed_jobs+=("${job_titles[$1]}")
  return $status
}

finish_jobs() {
  local status=$? pid
  for pid in "${running_jobs[@]}"; do
    await_job "$pid" || true
  done
  rm -r "$job_logs"
  [ ${#failed_jobs[@]} = 0 ] || { printf 'FAILED: %s\n' "${failed_jobs[@]}" >&2 && exit 1; }
  exit $status
}
trap finish_jobs EXIT
