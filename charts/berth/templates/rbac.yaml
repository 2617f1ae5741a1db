{{- $rules := include "berth.rules" . | fromYaml }}

{{- if include "berth.hasController" . }}
{{- $account := deepCopy .Values.controller.serviceAccount }}
{{- $_ := set $account "annotations" (include "berth.expanded" (list . $account.annotations) | fromJson) }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account.name "namespace" .Release.Namespace) }}
{{ include "berth.serviceAccount" (dict "root" . "name" $account.name "part" (dict "serviceAccount" $account)) }}
{{ include "berth.role" (dict "root" . "kind" "Role" "name" "berth-leader-election" "subjects" $subjects "rules" $rules.leaderElection) }}
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" "berth-controller" "subjects" $subjects "rules" $rules.controller) }}
{{- range $name := include "berth.controllerSidecars" . | splitList " " }}
{{- $extra := (get $.Values.sidecars $name).additionalClusterRoleRules | default list }}
{{ include "berth.role" (dict "root" $ "kind" "ClusterRole" "name" (print "berth-" $name) "subjects" $subjects "rules" (concat (get $rules $name) $extra)) }}
{{- end }}
{{- end }}

{{- if not (include "berth.isCompanion" .) }}
{{- $parts := list .Values.node }}
{{- range include "berth.nodes" . | fromJson }}{{ $parts = append $parts . }}{{ end }}
{{- $subjects := list }}
{{- range $parts }}
{{- $subjects = append $subjects (dict "kind" "ServiceAccount" "name" (include "berth.nodeAccount" (list $ .)) "namespace" (.namespaceOverride | default $.Release.Namespace)) }}
{{- end }}
{{ include "berth.serviceAccount" (dict "root" . "name" (first $subjects).name "part" .Values.node) }}
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" (ternary "berth-canary" "berth-node" .Values.canary.enabled) "subjects" (uniq $subjects) "rules" $rules.node) }}
{{- end }}
