{{- if not .Values.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "heddle.secret" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "heddle.metadata" (list . "app") | nindent 2 }}
data:
  {{- range list "probe-token" "api-token" (and .Values.app.nats.urls .Values.app.oidc.issuer "session-key" | default "") | compact }}
  {{ . }}: {{ dig "data" . (randAlphaNum 40 | b64enc) $kept | quote }}
  {{- end }}
{{- end }}
