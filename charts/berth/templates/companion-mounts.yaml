{{- if and (include "berth.isCompanion" .) .Values.companion.watchMounts }}
{{- $node := deepCopy .Values.node }}
{{- $_ := unset $node "namespaceOverride" }}
{{- $_ := unset $node "priorityClassName" }}
{{- if $node.tolerateAllTaints }}{{ $_ := set $node "tolerations" (list (dict "operator" "Exists")) }}{{ end }}
{{- $kubelet := clean $node.kubeletPath }}
{{- $pod := dict "root" . "part" $node "app" "berth-companion-node" "annotations" (merge (dict "kubectl.kubernetes.io/default-container" "berth") ($node.podAnnotations | default dict)) }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $pod.app "namespace" .Release.Namespace) }}
{{ include "berth.serviceAccount" (dict "root" . "name" $pod.app "part" (dict "serviceAccount" (dict "create" true))) }}
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" $pod.app "subjects" $subjects "rules" (include "berth.rules" . | fromYaml).mounts) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "berth.metadata" (list . $pod.app) | nindent 2 }}
spec:
  updateStrategy: {{- include "berth.strategy" $node.updateStrategy | nindent 4 }}
  selector:
    matchLabels: {{- include "berth.selector" (list . $pod.app) | nindent 6 }}
  template:
    metadata: {{- include "berth.podMetadata" $pod | nindent 6 }}
    spec:
      serviceAccountName: {{ $pod.app }}
      {{- include "berth.podSettings" $pod | nindent 6 }}
      containers:
        - name: berth
          {{- include "berth.image" (list . .Values.image) | nindent 10 }}
          command: [berth, companion, node]
          args:
            - --logging-format={{ $node.loggingFormat | default "text" }}
            {{- if $node.enableMetrics }}
            - --http-endpoint=:3302
            {{- end }}
            {{- range $node.additionalArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "berth.driverEnv" $pod | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml ($node.resources | default dict) | nindent 12 }}
          {{- /* It only reads, but a volume's top directory may be closed to root. */}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [DAC_READ_SEARCH]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: kubelet-dir, mountPath: {{ quote $kubelet }}, readOnly: true, mountPropagation: HostToContainer}
            {{- with $node.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: kubelet-dir
          hostPath: {path: {{ quote $kubelet }}, type: Directory}
        {{- with $node.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if $node.enableMetrics }}
{{ include "berth.metrics" (merge (dict "port" 3302 "local" true) $pod) }}
{{- end }}
{{- end }}
