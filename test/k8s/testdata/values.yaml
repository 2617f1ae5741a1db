# Where the test cluster differs from a real one: its images are local, and its
# pod network reaches neither the API server nor the simulator, so the chart's pods use the node's.
image: {repository: localhost/berth, tag: test, pullPolicy: Never}
failover: {enabled: true}
autoGrow: {interval: 2s}
kubelet: {insecureTLS: true}
restartOnDeadMount: {enabled: true}
tagsFromLabels: {claim: [app], namespace: [team]}
volumeGroupSnapshots: {enabled: true}
companion: {hostNetwork: true, watchMounts: true}
controller:
  k8sTagClusterId: test
  replicaCount: 1
  hostNetwork: true
  healthPort: 9810
  enableNodeLocalVolumes: true
  volumeModificationFeature: {enabled: true}
node:
  additionalArgs: [--health-interval=5s]
  hostNetwork: true
sidecars:
  provisioner:
    image: {repository: localhost/csi-provisioner, tag: test}
  attacher:
    image: {repository: localhost/csi-attacher, tag: test}
    additionalArgs: [--reconcile-sync=10s]
  resizer:
    image: {repository: localhost/csi-resizer, tag: test}
  snapshotter:
    image: {repository: localhost/csi-snapshotter, tag: test}
  nodeDriverRegistrar:
    image: {repository: localhost/csi-node-driver-registrar, tag: test}
  livenessProbe:
    image: {repository: localhost/livenessprobe, tag: test}
