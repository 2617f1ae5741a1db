package preflight

import "fmt"

func binding(kind, metadata string) func(*cluster) {
	return func(c *cluster) {
		c.api.Apply(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {%s}, roleRef: {name: ebs-csi-node-role}}", kind, metadata))
	}
}

func asAnAddOn(c *cluster) {
	c.api.Apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: kube-system, name: ebs-csi-node, labels: {app.kubernetes.io/managed-by: EKS}},
  spec: {template: {spec: {containers: [{name: ebs-plugin, args: [node]}]}}}}`)
}

func oldCSIDriver(c *cluster) {
	c.api.Apply("{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: ebs.csi.aws.com}, spec: {fsGroupPolicy: ReadWriteOnceWithFSType}}")
}

// betaAPI makes the cluster one of Kubernetes 1.33, with no VolumeAttributesClass yet.
func betaAPI(c *cluster) { c.unserved.Store("/apis/storage.k8s.io/v1/volumeattributesclasses") }

func answers(path, body string) func(*cluster) {
	return func(c *cluster) { c.answers.Store(path, body) }
}

func betaClass(c *cluster) {
	c.api.Apply("{apiVersion: storage.k8s.io/v1beta1, kind: VolumeAttributesClass, metadata: {name: beta}, driverName: ebs.csi.aws.com}")
}

var releaseRows = map[string]row{
	"There is no Windows DaemonSet": shown(when(all(windowsNode(), values("node: {enableWindows: false}")), "differs windows node/win: no node plugin")),
	"The container runs":            inEveryCluster,
	"Labels name":                   inEveryCluster,
	"Roles and bindings": shown(
		when(binding("ClusterRoleBinding", "name: mine"), "breaks role-binding clusterrolebinding/mine: ebs-csi-node-role"),
		when(binding("RoleBinding", "name: mine, namespace: shop"), "breaks role-binding rolebinding/shop/mine: ebs-csi-node-role"),
		when(all(binding("ClusterRoleBinding", "name: mine"), asAnAddOn)),
	),
	"The node plugin may read": inEveryCluster,
	"The controller warns":     inEveryCluster,
	"Rights that nothing uses": inEveryCluster,
	"Unprivileged containers":  inEveryCluster,
	"The liveness probe":       inEveryCluster,
	"Group snapshots":          inEveryCluster,
	"There is no HyperPod":     unsupportedRows["SageMaker HyperPod"],
}

// A driver with settings of its own, and the values that keep them.
const (
	tunedController = "--enable-node-local-volumes=true, --k8s-tag-cluster-id, prod, '--extra-tags=team=shop,a=b', '--http-endpoint=0.0.0.0:3301', --warn-on-invalid-tag, --v=2"
	tunedValues     = "controller: {enableNodeLocalVolumes: true, k8sTagClusterId: prod, extraVolumeTags: {a: b, team: shop}, enableMetrics: true, additionalArgs: [--warn-on-invalid-tag]}"
	tunedNodeValues = "{kubeletPath: /var/lib/k0s/kubelet/, volumeAttachLimit: 20, legacyXFS: true}"
)

func tunedNodes(name string) func(*cluster) {
	return func(c *cluster) {
		c.api.Apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: kube-system, name: ` + name + `}, spec: {template: {spec: {
  containers: [{name: ebs-plugin, args: [node, --volume-attach-limit=20, --legacy-xfs=true, --csi-mount-point-prefix=/var/lib/k0s/kubelet/plugins/kubernetes.io/csi/ebs.csi.aws.com/]}],
  volumes: [{name: device-dir, hostPath: {path: /dev}}, {name: kubelet-dir, hostPath: {path: /var/lib/k0s/kubelet}}]}}}}`)
	}
}

// steps are the trials of what the guide says outside its list of differences.
var steps = map[string]row{
	"If your values set `image.containerRegistry`": shown(when(values("image: {containerRegistry: mirror.example/}"), "differs image value/image.containerRegistry: mirror.example/YOUR_REGISTRY/berth")),
	"It also compares the values with the running driver": shown(
		when(all(flags(tunedController), values("{}")),
			"differs argument "+controller+": --enable-node-local-volumes", "differs argument "+controller+": --k8s-tag-cluster-id=prod",
			"differs argument "+controller+": --extra-tags=a=b,team=shop", "differs argument "+controller+": --http-endpoint", "differs argument "+controller+": --warn-on-invalid-tag"),
		when(all(flags(tunedController), values(tunedValues))),
		when(all(flags(tunedController), values(tunedValues), values("controller: {k8sTagClusterId: test}")), "differs argument "+controller+": give --k8s-tag-cluster-id=test"),
		when(all(flags(tunedController), values(tunedValues), values("controller: {k8sTagClusterId: '{{ .Release.Name }}'}"))),
		when(all(flags("--k8s-tag-cluster-id=prod"), values("controller: {additionalArgs: [--k8s-tag-cluster-id=$(CLUSTER)]}"))),
		when(all(tunedNodes("ebs-csi-node"), values("{}")),
			"breaks kubelet-path daemonset/kube-system/ebs-csi-node: set node.kubeletPath to /var/lib/k0s/kubelet", "differs argument daemonset/kube-system/ebs-csi-node: --volume-attach-limit=20",
			"differs argument daemonset/kube-system/ebs-csi-node: --legacy-xfs"),
		when(all(tunedNodes("ebs-csi-node"), values("node: "+tunedNodeValues))),
		when(all(tunedNodes("ebs-csi-node-big"), values("additionalDaemonSets: {big: "+tunedNodeValues+"}"))),
		when(all(tunedNodes("ebs-csi-node-big"), values("{}")), "differs argument daemonset/kube-system/ebs-csi-node-big: additionalDaemonSets.big"),
	),
	"If the existing CSIDriver's `fsGroupPolicy` is not `File`": shown(
		when(oldCSIDriver, "differs csidriver csidriver/ebs.csi.aws.com: useOldCSIDriver"),
		differ("useOldCSIDriver: true").in(oldCSIDriver),
	),
}

// differ is a trial of values, with each finding as "PATH: WORDS".
func differ(text string, finds ...string) trial { return trialOf("differs value", text, finds) }

func refused(text string, finds ...string) trial { return trialOf("breaks refused-value", text, finds) }

func trialOf(heading, text string, finds []string) trial {
	for i := range finds {
		finds[i] = heading + " value/" + finds[i]
	}
	return trial{values(text), finds}
}

func (t trial) in(setup ...func(*cluster)) trial { return trial{all(all(setup...), t.setup), t.finds} }

var valueRows = map[string]row{
	"`{controller,node}.enableMetrics=true`": shown(
		differ("{controller: {enableMetrics: true}, node: {enableMetrics: true}}", "controller.enableMetrics: namespace", "node.enableMetrics: namespace").in(answers("/apis/monitoring.coreos.com/v1", "{}")),
		differ("{controller: {enableMetrics: true}, node: {enableMetrics: true, serviceMonitor: {forceEnable: true}}}", "node.enableMetrics: namespace"),
	),
	"`controller.volumeModificationFeature.enabled=true`": shown(
		differ("controller: {volumeModificationFeature: {enabled: true}}", "controller.volumeModificationFeature.enabled: itself").in(sidecar("volumemodifier")),
	),
	"`controller.httpEndpoint`":       shown(differ("controller: {enableMetrics: true, httpEndpoint: ':9000'}", "controller.httpEndpoint: 3301")),
	"`node.namespaceOverride`":        shown(differ("node: {enableMetrics: true, namespaceOverride: nodes}", "node.namespaceOverride: Service")),
	"`node.enableLinux={false,null}`": shown(differ("node: {enableMetrics: true, enableLinux: null}", "node.enableLinux: no Service")),
	"`node.envFrom`":                  shown(differ("{node: {envFrom: [{secretRef: {name: a}}]}, additionalDaemonSets: {big: {}}}", "node.envFrom: takes effect")),
	"`node.selinux=true`":             shown(differ("additionalDaemonSets: {big: {selinux: true}}", "additionalDaemonSets.big.selinux: SELinux")),
	"`controller.env`": shown(
		differ("{fips: true, controller: {env: [{name: GODEBUG, value: a}, {name: OTEL_SERVICE_NAME, value: a}]}}", "controller.env: GODEBUG"),
	),
	"`customLabels`":                               shown(differ("customLabels: {team: shop}", "customLabels: Services")),
	"`additionalDaemonSets.*`":                     shown(differ("additionalDaemonSets: {big: {enableMetrics: true}}", "additionalDaemonSets.big: Service")),
	"`additionalDaemonSets.*.serviceAccount.name`": shown(differ("additionalDaemonSets: {big: {serviceAccount: {name: own}}}", "additionalDaemonSets.big.serviceAccount.name: own gets")),
	"`additionalDaemonSets.*=false`": shown(
		differ("{node: {legacyXFS: true}, additionalDaemonSets: {new: {legacyXFS: false, selinux: false}}}", "additionalDaemonSets.new.legacyXFS: takes effect"),
	),
	"`node.enableLinux=false`": shown(differ("{node: {enableLinux: false}, additionalDaemonSets: {big: {}}}", "additionalDaemonSets.big: it is made")),
	"`sidecars.*.image.tag=": shown(
		differ("sidecars: {attacher: {image: {tag: v4.12.0}}, resizer: {image: {repository: registry.k8s.io/sig-storage/csi-resizer}}, snapshotter: {image: {tag: null}}}",
			"sidecars.attacher.image: v4.12.0", "sidecars.resizer.image: a repository", "sidecars.snapshotter.image: a repository"),
		differ("sidecars: {attacher: {image: {repository: mirror/attacher, tag: v4.12.0}}, resizer: {image: {tag: v2.1.0-eksbuild.1}}}"),
	),
	"`sidecars.*.image.tag`": shown(
		differ("sidecars: {attacher: {image: {tag: v4.9.0-eksbuild.4}}}", "sidecars.attacher.image.tag: MutableCSINodeAllocatableCount").in(answers("/version", `{"minor": "33"}`)),
		differ("sidecars: {attacher: {image: {tag: v4.9.0-eksbuild.4}}}").in(answers("/version", `{"minor": "32+"}`)),
	),
	"`sidecars.*.image.{tag,repository}`": shown(
		differ("sidecars: {provisioner: {image: {tag: v5.3.0-eksbuild.4}}, resizer: {image: {repository: mirror/resizer, tag: v2.2.1}}}",
			"sidecars.provisioner.image: is turned on", "sidecars.resizer.image: cannot use").in(betaAPI),
		differ("{}").in(betaAPI, betaClass),
	),
	"`helm template`": {hidden: "only how the chart is rendered shows it"},
	"`sidecars.resizer.leaderElection.enabled=false`": shown(
		differ("{controller: {replicaCount: 1}, sidecars: {resizer: {leaderElection: {enabled: false}}}}", "sidecars.resizer.leaderElection.enabled: takes effect"),
		differ("sidecars: {resizer: {leaderElection: {enabled: false}}}"),
	),
	"`sidecars.resizer.leaderElection{,.enabled}=null`": shown(differ("sidecars: {resizer: {leaderElection: null}}", "sidecars.resizer.leaderElection: still elects")),
	"`{controller,node}.updateStrategy.type`": shown(differ(
		"{node: {updateStrategy: {type: OnDelete}}, controller: {socketDirVolume: {hostPath: {path: /a}}}, sidecars: {nodeDriverRegistrar: {livenessProbe: {exec: {command: [a]}}}}}",
		"node.updateStrategy.type: dropped", "controller.socketDirVolume: dropped", "sidecars.nodeDriverRegistrar.livenessProbe: dropped")),
	"`image.tag=":             {hidden: "the upgrade sets the image"},
	"`*.logLevel=null`":       shown(differ("{node: {logLevel: null}, sidecars: {attacher: {logLevel: null}}}", "node.logLevel: left out", "sidecars.attacher.logLevel: left out")),
	"`volumeSnapshotClasses`": shown(differ("volumeSnapshotClasses: [{name: a}, {name: b, deletionPolicy: Retain}]", "volumeSnapshotClasses[a]: Delete")),
}

var refusedRows = map[string]row{
	"`sidecars.metadataLabeler.enabled=true`": shown(refused("{sidecars: {metadataLabeler: {enabled: true}}, node: {metadataSources: metadata-labeler}}",
		"sidecars.metadataLabeler.enabled: labeler", "node.metadataSources: labeler").in(sidecar("metadata-labeler"))),
	"`sidecars.*.image.tag`": shown(
		refused("sidecars: {attacher: {image: {tag: v3.1.0-eksbuild.1}}, nodeDriverRegistrar: {additionalArgs: [--health-port=1]}}",
			"sidecars.attacher.image.tag: use v3.3.0 or later", "sidecars.nodeDriverRegistrar.additionalArgs: --health-port"),
		refused("sidecars: {resizer: {image: {tag: v1.14.0-eksbuild.4}}}", "sidecars.resizer.image: the class fast would have no effect"),
		refused("sidecars: {resizer: {image: {tag: v2.2.1}}}", "sidecars.resizer.image: the class beta would have no effect").in(betaAPI, betaClass),
	),
	"`sidecars.{provisioner,attacher}.leaderElection": shown(refused("sidecars: {attacher: {leaderElection: {enabled: false}}}", "sidecars.attacher.leaderElection.enabled: no leader")),
	"`node.reservedVolumeAttachments`": shown(refused("{node: {volumeAttachLimit: 9, reservedVolumeAttachments: 2}, controller: {podDisruptionBudget: {minAvailable: 1, maxUnavailable: 1}}}",
		"node.reservedVolumeAttachments: keep one", "controller.podDisruptionBudget.minAvailable: keep one")),
	"`controller.defaultFsType`": shown(refused("{controller: {defaultFsType: ntfs, extraVolumeTags: {a: 'b,c'}}, volumeSnapshotClasses: [{name: a, deletionPolicy: Retain, Parameters: {}}]}",
		"controller.defaultFsType: xfs", "controller.extraVolumeTags.a: b,c", `volumeSnapshotClasses[0].Parameters: did you mean "parameters"`)),
	"`{image.repository,": shown(refused(`{awsAccessSecret: {name: ""}, node: {kubeletPath: null, healthPort: 0}}`,
		"awsAccessSecret.name: too short", "node.kubeletPath: required", "node.healthPort: too low")),
}
