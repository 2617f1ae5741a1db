# The AWS chart's values for the test cluster, with the same sidecars as Berth gets.
image: {repository: localhost/aws-ebs-csi-driver, tag: test, pullPolicy: Never}
controller:
  k8sTagClusterId: test
  replicaCount: 1
node:
  hostNetwork: true
  enableWindows: false
sidecars:
  provisioner:
    image: {repository: localhost/csi-provisioner, tag: test}
  attacher:
    image: {repository: localhost/csi-attacher, tag: test}
  resizer:
    image: {repository: localhost/csi-resizer, tag: test}
  snapshotter:
    forceEnable: true
    image: {repository: localhost/csi-snapshotter, tag: test}
  nodeDriverRegistrar:
    image: {repository: localhost/csi-node-driver-registrar, tag: test}
  livenessProbe:
    image: {repository: localhost/livenessprobe, tag: test}
