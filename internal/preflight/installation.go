package preflight

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/provision"
)

// The containers of the AWS chart that Berth's lacks.
const (
	labelerSidecar  = "metadata-labeler"
	modifierSidecar = "volumemodifier"
)

// The AWS chart's roles, and its own bindings to them.
var (
	awsRoles = []string{
		"ebs-external-attacher-role", "ebs-external-provisioner-role", "ebs-external-resizer-role", "ebs-external-snapshotter-role",
		"ebs-csi-node-role", "ebs-metadata-labeler-role", "ebs-csi-leases-role",
	}
	awsBindings = []string{
		"ebs-csi-attacher-binding", "ebs-csi-provisioner-binding", "ebs-csi-resizer-binding", "ebs-csi-snapshotter-binding",
		"ebs-csi-node-getter-binding", "ebs-csi-metadata-labeler-binding", "ebs-csi-leases-rolebinding",
	}
)

// checkInstallation judges the driver as it runs. Given values, those say what will run instead, and are compared with it.
func (r *run) checkInstallation(ctx context.Context) {
	rolesStay := false
	for _, w := range r.workloads {
		rolesStay = rolesStay || w.ManagedBy == "EKS" || w.ManagedBy == "kops" // no Helm release has them to remove
		subject := path.Join(w.Resource, w.Namespace, w.Name)
		r.checkSidecars(subject, w)
		switch {
		case w.Windows:
		case r.Values == nil:
			r.checkFlags(ctx, subject, w.Args)
		default:
			r.compareWithValues(subject, w)
		}
	}
	for _, b := range r.bindings {
		subject := "clusterrolebinding/" + b.Name
		if b.Namespace != "" {
			subject = path.Join("rolebinding", b.Namespace, b.Name)
		}
		if !rolesStay && !slices.Contains(awsBindings, b.Name) {
			r.breaks(RoleBinding, subject, "copy the role under a name of your own, and bind to that", "it is bound to %s, which the upgrade removes", b.Role)
		}
	}
	if r.fsGroupPolicy != "" && r.fsGroupPolicy != "File" && !r.release.IsSet("useOldCSIDriver") {
		r.differs(CSIDriver, "csidriver/ebs.csi.aws.com", "to keep it, set useOldCSIDriver: true", "its fsGroupPolicy is %s, and the chart's is File", r.fsGroupPolicy)
	}
}

func (r *run) checkSidecars(subject string, w kube.Workload) {
	switch hasLabeler := slices.Contains(w.Containers, labelerSidecar); {
	case hasLabeler && r.Values == nil:
		r.breaks(Labeler, subject, "turn it off; Berth's node plugin counts its own disks", "it runs the metadata labeler, which Berth does not support")
	case hasLabeler && !r.release.IsSet("sidecars.metadataLabeler.enabled"):
		r.differs(Labeler, subject, nothingToDo, "it runs the metadata labeler, which the upgrade removes")
	}
	if slices.Contains(w.Containers, modifierSidecar) && !r.release.IsSet(modificationFeature) {
		r.differs(Annotations, subject, "set "+modificationFeature+", or give the controller --modify-by-annotation",
			"its sidecar %s applies claims' annotations; Berth's controller does that itself, but only if told to", modifierSidecar)
	}
}

// checkFlags judges the driver's arguments, and keeps those by which classes and nodes are judged.
func (r *run) checkFlags(ctx context.Context, subject string, args []string) (_ Flags, accepted bool) {
	flags, err := r.ReadFlags(args)
	if err == nil {
		_, err = provision.NewCluster(nil, flags.ClusterID)
	}
	if err == nil {
		tagging := flags.Tagging
		tagging.AnyName = true
		_, err = parameter.StorageClass{}.Request(ctx, parameter.AttributesClass{}, tagging)
		err = cmp.Or(tagging.Validate(), err)
	}
	if err != nil {
		r.refuses(RefusedFlag, subject, err, "")
		return Flags{}, false
	}
	if len(flags.Ignored) > 0 {
		r.differs(IgnoredFlag, subject, "you can remove it", "Berth ignores %s", strings.Join(flags.Ignored, " "))
	}
	fixesLimit := r.flags.FixesLimit || flags.FixesLimit
	if !slices.Contains(args, "node") {
		r.flags = flags
	}
	r.flags.FixesLimit = fixesLimit
	return flags, true
}
