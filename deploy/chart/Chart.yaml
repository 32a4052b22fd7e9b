apiVersion: v2
name: devherd
description: Offers a node's devices to pods, through the device-plugin API or DRA
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.26.0-0"
