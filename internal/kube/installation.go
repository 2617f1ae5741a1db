package kube

import (
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/volume"
)

// Workload is a Deployment or a DaemonSet that runs the driver.
type Workload struct {
	Resource, Namespace, Name string
	// ManagedBy names the tool that installed it, as its label does.
	ManagedBy  string
	Windows    bool
	Containers []string
	// Args are the driver's, with their variables written out. One whose variable is not in the pod's spec is left out.
	Args []string
	// KubeletPath is the host's directory in the volume kubelet-dir, if it has that.
	KubeletPath string
}

type workloadObject struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Template corev1.PodTemplateSpec }
}

// Workloads lists the driver's, in all namespaces.
func (c *Client) Workloads(ctx context.Context) (all []Workload, _ error) {
	for _, resource := range []string{"deployment", "daemonset"} {
		some, err := listAt(ctx, c, "/apis/apps/v1/"+resource+"s", func(object workloadObject) (_ Workload, ours bool) {
			about, pod := object.Metadata, object.Spec.Template.Spec
			w := Workload{
				Resource: resource, Namespace: about.Namespace, Name: about.Name, ManagedBy: about.Labels["app.kubernetes.io/managed-by"],
				Windows: pod.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows),
			}
			for _, container := range pod.Containers {
				if w.Containers = append(w.Containers, container.Name); container.Name == PluginContainer {
					w.Args = expandArgs(container)
				}
			}
			for _, v := range pod.Volumes {
				if v.Name == "kubelet-dir" && v.HostPath != nil {
					w.KubeletPath = v.HostPath.Path
				}
			}
			return w, slices.Contains(w.Containers, PluginContainer)
		})
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

var variable = regexp.MustCompile(`\$\([^)]+\)`)

func expandArgs(c corev1.Container) (args []string) {
	var known []string
	for _, v := range slices.Backward(c.Env) { // the last of a name wins
		if v.ValueFrom == nil {
			known = append(known, "$("+v.Name+")", v.Value)
		}
	}
	for _, arg := range c.Args {
		args = append(args, strings.NewReplacer(known...).Replace(arg))
	}
	return WithoutVariables(args)
}

// WithoutVariables leaves out each of a container's arguments that has a variable, with the flag whose value it is.
func WithoutVariables(args []string) (kept []string) {
	for i, arg := range args {
		switch {
		case !variable.MatchString(arg):
			kept = append(kept, arg)
		case i > 0 && !strings.HasPrefix(arg, "-") && strings.HasPrefix(args[i-1], "-") && !strings.ContainsAny(args[i-1], "=$"):
			kept = kept[:len(kept)-1]
		}
	}
	return kept
}

// Binding is a RoleBinding or, with no namespace, a ClusterRoleBinding.
type Binding struct{ Namespace, Name, Role string }

// BindingsTo lists the bindings to roles with these names.
func (c *Client) BindingsTo(ctx context.Context, roles []string) (all []Binding, _ error) {
	type object struct {
		Metadata metav1.ObjectMeta
		RoleRef  struct{ Name string }
	}
	for _, resource := range []string{"clusterrolebindings", "rolebindings"} {
		some, err := listAt(ctx, c, "/apis/rbac.authorization.k8s.io/v1/"+resource, func(o object) (Binding, bool) {
			return Binding{o.Metadata.Namespace, o.Metadata.Name, o.RoleRef.Name}, slices.Contains(roles, o.RoleRef.Name)
		})
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// FSGroupPolicy returns that of the driver's CSIDriver object, or "" if it has none.
func (c *Client) FSGroupPolicy(ctx context.Context) (string, error) {
	policies, err := listAt(ctx, c, "/apis/storage.k8s.io/v1/csidrivers", func(o storagev1.CSIDriver) (*storagev1.FSGroupPolicy, bool) {
		return o.Spec.FSGroupPolicy, o.Name == volume.CSIDriver && o.Spec.FSGroupPolicy != nil
	})
	if len(policies) == 0 {
		return "", err
	}
	return string(*policies[0]), nil
}
