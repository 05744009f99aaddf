{{- $self := list . "gateway" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "holdfast.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" $self | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "holdfast.selector" $self | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
---
# Apart, so that it stays within the cluster whatever type the other has.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "holdfast.name" . }}-pool
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" $self | nindent 4 }}
spec:
  selector: {{- include "holdfast.selector" $self | nindent 4 }}
  ports:
    - { name: pool, port: 7443, targetPort: pool }
