{{/*
A standard sidecar. Takes a dict of root, name (that under `sidecars`),
flags, mounts, resources (the default) and, optionally, gates and plain (see
berth.env). A flag or gate is left out if additionalArgs has it, or if this
version of the sidecar does not.
*/}}
{{- define "berth.sidecar" -}}
{{- $values := get .root.Values.sidecars .name -}}
{{- $build := include "berth.build" (list .root .name) | fromJson -}}
{{- $given := include "berth.givenFlags" $values | fromJson -}}
{{- $flags := merge (dict "v" (include "berth.logLevel" (list .root $values))) .flags -}}
{{- $gates := deepCopy (.gates | default dict) -}}
{{- range $key, $version := $build.since }}
{{- if semverCompare (print "<" $version) $build.version }}
{{- if hasKey $given $key }}
{{- fail (printf "sidecars.%s.image.tag: %s is too old for %s%s in its additionalArgs; use v%s or later" $.name $build.tag (eq $key (lower $key) | ternary "--" "") $key $version) }}
{{- end }}
{{- $_ := unset $flags $key }}{{ $_ := unset $gates $key }}
{{- end }}
{{- end }}
{{- range $key, $_ := $given }}{{ $_ := unset $flags $key }}{{ $_ := unset $gates $key }}{{ end }}
{{- if not $flags.v }}{{ $_ := unset $flags "v" }}{{ end }}
{{- $all := concat (keys $flags) (keys $given) }}
{{- range list "metrics-address" "health-port" }}
{{- if and (has . $all) (has "http-endpoint" $all) }}
{{- fail (printf "sidecars.%s.additionalArgs: it cannot start with both --%s and --http-endpoint; remove --%s" $.name . (hasKey $given . | ternary . "http-endpoint")) }}
{{- end }}
{{- end -}}
name: {{ $build.container }}
{{ include "berth.image" (list .root $build) }}
args:
  {{- range $flag, $value := $flags }}
  - {{ printf "--%s=%v" $flag $value | quote }}
  {{- end }}
  {{- range $gate, $value := $gates }}
  - --feature-gates={{ $gate }}={{ $value }}
  {{- end }}
  {{- range include "berth.additionalArgs" $values | fromJsonArray }}
  - {{ quote . }}
  {{- end }}
env: {{- include "berth.env" (dict "plain" .plain "env" $values.env) | nindent 2 }}
{{- with .root.Values.controller.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts: {{- toYaml .mounts | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with $values.resources | default .resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- /* Helm removes a value that is set to null. */}}
{{- if hasKey $values "securityContext" }}
{{- $locked := dict
  "allowPrivilegeEscalation" false
  "readOnlyRootFilesystem" true
  "capabilities" (dict "drop" (list "ALL"))
  "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{- mergeOverwrite $locked ($values.securityContext | default dict) | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes a sidecar's values, and gives the flags and feature gates in its additionalArgs, each with its value. */}}
{{- define "berth.givenFlags" -}}
{{- $given := dict -}}
{{- $flag := "" -}}
{{- range include "berth.additionalArgs" . | fromJsonArray }}
{{- $value := . }}
{{- if hasPrefix "-" . }}
{{- $parts := splitn "=" 2 . }}
{{- $flag = trimAll "-" $parts._0 }}
{{- $value = $parts._1 | default "true" }}
{{- end }}
{{- $_ := set $given $flag $value }}
{{- if eq $flag "feature-gates" }}
{{- range regexFindAll "[A-Za-z0-9]+=[A-Za-z01]+" (nospace $value) -1 }}
{{- $gate := splitn "=" 2 . }}
{{- $_ := set $given $gate._0 (lower $gate._1) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $given }}
{{- end }}

{{/* A sidecar that acts for the whole cluster, and so elects a leader. Takes a dict of root, part, socket, name, flags and gates. */}}
{{- define "berth.controllerSidecar" -}}
{{- $values := get .root.Values.sidecars .name -}}
{{- $given := include "berth.givenFlags" $values | fromJson -}}
{{- $flags := merge (dict "csi-address" "$(ADDRESS)" "leader-election" (include "berth.elects" (list .root .name))) .flags -}}
{{- range $key, $value := omit ($values.leaderElection | default dict) "enabled" }}
{{- with $value }}{{ $_ := set $flags (printf "leader-election-%s" (kebabcase $key)) . }}{{ end }}
{{- end }}

{{- /* These suit each other, so a change to one leaves the rest at the sidecar's defaults. */}}
{{- $rates := dict "kube-api-qps" 20 "kube-api-burst" 100 (eq .name "resizer" | ternary "workers" "worker-threads") 100 }}
{{- if not (pick $given "kube-api-qps" "kube-api-burst" "workers" "worker-threads") }}{{ $_ := merge $flags $rates }}{{ end }}

{{- $plain := merge (dict "ADDRESS" .socket) (include "berth.proxy" .root | fromJson) }}
{{- $gates := .gates | default dict }}
{{- $build := include "berth.build" (list .root .name) | fromJson }}
{{- if $build.attributes }}
{{- $_ := set $plain "ENABLE_VAC_FALLBACK" "true" }}
{{- $gate := include "berth.attributesGate" (list .root .name) }}
{{- with $gate }}{{ $_ := set $gates "VolumeAttributesClass" . }}{{ end }}
{{- $api := include "berth.attributesAPI" .root }}
{{- if and (eq (get $given "VolumeAttributesClass") "true") (ne $api "v1") (semverCompare (print ">=" $build.attributes.v1) $build.version) }}
{{- fail (printf "sidecars.%s.additionalArgs: VolumeAttributesClass=true makes %s use an API that came in Kubernetes 1.34; remove it, and the chart uses the beta API where the cluster has it" .name $build.tag) }}
{{- end }}
{{- end }}

{{- if .part.enableMetrics }}{{ $_ := set $flags "http-endpoint" (printf ":%v" $build.metrics.containerPort) }}{{ end }}
{{- $mounts := list (dict "name" "socket-dir" "mountPath" (dir .socket)) }}
{{- include "berth.sidecar" (dict "root" .root "name" .name "flags" $flags "gates" $gates "plain" $plain "mounts" $mounts "resources" .part.resources) }}
{{- if .part.enableMetrics }}
ports: [{{ toJson $build.metrics }}]
{{- end }}
{{- end }}

{{/*
Takes a list of the root and a sidecar's name, and gives "true" or "false".
The AWS chart ignores false for the resizer, so values for several replicas may have it.
*/}}
{{- define "berth.elects" -}}
{{- $values := (first .).Values -}}
{{- $off := eq (toString ((get $values.sidecars (last .)).leaderElection).enabled) "false" -}}
{{- or (not $off) (and (eq (last .) "resizer") (gt (int $values.controller.replicaCount) 1)) }}
{{- end }}

{{- define "berth.smallResources" -}}
requests: {cpu: 10m, memory: 32Mi}
limits: {memory: 32Mi}
{{- end }}

{{/* Turns the driver's Probe call into /healthz. Takes a dict of root, part, volume (the socket's) and, optionally, flags and metrics. */}}
{{- define "berth.livenessSidecar" -}}
{{- $flags := merge (dict "csi-address" "/csi/csi.sock") (.flags | default dict) -}}
{{- $given := include "berth.givenFlags" .root.Values.sidecars.livenessProbe | fromJson -}}
{{- if and (ne (int .part.healthPort) 9808) (not (hasKey $given "http-endpoint")) }}{{ $_ := set $flags "health-port" .part.healthPort }}{{ end }}
{{- $port := (include "berth.build" (list .root "livenessProbe") | fromJson).metrics }}
{{- if .metrics }}{{ $_ := set $flags "metrics-address" (printf ":%v" $port.containerPort) }}{{ end }}
{{- $mounts := list (dict "name" .volume "mountPath" "/csi") }}
{{- include "berth.sidecar" (dict "root" .root "name" "livenessProbe" "flags" $flags "mounts" $mounts "resources" (include "berth.smallResources" . | fromYaml)) }}
{{- if .metrics }}
ports: [{{ toJson $port }}]
{{- end }}
{{- end }}

{{/* Tells the kubelet of the driver's socket. Takes a dict of root and plugin, the socket's directory on the host. */}}
{{- define "berth.registrarSidecar" -}}
{{- $values := .root.Values.sidecars.nodeDriverRegistrar -}}
{{- $flags := dict "csi-address" "$(ADDRESS)" "kubelet-registration-path" "$(DRIVER_REG_SOCK_PATH)" "http-endpoint" (printf ":%v" $values.healthPort) -}}
{{- $plain := merge (dict "ADDRESS" "/csi/csi.sock" "DRIVER_REG_SOCK_PATH" (print .plugin "/csi.sock")) (include "berth.proxy" .root | fromJson) -}}
{{- $mounts := list (dict "name" "plugin-dir" "mountPath" "/csi") (dict "name" "registration-dir" "mountPath" "/registration") (dict "name" "probe-dir" "mountPath" .plugin) -}}
{{ include "berth.sidecar" (dict "root" .root "name" "nodeDriverRegistrar" "flags" $flags "plain" $plain "mounts" $mounts "resources" (include "berth.smallResources" . | fromYaml)) }}
ports:
  - {name: healthz-ndr, containerPort: {{ $values.healthPort }}}
{{- if hasKey $values "livenessProbe" }}
{{- $given := $values.livenessProbe | default dict }}
{{- $probe := dict "initialDelaySeconds" 30 "periodSeconds" 90 "timeoutSeconds" 15 }}
{{- if not (or $given.exec $given.tcpSocket $given.grpc) }}{{ $_ := set $probe "httpGet" (dict "path" "/healthz" "port" "healthz-ndr") }}{{ end }}
livenessProbe: {{- mergeOverwrite $probe $given | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{/* The names of the controller's sidecars that elect a leader, with spaces between. */}}
{{- define "berth.controllerSidecars" -}}
provisioner attacher {{ if include "berth.hasSnapshotter" . }}snapshotter {{ end }}resizer
{{- end }}
