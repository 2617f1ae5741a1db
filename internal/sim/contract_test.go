package sim_test

// These tests state what AWS does. They steer no simulator and wait for every
// change, so that they hold for real EC2 as well.

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/kms"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/selftest"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	contractTag = "berth-contract-test"
	absentID    = "vol-0123456789abcdef0"
)

// contract is an account with one running instance.
type contract struct {
	client
	run string // the value of contractTag on all that the test makes
}

func newContract(t *testing.T) contract {
	c := contract{account(t), rand.Text()}
	t.Cleanup(c.sweep)
	return c
}

// sweep deletes all that carries this run's tag, even what a failed test did not expect to make.
func (c contract) sweep() {
	ours := filter("tag:"+contractTag, c.run)
	snapshots, err := c.DescribeSnapshots(c.ctx, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: ours})
	for _, v := range c.volumes(ours) {
		c.discard(*v.VolumeId)
	}
	testenv.Must(c.t, err)
	for _, s := range snapshots.Snapshots {
		got := outcome(c.DeleteSnapshot(c.ctx, &ec2.DeleteSnapshotInput{SnapshotId: s.SnapshotId}))
		want(c.t, "sweep "+*s.SnapshotId+": "+got, got == "ok" || got == "InvalidSnapshot.NotFound", true)
	}
}

func (c contract) discard(id string) {
	slowly.Until(c.t, "the deletion of "+id, func() bool {
		c.detach(id)
		return slices.Contains([]string{"ok", "InvalidVolume.NotFound"}, c.delete(id))
	})
}

// slowly suits the real EC2, which takes minutes over some changes and limits the rate of calls.
var slowly = testenv.Polling{Limit: 5 * time.Minute, MaxPause: 2 * time.Second}

func (c contract) await(id, state string) {
	c.t.Helper()
	slowly.Until(c.t, id+" to be "+state, func() bool { return c.state(id) == state })
}

// volume makes a volume, waits for it, and deletes it when the test ends.
func (c contract) volume(in ec2.CreateVolumeInput, pairs ...string) string {
	c.t.Helper()
	in.TagSpecifications = tagged(types.ResourceTypeVolume, append(pairs, contractTag, c.run)...)
	id := c.create(in)
	c.t.Cleanup(func() { c.discard(id) }) // by ID, since a search by tag may lag
	c.await(id, "available")
	return id
}

func TestContractAVolumeIsAttachedOnceAndDeletedOnlyWhenFree(t *testing.T) {
	c := newContract(t)
	id, other := c.volume(ec2.CreateVolumeInput{}), c.volume(ec2.CreateVolumeInput{})
	want(t, "detach when free", c.detach(id), "IncorrectState")
	want(t, "illegal name", c.attach(id, "/dev/sdba"), "InvalidParameterValue")
	want(t, "attach", c.attach(id, "/dev/xvdbz"), "ok")
	c.await(id, "attached")
	slowly.Until(c.t, "the instance's view", func() bool {
		return slices.ContainsFunc(c.self().BlockDeviceMappings, func(m types.InstanceBlockDeviceMapping) bool {
			return *m.DeviceName == "/dev/xvdbz" && *m.Ebs.VolumeId == id && m.Ebs.Status == types.AttachmentStatusAttached
		})
	})
	want(t, "attach again", c.attach(id, "/dev/xvdby"), "VolumeInUse")
	want(t, "name taken", c.attach(other, "/dev/xvdbz"), "InvalidParameterValue")
	want(t, "delete in use", c.delete(id), "VolumeInUse")
	want(t, "detach", c.detach(id), "ok")
	c.await(id, "available")
	want(t, "delete", c.delete(id), "ok")
	c.await(id, "gone")
	want(t, "delete again", c.delete(id), "InvalidVolume.NotFound")
}

func TestContractTheChecksOfSelftestPass(t *testing.T) {
	c := account(t)
	config := ebs.Config{Access: awsconfig.Access{Region: volume.Region(c.config.Region)}} // the rest as in the SDK's settings
	if *awsInstance == "" {
		keys := testenv.Value(c.config.Credentials.Retrieve(c.ctx))
		config.Endpoint, config.AccessKeyID, config.SecretAccessKey = *c.config.BaseEndpoint, keys.AccessKeyID, keys.SecretAccessKey
		config.Timing = awsconfig.Timing{ReadLag: 100 * time.Millisecond, KeySettle: time.Millisecond}
	}
	client := ebs.New(config)
	defer client.Close()
	report := selftest.CheckCloud(c.ctx, client, config.Timing, volume.Identity{Instance: volume.InstanceID(c.instance), Zone: volume.Zone(c.zone)})
	for _, check := range report.Checks {
		if t.Logf("%s %s: %s", check.Name, check.Status, check.Detail); check.Status != selftest.Passed {
			t.Errorf("%s: expected that %s", check.Name, check.Expects)
		}
	}
}

func TestContractAVolumeWithAMissingKeyIsAcceptedAndThenVanishes(t *testing.T) {
	c := newContract(t)
	in := withKey("alias/absent-" + c.run)
	in.ClientToken, in.TagSpecifications = &c.run, tagged(types.ResourceTypeVolume, contractTag, c.run)
	id := c.create(in)
	slowly.Until(c.t, "the token to be spent", func() bool { return c.tryCreate(in) == "IdempotentParameterMismatch" })
	c.await(id, "gone")
	want(t, "DescribeKey", outcome(kms.NewFromConfig(c.config).DescribeKey(c.ctx, &kms.DescribeKeyInput{KeyId: in.KmsKeyId})), "NotFoundException")
}

func TestContractADryRunChecksTheRequestAndMakesNothing(t *testing.T) {
	c := newContract(t)
	n := func(n int32) *int32 { return &n }
	for name, test := range map[string]struct {
		in   ec2.CreateVolumeInput
		code string
	}{
		"valid":             {ec2.CreateVolumeInput{VolumeType: "gp3"}, "DryRunOperation"},
		"too many IOPS":     {ec2.CreateVolumeInput{VolumeType: "gp3", Size: n(4), Iops: n(200000)}, "InvalidParameterValue"},
		"IOPS for the size": {ec2.CreateVolumeInput{VolumeType: "io1", Size: n(4), Iops: n(201)}, "InvalidParameterValue"},
		"IOPS on gp2":       {ec2.CreateVolumeInput{Iops: n(100)}, "InvalidParameterCombination"},
		"io2 past limit":    {ec2.CreateVolumeInput{VolumeType: "io2", Size: n(4), Iops: n(1 << 30)}, "InvalidParameterCombination"},
		"small st1":         {ec2.CreateVolumeInput{VolumeType: "st1"}, "InvalidParameterValue"},
		"throughput":        {ec2.CreateVolumeInput{VolumeType: "gp3", Throughput: n(751)}, "InvalidParameterValue"},
	} {
		test.in.DryRun, test.in.TagSpecifications = new(true), tagged(types.ResourceTypeVolume, contractTag, c.run)
		want(t, name, c.tryCreate(test.in), test.code)
	}
	want(t, "volumes", len(c.volumes(filter("tag:"+contractTag, c.run))), 0)
}

func TestContractOneBadIDFailsACallButNotAFilter(t *testing.T) {
	c := newContract(t)
	id := c.volume(ec2.CreateVolumeInput{})
	for code, in := range map[string]ec2.DescribeVolumesInput{
		"InvalidVolume.NotFound":      {VolumeIds: []string{id, absentID}},
		"InvalidVolumeID.Malformed":   {VolumeIds: []string{"vol-xyz"}},
		"InvalidParameterCombination": {VolumeIds: []string{id}, MaxResults: new(int32(5))},
		"InvalidParameterValue":       {MaxResults: new(int32(4))},
		"InvalidPaginationToken":      {NextToken: new("junk")},
		"FilterLimitExceeded":         {Filters: filter("volume-id", slices.Repeat([]string{id}, 201)...)},
	} {
		want(t, "DescribeVolumes", outcome(c.DescribeVolumes(c.ctx, &in)), code)
	}
	want(t, "found by filter", len(c.volumes(filter("volume-id", id, absentID))), 1)
}

func TestContractFiltersHaveWildcardsEscapesAndPages(t *testing.T) {
	c := newContract(t)
	for _, name := range []string{"a*", "ab", "abc", `a\b`, "AB", "<é> & ,"} {
		c.volume(ec2.CreateVolumeInput{}, "Name", name)
	}
	ours := filter("tag:"+contractTag, c.run)
	slowly.Until(c.t, "all six", func() bool { return len(c.volumes(ours)) == 6 })
	for value, count := range map[string]int{"a*": 4, `a\*`: 1, "a?": 2, `a\\b`: 1, "ab": 1, "<é> & ,": 1, "b": 0} {
		want(t, value, len(c.volumes(slices.Concat(ours, filter("tag:Name", value)))), count)
	}
	seen := map[string]bool{}
	for pages := ec2.NewDescribeVolumesPaginator(c, &ec2.DescribeVolumesInput{Filters: ours, MaxResults: new(int32(5))}); pages.HasMorePages(); {
		page, err := pages.NextPage(c.ctx)
		testenv.Must(t, err)
		want(t, "page within its size", len(page.Volumes) <= 5, true)
		for _, v := range page.Volumes {
			seen[*v.VolumeId] = true
		}
	}
	want(t, "volumes over all pages", len(seen), 6)
}

func TestContractAVolumeGrowsButNeverShrinks(t *testing.T) {
	c := newContract(t)
	id := c.volume(ec2.CreateVolumeInput{Size: new(int32(2)), VolumeType: "gp3"})
	latest := &ec2.DescribeVolumesModificationsInput{VolumeIds: []string{id}}
	want(t, "never modified", outcome(c.DescribeVolumesModifications(c.ctx, latest)), "InvalidVolumeModification.NotFound")
	want(t, "shrink", c.grow(id, 1), "InvalidParameterValue")
	want(t, "grow", c.grow(id, 3), "ok")
	slowly.Until(c.t, "the new size", func() bool {
		out, err := c.DescribeVolumesModifications(c.ctx, latest)
		return err == nil && *out.VolumesModifications[0].TargetSize == 3 && out.VolumesModifications[0].ModificationState != "modifying"
	})
	want(t, "IOPS", *c.volumes(filter("volume-id", id))[0].Iops, 3000)
}

func TestContractAGP3VolumeGetsItsBaselineIOPSIfItAsksForFewer(t *testing.T) {
	c := newContract(t)
	id := c.volume(ec2.CreateVolumeInput{VolumeType: types.VolumeTypeGp3, Size: new(int32(1)), Iops: new(int32(1500))})
	want(t, "IOPS", *c.volumes(filter("volume-id", id))[0].Iops, 3000)
}

func TestContractARestoreTakesItsSnapshotsSizeAndEncryption(t *testing.T) {
	c := newContract(t)
	id := c.volume(ec2.CreateVolumeInput{Size: new(int32(2)), Encrypted: new(true)})
	snapshot, err := c.CreateSnapshot(c.ctx, &ec2.CreateSnapshotInput{VolumeId: &id, TagSpecifications: tagged(types.ResourceTypeSnapshot, contractTag, c.run)})
	testenv.Must(t, err)
	t.Cleanup(func() {
		want(t, "delete snapshot", outcome(c.DeleteSnapshot(c.ctx, &ec2.DeleteSnapshotInput{SnapshotId: snapshot.SnapshotId})), "ok")
	})
	slowly.Until(c.t, "the snapshot", func() bool {
		out, err := c.DescribeSnapshots(c.ctx, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: filter("tag:"+contractTag, c.run)})
		return err == nil && len(out.Snapshots) == 1 && out.Snapshots[0].State == types.SnapshotStateCompleted
	})
	smaller := ec2.CreateVolumeInput{SnapshotId: snapshot.SnapshotId, Size: new(int32(1)), TagSpecifications: tagged(types.ResourceTypeVolume, contractTag, c.run)}
	want(t, "smaller", c.tryCreate(smaller), "InvalidParameterValue")
	plain := ec2.CreateVolumeInput{SnapshotId: snapshot.SnapshotId, Encrypted: new(false), TagSpecifications: smaller.TagSpecifications}
	want(t, "unencrypted", c.tryCreate(plain), "InvalidParameterCombination")
	restored := c.volumes(filter("volume-id", c.volume(ec2.CreateVolumeInput{SnapshotId: snapshot.SnapshotId})))[0]
	want(t, "size", *restored.Size, 2)
	want(t, "key is an ARN", strings.Contains(*restored.KmsKeyId, ":key/"), true)
}

func TestContractDeleteTagsHeedsAValueOnlyIfGiven(t *testing.T) {
	c := newContract(t)
	ids := []string{c.volume(ec2.CreateVolumeInput{}, "a", "1")}
	want(t, "tag", outcome(c.CreateTags(c.ctx, &ec2.CreateTagsInput{Resources: ids, Tags: tags("b", "2")})), "ok")
	want(t, "reserved", outcome(c.CreateTags(c.ctx, &ec2.CreateTagsInput{Resources: ids, Tags: tags("aws:b", "2")})), "InvalidParameterValue")
	want(t, "untag", outcome(c.DeleteTags(c.ctx, &ec2.DeleteTagsInput{Resources: ids, Tags: append(tags("b", "other"), types.Tag{Key: new("a")})})), "ok")
	slowly.Until(c.t, "only b to remain", func() bool {
		out, err := c.DescribeTags(c.ctx, &ec2.DescribeTagsInput{Filters: slices.Concat(filter("resource-id", ids...), filter("key", "a", "b"))})
		return err == nil && len(out.Tags) == 1 && *out.Tags[0].Key == "b"
	})
}

func TestContractASetOfSnapshotsSharesItsStartAndCopiesEachVolumesTags(t *testing.T) {
	c := newContract(t)
	names := map[string]string{}
	for name, device := range map[string]string{"data": "/dev/xvdby", "wal": "/dev/xvdbz"} {
		id := c.volume(ec2.CreateVolumeInput{}, "member", name)
		want(t, "attach", c.attach(id, device), "ok")
		c.await(id, "attached")
		names[id] = name
	}
	var root string
	var others []string
	self := c.self()
	for _, m := range self.BlockDeviceMappings {
		if *m.DeviceName == *self.RootDeviceName {
			root = *m.Ebs.VolumeId
		} else if names[*m.Ebs.VolumeId] == "" {
			others = append(others, *m.Ebs.VolumeId)
		}
	}
	request := func(excluded ...string) *ec2.CreateSnapshotsInput {
		in := c.set(excluded...)
		in.CopyTagsFromSource, in.TagSpecifications = types.CopyTagsFromSourceVolume, tagged(types.ResourceTypeSnapshot, "shared", "yes")
		return in
	}
	want(t, "the root excluded by its ID", outcome(c.CreateSnapshots(c.ctx, request(append(others, root)...))) == "ok", false)
	dry := request(others...)
	dry.DryRun = new(true)
	want(t, "dry run", outcome(c.CreateSnapshots(c.ctx, dry)), "DryRunOperation")

	set := testenv.Value(c.CreateSnapshots(c.ctx, request(others...))).Snapshots
	want(t, "members", len(set), 2)
	want(t, "one start", set[0].StartTime.Equal(*set[1].StartTime), true)
	for _, member := range set {
		want(t, "state", member.State, types.SnapshotStatePending)
		slowly.Until(t, "a search by both kinds of tag to show it completed", func() bool {
			filters := slices.Concat(filter("tag:member", names[*member.VolumeId]), filter("tag:shared", "yes"), filter("tag:"+contractTag, c.run))
			found := testenv.Value(c.DescribeSnapshots(c.ctx, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: filters})).Snapshots
			return len(found) == 1 && *found[0].SnapshotId == *member.SnapshotId && *found[0].Progress == "100%"
		})
	}
}
