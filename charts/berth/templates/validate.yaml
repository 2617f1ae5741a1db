{{- /* Refusals that need a better message than the schema can give. */ -}}

{{- if not .Values.image.repository }}
{{- fail "image.repository is required: push Berth's image to a registry of yours and name that repository" }}
{{- end }}
{{- if base .Values.image.repository | contains ":" }}
{{- fail "image.repository has a tag in it: give the part after the colon as image.tag" }}
{{- end }}
{{- if hasSuffix "/ebs-csi-driver/aws-ebs-csi-driver" .Values.image.repository }}
{{- fail "image.repository names the AWS driver's image, not Berth's: set it, and do not upgrade with --reuse-values" }}
{{- end }}

{{- if (.Values.sidecars.metadataLabeler).enabled }}
{{- fail "sidecars.metadataLabeler.enabled: Berth does not support the metadata labeler; remove this value" }}
{{- end }}

{{- /* Windows is on by default in the AWS chart, so its DaemonSet counts as a request. Under helm template, lookup finds nothing. */}}
{{- if not (or .Values.canary.enabled (include "berth.isCompanion" .)) }}
{{- $node := .Values.node }}
{{- $windows := and $node.enableWindows "node.enableWindows" }}
{{- if and (kindIs "invalid" $node.enableWindows) (lookup "apps/v1" "DaemonSet" ($node.namespaceOverride | default .Release.Namespace) "ebs-csi-node-windows") }}
{{- $windows = "node.enableWindows" }}
{{- end }}
{{- range $name, $overrides := .Values.additionalDaemonSets }}
{{- if $overrides.enableWindows }}{{ $windows = printf "additionalDaemonSets.%s.enableWindows" $name }}{{ end }}
{{- end }}
{{- if $windows }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- if eq (dig "metadata" "labels" "kubernetes.io/os" "" .) "windows" }}
{{- fail (printf "%s: Berth does not support Windows, and the node %s runs it; keep the AWS driver, or set this value to false if no Windows pod uses EBS" $windows .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- with $problem := include "berth.attributesProblem" . }}
{{- range (lookup (print "storage.k8s.io/" (include "berth.attributesAPI" $)) "VolumeAttributesClass" "" "").items }}
{{- if eq .driverName "ebs.csi.aws.com" }}{{ fail (printf "%s. Otherwise the class %q would have no effect" $problem .metadata.name) }}{{ end }}
{{- end }}
{{- end }}

{{- if and (include "berth.hasController" .) (gt (int .Values.controller.replicaCount) 1) }}
{{- range include "berth.controllerSidecars" . | splitList " " }}
{{- if eq (include "berth.elects" (list $ .)) "false" }}
{{- fail (printf "sidecars.%s.leaderElection.enabled: without it, controller.replicaCount must be 1" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and .Values.canary.enabled .Values.additionalDaemonSets }}
{{- fail "additionalDaemonSets: a canary is one DaemonSet; remove this value from the canary's release" }}
{{- end }}

{{- if include "berth.isCompanion" . }}
{{- range $value, $isSet := dict "canary.enabled" .Values.canary.enabled "nodeComponentOnly" .Values.nodeComponentOnly "volumeGroupSnapshots.enabled" .Values.volumeGroupSnapshots.enabled }}
{{- if $isSet }}{{ fail (printf "%s: this needs Berth as the driver; remove this value, or mode: companion" $value) }}{{ end }}
{{- end }}
{{- /* An upgrade of the driver's own release would remove the driver. */}}
{{- with lookup "storage.k8s.io/v1" "CSIDriver" "" "ebs.csi.aws.com" }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name }}
{{- fail (printf "mode: the release %s has the cluster's CSI driver, which a companion would remove; install the companion under another name" $.Release.Name) }}
{{- end }}
{{- end }}
{{- if and .Values.restartOnDeadMount.enabled (not .Values.companion.watchMounts) }}
{{- fail "restartOnDeadMount.enabled: beside the AWS driver, nothing would report a dead mount; set companion.watchMounts" }}
{{- end }}
{{- if and .Values.alerts.enabled (not .Values.companion.enableMetrics) }}
{{- fail "alerts.enabled: no alert could fire without metrics; set companion.enableMetrics" }}
{{- end }}
{{- else if not (include "berth.hasController" .) }}
{{- range $value, $isSet := dict "failover.enabled" .Values.failover.enabled "restartOnDeadMount.enabled" .Values.restartOnDeadMount.enabled }}
{{- if $isSet }}{{ fail (printf "%s: the controller does this, and this release has none; remove this value" $value) }}{{ end }}
{{- end }}
{{- end }}
{{- if and .Values.volumeGroupSnapshots.enabled (include "berth.hasController" .) }}
{{- if not (include "berth.hasSnapshotter" .) }}
{{- fail "volumeGroupSnapshots.enabled: the cluster lacks the snapshot CRDs; install them, or set sidecars.snapshotter.forceEnable" }}
{{- else if semverCompare "<8.2.0" (include "berth.build" (list . "snapshotter") | fromJson).version }}
{{- fail "volumeGroupSnapshots.enabled: sidecars.snapshotter.image.tag is too old for it; use v8.2.0 or later" }}
{{- end }}
{{- end }}
{{- if and (.Values.tagsFromLabels | default dict | values | compact) (include "berth.hasController" .) (not .Values.controller.extraCreateMetadata) }}
{{- fail "tagsFromLabels: without controller.extraCreateMetadata, a new volume's claim is not known; turn that on" }}
{{- end }}
{{- if and .Values.alerts.enabled (not (or .Values.controller.enableMetrics .Values.node.enableMetrics (include "berth.isCompanion" .))) }}
{{- fail "alerts.enabled: no alert could fire without metrics; set controller.enableMetrics and node.enableMetrics" }}
{{- end }}
