apiVersion: v2
name: kube-corral
description: A gateway that answers -A for every tenant, and RoleBindings that follow a glob or a label
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
