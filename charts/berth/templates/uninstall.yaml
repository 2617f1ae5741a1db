{{- /* Helm deletes the controller's role before its pods stop, so they cannot end a restart that is under way. */ -}}
{{- $isCompanion := include "berth.isCompanion" . }}
{{- if and .Values.restartOnDeadMount.enabled (or $isCompanion (include "berth.hasController" .)) }}
{{- $name := printf "%s-end-restarts" (.Release.Name | trunc 50 | trimSuffix "-") }}
{{- $part := pick (empty $isCompanion | ternary .Values.controller .Values.companion) "hostNetwork" "nodeSelector" "tolerations" "priorityClassName" }}
{{- $_ := set $part "securityContext" .Values.controller.securityContext }}
{{- $metadata := include "berth.metadata" (list . $name) | fromYaml }}
{{- $_ := set $metadata "annotations" (dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- omit $metadata "namespace" | toYaml | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- omit $metadata "namespace" | toYaml | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata: {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) $metadata | toYaml | nindent 2 }}
spec:
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      serviceAccountName: {{ $name }}
      {{- include "berth.podSettings" (dict "root" . "part" $part) | nindent 6 }}
      containers:
        - name: berth
          {{- include "berth.image" (list . .Values.image) | nindent 10 }}
          command: [berth, companion, end-restarts]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml (.Values.companion.resources | default dict) | nindent 12 }}
          securityContext: {{- toYaml (.Values.controller.containerSecurityContext | default dict) | nindent 12 }}
{{- end }}
