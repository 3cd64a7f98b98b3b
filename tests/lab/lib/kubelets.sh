# shellcheck shell=bash
# What makes a host a Kubernetes node.

join_node() { # join_node N
  local n=$1 node=node$1
  mkdir -p "$STATE/$node"/etc/{cni/net.d,kubernetes/manifests}
  cp "$HERE/static-pod.yaml" "$STATE/$node/etc/kubernetes/manifests/"
  jq -n --arg subnet "10.78.$n.0/24" '{cniVersion: "0.4.0", name: "lab", plugins: [
    {type: "bridge", bridge: "cni0", isDefaultGateway: true, hairpinMode: true, ipam: {type: "host-local", subnet: $subnet}},
    {type: "portmap", capabilities: {portMappings: true}}]}' >"$STATE/$node/etc/cni/net.d/10-lab.conflist"
  cat >"$STATE/$node/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
authentication: {x509: {clientCAFile: $STATE/ca.crt}}
cgroupDriver: cgroupfs
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
maxPods: 250
YAML
  [ "$PROFILE" != modern ] || printf 'clusterDomain: cluster.local\nclusterDNS: [%s]\n' "$HUB_IP" >>"$STATE/$node/kubelet.yaml"
  # A call that comes before kube-proxy's rules is refused. Left unanswered, it would hang for two minutes.
  on "$node" iptables -w -A FORWARD -d 10.79.0.0/24 -p tcp -j REJECT --reject-with tcp-reset
  start_kubelet "$node" "$K8S"
  daemon "$node" kube-proxy kube-proxy --kubeconfig "$STATE/admin.conf" --hostname-override "$node" \
    --cluster-cidr 10.78.0.0/16 --conntrack-max-per-core 0 --oom-score-adj 0
}

# A kubelet gets the credential of the name it is given, unless it is also given a --kubeconfig.
start_kubelet() { # start_kubelet NODE VERSION [FLAG...]
  local node=$1 version=$2 name=$1 kubeconfig='' flags=(); shift 2
  case $PROFILE in
    legacy) flags=(--network-plugin cni --cni-bin-dir /usr/lib/cni --pod-infra-container-image lab.test/pause:1) ;;
    modern) flags=(--container-runtime-endpoint unix:///run/containerd/containerd.sock) ;;
  esac
  while (($#)); do
    case $1 in
      --hostname-override=*) name=${1#*=} ;;
      --hostname-override) name=$2; shift ;;
      --kubeconfig=*) kubeconfig=${1#*=} ;;
      --kubeconfig) kubeconfig=$2; shift ;;
      *) flags+=("$1") ;;
    esac
    shift
  done
  if [ -n "$name" ]; then flags+=(--hostname-override "$name"); else name=$(on "$node" hostname); fi
  if [ ! -f "$STATE/$name.conf" ]; then
    certificate "$name" "/O=system:nodes/CN=system:node:$name"
    write_kubeconfig "$name" "{\"client-certificate\": \"$STATE/$name.crt\", \"client-key\": \"$STATE/$name.key\"}"
  fi
  daemon "$node" kubelet "$TOOLS/k8s-$version/bin/kubelet" --config "$STATE/$node/kubelet.yaml" \
    --kubeconfig "${kubeconfig:-$STATE/$name.conf}" --node-ip "10.77.0.1${node#node}" --housekeeping-interval 60s "${flags[@]}"
}

restart_kubelet() { # restart_kubelet NODE [VERSION] [FLAG...]
  local node=$1 version=$K8S; shift
  known_daemon "$node" kubelet
  if [[ ${1:-} == [0-9]* ]]; then version=$1; shift; fi
  install_kubernetes "$version" node
  stop "$node" kubelet
  start_kubelet "$node" "$version" "$@"
  await_daemon "$node" kubelet
}

static_pods_running() { [ "$(kc get pods -n kube-system --no-headers | grep -c Running)" -ge "$1" ] || { sleep 1; false; }; }

# Starts a static pod on node1 whose mirror is refused because a webhook gives it a pull secret.
unmirrored() {
  running hub webhook || daemon hub webhook socat \
    "OPENSSL-LISTEN:8443,bind=$HUB_IP,fork,reuseaddr,verify=0,cert=$STATE/api.crt,key=$STATE/api.key" "EXEC:$HERE/pull-secret-webhook"
  jq -n --rawfile ca "$STATE/ca.crt" --arg url "https://$HUB_IP:8443/" '
    {apiVersion: "admissionregistration.k8s.io/v1", kind: "MutatingWebhookConfiguration", metadata: {name: "pull-secrets"},
     webhooks: [{name: "pull-secrets.lab.test", admissionReviewVersions: ["v1"], sideEffects: "None",
       objectSelector: {matchLabels: {admission: "refused"}}, clientConfig: {url: $url, caBundle: $ca | @base64},
       rules: [{apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"]}]}]}' >"$STATE/webhook.json"
  await 120 "the API server to take the webhook" kc apply --validate=false -f "$STATE/webhook.json"
  await 120 "the webhook" webhook_active # the API server loads webhooks in the background
  local seen; seen=$(wc -l <"$STATE/log/node1-kubelet.log")
  on node1 cp "$HERE/unmirrored-pod.yaml" /etc/kubernetes/manifests/
  await 120 "the refusal" awk -v seen="$seen" 'NR > seen && /reference secrets/ {found = 1} END {exit !found}' "$STATE/log/node1-kubelet.log"
}

webhook_active() { [[ $(kc create --dry-run=server --validate=false -o yaml -f "$HERE/unmirrored-pod.yaml") == *imagePullSecrets* ]]; }
