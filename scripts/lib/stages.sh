# shellcheck shell=bash
# Runs named stages, going on after a failure, and sums them up.

summary=()
failures=0

stage() { # stage NAME COMMAND...
  local name=$1 began=$SECONDS status=0; shift
  printf '\n=== %s\n' "$name"
  "$@" || status=$?
  note_stage "$name" "$status" $((SECONDS - began))
}

# Runs `COMMAND NAME` for all names at once, and prints each one's output whole.
stages_at_once() { # stages_at_once COMMAND FOLDER-FOR-LOGS NAME...
  local run=$1 logs=$2 began=$SECONDS name status seconds; shift 2
  for name; do
    { status=0; "$run" "$name" >"$logs/$name.log" 2>&1 || status=$?; echo "$status $((SECONDS - began))" >"$logs/$name.end"; } &
  done
  say "running $* side by side; their output is in $logs until they end"
  wait
  for name; do
    printf '\n=== %s\n' "$name"
    cat "$logs/$name.log"
    read -r status seconds <"$logs/$name.end"
    note_stage "$name" "$status" "$seconds"
  done
}

note_stage() { # note_stage NAME STATUS SECONDS
  local result=ok
  (($2 == 0)) || { result=FAILED; failures=$((failures + 1)); }
  summary+=("$(printf '%-12s %-6s %5d s' "$1" "$result" "$3")")
}

sum_up() {
  printf '\n'
  printf '%s\n' "${summary[@]}"
  printf '%-19s %5d s\n' total "$SECONDS"
  ((failures == 0))
}
