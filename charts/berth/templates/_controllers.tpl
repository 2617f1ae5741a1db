{{/* The cluster's controllers, which are the same in the driver's controller and in the companion. */}}

{{- define "berth.controllersArgs" -}}
{{- if .Values.failover.enabled }}
- --failover
- --failover-taints-per-minute={{ int .Values.failover.taintsPerMinute }}
{{- end }}
{{- if .Values.autoGrow.enabled }}
- --auto-grow
- --usage-interval={{ .Values.autoGrow.interval }}
- --kubelet-address-type={{ .Values.kubelet.addressType }}
{{- if .Values.kubelet.insecureTLS }}
- --kubelet-insecure-tls
{{- end }}
{{- end }}
{{- if .Values.keepAfterDelete.enabled }}
- --keep-after-delete
{{- end }}
{{- if .Values.restartOnDeadMount.enabled }}
- --restart-on-dead-mount
{{- end }}
{{- range $kind, $keys := .Values.tagsFromLabels }}
{{- with $keys }}
- {{ printf "--tags-from-%s-labels=%s" $kind (join "," .) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Only the rules of those that are on. */}}
{{- define "berth.controllersRules" -}}
{{- $labels := .Values.tagsFromLabels | default dict -}}
{{- $atCreation := include "berth.hasController" . -}}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- if .Values.failover.enabled }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, create, patch]}
- {apiGroups: [""], resources: [pods], verbs: [list, delete]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
{{- end }}
{{- if or .Values.autoGrow.enabled .Values.keepAfterDelete.enabled .Values.restartOnDeadMount.enabled $labels.claim $labels.namespace }}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
{{- end }}
{{- if .Values.autoGrow.enabled }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [patch]}
{{- end }}
{{- if .Values.keepAfterDelete.enabled }}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [patch]}
{{- end }}
{{- if or .Values.keepAfterDelete.enabled (and $atCreation $labels.claim) }}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
{{- end }}
{{- if .Values.restartOnDeadMount.enabled }}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, patch]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get]}
{{- end }}
{{- if $labels.namespace }}
- {apiGroups: [""], resources: [namespaces], verbs: [{{ if $atCreation }}get, {{ end }}list, watch]}
{{- end }}
{{- end }}
