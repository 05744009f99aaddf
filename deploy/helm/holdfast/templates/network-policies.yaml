{{- $name := include "holdfast.name" . -}}
{{- $sandboxNamespace := include "holdfast.sandboxNamespace" . -}}
{{/* It takes (list $ NAMESPACE COMPONENT). */}}
{{- define "holdfast.peer" -}}
- namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: {{ index . 1 | quote }} }
  podSelector:
    matchLabels: {{- include "holdfast.selector" (list (first .) (last .)) | nindent 6 }}
{{- end }}
# Nothing goes out. Gateways and supervisors come in, to its door.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-sandbox
  namespace: {{ $sandboxNamespace }}
  labels: {{- include "holdfast.labels" (list . "sandbox") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "holdfast.selector" (list . "sandbox") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{- include "holdfast.peer" (list . .Release.Namespace "gateway") | nindent 8 }}
      ports: [{ port: 17421 }, { port: 17422 }]
    - from: {{- include "holdfast.peer" (list . .Release.Namespace "supervisor") | nindent 8 }}
      ports: [{ port: 17421 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" (list . "gateway") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "holdfast.selector" (list . "gateway") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7420 }]
      {{- with .Values.networkPolicy.gatewayFrom }}
      from: {{ toJson . }}
      {{- end }}
    # Each sandbox's Pod tries this port before anything runs in it. Only its own policy may be what stops it, and a
    # list of peers would lag behind a new Pod. It serves nothing without the pool's credential.
    - ports: [{ port: 7443 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-supervisor
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" (list . "supervisor") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "holdfast.selector" (list . "supervisor") | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - ports: [{ port: 7430 }]
      from: {{ toJson . }}
  {{- end }}
