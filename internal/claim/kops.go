package claim

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// KopsClaims returns one claim for each etcd cluster that has a volume in this
// zone. What base sets narrows the volumes, or replaces a default.
func (m *Manager) KopsClaims(ctx context.Context, base Claim, dryRun bool) ([]Claim, error) {
	file := filepath.Join(m.store.dir, "kops-"+base.Key()+".json")
	saved, known := state.Load[kopsCluster](file)
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, bootTimeout)
		defer cancel()
	}
	cluster, err := m.findKopsCluster(ctx, base, saved)
	hasDisksDir := m.host.IsDir("/mnt/disks")
	for _, claim := range saved.claims(base, hasDisksDir) {
		if m.store.get(claim.Key()).record.DataVolume != "" { // a claim whose volume is lost must fail, and not vanish
			cluster.Etcd = inOrder(append(cluster.Etcd, claim.Name))
		}
	}
	switch {
	case err != nil && !known:
		return nil, err
	case err != nil:
		cluster = saved
	case !dryRun && !reflect.DeepEqual(cluster, saved):
		if err := state.Save(file, cluster); err != nil {
			return nil, err
		}
	}
	return cluster.claims(base, hasDisksDir), nil
}

// A kopsCluster is saved, so that its claims are known after a reboot with EC2 down.
type kopsCluster struct {
	Tags volume.Tags `json:"tags"` // that mark its volumes
	Etcd []string    `json:"etcd"` // the names of its etcd clusters, main first
}

func (m *Manager) findKopsCluster(ctx context.Context, base Claim, saved kopsCluster) (kopsCluster, error) {
	self, err := m.describeSelf(ctx)
	if err != nil {
		return kopsCluster{}, err
	}
	given, err := base.Resolve(Values{Instance: self})
	if err != nil {
		return kopsCluster{}, err
	}
	marks, err := clusterMarks(self, given.Selector)
	if err != nil {
		return kopsCluster{}, err
	}
	if i := slices.IndexFunc(marks, func(m volume.Tags) bool { return maps.Equal(m, saved.Tags) }); i > 0 {
		marks[0], marks[i] = marks[i], marks[0]
	}
	for _, mark := range marks {
		selector := volume.Selector{Tags: maps.Clone(given.Tags), TagKeys: given.TagKeys, Zone: self.Zone}
		maps.Copy(selector.Tags, mark)
		volumes, err := m.machine.Cloud.Find(ctx, selector)
		if err != nil {
			return kopsCluster{}, err
		}
		if etcd := etcdClusters(volumes, given.Selector); len(etcd) > 0 {
			return kopsCluster{mark, etcd}, nil
		}
	}
	return kopsCluster{}, problem.NotFound.Errorf("no volume of this cluster in %s has a tag %sNAME", self.Zone, volume.TagKopsEtcdPrefix).
		Remedyf("check that the cluster has an etcd member in this zone")
}

func keysOf(s volume.Selector) []string { return append(s.Tags.Keys(), s.TagKeys...) }

// clusterMarks returns the ways, old and new, in which the cluster's volumes may be tagged.
func clusterMarks(self volume.Instance, given volume.Selector) ([]volume.Tags, error) {
	if slices.ContainsFunc(keysOf(given), func(key string) bool {
		return key == volume.TagLegacyCluster || strings.HasPrefix(key, volume.TagClusterPrefix)
	}) {
		return []volume.Tags{{}}, nil
	}
	hasRole := func(role string) bool { return self.Tags[volume.TagKopsRolePrefix+role] != "" }
	if hasRole("node") && !hasRole("master") && !hasRole("control-plane") {
		return nil, problem.Refused.Errorf("%s is a worker node, which must not take etcd's volumes", self.ID).Remedyf("use --kops on the control plane")
	}
	name := cmp.Or(self.Tags.Clusters()...)
	if name == "" {
		return nil, problem.NotFound.Errorf("%s has neither the tag %s nor %sNAME", self.ID, volume.TagLegacyCluster, volume.TagClusterPrefix).
			Remedyf("run this on an instance of a kops cluster, or name the cluster with --volume-tag")
	}
	return []volume.Tags{{volume.TagLegacyCluster: name}, {volume.TagClusterPrefix + name: "owned"}}, nil
}

// etcdClusters lists the etcd clusters of the volumes, or only those that are asked for.
func etcdClusters(volumes []volume.Volume, given volume.Selector) []string {
	asked := slices.DeleteFunc(keysOf(given), func(key string) bool { return !strings.HasPrefix(key, volume.TagKopsEtcdPrefix) })
	var names []string
	for _, v := range volumes {
		for key := range v.Tags {
			if name, ok := strings.CutPrefix(key, volume.TagKopsEtcdPrefix); ok && name != "" && (len(asked) == 0 || slices.Contains(asked, key)) {
				names = append(names, name)
			}
		}
	}
	return inOrder(names)
}

// inOrder sorts the names of etcd clusters, with main first and none twice.
func inOrder(names []string) []string {
	slices.Sort(names)
	names = slices.Compact(names)
	if i := slices.Index(names, "main"); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, "main")
	}
	return names
}

// claims pairs every etcd cluster with the first, and mounts where etcd-manager looks.
func (c kopsCluster) claims(base Claim, hasDisksDir bool) []Claim {
	dir := Dir("/mnt/master-${volume.id}")
	if hasDisksDir {
		dir = "/mnt/disks/master-${volume.id}"
	}
	claims := make([]Claim, len(c.Etcd))
	for i, name := range c.Etcd {
		claim, key := base, volume.TagKopsEtcdPrefix+name
		claim.Name, claim.Kops = name, true
		claim.Dir, claim.MemberTag = cmp.Or(base.Dir, dir), cmp.Or(base.MemberTag, key)
		claim.TagKeys = append(slices.DeleteFunc(slices.Clone(base.TagKeys), func(r string) bool { return r == key }), key)
		claim.Tags = map[string]Template{}
		maps.Copy(claim.Tags, base.Tags)
		for key, value := range c.Tags {
			claim.Tags[key] = Literal(value)
		}
		if i > 0 {
			claim.PairWith = c.Etcd[0]
		}
		claims[i] = claim
	}
	return claims
}
