{{- $self := list . "supervisor" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "holdfast.name" . }}-supervisor
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" $self | nindent 4 }}
spec:
  replicas: {{ .Values.supervisor.replicas }}
  # One is ready only when it is attached, so each that leaves has a successor to hand over to.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "holdfast.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "holdfast.labels" $self | nindent 8 }}
      {{- with .Values.supervisor.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "holdfast.name" . }}-supervisor
      automountServiceAccountToken: false
      # Handing over comes before its grace.
      terminationGracePeriodSeconds: {{ add .Values.supervisor.graceSeconds 40 }}
      # Boxes' hosts are looked up here, and a short name must not be taken for one of the cluster's.
      dnsConfig:
        options: [{ name: ndots, value: "1" }]
      {{- include "holdfast.pod" $self | nindent 6 }}
      {{- include "holdfast.spread" $self | nindent 6 }}
      containers:
        - name: supervisor
          {{- include "holdfast.container" $self | nindent 10 }}
          args:
            - supervisor
            - --kubernetes
            - --gateway=https://{{ include "holdfast.membersName" . }}:7443
            - --ca-file=/etc/holdfast/keys/ca.crt
            - --token-file=/etc/holdfast/keys/pool-token
            - --name=$(POD_NAME)
            - --listen=0.0.0.0:7430
            - --grace={{ .Values.supervisor.graceSeconds }}s
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            {{- range .Values.supervisor.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 7430 }
          {{- include "holdfast.probes" . | nindent 10 }}
          volumeMounts:
            - { name: keys, mountPath: /etc/holdfast/keys, readOnly: true }
      volumes:
        # Neither the authority's key nor the gateways' own.
        - name: keys
          secret:
            secretName: {{ include "holdfast.keysSecret" . | quote }}
            defaultMode: 0440
            items:
              - { key: ca.crt, path: ca.crt }
              - { key: pool-token, path: pool-token }
