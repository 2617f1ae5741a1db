{{- if include "berth.isCompanion" . }}
{{- $rules := include "berth.rules" . | fromYaml }}
{{- $part := deepCopy .Values.companion }}
{{- $_ := set $part "securityContext" .Values.controller.securityContext }}
{{- $pod := dict "root" . "part" $part "app" "berth-companion" "annotations" (merge (dict "kubectl.kubernetes.io/default-container" "berth") ($part.podAnnotations | default dict)) }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $part.serviceAccount.name "namespace" .Release.Namespace) }}
{{ include "berth.serviceAccount" (dict "root" . "name" $part.serviceAccount.name "part" $part) }}
{{ include "berth.role" (dict "root" . "kind" "Role" "name" $pod.app "subjects" $subjects "rules" $rules.leaderElection) }}
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" $pod.app "subjects" $subjects "rules" $rules.companion) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" (list . $pod.app) | nindent 2 }}
spec:
  {{- include "berth.number" (list "replicas" $part.replicaCount) | nindent 2 }}
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {{- include "berth.selector" (list . $pod.app) | nindent 6 }}
  template:
    metadata: {{- include "berth.podMetadata" $pod | nindent 6 }}
    spec:
      serviceAccountName: {{ quote $part.serviceAccount.name }}
      {{- if $part.hostNetwork }}
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "berth.podSettings" $pod | nindent 6 }}
      containers:
        - name: berth
          {{- include "berth.image" (list . .Values.image) | nindent 10 }}
          command: [berth, companion]
          args:
            - --http-endpoint=:{{ int $part.port }}
            - --logging-format={{ $part.loggingFormat | default "text" }}
            {{- include "berth.controllersArgs" . | trim | nindent 12 }}
            {{- range $part.additionalArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "berth.driverEnv" (merge (dict "env" (include "berth.awsEnv" . | fromJsonArray) "plain" (dict "AWS_REGION" $part.region)) $pod) | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ int $part.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml ($part.resources | default dict) | nindent 12 }}
          securityContext: {{- toYaml (.Values.controller.containerSecurityContext | default dict) | nindent 12 }}
{{- if $part.enableMetrics }}
{{ include "berth.metrics" (merge (dict "port" (int $part.port)) $pod) }}
{{- end }}
{{- end }}
