{{- range $component := list "gateway" "supervisor" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "holdfast.name" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "holdfast.labels" (list $ $component) | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "holdfast.selector" (list $ $component) | nindent 6 }}
{{- end }}
