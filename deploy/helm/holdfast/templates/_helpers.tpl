{{/* With room for the longest suffix. */}}
{{- define "holdfast.name" -}}
{{- ternary .Release.Name (printf "%s-holdfast" .Release.Name) (contains "holdfast" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "holdfast.image" -}}
{{- $repository := required "Set image.repository to where you have pushed the image of deploy/Dockerfile." .Values.image.repository -}}
{{- if kindIs "float64" .Values.image.tag -}}
{{- fail "Put image.tag in quotes. YAML has read it as a number, which may be spelt otherwise." -}}
{{- end -}}
{{- printf "%s:%v" $repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}

{{- define "holdfast.keysSecret" -}}
{{- .Values.keys.existingSecret | default (printf "%s-keys" (include "holdfast.name" .)) -}}
{{- end -}}

{{- define "holdfast.sandboxNamespace" -}}
{{- .Values.sandboxes.namespace | default .Release.Namespace -}}
{{- end -}}

{{- define "holdfast.membersName" -}}
{{- printf "%s-pool.%s.svc" (include "holdfast.name" .) .Release.Namespace -}}
{{- end -}}

{{- define "holdfast.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{- .Values.publicUrl | trimSuffix "/" -}}
{{- else if .Values.ingress.enabled -}}
https://{{ required "Set ingress.host." .Values.ingress.host }}
{{- else -}}
http://localhost:7420
{{- end -}}
{{- end -}}

{{/* Empty if the home goes with each Pod. */}}
{{- define "holdfast.homeClaim" -}}
{{- if .Values.gateway.home.existingClaim -}}
{{- .Values.gateway.home.existingClaim -}}
{{- else if not .Values.database.secretName -}}
{{- include "holdfast.name" . }}-home
{{- end -}}
{{- end -}}

{{- define "holdfast.gatewayReplicas" -}}
{{- $hasServer := not (empty .Values.database.secretName) -}}
{{- $replicas := ternary (ternary 2 1 $hasServer) .Values.gateway.replicas (kindIs "invalid" .Values.gateway.replicas) | int -}}
{{- if and (gt $replicas 1) (not $hasServer) -}}
{{- fail "SQLite takes one gateway. For more, set database.secretName to a Secret with PostgreSQL's URL." -}}
{{- end -}}
{{- $replicas -}}
{{- end -}}

{{/* The rest take (list $ COMPONENT). */}}
{{- define "holdfast.selector" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "holdfast.labels" -}}
{{ include "holdfast.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* What Pod Security calls "restricted". */}}
{{- define "holdfast.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- $own := index (first .).Values (last .) }}
{{- with $own.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $own.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "holdfast.container" -}}
image: {{ include "holdfast.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
resources: {{ toJson (index (first .).Values (last .)).resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{- define "holdfast.spread" -}}
topologySpreadConstraints:
  {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ $key }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "holdfast.selector" $ | nindent 8 }}
  {{- end }}
{{- end -}}

{{- define "holdfast.probes" -}}
startupProbe:
  httpGet: { path: /healthz, port: http }
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 300
readinessProbe:
  httpGet: { path: /readyz, port: http }
  periodSeconds: 2
  timeoutSeconds: 5
livenessProbe:
  httpGet: { path: /healthz, port: http }
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end -}}
