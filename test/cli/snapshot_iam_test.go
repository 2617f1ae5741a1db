package cli

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// limit puts the instance under exactly the policy that berth prints for the CLI.
func limit(sh testenv.Shell, flags ...string) {
	sh.T.Helper()
	printed := sh.As(sim.LocalXen).Berth(append([]string{"iam-policy", "cli"}, flags...)...).Expect(0)
	if printed.Stderr != "" {
		sh.T.Errorf("iam-policy noted %s", printed.Stderr)
	}
	sh.Must(sh.SetPolicy(sh.Self, []byte(printed.Stdout), nil))
}

func TestTheSnapshotFeatureTakesGroupsAndDeletesOnlyWhatIsToBePruned(t *testing.T) {
	sh := cloudShell(t)
	attachNew(sh, "data", sim.Local, "--tag", "team=a")
	attachNew(sh, "wal", sim.Local, "--tag", "team=a")
	attachNew(sh, "foreign", sim.Local)
	theirs := snapshot(sh, "foreign", "--keep-last", "1")
	limit(sh, "--tag", "team=a", "--features", "snapshot")
	kept := snapshot(sh, "data", "wal")
	snapshot(sh, "data", "wal", "--keep-last", "1")
	result := sh.Berth("snapshot", "data", "wal", "--keep-last", "1", "--json").Expect(0)
	if result.Stderr != "" {
		t.Errorf("it noted %s", result.Stderr)
	}
	newest := testenv.JSON[snapshotDocument](result)
	sh.Berth("snapshot", "data", "foreign").Expect(1, "ec2:CreateSnapshots")
	sh.Berth("delete", kept.Group, "--yes").Expect(1, "ec2:DeleteSnapshot")
	hasExactly(sh, theirs, kept, newest)

	limit(sh, "--tag", "team=a", "--features", "delete")
	sh.Berth("delete", kept.Group, "--yes").Expect(0)
	sh.Berth("delete", theirs.ID, "--yes").Expect(1, "ec2:DeleteSnapshot")
	hasExactly(sh, theirs, newest)
}

func TestTheReplaceFeatureAllowsItsCallsAndDeletesOnlyWhatItMade(t *testing.T) {
	sh := cloudShell(t)
	ctx, client := t.Context(), sh.Client(sim.Local, func(c *ebs.Config) { c.KeySettle = time.Millisecond })
	cloud := provision.New(client)
	sh.Must(sh.SetKey(sim.Key{Alias: "alias/second"}))
	id := sh.JSON("create", "data", "--size", "1", "--tag", "team=a", "--tag", "role=db", "--kms-key", "alias/good", "--key-settle", "1ms").ID
	old := testenv.Value(cloud.Volume(ctx, volume.ID(id)))
	keys := []string{"--tag", "team=a", "--region", sim.Region, "--kms-key", "alias/good", "--kms-key", "alias/second"}
	limit(sh, keys...) // the default features fit in one policy
	limit(sh, append(keys, "--features", "replace")...)

	take := func(name string, given volume.Tags) volume.SnapshotID {
		tags, _ := old.SnapshotTags(given)
		return testenv.Value(client.CreateSnapshot(ctx, ebs.SnapshotRequest{Volume: old.ID, Name: name, Tags: tags})).ID
	}
	ahead, last, backup := take("ahead", volume.Tags{volume.TagCopyAhead: "1"}), take("last", volume.Tags{volume.TagAttempt: "1"}), take("backup", nil)
	spec := testenv.Spec("new", 1)
	spec.Source.Snapshot, spec.Key, spec.Tags = last, "alias/second", volume.Tags{"team": "a", volume.TagPending: "1"}
	successor := testenv.Value(cloud.Create(ctx, spec))
	sh.Must(client.ChangeTags(ctx, old.ID, volume.Tags{volume.TagName: "old", volume.TagFence: "1", volume.TagReplacedBy: string(successor.ID)}, []string{"role"}))
	sh.Must(errors.Join(cloud.DeleteSnapshot(ctx, ahead), cloud.DeleteSnapshot(ctx, last), cloud.Delete(ctx, successor.ID)))

	for _, err := range []error{
		cloud.Delete(ctx, old.ID), cloud.DeleteSnapshot(ctx, backup),
		client.ChangeTags(ctx, old.ID, volume.Tags{volume.TagPending: "1"}, nil), client.ChangeTags(ctx, old.ID, nil, []string{"team"}),
	} {
		testenv.Fails(t, err, problem.Denied)
	}
}
