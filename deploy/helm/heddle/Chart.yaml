apiVersion: v2
name: heddle
description: A live map of processes, containers, pods and hosts
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.19.0-0"
