{{- if include "berth.hasController" . }}
{{- $controller := deepCopy .Values.controller }}
{{- range $controller.topologySpreadConstraints }}
{{- $_ := mergeOverwrite . (dict "labelSelector" (dict "matchLabels" (dict "app" "ebs-csi-controller"))) }}
{{- end }}
{{- $socket := "/var/lib/csi/sockets/pluginproxy/csi.sock" }}
{{- $pod := dict "root" . "part" $controller "app" "ebs-csi-controller" "endpoint" (print "unix://" $socket) }}
{{- $metrics := $controller.httpEndpoint | default ($controller.enableMetrics | default false | ternary ":3301" "") }}
{{- $metricsPort := and $controller.enableMetrics (splitList ":" $metrics | last) }}
{{- $sidecars := include "berth.controllerSidecars" . | splitList " " }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . $pod.app) | nindent 2 }}
  {{- with $controller.deploymentAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- include "berth.number" (list "replicas" $controller.replicaCount) | nindent 2 }}
  {{- include "berth.number" (list "revisionHistoryLimit" $controller.revisionHistoryLimit) | nindent 2 }}
  strategy: {{- include "berth.strategy" $controller.updateStrategy | nindent 4 }}
  selector:
    matchLabels: {{- include "berth.selector" (list . $pod.app) | nindent 6 }}
  template:
    {{- $annotations := include "berth.expanded" (list . $controller.podAnnotations) | fromJson }}
    metadata: {{- include "berth.podMetadata" (merge (dict "annotations" $annotations) $pod) | nindent 6 }}
    spec:
      serviceAccountName: {{ quote $controller.serviceAccount.name }}
      {{- if $controller.hostNetwork }}
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "berth.podSettings" $pod | nindent 6 }}
      containers:
        - {{ include "berth.driver" (merge (dict "metricsPort" $metricsPort) $pod) | indent 10 | trim }}
          args:
            - controller
            {{- if $controller.batching }}
            - --batching=true
            {{- end }}
            {{- with tpl ($controller.k8sTagClusterId | default "") . | trim }}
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
            {{- if $controller.enableNodeLocalVolumes }}
            - --enable-node-local-volumes
            {{- end }}
            {{- if ($controller.volumeModificationFeature).enabled }}
            - --modify-by-annotation
            {{- end }}
            {{- include "berth.controllersArgs" . | trim | nindent 12 }}
            {{- with $metrics }}
            - {{ printf "--http-endpoint=%s" . | quote }}
            {{- end }}
            {{- include "berth.driverArgs" $pod | nindent 12 }}
          {{- $env := include "berth.awsEnv" . | fromJsonArray }}
          env: {{- include "berth.driverEnv" (merge (dict "env" $env "plain" (dict "AWS_REGION" $controller.region)) $pod) | nindent 12 }}
          {{- with $controller.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- /* The first Probe calls EC2, and may wait long for credentials. */}}
          {{- range $probe, $failures := dict "livenessProbe" 10 "readinessProbe" 5 }}
          {{ $probe }}:
            httpGet: {path: /healthz, port: healthz}
            initialDelaySeconds: 10
            periodSeconds: 10
            timeoutSeconds: 60
            failureThreshold: {{ $failures }}
          {{- end }}
          volumeMounts:
            - {name: socket-dir, mountPath: {{ dir $socket }}}
            {{- with $controller.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}

        {{- $flags := dict
          "provisioner" (dict "timeout" "60s" "retry-interval-max" "30m" "default-fstype" ($controller.defaultFsType | default ""))
          "attacher" (dict "timeout" "6m" "retry-interval-max" "5m")
          "resizer" (dict "timeout" "60s" "retry-interval-max" "30m" "handle-volume-inuse-error" false)
          "snapshotter" (dict "retry-interval-max" "30m") }}
        {{- if $controller.extraCreateMetadata }}
        {{- range list $flags.provisioner $flags.snapshotter }}{{ $_ := set . "extra-create-metadata" true }}{{ end }}
        {{- $_ := set $flags.resizer "extra-modify-metadata" true }}
        {{- end }}
        {{- if .Values.volumeGroupSnapshots.enabled }}
        {{- /* The snapshot controller sets a group's members back to not ready until the group is, and the sidecar sees that only at a resync. */}}
        {{- $_ := set $flags.snapshotter "resync-period" "30s" }}
        {{- end }}
        {{- $gates := dict "provisioner" (dict "Topology" true) "snapshotter" (dict "CSIVolumeGroupSnapshot" .Values.volumeGroupSnapshots.enabled) }}
        {{- if semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version }}
        {{- $_ := set $gates "attacher" (dict "MutableCSINodeAllocatableCount" true) }}
        {{- end }}
        {{- range $sidecars }}
        - {{ include "berth.controllerSidecar" (dict "root" $ "part" $controller "socket" $socket "name" . "flags" (get $flags .) "gates" (get $gates .)) | indent 10 | trim }}
        {{- end }}
        - {{ include "berth.livenessSidecar" (dict "root" . "part" $controller "volume" "socket-dir" "flags" (dict "probe-timeout" "60s") "metrics" $controller.enableMetrics) | indent 10 | trim }}
      volumes:
        - {{ include "berth.volume" (list "socket-dir" $controller.socketDirVolume) }}
        {{- with $controller.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}

{{- $budget := $controller.podDisruptionBudget | default dict }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" (list . $pod.app) | nindent 2 }}
spec:
  {{- if and $budget.maxUnavailable $budget.minAvailable }}
  {{- fail "set controller.podDisruptionBudget.maxUnavailable or controller.podDisruptionBudget.minAvailable, not both" }}
  {{- else if $budget.maxUnavailable }}
  maxUnavailable: {{ $budget.maxUnavailable }}
  {{- else if or $budget.minAvailable (gt (int $controller.replicaCount) 2) }}
  minAvailable: {{ $budget.minAvailable | default 2 }}
  {{- else }}
  maxUnavailable: 1
  {{- end }}
  {{- with $budget.unhealthyPodEvictionPolicy }}
  unhealthyPodEvictionPolicy: {{ . }}
  {{- end }}
  selector:
    matchLabels: {{- include "berth.selector" (list . $pod.app) | nindent 6 }}
{{- end }}

{{- if $controller.enableMetrics }}
{{ include "berth.metrics" (merge (dict "port" $metricsPort) $pod) }}
{{- range append $sidecars "livenessProbe" }}
{{- $port := (include "berth.build" (list $ .) | fromJson).metrics.containerPort }}
{{ include "berth.metrics" (merge (dict "port" $port "sidecar" (kebabcase .)) $pod) }}
{{- end }}
{{- end }}
{{- end }}
