{{- $self := list . "gateway" -}}
{{- $claim := include "holdfast.homeClaim" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "holdfast.name" . }}-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" $self | nindent 4 }}
spec:
  replicas: {{ include "holdfast.gatewayReplicas" . }}
  {{- if .Values.database.secretName }}
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  {{- else }}
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- include "holdfast.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "holdfast.labels" $self | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
        {{- with .Values.gateway.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "holdfast.name" . }}-gateway
      automountServiceAccountToken: true
      {{- include "holdfast.pod" $self | nindent 6 }}
      {{- include "holdfast.spread" $self | nindent 6 }}
      containers:
        - name: gateway
          {{- include "holdfast.container" $self | nindent 10 }}
          args:
            - serve
            - --kubernetes=/etc/holdfast/settings/kubernetes.json
            - --listen=0.0.0.0:7420
            - --allow-plain-http
            - {{ printf "--public-url=%s" (include "holdfast.publicUrl" .) | quote }}
            - --pool-lease={{ .Values.gateway.poolLease }}
            {{- with .Values.ingress.previewDomain }}
            - --preview-domain={{ . }}
            {{- end }}
            {{- range .Values.gateway.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - { name: HOLDFAST_HOME, value: /var/lib/holdfast/home }
            - { name: HOME, value: /tmp }
            {{- with .Values.database.secretName }}
            - name: HOLDFAST_DATABASE
              valueFrom:
                secretKeyRef: { name: {{ . | quote }}, key: {{ $.Values.database.secretKey | quote }} }
            {{- end }}
            {{- if .Values.gateway.registrySecret }}
            - { name: DOCKER_CONFIG, value: /etc/holdfast/registries }
            {{- end }}
            {{- range .Values.gateway.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 7420 }
            - { name: pool, containerPort: 7443 }
          {{- include "holdfast.probes" . | nindent 10 }}
          {{- if .Values.database.secretName }}
          # So that the Services have stopped leading here before it stops listening.
          lifecycle:
            preStop:
              sleep: { seconds: 3 }
          {{- end }}
          volumeMounts:
            - { name: home, mountPath: /var/lib/holdfast }
            - { name: tmp, mountPath: /tmp }
            - { name: settings, mountPath: /etc/holdfast/settings, readOnly: true }
            - { name: keys, mountPath: /etc/holdfast/keys, readOnly: true }
            {{- if .Values.gateway.registrySecret }}
            - { name: registries, mountPath: /etc/holdfast/registries, readOnly: true }
            {{- end }}
            {{- range .Values.gateway.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: home
          {{- if $claim }}
          persistentVolumeClaim: { claimName: {{ $claim | quote }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        - { name: tmp, emptyDir: {} }
        - name: settings
          configMap: { name: {{ include "holdfast.name" . }}-gateway }
        - name: keys
          secret: { secretName: {{ include "holdfast.keysSecret" . | quote }}, defaultMode: 0440 }
        {{- with .Values.gateway.registrySecret }}
        - name: registries
          secret:
            secretName: {{ . | quote }}
            defaultMode: 0440
            items: [{ key: .dockerconfigjson, path: config.json }]
        {{- end }}
        {{- range .Values.gateway.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
