{{- with .Values.ingress }}
{{- if .enabled }}
{{- $hosts := list (required "Set ingress.host." .host) }}
{{- if .previewDomain }}
{{- $hosts = append $hosts (printf "*.%s" .previewDomain) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "holdfast.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "holdfast.labels" (list $ "gateway") | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .tlsSecretName }}
  tls:
    - { secretName: {{ . | quote }}, hosts: {{ toJson $hosts }} }
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "holdfast.name" $ }}
                port: { name: http }
    {{- end }}
{{- end }}
{{- end }}
