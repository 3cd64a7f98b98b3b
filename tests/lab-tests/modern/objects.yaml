# One of each kind of object that shop.yaml lacks.
apiVersion: v1
kind: Namespace
metadata: {name: objects}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: objects}
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "lab.test/busybox:1"}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: archive-data, namespace: objects}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: archive
  namespace: objects
  labels: {app: archive}
  # The garbage collector leaves alone a pod whose owner's kind it cannot look up.
  ownerReferences:
    - {apiVersion: lab.test/v1, kind: Vault, name: strongroom, uid: 5b1f0c1e-0000-4000-8000-000000000001, controller: true}
spec:
  containers: [{name: main, image: "lab.test/busybox:1", volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: archive-data}}]
---
apiVersion: v1
kind: Service
metadata: {name: archive, namespace: objects}
spec: {selector: {app: archive}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: front-door, namespace: objects}
spec:
  rules:
    - host: archive.lab.test
      http: {paths: [{path: /files, pathType: Prefix, backend: {service: {name: archive, port: {number: 80}}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: nowhere, namespace: objects}
spec:
  nodeSelector: {disk: none}
  containers: [{name: main, image: "lab.test/busybox:1"}]
