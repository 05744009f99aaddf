{{- if not (or .Values.database.secretName .Values.gateway.home.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "holdfast.homeClaim" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" (list . "gateway") | nindent 4 }}
  annotations:
    # It is the database.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.gateway.home.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: { storage: {{ .Values.gateway.home.size }} }
{{- end }}
