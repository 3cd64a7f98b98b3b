{{- if .Values.app.enabled }}
{{- $app := list . "app" }}
{{- $scheme := include "heddle.scheme" . | upper }}
{{- $replicated := include "heddle.replicated" . }}
{{- $claimed := and .Values.app.persistence.enabled (not $replicated) }}
{{- range $name, $clusters := .Values.app.shards | default (dict "" list) }}
{{- $shard := list $ $name }}
{{- with $ }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "heddle.shardMetadata" $shard | nindent 2 }}
spec:
  replicas: {{ .Values.app.replicas }}
  {{- if $replicated }}
  # An old replica goes only once a new one has caught up.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- else }}
  # One app owns the graph and the volume.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "heddle.shardSelector" $shard | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "heddle.labels" $app | nindent 8 }}
        {{- with $name }}
        heddle/shard: {{ quote . }}
        {{- end }}
    spec:
      {{- include "heddle.pod" $app | nindent 6 }}
      {{- if $replicated }}
      # The writer of history may take 30 s to hand over, after the wait below.
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
          # Counting the pods that a rollout is about to end would put all new ones on one node.
          matchLabelKeys: [pod-template-hash]
          {{- end }}
          labelSelector:
            matchLabels:
              {{- include "heddle.shardSelector" $shard | nindent 14 }}
      {{- end }}
      {{- if .Values.perNodeCredentials }}
      {{- if .Values.app.serviceAccountName }}{{ fail "perNodeCredentials needs the chart's own account, so leave app.serviceAccountName out" }}{{ end }}
      serviceAccountName: {{ include "heddle.name" . }}
      {{- else }}
      {{- with .Values.app.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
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
            {{- with .Values.app.historyUrl }}
            - {{ printf "--history-url=%s" . | quote }}
            {{- end }}
            {{- with $name }}
            - {{ printf "--shard=%s=%s" . (join "," $clusters) | quote }}
            {{- end }}
            {{- if $replicated }}
            {{- include "heddle.replicaArgs" . | trim | nindent 12 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- end }}
          {{- with .Values.app.envSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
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
            periodSeconds: {{ if $replicated }}2{{ else }}5{{ end }}
            timeoutSeconds: 5
          {{- if and $replicated (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
          # Nodes go on sending requests here until they hear that the pod is going.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- end }}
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
          {{- if $claimed }}
          persistentVolumeClaim:
            claimName: {{ include "heddle.name" . }}
          {{- else }}
          emptyDir: {}
          {{- end }}
{{- if gt (int .Values.app.replicas) 1 }}
---
apiVersion: policy/v1{{ if semverCompare "<1.21.0-0" .Capabilities.KubeVersion.Version }}beta1{{ end }}
kind: PodDisruptionBudget
metadata:
  {{- include "heddle.shardMetadata" $shard | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "heddle.shardSelector" $shard | nindent 6 }}
{{- end }}
---
{{- end }}
{{- end }}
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
{{- if $claimed }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "heddle.metadata" $app | nindent 2 }}
  annotations:
    # History and the audit log outlast an uninstall, and a move to replicas.
    helm.sh/resource-policy: keep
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
