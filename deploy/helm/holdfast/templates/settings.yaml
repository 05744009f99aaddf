{{- $sandboxes := .Values.sandboxes -}}
{{- $settings := dict
  "version" 1
  "namespace" (include "holdfast.sandboxNamespace" .)
  "instance" .Release.Name
  "keysFolder" "/etc/holdfast/keys"
  "membersName" (include "holdfast.membersName" .)
  "membersPort" 7443
  "hasLastingHome" (not (empty (include "holdfast.homeClaim" .)))
  "internalRanges" .Values.networkPolicy.internalRanges
  "image" (include "holdfast.image" .)
  "imagePullPolicy" .Values.image.pullPolicy
  "imagePullSecrets" (concat .Values.image.pullSecrets $sandboxes.imagePullSecrets | uniq)
  "systemImage" ($sandboxes.image | default (include "holdfast.image" .))
  "lentImages" $sandboxes.lentImages
  "runtimeClassName" $sandboxes.runtimeClassName
  "priorityClassName" $sandboxes.priorityClassName
  "nodeSelector" $sandboxes.nodeSelector
  "tolerations" $sandboxes.tolerations
  "resources" $sandboxes.resources
  "doorResources" $sandboxes.doorResources
  "storageClassName" $sandboxes.volumes.storageClassName
  "accessMode" $sandboxes.volumes.accessMode
  "volumeSize" $sandboxes.volumes.size
  "usesSandboxes" $sandboxes.useSandboxResources
  "schedulingTimeout" $sandboxes.schedulingTimeout
  "startTimeout" $sandboxes.startTimeout
-}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "holdfast.name" . }}-gateway
  namespace: {{ .Release.Namespace }}
  labels: {{- include "holdfast.labels" (list . "gateway") | nindent 4 }}
data:
  kubernetes.json: |
    {{- toPrettyJson $settings | nindent 4 }}
