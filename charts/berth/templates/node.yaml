{{- range $app, $node := include "berth.isCompanion" . | empty | ternary (include "berth.nodes" . | fromJson) dict }}
{{- if $.Values.canary.enabled }}
{{- /*
Two plugins on one node would fight over one socket. With this rule the
scheduler holds back whichever comes second.
*/}}
{{- $apart := dict "topologyKey" "kubernetes.io/hostname" "namespaceSelector" (dict) "labelSelector" (dict "matchLabels" (dict "app" "ebs-csi-node")) }}
{{- $antiAffinity := dict "requiredDuringSchedulingIgnoredDuringExecution" (list $apart) }}
{{- $_ := set $node "affinity" (merge (dict "podAntiAffinity" $antiAffinity) ($node.affinity | default dict)) }}
{{- $_ := set $node "nodeSelector" (set ($node.nodeSelector | default dict) $.Values.canary.label "true") }}
{{- end }}
{{ include "berth.node" (dict "root" $ "part" $node "app" $app) }}
{{- end }}
