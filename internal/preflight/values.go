package preflight

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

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
	r.checkFlagsInValues(ctx)
	for _, compare := range valueDifferences {
		compare(r.release, func(path, summary, remedy string) {
			if !refused[path] {
				r.differs(Value, "value/"+path, remedy, "%s", summary)
			}
		})
	}
}

// checkFlagsInValues gives the driver the arguments that the chart would, as far as they can be wrong or bear on a check.
func (r *run) checkFlagsInValues(ctx context.Context) {
	if r.release.HasController() {
		args, tags := []string{"controller"}, r.release.Pairs("controller.extraVolumeTags")
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			if !strings.Contains(key+tags[key], ",") { // the schema refuses that
				args = append(args, "--extra-tags="+key+"="+tags[key])
			}
		}
		if id := r.release.Text("controller.k8sTagClusterId"); id != "" && !strings.Contains(id, "{{") {
			args = append(args, "--k8s-tag-cluster-id="+strings.TrimSpace(id))
		}
		r.checkArgsIn(ctx, "controller", r.release.Mapping("controller"), args)
		if r.release.IsFalse("controller.batching") {
			r.differs(IgnoredFlag, "value/controller.batching", "you can remove it", "Berth always merges its reads")
		}
	}
	for _, d := range r.release.DaemonSets() {
		args := []string{"node"}
		if limit := d.Number("volumeAttachLimit"); limit != 0 {
			args = append(args, "--volume-attach-limit="+strconv.Itoa(limit))
		}
		if reserved := d.Number("reservedVolumeAttachments"); reserved != 0 && d.Number("volumeAttachLimit") <= 0 { // the chart refuses both
			args = append(args, "--reserved-volume-attachments="+strconv.Itoa(reserved))
		}
		r.checkArgsIn(ctx, d.Path, d.Values, args)
	}
}

func (r *run) checkArgsIn(ctx context.Context, path string, part chart.Values, args []string) {
	if part.IsSet("enableMetrics") || part.IsSet("httpEndpoint") {
		args = append(args, "--http-endpoint=:3301") // flags for TLS need one
	}
	r.checkFlags(ctx, "value/"+path, append(args, kube.WithoutVariables(part.Texts("additionalArgs"))...))
}
