{{- if .Values.app.enabled }}
{{- $app := list . "app" }}
{{- $scheme := include "heddle.scheme" . | upper }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "heddle.metadata" $app | nindent 2 }}
spec:
  replicas: 1
  # One app owns the graph and the volume.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "heddle.selector" $app | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "heddle.labels" $app | nindent 8 }}
    spec:
      {{- include "heddle.pod" $app | nindent 6 }}
      {{- if .Values.perNodeCredentials }}
      serviceAccountName: {{ include "heddle.name" . }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      securityContext:
        {{- include "heddle.restricted" . | nindent 8 }}
      containers:
        - {{ include "heddle.container" $app | indent 10 | trim }}
            {{- include "heddle.accessArgs" . | trim | nindent 12 }}
            - --listen=[::]:4040
            - --data-dir=/data
            {{- if .Values.app.anonymous }}
            - --anonymous=viewer
            {{- end }}
          ports:
            - {name: http, containerPort: 4040}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tokens, mountPath: /etc/heddle, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {{ include "heddle.appSecrets" . | indent 10 | trim }}
        - name: data
          {{- if .Values.app.persistence.enabled }}
          persistentVolumeClaim:
            claimName: {{ include "heddle.name" . }}
          {{- else }}
          emptyDir: {}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "heddle.metadata" $app | nindent 2 }}
spec:
  type: {{ .Values.app.service.type }}
  selector:
    {{- include "heddle.selector" $app | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.app.service.port }}, targetPort: http}
{{- with .Values.app.persistence }}
{{- if .enabled }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "heddle.metadata" $app | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size }}}
{{- end }}
{{- end }}
{{- end }}
