package preflight

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

func subjectOf(c kube.ClaimSpec) string { return "pvc/" + c.Namespace + "/" + c.Name }

func (r *run) checkClaims(ctx context.Context) {
	behind := map[kube.Claim]volume.ID{}
	for _, c := range r.claims {
		pv, ours := r.volumeNamed[c.PersistentVolume]
		behind[kube.Claim{Namespace: c.Namespace, Name: c.Name}] = pv.Volume
		if ours && len(c.Parameters) > 0 && r.appliesAnnotations() {
			r.checkAttributes(ctx, subjectOf(c), c.Parameters, true)
		}
	}
	var clones []clone
	for i, c := range r.claims {
		source, known := r.inEC2[behind[kube.Claim{Namespace: c.Namespace, Name: c.CloneOf}]]
		at := slices.IndexFunc(r.storageClasses, func(class kube.Class) bool { return class.Name == c.Class })
		if known && at >= 0 {
			clones = append(clones, clone{&r.claims[i], &r.storageClasses[at], source.ID})
		}
	}
	r.checkClones(ctx, clones)
}

// appliesAnnotations is true unless the feature is known to be off.
func (r *run) appliesAnnotations() bool {
	if r.Values != nil {
		return r.release.IsSet(modificationFeature)
	}
	return len(r.workloads) == 0 || slices.ContainsFunc(r.workloads, func(w kube.Workload) bool { return slices.Contains(w.Containers, modifierSidecar) })
}

// A clone is a claim that is, or is to be, a clone of a volume.
type clone struct {
	claim  *kube.ClaimSpec
	class  *kube.Class
	source volume.ID
}

func (r *run) checkClones(ctx context.Context, clones []clone) {
	cluster, _ := provision.NewCluster(r.cloud, "") // only an ID can be wrong
	answers, err := readEach(ctx, clones, func(ctx context.Context, c clone) (volume.Key, error) {
		class, _ := parameter.ParseStorageClass(c.class.Parameters) // the class has its own finding
		request, _ := class.Request(ctx, parameter.AttributesClass{}, parameter.Tagging{})
		return request.Key, cluster.CheckClone(ctx, request, r.inEC2[c.source])
	})
	if err != nil {
		r.skip("the encryption of clones", problem.Explain(err))
	}
	for c, a := range answers {
		switch subject, isMade := subjectOf(*c.claim), c.claim.PersistentVolume != ""; {
		case problem.KindOf(a.err) == problem.Invalid && isMade:
			r.differs(Clone, subject, problem.Remedy(a.err), "it keeps working, but Berth would refuse another such clone: %v", a.err)
		case problem.KindOf(a.err) == problem.Invalid:
			r.refuses(Clone, subject, a.err, "")
		case a.err == nil && !isMade && a.value != "" && a.value != r.inEC2[c.source].Key:
			r.differs(Clone, subject, nothingToDo, "the AWS driver refuses this clone, since its class does not give the key's ARN, and Berth will make it")
		}
	}
}
