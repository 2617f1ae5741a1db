# README.md explains each value. The names are those of the AWS driver's chart,
# so a values file written for that chart works here.

image:
  # Required: the repository to which you pushed Berth's image.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  containerRegistry: ""
imagePullSecrets: []
nameOverride: ""
customLabels: {}
debugLogs: false
fips: false
proxy:
  http_proxy: ""
  no_proxy: ""
awsAccessSecret:
  name: aws-secret
  keyId: key_id
  accessKey: access_key

# "driver" installs Berth as the CSI driver. "companion" installs only its controllers, beside the AWS driver.
mode: driver

# Run only the node plugin, beside an installed AWS driver, on the nodes whose
# label of this name is "true".
canary:
  enabled: false
  label: berth-canary
nodeComponentOnly: false
additionalDaemonSets: {}

# Taint a node as out of service once EC2 confirms that its instance is down, so that its volumes move.
failover:
  enabled: false
  taintsPerMinute: 10

# These controllers act only on claims that ask for it with an annotation, or whose class does.
autoGrow:
  enabled: true
  interval: 30s
keepAfterDelete:
  enabled: true
restartOnDeadMount:
  enabled: false
kubelet:
  addressType: InternalIP
  insecureTLS: false
# The keys of the labels that are kept on each volume as tags.
tagsFromLabels:
  claim: []
  namespace: []
volumeGroupSnapshots:
  enabled: false

companion:
  region: ""
  replicaCount: 1
  serviceAccount:
    create: true
    name: berth-companion
    annotations: {}
  priorityClassName: ""
  loggingFormat: text
  additionalArgs: []
  env: []
  port: 3301
  hostNetwork: false
  enableMetrics: false
  enablePrometheusAnnotations: true
  serviceMonitor:
    forceEnable: false
    labels: {}
    interval: 15s
    relabelings: []
  resources:
    requests: {cpu: 10m, memory: 40Mi}
    limits: {memory: 256Mi}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # A DaemonSet that reports dead mounts. It reads kubeletPath and the pod settings under `node`.
  watchMounts: false

alerts:
  enabled: false
  labels: {}
  troubleshootingURL: docs/troubleshooting.md
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

useOldCSIDriver: false
nodeAllocatableUpdatePeriodSeconds: -1

storageClasses: []
volumeSnapshotClasses: []
defaultStorageClass:
  enabled: false

controller:
  region: ""
  k8sTagClusterId: ""
  extraVolumeTags: {}
  extraCreateMetadata: true
  defaultFsType: ext4
  batching: true
  enableNodeLocalVolumes: false
  volumeModificationFeature:
    enabled: false
  userAgentExtra: helm
  sdkDebugLog: false
  httpEndpoint: ""
  replicaCount: 2
  podDisruptionBudget:
    enabled: true
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1}
  deploymentAnnotations: {}
  priorityClassName: system-cluster-critical
  serviceAccount:
    create: true
    name: ebs-csi-controller-sa
    annotations: {}
    automountServiceAccountToken: true
  logLevel: 2
  loggingFormat: text
  additionalArgs: []
  env: []
  envFrom: []
  enableMetrics: false
  enablePrometheusAnnotations: true
  serviceMonitor:
    forceEnable: false
    labels: {}
    interval: 15s
    relabelings: []
  otelTracing: {}
  healthPort: 9808
  hostNetwork: false
  dnsConfig: {}
  resources:
    requests: {cpu: 10m, memory: 40Mi}
    limits: {memory: 256Mi}
  podAnnotations: {}
  podLabels: {}
  volumes: []
  volumeMounts: []
  initContainers: []
  revisionHistoryLimit: 10
  nodeSelector: {}
  topologySpreadConstraints: []
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {effect: NoExecute, operator: Exists, tolerationSeconds: 300}
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          preference:
            matchExpressions:
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate, auto, hybrid]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchExpressions:
                - {key: app, operator: In, values: [ebs-csi-controller]}
  socketDirVolume:
    emptyDir: {}
  securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}

node:
  enableLinux: true
  namespaceOverride: ""
  kubeletPath: /var/lib/kubelet
  volumeAttachLimit: null
  reservedVolumeAttachments: null
  metadataSources: ""
  legacyXFS: false
  selinux: false
  terminationGracePeriodSeconds: 30
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  daemonSetAnnotations: {}
  priorityClassName: system-node-critical
  serviceAccount:
    create: true
    name: ebs-csi-node-sa
    annotations: {}
    automountServiceAccountToken: true
    disableMutation: false
  logLevel: 2
  loggingFormat: text
  additionalArgs: []
  env: []
  envFrom: []
  enableMetrics: false
  enablePrometheusAnnotations: true
  serviceMonitor:
    forceEnable: false
    labels: {}
    interval: 15s
    relabelings: []
  otelTracing: {}
  healthPort: 9808
  hostNetwork: false
  dnsConfig: {}
  resources:
    requests: {cpu: 10m, memory: 40Mi}
    limits: {memory: 256Mi}
  podAnnotations: {}
  podLabels: {}
  volumes: []
  volumeMounts: []
  initContainers: []
  revisionHistoryLimit: 10
  nodeSelector: {}
  tolerateAllTaints: true
  tolerations:
    - {effect: NoExecute, operator: Exists, tolerationSeconds: 300}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate, auto, hybrid]}
  probeDirVolume:
    emptyDir: {}
  securityContext: {runAsNonRoot: false, runAsUser: 0, runAsGroup: 0, fsGroup: 0}
  containerSecurityContext: {privileged: true, readOnlyRootFilesystem: true}

# files/sidecars.yaml has the default image of each.
sidecars:
  provisioner:
    image: {repository: "", tag: "", pullPolicy: IfNotPresent}
    logLevel: 2
    additionalArgs: []
    env: []
    resources: {}
    securityContext: {}
    leaderElection:
      enabled: true
    additionalClusterRoleRules: []
  attacher:
    image: {repository: "", tag: "", pullPolicy: IfNotPresent}
    logLevel: 2
    additionalArgs: []
    env: []
    resources: {}
    securityContext: {}
    leaderElection:
      enabled: true
    additionalClusterRoleRules: []
  resizer:
    image: {repository: "", tag: "", pullPolicy: IfNotPresent}
    logLevel: 2
    additionalArgs: []
    env: []
    resources: {}
    securityContext: {}
    leaderElection:
      enabled: true
    additionalClusterRoleRules: []
  snapshotter:
    image: {repository: "", tag: "", pullPolicy: IfNotPresent}
    logLevel: 2
    additionalArgs: []
    env: []
    resources: {}
    securityContext: {}
    leaderElection:
      enabled: true
    additionalClusterRoleRules: []
    forceEnable: false
  nodeDriverRegistrar:
    image: {repository: "", tag: "", pullPolicy: IfNotPresent}
    logLevel: 2
    additionalArgs: []
    env: []
    resources: {}
    securityContext: {}
    healthPort: 9809
    livenessProbe: {}
  livenessProbe:
    image: {repository: "", tag: "", pullPolicy: IfNotPresent}
    logLevel: 2
    additionalArgs: []
    env: []
    resources: {}
    securityContext: {}
