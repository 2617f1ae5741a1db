{{- if include "berth.hasController" . }}
{{- $controller := .Values.controller }}
{{- $sidecars := .Values.sidecars }}
{{- $pod := dict "root" . "part" $controller "app" "ebs-csi-controller" "socket" "/var/lib/csi/sockets/pluginproxy/csi.sock" }}
{{- $metrics := $controller.httpEndpoint | default (ternary ":3301" "" $controller.enableMetrics) }}
{{- $metricsPort := splitList ":" $metrics | last }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . $pod.app) | nindent 2 }}
  {{- with $controller.deploymentAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ $controller.replicaCount }}
  revisionHistoryLimit: {{ $controller.revisionHistoryLimit }}
  strategy: {{- include "berth.strategy" $controller.updateStrategy | nindent 4 }}
  selector:
    matchLabels: {{- include "berth.selector" (list . $pod.app) | nindent 6 }}
  template:
    metadata: {{- include "berth.podMetadata" $pod | nindent 6 }}
    spec:
      serviceAccountName: {{ quote $controller.serviceAccount.name }}
      {{- include "berth.podSettings" $pod | nindent 6 }}
      containers:
        - {{ include "berth.driver" (merge (dict "metricsPort" $metricsPort) $pod) | indent 10 | trim }}
          args:
            - controller
            - --batching={{ $controller.batching }}
            {{- with $controller.k8sTagClusterId }}
            - {{ printf "--k8s-tag-cluster-id=%s" . | quote }}
            {{- end }}
            {{- with $controller.extraVolumeTags }}
            {{- $tags := list }}
            {{- range $key, $value := include "berth.texts" . | fromJson }}
            {{- $tags = append $tags (printf "%s=%s" $key $value) }}
            {{- end }}
            - {{ printf "--extra-tags=%s" (join "," $tags) | quote }}
            {{- end }}
            {{- with $controller.userAgentExtra }}
            - {{ printf "--user-agent-extra=%s" . | quote }}
            {{- end }}
            {{- if or $controller.sdkDebugLog .Values.debugLogs }}
            - --aws-sdk-debug-log
            {{- end }}
            {{- if .Values.failover.enabled }}
            - --failover
            - --failover-taints-per-minute={{ int .Values.failover.taintsPerMinute }}
            {{- end }}
            {{- with $metrics }}
            - {{ printf "--http-endpoint=%s" . | quote }}
            {{- end }}
            {{- include "berth.driverArgs" $pod | nindent 12 }}
          {{- $env := list (dict "name" "AWS_EC2_ENDPOINT" "valueFrom" (dict "configMapKeyRef" (dict "name" "aws-meta" "key" "endpoint" "optional" true))) }}
          {{- with $secret := .Values.awsAccessSecret }}
          {{- range $name, $key := dict "AWS_ACCESS_KEY_ID" .keyId "AWS_SECRET_ACCESS_KEY" .accessKey }}
          {{- $env = append $env (dict "name" $name "valueFrom" (dict "secretKeyRef" (dict "name" $secret.name "key" $key "optional" true))) }}
          {{- end }}
          {{- end }}
          env: {{- include "berth.driverEnv" (merge (dict "env" $env "plain" (dict "AWS_REGION" $controller.region)) $pod) | nindent 12 }}
          volumeMounts:
            - {name: socket-dir, mountPath: {{ dir $pod.socket }}}
            {{- with $controller.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}

        {{- $provisioner := dict "timeout" "60s" "retry-interval-max" "30m" "worker-threads" 100 "default-fstype" $controller.defaultFsType "extra-create-metadata" $controller.extraCreateMetadata }}
        {{- $attacher := dict "timeout" "6m" "retry-interval-max" "5m" "worker-threads" 100 }}
        {{- $resizer := dict "timeout" "60s" "retry-interval-max" "30m" "workers" 100 "handle-volume-inuse-error" false "extra-modify-metadata" true }}
        {{- $snapshotter := dict "retry-interval-max" "30m" "worker-threads" 100 "extra-create-metadata" $controller.extraCreateMetadata "feature-gates" "CSIVolumeGroupSnapshot=false" }}
        {{- if semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version }}
        {{- $_ := set $attacher "feature-gates" "MutableCSINodeAllocatableCount=true" }}
        {{- end }}
        {{- if semverCompare "<1.34.0-0" .Capabilities.KubeVersion.Version }}
        {{- range list $provisioner $resizer }}{{ $_ := set . "feature-gates" "VolumeAttributesClass=false" }}{{ end }}
        {{- end }}
        {{- $flags := dict "provisioner" $provisioner "attacher" $attacher "resizer" $resizer "snapshotter" $snapshotter }}
        {{- $ports := include "berth.controllerSidecarPorts" . | fromYaml }}
        {{- range $name, $port := $ports }}
        - {{ include "berth.controllerSidecar" (merge (dict "name" (print "csi-" $name) "values" (get $sidecars $name) "flags" (get $flags $name) "metricsPort" (int $port)) $pod) | indent 10 | trim }}
        {{- end }}
        - {{ include "berth.livenessSidecar" $pod | indent 10 | trim }}
      volumes:
        {{- /* The default emptyDir is merged into the user's map, and a volume has one source. */}}
        {{- $source := omit $controller.socketDirVolume "emptyDir" | default $controller.socketDirVolume }}
        {{- prepend ($controller.volumes | default list) (merge (dict "name" "socket-dir") $source) | toYaml | nindent 8 }}

{{- if and $controller.podDisruptionBudget.enabled (gt (int $controller.replicaCount) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" (list . $pod.app) | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- with $controller.podDisruptionBudget.unhealthyPodEvictionPolicy }}
  unhealthyPodEvictionPolicy: {{ . }}
  {{- end }}
  selector:
    matchLabels: {{- include "berth.selector" (list . $pod.app) | nindent 6 }}
{{- end }}

{{- if $controller.enableMetrics }}
{{ include "berth.metrics" (merge (dict "port" $metricsPort "sidecarPorts" $ports) $pod) }}
{{- end }}
{{- end }}
