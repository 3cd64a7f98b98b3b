{{/* Who may reach the app, and how probes prove themselves to it. */}}

{{- define "heddle.perNode" -}}
{{- if .Values.perNodeCredentials -}}
{{- if not .Values.app.enabled }}{{ fail "perNodeCredentials needs app.enabled: an app reviews the tokens of its own cluster alone" }}{{ end -}}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}{{ fail "perNodeCredentials needs Kubernetes 1.30, whose tokens name their node" }}{{ end -}}
true
{{- end }}
{{- end }}

{{- define "heddle.scheme" -}}
{{ if .Values.app.tls.secret }}https{{ else }}http{{ end }}
{{- end }}

{{/* The Secret whose ca.crt the probes trust, if any. */}}
{{- define "heddle.caSecret" -}}
{{ if not .Values.app.tls.publicCa }}{{ .Values.app.tls.caSecret | default .Values.app.tls.secret }}{{ end }}
{{- end }}

{{- define "heddle.accessArgs" -}}
{{- $app := .Values.app -}}
{{- $flags := dict "api-token-file" "/etc/heddle/api-token" "public-url" $app.publicUrl -}}
{{- if $app.tls.secret }}{{ $flags = merge $flags (dict "tls-cert" "/etc/heddle/tls.crt" "tls-key" "/etc/heddle/tls.key") }}{{ end -}}
{{- if $app.accessSecret }}{{ $_ := set $flags "access-file" "/etc/heddle/access.toml" }}{{ end -}}
{{- if or $app.oidc.issuer $app.proxy.userHeader }}{{ $_ := required "people who log in get their roles from app.accessSecret" $app.accessSecret }}{{ end -}}
{{- with $app.oidc }}{{ if .issuer -}}
{{- $_ := required "app.oidc needs app.publicUrl" $app.publicUrl -}}
{{- $flags = merge $flags (dict "oidc-issuer" .issuer "oidc-client-id" .clientId "oidc-scope" (join "," .scopes) "oidc-user-claim" .userClaim "oidc-groups-claim" .groupsClaim) -}}
{{- if .secret }}{{ $_ := set $flags "oidc-client-secret-file" "/etc/heddle/client-secret" }}{{ end -}}
{{- if .caSecret }}{{ $_ := set $flags "oidc-ca" "/etc/heddle/oidc-ca.crt" }}{{ end -}}
{{- end }}{{ end -}}
{{- with $app.proxy }}{{ $flags = merge $flags (dict "trusted-proxy" (join "," .trusted) "proxy-user-header" .userHeader "proxy-groups-header" .groupsHeader) }}{{ end -}}
{{- if include "heddle.perNode" . -}}
{{- $account := printf "%s/%s" .Release.Namespace (include "heddle.name" .) -}}
{{- $flags = merge $flags (dict "node-account" (print $account "-probe") "watcher-account" (print $account "-watcher") "token-review-cluster" .Values.cluster) -}}
{{- end -}}
{{- range $flag, $value := $flags }}{{ if $value }}
- {{ printf "--%s=%s" $flag $value | quote }}
{{- end }}{{ end }}
{{- end }}

{{- define "heddle.appSecrets" -}}
{{- $app := .Values.app -}}
name: tokens
projected:
  sources:
    - secret: {name: {{ include "heddle.secret" . }}}
    {{- with $app.tls.secret }}
    - secret: {name: {{ quote . }}, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}
    {{- end }}
    {{- with $app.accessSecret }}
    - secret: {name: {{ quote . }}, items: [{key: access.toml, path: access.toml}]}
    {{- end }}
    {{- with $app.oidc.secret }}
    - secret: {name: {{ quote . }}, items: [{key: client-secret, path: client-secret}]}
    {{- end }}
    {{- with $app.oidc.caSecret }}
    - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: oidc-ca.crt}]}
    {{- end }}
    {{- with $app.nats.credentialsSecret }}
    - secret: {name: {{ quote . }}, items: [{key: user.creds, path: nats.creds}]}
    {{- end }}
    {{- with $app.nats.caSecret }}
    - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: nats-ca.crt}]}
    {{- end }}
    {{- with $app.nats.certificateSecret }}
    - secret: {name: {{ quote . }}, items: [{key: tls.crt, path: nats.crt}, {key: tls.key, path: nats.key}]}
    {{- end }}
{{- end }}

{{/* Probes never see the API token, or the app's private key. */}}
{{- define "heddle.probeToken" -}}
name: tokens
projected:
  sources:
    {{- if include "heddle.perNode" . }}
    - serviceAccountToken: {audience: heddle, expirationSeconds: 3600, path: probe-token}
    {{- else }}
    - secret: {name: {{ include "heddle.secret" . }}, items: [{key: probe-token, path: probe-token}]}
    {{- end }}
    {{- with include "heddle.caSecret" . }}
    - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
    {{- end }}
{{- end }}
