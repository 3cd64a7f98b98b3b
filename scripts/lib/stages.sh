# shellcheck shell=bash
# Runs named stages, going on after a failure, and sums them up.

summary=()
failures=0

stage() { # stage NAME COMMAND...
  local name=$1 began=$SECONDS result=ok; shift
  printf '\n=== %s\n' "$name"
  "$@" || { result=FAILED; failures=$((failures + 1)); }
  summary+=("$(printf '%-12s %-6s %5d s' "$name" "$result" $((SECONDS - began)))")
}

sum_up() {
  printf '\n'
  printf '%s\n' "${summary[@]}"
  printf '%-19s %5d s\n' total "$SECONDS"
  ((failures == 0))
}
