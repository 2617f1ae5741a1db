{{/* One DaemonSet of node plugins. Takes a dict of root, part and app. */}}
{{- define "berth.node" -}}
{{- $node := .part -}}
{{- $kubelet := clean $node.kubeletPath -}}
{{- $plugin := printf "%s/plugins/ebs.csi.aws.com" $kubelet -}}
{{- $metricsPort := ternary 3302 "" $node.enableMetrics -}}
{{- $pod := merge (dict "socket" "/csi/csi.sock" "metricsPort" $metricsPort) . -}}
{{- if and (not (kindIs "invalid" $node.volumeAttachLimit)) (not (kindIs "invalid" $node.reservedVolumeAttachments)) }}
{{- fail (printf "%s: set volumeAttachLimit or reservedVolumeAttachments, not both" .app) }}
{{- end }}
{{- if contains "metadata-labeler" ($node.metadataSources | default "" | lower) }}
{{- fail "node.metadataSources: Berth does not support the metadata labeler; use imds or kubernetes" }}
{{- end }}
{{- range $node.metadataSources | default "" | nospace | lower | splitList "," | compact }}
{{- if not (has . (list "imds" "kubernetes")) }}{{ fail (printf "node.metadataSources: %q is not a source; use imds, kubernetes or both" .) }}{{ end }}
{{- end }}
{{- $tolerations := append ($node.tolerations | default list) (dict "key" "ebs.csi.aws.com/agent-not-ready" "operator" "Exists") }}
{{- $_ := set $node "tolerations" (ternary (list (dict "operator" "Exists")) $tolerations $node.tolerateAllTaints) -}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "berth.metadata" (list .root .app) | nindent 2 }}
  {{- with $node.daemonSetAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  revisionHistoryLimit: {{ $node.revisionHistoryLimit }}
  updateStrategy: {{- include "berth.strategy" $node.updateStrategy | nindent 4 }}
  selector:
    matchLabels: {{- include "berth.selector" (list .root .app) | nindent 6 }}
  template:
    metadata: {{- include "berth.podMetadata" $pod | nindent 6 }}
    spec:
      serviceAccountName: {{ include "berth.nodeAccount" .root | quote }}
      terminationGracePeriodSeconds: {{ $node.terminationGracePeriodSeconds }}
      {{- include "berth.podSettings" $pod | nindent 6 }}
      containers:
        - {{ include "berth.driver" $pod | indent 10 | trim }}
          args:
            - node
            - {{ printf "--csi-mount-point-prefix=%s/plugins/kubernetes.io/csi/ebs.csi.aws.com/" $kubelet | quote }}
            {{- range $flag, $value := dict "volume-attach-limit" $node.volumeAttachLimit "reserved-volume-attachments" $node.reservedVolumeAttachments }}
            {{- if not (kindIs "invalid" $value) }}
            - --{{ $flag }}={{ $value }}
            {{- end }}
            {{- end }}
            {{- with $node.metadataSources }}
            - {{ printf "--metadata-sources=%s" . | quote }}
            {{- end }}
            {{- if $node.legacyXFS }}
            - --legacy-xfs
            {{- end }}
            {{- with $metricsPort }}
            - --http-endpoint=:{{ . }}
            {{- end }}
            {{- include "berth.driverArgs" $pod | nindent 12 }}
          {{- $plain := dict "DISABLE_TAINT_WATCHER" (ternary "true" "" .root.Values.node.serviceAccount.disableMutation) }}
          env: {{- include "berth.driverEnv" (merge (dict "plain" $plain) $pod) | nindent 12 }}
          lifecycle:
            preStop:
              exec: {command: [berth, csi, pre-stop-hook]}
          volumeMounts:
            - {name: socket-dir, mountPath: {{ dir $pod.socket }}}
            - {name: kubelet-dir, mountPath: {{ quote $kubelet }}, mountPropagation: Bidirectional}
            - {name: device-dir, mountPath: /dev}
            {{- with $node.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}

        {{- $registrar := .root.Values.sidecars.nodeDriverRegistrar }}
        {{- $flags := dict "kubelet-registration-path" (print $plugin "/csi.sock") "http-endpoint" (printf ":%v" $registrar.healthPort) }}
        {{- $mounts := list (dict "name" "registration-dir" "mountPath" "/registration") }}
        - {{ include "berth.sidecar" (merge (dict "name" "node-driver-registrar" "values" $registrar "flags" $flags "mounts" $mounts) $pod) | indent 10 | trim }}
          {{- $probe := dict "httpGet" (dict "path" "/healthz" "port" $registrar.healthPort) "initialDelaySeconds" 30 "periodSeconds" 30 "timeoutSeconds" 15 }}
          livenessProbe: {{- $registrar.livenessProbe | default $probe | toYaml | nindent 12 }}
          ports:
            - {name: healthz-ndr, containerPort: {{ $registrar.healthPort }}}
        - {{ include "berth.livenessSidecar" $pod | indent 10 | trim }}
      volumes:
        - name: socket-dir
          hostPath: {path: {{ quote $plugin }}, type: DirectoryOrCreate}
        - name: kubelet-dir
          hostPath: {path: {{ quote $kubelet }}, type: Directory}
        - name: registration-dir
          hostPath: {path: {{ print $kubelet "/plugins_registry" | quote }}, type: Directory}
        - name: device-dir
          hostPath: {path: /dev, type: Directory}
        {{- with $node.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- with $metricsPort }}
{{ include "berth.metrics" (merge (dict "port" .) $pod) }}
{{- end }}
{{- end }}
