{{/* Takes a dict of root, name and part. The pods need their token, so, as in the AWS chart, it is never turned off. */}}
{{- define "berth.serviceAccount" -}}
{{- $account := .part.serviceAccount -}}
{{- if $account.create -}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (list .root .name .part) | nindent 2 }}
  {{- with $account.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if $account.automountServiceAccountToken }}
automountServiceAccountToken: true
{{- end }}
{{- end }}
{{- end }}

{{/* A role and its binding. Takes a dict of root, kind, name, subjects and rules. */}}
{{- define "berth.role" -}}
{{- $metadata := include "berth.metadata" (list .root .name) | fromYaml -}}
{{- if eq .kind "ClusterRole" }}{{ $_ := unset $metadata "namespace" }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects: {{- toYaml .subjects | nindent 2 }}
{{- end }}

{{/* What each part may do. None may read a Secret. */}}
{{- define "berth.rules" -}}
provisioner:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattributesclasses], verbs: [get]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get, list, watch, update]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [get, list]}
attacher:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch]}
resizer:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattributesclasses], verbs: [get, list, watch]}
  {{- if has (include "berth.givenFlags" .Values.sidecars.resizer | fromJson | dig "handle-volume-inuse-error" "" | lower) (list "true" "t" "1") }}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  {{- end }}
snapshotter:
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotclasses], verbs: [get, list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotcontents/status], verbs: [update, patch]}
  {{- $given := include "berth.givenFlags" .Values.sidecars.snapshotter | fromJson }}
  {{- if or .Values.volumeGroupSnapshots.enabled (has "true" (pick $given "CSIVolumeGroupSnapshot" "enable-volume-group-snapshots" | values)) }}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshotclasses], verbs: [get, list, watch]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshotcontents], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [groupsnapshot.storage.k8s.io], resources: [volumegroupsnapshotcontents/status], verbs: [update, patch]}
  {{- end }}
leaderElection:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
controller:
  {{- include "berth.controllersRules" . | nindent 2 }}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, patch]}
  {{- if (.Values.controller.volumeModificationFeature).enabled }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, patch]}
  {{- end }}
companion:
  {{- include "berth.controllersRules" . | nindent 2 }}
  {{- if not .Values.companion.region }}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- end }}
mounts:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get]}
node:
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list]}
  {{- if not .Values.node.serviceAccount.disableMutation }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
{{- end }}
