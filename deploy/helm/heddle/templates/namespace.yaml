{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    # The probe uses the host's PID and network namespaces.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
{{- else }}
{{- $label := "pod-security.kubernetes.io/enforce" }}
{{- $level := lookup "v1" "Namespace" "" .Release.Namespace | dig "metadata" "labels" $label "privileged" }}
{{- if ne $level "privileged" }}
{{- fail (printf "Pod Security level %s would refuse the probe, which uses the host's namespaces. Run: kubectl label --overwrite namespace %s %s=privileged" $level .Release.Namespace $label) }}
{{- end }}
{{- end }}
