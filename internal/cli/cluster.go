package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/pvc"
	"github.com/berth-ebs/berth/internal/volume"
)

// clusterFlags say which cluster a pvc/NAMESPACE/NAME is in.
type clusterFlags struct{ kubeconfig, context string }

// addClusterFlags gives them to each command that takes a volume or a claim, unless it has its own.
func (a *app) addClusterFlags(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if flags := cmd.Flags(); (strings.Contains(cmd.Use, "VOLUME") || strings.Contains(cmd.Use, "pvc/")) && cmd.Name() != "mount" && flags.Lookup("kubeconfig") == nil {
			flags.Var(parsedFlag(&a.cluster.kubeconfig, "file", nonEmpty[string]), "kubeconfig", "find a pvc/NAMESPACE/NAME in this cluster (default: kubectl's)")
			flags.Var(parsedFlag(&a.cluster.context, "name", nonEmpty[string]), "context", "find it in the cluster of this kubeconfig context")
		}
	}
}

func (a *app) connect() (*kube.Client, error) {
	admin, err := kube.NewAdminClient(a.cluster.kubeconfig, a.cluster.context)
	if err != nil {
		return nil, err
	}
	return admin.Client, nil
}

// claimService is for work on both the cluster and the cloud.
func (a *app) claimService(ctx context.Context) (*machine.Machine, pvc.Service, error) {
	cluster, err := a.connect()
	if err != nil {
		return nil, pvc.Service{}, err
	}
	m, err := a.anyMachine(ctx)
	if err != nil {
		return nil, pvc.Service{}, err
	}
	return m, pvc.Service{Cluster: cluster, Cloud: m.Cloud}, nil
}

func (a *app) volumeOfClaim(ctx context.Context, name kube.Claim) (volume.Ref, error) {
	cluster, err := a.connect()
	if err != nil {
		return volume.Ref{}, err
	}
	b, err := pvc.Find(ctx, cluster, name)
	return volume.Ref{ID: b.Volume.Volume}, err
}

// parseClaims returns none if the arguments are volumes.
func parseClaims(arguments []string) (names []kube.Claim, _ error) {
	for _, argument := range arguments {
		if name, isClaim, err := pvc.ParseName(argument); err != nil {
			return nil, err
		} else if isClaim {
			names = append(names, name)
		}
	}
	if len(names) > 0 && len(names) < len(arguments) {
		return nil, problem.Invalid.Errorf("some of these are Kubernetes claims, and some are not").Remedyf("give each as pvc/NAMESPACE/NAME, or none")
	}
	return names, nil
}
