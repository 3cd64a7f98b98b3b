{{- if include "heddle.perNode" . }}
{{- $app := list . "app" }}
{{- $role := printf "%s:%s" .Release.Namespace (include "heddle.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "heddle.metadata" $app | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  labels:
    {{- include "heddle.labels" $app | nindent 4 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $role }}
  labels:
    {{- include "heddle.labels" $app | nindent 4 }}
subjects:
  - {kind: ServiceAccount, name: {{ include "heddle.name" . }}, namespace: {{ quote .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
{{- end }}
