package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// waste gives a volume one verdict at most, so that no cost is counted twice.
func (j judge) waste(s subject) verdict {
	claim := kube.Claim{Namespace: s.pv.Claim.Namespace, Name: s.pv.Claim.Name}
	switch attached := len(s.Attachments) > 0; {
	case s.isBeingReplaced() && !attached:
		return verdict{kind: Unattached, detail: "a restore or a move of it has not finished", remedy: s.examine()}
	case s.isBeingReplaced():
		return verdict{}
	case s.IsRetired() && (attached || s.pv.Name != ""):
		return verdict{kind: Retired, detail: fmt.Sprintf("%s has taken its place, but it is still in use", s.Successor()), remedy: s.examine()}
	case s.IsRetired():
		return verdict{kind: Retired, detail: fmt.Sprintf("%s has taken its place", s.Successor()), remedy: []Command{s.delete()}}
	case s.isBound() && j.used != nil && !j.used[claim]:
		return verdict{kind: Unused, detail: "no pod uses its claim", remedy: []Command{s.berth("snapshot"), kubectlDelete("pvc", claim.Name, "-n", claim.Namespace)}}
	case s.isBound():
	case s.pv.Name != "":
		return j.unbound(s)
	case !attached:
		return j.unattached(s)
	case !slices.ContainsFunc(s.Attachments, func(a volume.Attachment) bool { return j.Instances[a.Instance].State != volume.InstanceStopped }):
		return j.onStoppedInstance(s)
	}
	return j.dearerThanGP3(s)
}

// unbound is for a volume whose PersistentVolume has no claim.
func (j judge) unbound(s subject) verdict {
	v := verdict{kind: Released, detail: "its claim was deleted", remedy: []Command{s.delete(), kubectlDelete("pv", s.pv.Name)}}
	if name := s.pv.ReservedFor; name != nil {
		undelete := Command{Tool: BerthInCluster, Args: []string{"undelete", claimArgument(name.Namespace, name.Name)}}
		return verdict{kind: Kept, detail: "an undelete of it has not finished", remedy: []Command{undelete}}
	} else if s.pv.Release == nil {
		v.kind, v.detail = Unused, "no claim is bound to its PersistentVolume"
		return v
	}
	if !s.pv.RetainedByBerth || s.pv.Keep == "" {
		return v
	}
	was := s.pv.Release.Claim
	kept := verdict{kind: Kept, remedy: []Command{{Tool: BerthInCluster, Args: []string{"undelete", claimArgument(was.Namespace, was.Name)}}}}
	period, err := volume.ParsePeriod(s.pv.Keep)
	switch until := s.pv.Release.At.Add(period); {
	case err != nil:
		kept.detail = fmt.Sprintf("kept with no end, because berth/keep-after-delete is %.40q, and not a time such as 7d", s.pv.Keep)
	case s.pv.Release.At.IsZero():
		kept.detail = fmt.Sprintf("kept for %s from when Berth's controller sees that its claim is deleted", s.pv.Keep)
	case j.now.Before(until):
		kept.detail = "kept until " + inUTC(until)
	default:
		v.detail += ", and it was to be kept only until " + inUTC(until)
		return v
	}
	return kept
}

func inUTC(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

func (j judge) unattached(s subject) verdict {
	age := j.now.Sub(s.Created)
	v := verdict{kind: Unattached, detail: "created " + spelling.Age(age) + " ago", remedy: []Command{s.delete()}}
	switch {
	case j.isOfUnseenCluster(s):
		return askItsCluster(v.kind, v.detail)
	case j.PVs != nil && age < j.Sources.Timing.StuckAfter: // its PersistentVolume may be on its way
		return verdict{}
	case j.PVs != nil:
		v.detail += "; no PersistentVolume names it"
	}
	return v
}

func (j judge) onStoppedInstance(s subject) verdict {
	v := verdict{kind: Unused, detail: "attached to " + s.Holders() + ", which is stopped"}
	switch hibernated := func(a volume.Attachment) bool { return j.Instances[a.Instance].Hibernated }; {
	case j.isRoot(s):
		v.detail += "; it is the root volume, so it stays while the instance does"
	case slices.ContainsFunc(s.Attachments, hibernated):
		v.detail += "; it is hibernated, so start it and unmount the volume there"
	case j.isOfUnseenCluster(s):
		return askItsCluster(v.kind, v.detail)
	default:
		for _, a := range s.Attachments {
			v.remedy = append(v.remedy, s.berth("detach", "--from", string(a.Instance)))
		}
		v.remedy = append(v.remedy, s.delete())
	}
	return v
}

// dearerThanGP3 prices a gp3 volume that is no slower than the gp2 one, as a move would make it.
func (j judge) dearerThanGP3(s subject) verdict {
	if s.Type != volume.GP2 || s.monthly == nil {
		return verdict{}
	}
	match, err := volume.Target{Shape: volume.Shape{Type: volume.GP3}}.SpecFor(s.Volume, volume.Snapshot{})
	cost := j.Prices.monthly(j.Region, match.Shape)
	if err != nil || cost == nil || *cost >= *s.monthly {
		return verdict{}
	}
	return verdict{
		kind: GP2, saving: new(*s.monthly - *cost), detail: fmt.Sprintf("gp3 of the same speed costs %s, and not %s", cost, s.monthly),
		remedy: []Command{s.berth("modify", "--type", string(volume.GP3), "--iops", fmt.Sprintf("%d", match.IOPS), "--throughput", fmt.Sprintf("%d", match.Throughput))},
	}
}
