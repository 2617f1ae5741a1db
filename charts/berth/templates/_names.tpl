{{/*
Selectors cannot be changed, so they are the AWS driver's: that is what lets
`helm upgrade` swap one chart for the other. Takes a list of the root and the app.
*/}}
{{- define "berth.selector" -}}
{{- $root := first . -}}
app: {{ last . }}
app.kubernetes.io/name: {{ include "berth.appName" $root | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
{{- end }}

{{- define "berth.appName" -}}
{{ .Values.nameOverride | default (eq .Values.mode "companion" | ternary "berth" "aws-ebs-csi-driver") | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "berth.labels" -}}
{{- $own := dict
  "app.kubernetes.io/name" (include "berth.appName" .)
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/component" (eq .Values.mode "companion" | ternary "companion" "csi-driver")
  "app.kubernetes.io/version" .Chart.AppVersion
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_") -}}
{{- toYaml (mergeOverwrite $own (.Values.customLabels | default dict)) }}
{{- end }}

{{/* A namespaced object's metadata. Takes a list of the root, the name and, optionally, the values of its pods. */}}
{{- define "berth.metadata" -}}
{{- $root := first . -}}
name: {{ index . 1 | quote }}
namespace: {{ (index (append . dict) 2).namespaceOverride | default $root.Release.Namespace | quote }}
labels: {{- include "berth.labels" $root | nindent 2 }}
{{- end }}

{{/* A canary lives beside the AWS driver, so it shares no name with it. */}}
{{- define "berth.nodeName" -}}
{{ ternary "berth-canary" "ebs-csi-node" .Values.canary.enabled }}
{{- end }}

{{/* Takes a list of the root and a DaemonSet's values. */}}
{{- define "berth.nodeAccount" -}}
{{- $account := (last .).serviceAccount -}}
{{ if and (first .).Values.canary.enabled $account.create }}berth-canary{{ else }}{{ $account.name }}{{ end }}
{{- end }}

{{/* These give "true" or nothing. */}}
{{- define "berth.hasController" -}}
{{ if not (or .Values.canary.enabled .Values.nodeComponentOnly (include "berth.isCompanion" .)) }}true{{ end }}
{{- end }}

{{- define "berth.isCompanion" -}}
{{ if eq .Values.mode "companion" }}true{{ end }}
{{- end }}

{{- define "berth.hasSnapshotter" -}}
{{ if or .Values.sidecars.snapshotter.forceEnable (.Capabilities.APIVersions.Has "snapshot.storage.k8s.io/v1") }}true{{ end }}
{{- end }}
