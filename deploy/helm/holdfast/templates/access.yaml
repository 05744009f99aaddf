{{- $name := include "holdfast.name" . -}}
{{- range $component := list "gateway" "supervisor" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "holdfast.labels" (list $ $component) | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
---
# A gateway can read no Secret, change nothing, and run nothing in a Pod. A supervisor has no rights at all.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-gateway
  namespace: {{ include "holdfast.sandboxNamespace" . }}
  labels: {{- include "holdfast.labels" (list . "gateway") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- if .Values.sandboxes.useSandboxResources }}
  - apiGroups: [agents.x-k8s.io]
    resources: [sandboxes]
    verbs: [create, get, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-gateway
  namespace: {{ include "holdfast.sandboxNamespace" . }}
  labels: {{- include "holdfast.labels" (list . "gateway") | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-gateway }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}-gateway, namespace: {{ .Release.Namespace }} }
