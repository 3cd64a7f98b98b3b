# shellcheck shell=bash
# Background processes, each stopped by its recorded ID and started again by its recorded command.

daemon() { # daemon HOST NAME COMMAND...
  local host=$1 name=$2; shift 2
  [ -f "$STATE/$host.pid" ] || die "no host named '$host'"
  ! running "$host" "$name" || die "$name already runs on $host"
  mkdir -p "$STATE/$host/daemons"
  printf '%s\0' "$@" >"$STATE/$host/daemons/$name.command"
  launch "$host" "$name"
}

launch() { # launch HOST NAME
  local record=$STATE/$1/daemons/$2 words
  mapfile -d '' words <"$record.command"
  rm -f "$record.id"
  # The start time tells the process from a later one with the same ID. Fewer collections spare Go daemons' CPU.
  # shellcheck disable=SC2016
  GOGC=400 on "$1" setsid -f sh -c 'echo $$ "$(cut -d" " -f22 /proc/$$/stat)" >"$0"; exec "$@"' "$record.id" "${words[@]}" \
    </dev/null >>"$STATE/log/$1-$2.log" 2>&1
  until [ -s "$record.id" ]; do sleep 0.05; done
}

running() { # running HOST NAME
  local pid started stat fields
  { read -r pid started <"$STATE/$1/daemons/$2.id" && read -r stat <"/proc/$(<"$STATE/$1.pid")/root/proc/$pid/stat"; } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  [ "${fields[19]}" = "$started" ]
}

stopped() { ! running "$@"; }

known_daemon() { [ -f "$STATE/$1/daemons/$2.command" ] || die "$1 has no daemon named '$2'"; }

stop() { # stop HOST NAME [SIGNAL]
  local pid signal=TERM
  known_daemon "$1" "$2"
  running "$1" "$2" || return 0
  # Asked politely, the API server serves its open watches for another minute.
  [ "$2" != apiserver ] || signal=KILL
  read -r pid _ <"$STATE/$1/daemons/$2.id"
  on "$1" kill -s "${3:-$signal}" "$pid"
  await 120 "$2 on $1 to stop" stopped "$1" "$2"
}

start() { # start HOST NAME
  known_daemon "$1" "$2"
  running "$1" "$2" || launch "$1" "$2"
  await_daemon "$1" "$2"
}

await_daemon() { # await_daemon HOST NAME
  local fetch=(curl -fsS --max-time 10)
  case $2 in
    apiserver) await 300 "the API server" on hub "${fetch[@]}" --cacert "$STATE/ca.crt" "https://$HUB_IP:6443/readyz" ;;
    dockerd) await 180 "Docker on $1" on "$1" "${fetch[@]}" --unix-socket /run/docker.sock http://docker/_ping ;;
    containerd) await 180 "containerd on $1" on "$1" ctr version ;;
    kubelet) await 180 "the kubelet on $1" on "$1" "${fetch[@]}" http://127.0.0.1:10248/healthz ;;
  esac
}
