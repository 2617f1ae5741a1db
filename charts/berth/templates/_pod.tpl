{{/*
What the controller's and the node's pods have in common. Each template takes a
dict of root and part, the values under `controller` or `node`.
*/}}

{{/* Also takes app and annotations. */}}
{{- define "berth.podMetadata" -}}
{{- $selector := include "berth.selector" (list .root .app) | fromYaml -}}
{{- $annotations := merge (dict) (.annotations | default dict) (dict "kubectl.kubernetes.io/default-container" "ebs-plugin") -}}
labels: {{- merge $selector (.part.podLabels | default dict) (include "berth.labels" .root | fromYaml) | toYaml | nindent 2 }}
annotations: {{- toYaml $annotations | nindent 2 }}
{{- end }}

{{- define "berth.podSettings" -}}
{{- with .part -}}
nodeSelector: {{- mergeOverwrite (dict "kubernetes.io/os" "linux") (.nodeSelector | default dict) | toYaml | nindent 2 }}
{{- range $key, $value := pick . "hostNetwork" "priorityClassName" "affinity" "tolerations" "topologySpreadConstraints" "securityContext" "dnsConfig" "initContainers" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ (kindIs "string" . | ternary (dict "name" .) .).name | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a list of the root and an image's values. */}}
{{- define "berth.image" -}}
{{- $root := first . -}}
{{- $image := last . -}}
{{- $tag := $image.tag | default (printf "v%s" $root.Chart.AppVersion) -}}
{{- $path := print ($root.Values.image.containerRegistry | default "") $image.repository -}}
image: {{ print $path (hasPrefix "sha256:" $tag | ternary "@" ":") $tag | quote }}
{{- with $image.pullPolicy | default $root.Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- end }}

{{/* Berth's container, less its arguments, environment, probes and mounts. Also takes metricsPort. */}}
{{- define "berth.driver" -}}
name: ebs-plugin
{{ include "berth.image" (list .root .root.Values.image) }}
command: [berth, csi]
ports:
  - {name: healthz, containerPort: {{ .part.healthPort }}}
  {{- with .metricsPort }}
  - {name: metrics, containerPort: {{ . }}}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with .part.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .part.containerSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes a list of the root and a container's values, and gives nothing if they have no level. */}}
{{- define "berth.logLevel" -}}
{{ if (first .).Values.debugLogs }}7{{ else if not (kindIs "invalid" (last .).logLevel) }}{{ int (last .).logLevel }}{{ end }}
{{- end }}

{{/* The user's arguments come last, so that they win. */}}
{{- define "berth.driverArgs" -}}
- --endpoint=$(CSI_ENDPOINT)
{{- with .part.loggingFormat }}
- --logging-format={{ . }}
{{- end }}
{{- with include "berth.logLevel" (list .root .part) }}
- --v={{ . }}
{{- end }}
{{- if .part.otelTracing }}
- --enable-otel-tracing
{{- end }}
{{- range include "berth.additionalArgs" .part | fromJsonArray }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/*
Takes a container's values. The AWS chart writes each argument unquoted, so YAML
reads it a second time. One that would then not be text stays as it is.
*/}}
{{- define "berth.additionalArgs" -}}
{{- $args := list -}}
{{- range .additionalArgs }}
{{- $read := get (print "args:\n- " . | fromYaml) "args" | default list }}
{{- $args = append $args (and (eq (len $read) 1) (kindIs "string" (first $read)) | ternary (first $read) .) }}
{{- end }}
{{- toJson $args }}
{{- end }}

{{/* Also takes endpoint, and this half's own variables as plain and env. */}}
{{- define "berth.driverEnv" -}}
{{- $plain := merge (dict "CSI_ENDPOINT" .endpoint) (include "berth.proxy" .root | fromJson) -}}
{{- with .part.otelTracing }}
{{- $plain = merge $plain (dict "OTEL_SERVICE_NAME" .otelServiceName "OTEL_EXPORTER_OTLP_ENDPOINT" .otelExporterEndpoint) }}
{{- end }}
{{- if .root.Values.fips }}
{{- $plain = merge $plain (dict "GODEBUG" "fips140=on" "AWS_USE_FIPS_ENDPOINT" "true") }}
{{- end }}
{{- $env := append (.env | default list) (dict "name" "CSI_NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName"))) }}
{{- include "berth.env" (dict "plain" (merge $plain (.plain | default dict)) "env" (concat $env (.part.env | default list))) }}
{{- end }}

{{/* Takes the root, and gives the variables that lead to AWS, from the objects that the AWS driver reads too. */}}
{{- define "berth.awsEnv" -}}
{{- $env := list (dict "name" "AWS_EC2_ENDPOINT" "valueFrom" (dict "configMapKeyRef" (dict "name" "aws-meta" "key" "endpoint" "optional" true))) }}
{{- with $secret := .Values.awsAccessSecret }}
{{- range $name, $key := dict "AWS_ACCESS_KEY_ID" .keyId "AWS_SECRET_ACCESS_KEY" .accessKey }}
{{- $env = append $env (dict "name" $name "valueFrom" (dict "secretKeyRef" (dict "name" $secret.name "key" $key "optional" true))) }}
{{- end }}
{{- end }}
{{- toJson $env }}
{{- end }}

{{/* Takes the root, and gives the proxy's variables. */}}
{{- define "berth.proxy" -}}
{{- $proxy := .Values.proxy | default dict -}}
{{ $proxy.http_proxy | empty | ternary dict (dict "HTTP_PROXY" $proxy.http_proxy "HTTPS_PROXY" $proxy.http_proxy "NO_PROXY" $proxy.no_proxy) | toJson }}
{{- end }}

{{/*
A container's environment, from plain (a dict; empty values are left out) and
env (a list). Of two variables with one name only the later stays, because
server-side apply refuses duplicates.
*/}}
{{- define "berth.env" -}}
{{- $all := list -}}
{{- range $name, $value := .plain }}
{{- if $value }}{{ $all = append $all (dict "name" $name "value" $value) }}{{ end }}
{{- end }}
{{- $seen := dict -}}
{{- $kept := list -}}
{{- range concat $all (.env | default list) | reverse }}
{{- if not (hasKey $seen .name) }}{{ $kept = prepend $kept . }}{{ $_ := set $seen .name true }}{{ end }}
{{- end }}
{{- toYaml $kept }}
{{- end }}

{{/* Takes a list of the root and a map of texts, and gives the map with its templates expanded. */}}
{{- define "berth.expanded" -}}
{{- $root := first . -}}
{{- $expanded := dict -}}
{{- range $key, $value := last . }}{{ $_ := set $expanded (tpl $key $root) (tpl ($value | default "") $root) }}{{ end }}
{{- toJson $expanded }}
{{- end }}

{{/* Takes a list of a field's name and its number. Null leaves the field to Kubernetes; 0 does not. */}}
{{- define "berth.number" -}}
{{ if not (kindIs "invalid" (last .)) }}{{ first . }}: {{ int (last .) }}{{ end }}
{{- end }}

{{/* Takes a list of a volume's name and source. Helm merges the default emptyDir into the user's source, and a volume has only one. */}}
{{- define "berth.volume" -}}
{{- $source := last . | default (dict "emptyDir" dict) -}}
{{ merge (dict "name" (first .)) (omit $source "emptyDir" | default $source) | toJson }}
{{- end }}

{{/* Takes a map, and gives it with each number and boolean as text, which is all that Kubernetes takes. */}}
{{- define "berth.texts" -}}
{{- $texts := dict -}}
{{- range $key, $value := . }}{{ $_ := set $texts $key (kindIs "string" $value | ternary $value (toJson $value)) }}{{ end }}
{{- toJson $texts }}
{{- end }}

{{/* Takes an updateStrategy. The default rollingUpdate is invalid under any other type. */}}
{{- define "berth.strategy" -}}
{{- $strategy := . | default dict -}}
{{ eq ($strategy.type | default "RollingUpdate") "RollingUpdate" | ternary $strategy (omit $strategy "rollingUpdate") | toYaml }}
{{- end }}
