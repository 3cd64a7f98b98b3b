# shellcheck shell=bash
# What runs on the hub: the API server, its controllers, DNS and storage.

kc() { on hub kubectl --kubeconfig "$STATE/admin.conf" --cache-dir "$STATE/kube-cache" "$@"; }

write_kubeconfig() { # write_kubeconfig NAME CREDENTIAL-AS-JSON
  jq -n --argjson user "$2" --arg ca "$STATE/ca.crt" --arg server "https://$HUB_IP:6443" '
    {apiVersion: "v1", kind: "Config", "current-context": "lab",
     clusters: [{name: "lab", cluster: {server: $server, "certificate-authority": $ca}}],
     users: [{name: "lab", user: $user}],
     contexts: [{name: "lab", context: {cluster: "lab", user: "lab"}}]}' >"$STATE/$1.conf"
}

token_user() { # token_user NAME USER GROUP
  local token; token=$(openssl rand -hex 16)
  echo "$token,$2,$2,$3" >>"$STATE/tokens.csv"
  printf %s "$token" >"$STATE/$1.token"
  write_kubeconfig "$1" "{\"token\": \"$token\"}"
}

certificate() { # certificate NAME SUBJECT [OPENSSL-FLAG...]
  local file=$STATE/$1 subject=$2; shift 2
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj "$subject" -CA "$STATE/ca.crt" -CAkey "$STATE/ca.key" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth "$@" \
    -keyout "$file.key" -out "$file.crt" 2>/dev/null
}

start_apiserver() {
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=lab-ca -keyout "$STATE/ca.key" -out "$STATE/ca.crt" 2>/dev/null
  certificate api /O=system:masters/CN=apiserver -addext "subjectAltName=IP:$HUB_IP,IP:10.79.0.1,DNS:kubernetes.default.svc"
  openssl genrsa -traditional -out "$STATE/sa.key" 2048 2>/dev/null
  token_user admin admin system:masters
  token_user nobody nobody nobody
  daemon hub etcd etcd --data-dir "$STATE/etcd" --unsafe-no-fsync --heartbeat-interval 500 --election-timeout 2500
  daemon hub apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$HUB_IP" \
    --tls-cert-file "$STATE/api.crt" --tls-private-key-file "$STATE/api.key" --client-ca-file "$STATE/ca.crt" \
    --token-auth-file "$STATE/tokens.csv" --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
    --service-account-key-file "$STATE/sa.key" --service-account-signing-key-file "$STATE/sa.key" \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.79.0.0/24 \
    --kubelet-client-certificate "$STATE/api.crt" --kubelet-client-key "$STATE/api.key" \
    --kubelet-preferred-address-types InternalIP --allow-privileged --enable-priority-and-fairness=false
}

start_controllers() {
  await_daemon hub apiserver
  # These three poll, and have nothing to do here.
  daemon hub controllers kube-controller-manager --kubeconfig "$STATE/admin.conf" --leader-elect=false \
    --controllers '*,-attachdetach,-horizontalpodautoscaling,-resourcequota' \
    --service-account-private-key-file "$STATE/sa.key" --root-ca-file "$STATE/ca.crt"
  daemon hub scheduler kube-scheduler --kubeconfig "$STATE/admin.conf" --leader-elect=false
}

start_dns() {
  mkdir -p "$STATE/dns"
  daemon hub dnsmasq dnsmasq --keep-in-foreground --conf-file=/dev/null --user=root --log-facility=- --pid-file="$STATE/hub/dnsmasq.pid" \
    --listen-address="$HUB_IP" --bind-interfaces --no-resolv --no-hosts --addn-hosts="$STATE/dns" --address='/#/'
  daemon hub service-names "$HERE/service-names" "$STATE"
}

# Nothing provisions volumes, so the default class has a stock of them. Hosts share the folders.
add_storage() {
  install -d -m 0777 "$STATE"/volumes/{1..20}
  jq -n --arg folder "$STATE/volumes" '
    {apiVersion: "storage.k8s.io/v1", kind: "StorageClass", provisioner: "kubernetes.io/no-provisioner",
     metadata: {name: "lab", annotations: {"storageclass.kubernetes.io/is-default-class": "true"}}},
    (range(1; 21) | {apiVersion: "v1", kind: "PersistentVolume", metadata: {name: "lab-\(.)"},
     spec: {storageClassName: "lab", capacity: {storage: "100Gi"}, accessModes: ["ReadWriteOnce"], hostPath: {path: "\($folder)/\(.)"}}})' |
    kc create --validate=false -f - >/dev/null
}
