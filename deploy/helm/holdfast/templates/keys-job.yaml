{{/* It takes (list $ NAME WEIGHT). The Secret that the job makes is no part of the release, so nothing deletes it. */}}
{{- define "holdfast.hook" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "holdfast.labels" (list (first .) "keys") | nindent 2 }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if not .Values.keys.existingSecret }}
{{- $name := printf "%s-keys" (include "holdfast.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "holdfast.hook" (list . $name 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "holdfast.hook" (list . $name 0) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "holdfast.hook" (list . $name 1) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }} }
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "holdfast.hook" (list . $name 2) | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "holdfast.labels" (list . "keys") | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "holdfast.pod" (list . "gateway") | nindent 6 }}
      containers:
        - name: keys
          {{- include "holdfast.container" (list . "gateway") | nindent 10 }}
          args: [cluster-keys, {{ .Release.Namespace | quote }}, {{ $name | quote }}, {{ .Release.Name | quote }}]
{{- end }}
