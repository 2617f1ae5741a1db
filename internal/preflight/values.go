package preflight

import (
	"context"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/preflight/chart"
)

const modificationFeature = "controller.volumeModificationFeature.enabled"

func (r *run) checkValues(ctx context.Context) {
	if r.Values == nil {
		r.skip("the Helm values", "none were given; give --values the output of helm get values RELEASE --namespace NAMESPACE")
		return
	}
	r.apis.Monitors, r.apis.FixedLimits = r.Cluster.Serves(ctx, "monitoring.coreos.com/v1"), r.Cluster.IsBefore(ctx, 33)
	r.release = chart.NewRelease(r.Values, r.apis)
	refused := map[string]bool{}
	for _, refusal := range r.release.Refusals() {
		r.breaks(RefusedValue, "value/"+refusal.Path, refusal.Remedy, "Berth's chart refuses it: %s", refusal.Cause)
		refused[refusal.Path] = true
	}
	if prefix := r.release.Text("image.containerRegistry"); prefix != "" {
		r.differs(Image, "value/image.containerRegistry", "push Berth's image under that prefix, and give only the rest of its name as image.repository",
			"it goes before Berth's image too, so image.repository=YOUR_REGISTRY/berth would pull %sYOUR_REGISTRY/berth", prefix)
	}
	r.checkFlagsInValues(ctx)
	for _, compare := range valueDifferences {
		compare(r.release, func(path, summary, remedy string) {
			if !refused[path] {
				r.differs(Value, "value/"+path, remedy, "%s", summary)
			}
		})
	}
}

// checkFlagsInValues gives the driver the arguments that the chart would.
func (r *run) checkFlagsInValues(ctx context.Context) {
	plan := func(path string, args []string) {
		if flags, accepted := r.checkFlags(ctx, "value/"+path, kube.WithoutVariables(args)); accepted {
			r.planned[path] = flags
		}
	}
	if r.release.HasController() {
		plan("controller", r.release.ControllerArgs())
		if r.release.IsFalse("controller.batching") {
			r.differs(IgnoredFlag, "value/controller.batching", "you can remove it", "Berth always merges its reads")
		}
	}
	for _, d := range r.release.DaemonSets() {
		plan(d.Path, r.release.NodeArgs(d))
	}
}
