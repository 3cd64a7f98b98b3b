{{/* Several apps on NATS. */}}

{{- define "heddle.replicated" -}}
{{- $app := .Values.app -}}
{{- $held := list -}}
{{- range $app.shards }}{{ $held = concat $held . }}{{ end -}}
{{- if and $held (not (has .Values.cluster $held)) }}
{{- fail (printf "no shard in app.shards holds this cluster, %s, so its probes would be refused: add it to one, or set cluster" .Values.cluster) }}
{{- end -}}
{{- if $app.nats.urls }}true
{{- else if or $app.shards (gt (int $app.replicas) 1) }}{{ fail "app.replicas and app.shards need app.nats.urls" }}
{{- end }}
{{- end }}

{{- define "heddle.replicaArgs" -}}
{{- $app := .Values.app -}}
{{- $flags := dict "nats" (join "," $app.nats.urls) "replica-name" "$(POD_NAME)" -}}
{{- if not $app.historyUrl }}{{ $_ := set $flags "no-history" "true" }}{{ end -}}
{{- if $app.oidc.issuer }}{{ $_ := set $flags "session-key-file" "/etc/heddle/session-key" }}{{ end -}}
{{- if $app.nats.credentialsSecret }}{{ $_ := set $flags "nats-credentials" "/etc/heddle/nats.creds" }}{{ end -}}
{{- if $app.nats.caSecret }}{{ $_ := set $flags "nats-ca" "/etc/heddle/nats-ca.crt" }}{{ end -}}
{{- if $app.nats.certificateSecret }}{{ $flags = merge $flags (dict "nats-cert" "/etc/heddle/nats.crt" "nats-key" "/etc/heddle/nats.key") }}{{ end -}}
{{- range $flag, $value := $flags }}
- {{ printf "--%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}

{{/* These take a list: the root context, and a shard's name, which is empty without shards. */}}

{{- define "heddle.shardMetadata" -}}
{{- $metadata := include "heddle.metadata" (list (first .) "app") | fromYaml -}}
{{- if last . }}{{ set $metadata "name" (printf "%s-shard-%s" $metadata.name (last .)) | toYaml }}
{{- else }}{{ include "heddle.metadata" (list (first .) "app") }}
{{- end }}
{{- end }}

{{- define "heddle.shardSelector" -}}
{{ include "heddle.selector" (list (first .) "app") }}
{{- with last . }}
heddle/shard: {{ quote . }}
{{- end }}
{{- end }}
