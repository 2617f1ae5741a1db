global: {cluster: prod, account: "012345678901"}
controller:
  nameOverride: unused
  region: eu-west-1
  k8sTagClusterId: "{{ .Values.global.cluster }}-{{ .Release.Name }}"
  extraVolumeTags: {claim: "{{ .PVCName }}", cost centre: "42", empty: ""}
  extraCreateMetadata: false
  defaultFsType: xfs
  batching: false
  userAgentExtra: platform
  sdkDebugLog: true
  logLevel: 4
  loggingFormat: json
  additionalArgs: [--warn-on-invalid-tag, '"--v=5"']
  env: [{name: AWS_REGION, value: eu-west-2}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
  envFrom: [{configMapRef: {name: shared}}]
  replicaCount: 3
  revisionHistoryLimit: 0
  updateStrategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}}
  priorityClassName: storage
  deploymentAnnotations: {literal: "{{ .Release.Name }}"}
  podAnnotations: {release: "{{ .Release.Name }}", plain: "true"}
  podLabels: {tier: control, app.kubernetes.io/component: controller}
  podDisruptionBudget: {unhealthyPodEvictionPolicy: AlwaysAllow}
  serviceAccount:
    name: storage
    automountServiceAccountToken: false
    annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::{{ .Values.global.account }}:role/ebs"}
  nodeSelector: {pool: system}
  tolerations: [{key: system, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
    - {maxSkew: 2, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: other, tier: control}}}
  resources: {requests: {cpu: 50m}, limits: {cpu: 1}}
  securityContext: {runAsUser: 1000650000, fsGroup: null}
  containerSecurityContext: {readOnlyRootFilesystem: false}
  socketDirVolume: {emptyDir: {medium: Memory}}
  volumes: [{name: certificates, configMap: {name: certificates}}]
  volumeMounts: [{name: certificates, mountPath: /certificates, readOnly: true}]
  initContainers: [{name: wait, image: registry.example/wait, args: [for, dns]}]
  dnsConfig: {options: [{name: ndots, value: "2"}]}
