controller:
  replicaCount: 1
  enableMetrics: true
sidecars:
  provisioner:
    image: {repository: mirror.example/provisioner, tag: v6.2.0-eksbuild.1, pullPolicy: Always}
    additionalArgs: [--timeout=5m, --worker-threads=10, --feature-gates=CrossNamespaceVolumeDataSource=true]
    resources: {requests: {cpu: 20m}}
    securityContext: {runAsUser: 2000}
    logLevel: 3
    env: [{name: GOMAXPROCS, value: "1"}]
    leaderElection: {enabled: false}
    additionalClusterRoleRules: [{apiGroups: [example.com], resources: [provisioners], verbs: [get]}]
  attacher:
    image: {repository: mirror.example/attacher, tag: v4.11.0-eksbuild.1, pullPolicy: Always}
    additionalArgs: [--retry-interval-max=1m, --kube-api-qps=50, "--http-endpoint=:8080"]
    resources: {requests: {cpu: 21m}}
    securityContext: {readOnlyRootFilesystem: false}
    logLevel: 4
    env: [{name: GOMAXPROCS, value: "2"}]
    leaderElection: {enabled: false}
    additionalClusterRoleRules: [{apiGroups: [example.com], resources: [attachers], verbs: [get]}]
  resizer:
    image: {repository: mirror.example/resizer, tag: v2.1.0-eksbuild.1, pullPolicy: Always}
    additionalArgs: [--handle-volume-inuse-error=true, --workers=5]
    resources: {requests: {cpu: 22m}}
    securityContext: {seccompProfile: null}
    logLevel: 5
    env: [{name: GOMAXPROCS, value: "3"}]
    leaderElection: {enabled: false}
    additionalClusterRoleRules: [{apiGroups: [example.com], resources: [resizers], verbs: [get]}]
  snapshotter:
    image: {repository: mirror.example/snapshotter, tag: v8.5.0-eksbuild.1, pullPolicy: Always}
    additionalArgs: [--timeout=10m, --feature-gates=CSIVolumeGroupSnapshot=true]
    resources: {requests: {cpu: 23m}}
    securityContext: {runAsUser: 2000}
    logLevel: 3
    env: [{name: GOMAXPROCS, value: "4"}]
    additionalClusterRoleRules: [{apiGroups: [example.com], resources: [snapshotters], verbs: [get]}]
    forceEnable: true
  livenessProbe:
    image: {repository: mirror.example/livenessprobe, tag: v2.18.0-eksbuild.1, pullPolicy: Always}
    additionalArgs: ["'--probe-timeout=5s'"]
    resources: {requests: {cpu: 24m}}
    securityContext: {readOnlyRootFilesystem: false}
  nodeDriverRegistrar:
    image: {repository: mirror.example/nodedriverregistrar, tag: v2.16.0-eksbuild.1, pullPolicy: Always}
    additionalArgs: [--timeout=5s]
    resources: {requests: {cpu: 25m}}
    securityContext: {seccompProfile: null}
    logLevel: 5
    env: [{name: GOMAXPROCS, value: "6"}]
    healthPort: 9819
    livenessProbe: {periodSeconds: 20, httpGet: {scheme: HTTP}}
  volumemodifier:
    image: {repository: mirror.example/volumemodifier, tag: v0.9.4-eksbuild.1, pullPolicy: Always}
    additionalArgs: [--timeout=2m]
    resources: {requests: {cpu: 26m}}
    securityContext: {runAsUser: 2000}
    logLevel: 3
    env: [{name: GOMAXPROCS, value: "7"}]
    leaderElection: {enabled: false}
    volumeMounts: [{name: socket-dir, mountPath: /socket}]
  metadataLabeler:
    additionalArgs: [--v=3]
    resources: {requests: {cpu: 27m}}
    securityContext: {readOnlyRootFilesystem: false}
    logLevel: 4
    env: [{name: GOMAXPROCS, value: "8"}]
