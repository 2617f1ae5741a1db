package chart

import (
	"slices"
	"strings"
	"testing"
)

const companion = "--set=mode=companion"

func TestACompanionIsOneDeploymentThatSharesNoNameWithTheDriver(t *testing.T) {
	r := render(t, companion)
	want := []string{"ClusterRole", "ClusterRoleBinding", "Deployment", "Role", "RoleBinding", "ServiceAccount"}
	for i := range want {
		want[i] += "/berth-companion"
	}
	if !slices.Equal(r.names(), want) {
		t.Errorf("rendered %v, want %v", r.names(), want)
	}
	watching := render(t, companion, "--set=companion.watchMounts=true")
	if context := watching.container("DaemonSet/berth-companion-node", "berth").SecurityContext; context == nil || context.Privileged != nil {
		t.Errorf("the watcher of mounts has %v", context)
	}
}

func TestEachControllerBringsItsOwnFlagAndRights(t *testing.T) {
	const allOff = "--set=autoGrow.enabled=false,keepAfterDelete.enabled=false,companion.region=us-east-1,companion.watchMounts=true"
	least := []string{"create events", "create leases", "get leases", "list persistentvolumes", "patch events", "update leases", "watch persistentvolumes"}
	if got := slices.Sorted(slices.Values(render(t, companion, allOff).rights("berth-companion"))); !slices.Equal(got, least) {
		t.Errorf("with only the health check it may %q", got)
	}
	for value, want := range map[string][]string{
		"autoGrow.enabled=true":            {"--auto-grow", "get nodes/metrics", "patch persistentvolumeclaims", "!get nodes/proxy", "!patch persistentvolumes"},
		"keepAfterDelete.enabled=true":     {"--keep-after-delete", "patch persistentvolumes", "!patch persistentvolumeclaims", "!list pods"},
		"restartOnDeadMount.enabled=true":  {"--restart-on-dead-mount", "create pods/eviction", "!delete pods"},
		"tagsFromLabels.namespace={a,b/c}": {"--tags-from-namespace-labels=a,b/c", "watch namespaces", "!patch persistentvolumes"},
		"failover.enabled=true":            {"--failover", "patch nodes", "!list persistentvolumeclaims"},
	} {
		beside, inside := render(t, companion, allOff, "--set="+value), render(t, allOff, "--set="+value)
		checkList(t, append(beside.rights("berth-companion"), beside.container("Deployment/berth-companion", "berth").Args...), want...)
		checkList(t, inside.container(controller, "ebs-plugin").Args, want[0])
		checkList(t, inside.rights("ebs-csi-controller-sa"), want[1])
	}
}

func TestGroupSnapshotsBringTheirGateAndRole(t *testing.T) {
	r := render(t, "--set=volumeGroupSnapshots.enabled=true,sidecars.snapshotter.forceEnable=true")
	checkList(t, r.container(controller, "csi-snapshotter").Args, "--feature-gates=CSIVolumeGroupSnapshot=true", "--resync-period=30s")
	checkList(t, r.rights("ebs-csi-controller-sa"), "patch volumegroupsnapshotcontents/status")
}

func TestSettingsThatCouldHaveNoEffectAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"mode=companion,restartOnDeadMount.enabled=true":                "companion.watchMounts",
		"mode=companion,volumeGroupSnapshots.enabled=true":              "needs Berth as the driver",
		"mode=companion,alerts.enabled=true":                            "companion.enableMetrics",
		"mode=compagnon":                                                "mode",
		"volumeGroupSnapshots.enabled=true":                             "CRDs",
		"tagsFromLabels.claim={team=a}":                                 "tagsFromLabels",
		"tagsFromLabels.claim={a},controller.extraCreateMetadata=false": "extraCreateMetadata",
	} {
		if _, err := helmTemplate(t, "--set="+values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--set %s: got %v, want an error with %q", values, err, want)
		}
	}
}
