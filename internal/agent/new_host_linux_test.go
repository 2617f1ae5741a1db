package agent

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// These tests are of a replacement host, which has no record to go by.

const byName = "data: {volume: data, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank}}"

// created has a host create and use the claim's volume, and leaves that free.
func (w *fleet) created(claim string) (*node, volume.ID) {
	w.T.Helper()
	n := w.node(sim.InstanceSpec{})
	w.Must(n.once(w.claims(claim)))
	id := n.mounts["/mnt/data"]
	clear(n.mounts)
	w.detach(id, n)
	return n, id
}

// backUp takes a snapshot as berth snapshot does.
func (w *fleet) backUp(id volume.ID, name string) volume.SnapshotID {
	time.Sleep(time.Minute)
	s, err := provision.New(w.admin).TakeSnapshot(w.T.Context(), testenv.Value(w.admin.Volume(w.T.Context(), id)), provision.SnapshotRequest{Name: name})
	w.Must(err)
	time.Sleep(time.Minute)
	return s.ID
}

func (w *fleet) retag(id volume.ID, key, value string) {
	w.Must(w.admin.ChangeTags(w.T.Context(), id, volume.Tags{key: value}, nil))
}

func (w *fleet) delete(ids ...volume.ID) {
	for _, id := range ids {
		w.Must(w.admin.Delete(w.T.Context(), id))
	}
}

func (w *fleet) restore(name string, source volume.SnapshotID, tags volume.Tags) volume.ID {
	return w.volume(name, tags, func(s *volume.Spec) { s.Source.Snapshot = source })
}

func (n *node) restores(claim string, want volume.SnapshotID) {
	n.w.T.Helper()
	n.w.Must(n.once(n.w.claims(claim)))
	if v, _ := n.w.Volume(string(n.mounts["/mnt/data"])); v.SnapshotID != string(want) {
		n.w.T.Fatalf("the claim has %+v, want a restore of %s", v, want)
	}
}

func (w *fleet) newHostRefuses(claim string, words ...string) {
	w.T.Helper()
	before := len(w.Volumes())
	testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(w.claims(claim)), problem.Refused, words...)
	if after := len(w.Volumes()); after > before {
		w.T.Fatalf("%d volumes became %d", before, after)
	}
}

func TestAClaimThatGainedATagDoesNotStartEmptyOnANewHost(t *testing.T) {
	stories(t, sim.Settings{}, map[string][2]string{
		"a tag":           {"tags: {role: db}", "tags: {role: db, env: prod}"},
		"a key":           {"tags: {role: db, shard: a}", "tags: {role: db, shard: a}, tagKeys: [env]"},
		"a name":          {"tags: {role: db}", "volume: data, tags: {role: db}"},
		"a tag to a name": {"volume: data", "volume: data, tags: {team: x}"},
	}, func(w *fleet, selectors [2]string) {
		claim := func(selector string) string { return "data: {" + selector + ", dir: /mnt/data, create: {size: 1}}" }
		_, id := w.created(claim(selectors[0]))
		w.newHostRefuses(claim(selectors[1]), string(id), "--forget")
		snapshot := w.backUp(id, "")
		w.delete(id)
		w.newHostRefuses(claim(selectors[1]), string(snapshot))
	})
}

func TestAnotherShardIsNoEvidence(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		for _, tags := range []string{"role: db, shard: a", "role: db, shard: b", "role: cache, shard: c"} {
			_, id := w.created("data: {tags: {" + tags + "}, dir: /mnt/data, create: {size: 1}}")
			w.backUp(id, "")
		}
		w.hasVolumes(3)
	})
}

func TestASnapshotThatNearlyMatchesStopsAnEmptyStart(t *testing.T) {
	stories(t, sim.Settings{}, map[string][3]string{"a tag": {creatingClaim, "role: db", "role: DB"}, "a name": {byName, "volume: data", "volume: Data"}}, func(w *fleet, c [3]string) {
		_, id := w.created(c[0])
		snapshot := w.backUp(id, "")
		w.delete(id)
		w.newHostRefuses(strings.Replace(c[0], c[1], c[2], 1), string(snapshot))
	})
}

func TestNothingIsRestoredWhileTheVolumeExistsUnderOtherTags(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"role": creatingClaim, volume.TagName: byName}, func(w *fleet, claim string) {
		_, id := w.created(claim)
		w.backUp(id, "")
		w.retag(id, "role", "other")
		w.retag(id, volume.TagName, "other")
		w.newHostRefuses(claim, string(id), "still exists")
	})
}

func TestALaterSnapshotWithNoTagsIsRestoredOnANewHost(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		w.backUp(id, "")
		latest := w.snapshot(id, nil)
		w.delete(id)
		w.node(sim.InstanceSpec{}).restores(creatingClaim, latest)
	})
}

func TestASnapshotOfOtherDataIsNotRestored(t *testing.T) {
	stories(t, sim.Settings{}, map[string]func(*fleet){
		"of a retired volume": func(w *fleet) {
			_, retired := w.created(creatingClaim)
			good := w.backUp(retired, "")
			w.retag(retired, "role", "retired")
			successor := w.restore("successor", good, pooled)
			want := w.backUp(successor, "")
			last := w.backUp(retired, "")
			w.delete(retired, successor)
			w.newHostRefuses(creatingClaim, string(want), string(last))
		},
		"that only has the claim's name": func(w *fleet) {
			n, id := w.created(byName)
			want := w.backUp(id, "")
			w.backUp(w.volume("staging", nil), "data")
			w.delete(id)
			n.restores(byName, want)
		},
		"of what the claim selected before": func(w *fleet) {
			other := w.volume("other", nil)
			want := w.backUp(other, "")
			n, id := w.created(byName)
			w.backUp(id, "")
			w.delete(other, id)
			n.restores(strings.Replace(byName, "volume: data", "volume: other", 1), want)
		},
		"of another volume in the backup plan": func(w *fleet) {
			const claim = "data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank, snapshotTags: {backup: nightly}}}"
			n, id := w.created(claim)
			want := w.snapshot(id, pooled.With("backup", "nightly"))
			time.Sleep(time.Minute)
			w.snapshot(w.volume("log", nil), volume.Tags{"role": "log", "backup": "nightly"})
			w.delete(id)
			n.restores(claim, want)
		},
	}, func(w *fleet, story func(*fleet)) { story(w) })
}

func TestSnapshotTagsHideNoData(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank, snapshotTags: {backup: daily}}}"
		_, id := w.created(claim)
		want := w.backUp(id, "")
		w.delete(id)
		w.node(sim.InstanceSpec{}).restores(claim, want)
	})
}

func TestABlankMatchIsNotFormattedAgainstEvidence(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		blank := w.volume("blank", nil)
		w.newHostRefuses("data: {volume: blank, dir: /mnt/data, create: {size: 1, from: snapshot}}", string(blank), "from: snapshot")

		old := w.volume("data", nil)
		snapshot := w.backUp(old, "")
		w.delete(old)
		w.volume("data", nil)
		w.newHostRefuses("data: {volume: data, dir: /mnt/data}", string(snapshot))
		if len(w.formats) > 0 {
			w.T.Fatalf("formatted: %v", w.formats)
		}
	})
}

func TestAPoolTakesAVolumeWithDataBeforeABlankOne(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("data", pooled))
		w.volume("spare 1", pooled)
		w.volume("spare 2", pooled)
		for range 6 {
			n := w.node(sim.InstanceSpec{})
			w.Must(n.once(w.claims(poolClaim)))
			n.has(id)
			w.detach(id, n)
		}
	})
}

const memberClaims = "data: {tags: {role: db}, memberTag: member, dir: /mnt/data%[1]s}, log: {tags: {role: log}, memberTag: member, pairWith: data, dir: /mnt/log%[1]s}"

func TestTwoVolumesOfOneMemberAreTwins(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {role: db}, memberTag: member, dir: /mnt/data}"
		a, b := w.volume("a", pooled.With("member", "a")), w.used(w.volume("b", pooled.With("member", "b")))
		twin := w.restore("copy", w.snapshot(a, nil), pooled.With("member", "a"))
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(claim)))
		n.has(b)
		w.newHostRefuses(claim, string(a), string(twin), `member "a"`)
	})
}

func TestHalfOfAPairDoesNotStartEmpty(t *testing.T) {
	claims := fmt.Sprintf(memberClaims, ", create: {size: 1, tags: {member: a}}")
	type loss struct {
		lost, kept string
		age        time.Duration
	}
	stories(t, sim.Settings{}, map[string]loss{
		"a young leader":   {"/mnt/data", "/mnt/log", time.Minute},
		"a young follower": {"/mnt/log", "/mnt/data", time.Minute},
		"an old follower":  {"/mnt/log", "/mnt/data", 2 * time.Hour},
	}, func(w *fleet, l loss) {
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(claims)))
		kept := n.mounts[l.kept]
		w.destroy(n.mounts[l.lost], n)
		w.detach(kept, n)
		time.Sleep(l.age)
		w.newHostRefuses(claims, string(kept), "pair")
	})
}

func TestAClaimLeavesTheVolumeOfAStricterClaimAlone(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claims = "data: {tags: {role: db}, dir: /mnt/data%[1]s}, log: {tags: {role: db, kind: log}, dir: /mnt/log%[1]s}"
		first := w.node(sim.InstanceSpec{})
		w.Must(first.once(w.claims(fmt.Sprintf(claims, ", create: {size: 1}"))))
		for n, left := first, 6; left > 0; left-- {
			for _, id := range n.mounts {
				w.detach(id, n)
			}
			n = w.node(sim.InstanceSpec{})
			if w.Must(n.once(w.claims(fmt.Sprintf(claims, "")))); !maps.Equal(n.mounts, first.mounts) {
				w.T.Fatalf("the mounts are %v, and were %v", n.mounts, first.mounts)
			}
		}
	})
}

func TestAHostThatWaitedForAVolumeDoesNotStartEmptyWithoutIt(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		holder, id := w.rebooted(plainCreate)
		n := w.node(sim.InstanceSpec{})
		n.start(w.claims(plainCreate)).says("waiting for a volume")
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(id)})
		w.destroy(id, holder)
		n.says("another instance has used its volume, " + string(id))
		w.hasVolumes(0)
	})
}

func TestExpiredCredentialsDoNotHideASnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		snapshot := w.backUp(id, "")
		w.delete(id)
		w.Fault(sim.Fault{Kind: sim.Fail, Action: "DescribeSnapshots", Code: "RequestExpired", For: 3 * time.Second})
		w.newHostRefuses(plainCreate, string(snapshot))
	})
}

func TestAClaimOnANameFindsTheSnapshotOfAVolumeThatAClaimOnTagsCreated(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		w.retag(id, volume.TagName, "data")
		want := w.backUp(id, "")
		w.delete(id)
		w.node(sim.InstanceSpec{}).restores(byName, want)
	})
}

func TestAVolumeThatTheClaimDidNotCreateIsEvidenceToo(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		gained := strings.Replace(plainCreate, "role: db", "role: db, env: prod", 1)
		id := w.used(w.volume("pg", pooled))
		snapshot := w.backUp(id, "")
		w.newHostRefuses(gained, string(id))
		w.retag(id, "role", "db-prod")
		w.newHostRefuses(creatingClaim, string(id), "still exists")
		w.delete(id)
		w.newHostRefuses(gained, string(snapshot))
	})
}

func TestARetiredVolumeThatKeepsTheClaimsTagIsNamed(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, retired := w.created(creatingClaim)
		successor := w.restore("successor", w.backUp(retired, ""), nil)
		w.retag(retired, "role", "retired")
		w.retag(successor, "role", "db")
		w.created(creatingClaim)
		want, n := w.backUp(successor, ""), w.node(sim.InstanceSpec{})
		w.delete(successor)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, "berth modify "+string(retired)+" --untag berth:claim --untag berth:mounted-by")
		w.Must(w.admin.ChangeTags(w.T.Context(), retired, nil, []string{volume.TagMountedBy}))
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Conflict, "berth modify "+string(retired)+" --untag berth:claim")
		w.Must(w.admin.ChangeTags(w.T.Context(), retired, nil, []string{volume.TagClaim}))
		n.restores(creatingClaim, want)
	})
}

func TestSnapshotTagsBringNeitherAnotherShardNorOlderData(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {shard: %s}, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank, snapshotTags: {backup: daily%s}}}"
		holder, id := w.created(fmt.Sprintf(claim, "a", ""))
		w.attach(id, holder)
		nightly := w.snapshot(id, volume.Tags{"shard": "a", "backup": "daily"})
		w.newHostRefuses(fmt.Sprintf(claim, "b", ""), string(nightly))
		w.node(sim.InstanceSpec{}).restores(fmt.Sprintf(claim, "staging", ", shard: a"), nightly)
		final := w.backUp(id, "")
		w.destroy(id, holder)
		w.newHostRefuses(fmt.Sprintf(claim, "a", ""), string(nightly), string(final))
	})
}

func TestAPoolOfOneIsNotFormattedWhileItHasASnapshotOfAnotherVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id, n := w.volume("data", pooled), w.node(sim.InstanceSpec{})
		snapshot := w.backUp(id, "")
		w.Must(n.once(w.claims(poolClaim))) // a backup of the blank volume itself is no evidence
		w.destroy(id, n)
		w.volume("made again", pooled)
		w.newHostRefuses(poolClaim, string(snapshot))
	})
}

func TestANewHostTakesNoOldCopy(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("data", pooled))
		drill := w.restore("drill", w.backUp(id, ""), pooled)
		w.newHostRefuses(poolClaim, string(id), string(drill))
		w.backUp(id, "")
		later := w.snapshot(id, nil)
		w.delete(id)
		time.Sleep(time.Minute)
		w.newHostRefuses(creatingClaim, string(drill), string(later))
	})
}

func TestANewPoolNeedsNoPermissionToDetach(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.volume("a", pooled)
		w.volume("b", pooled)
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "DetachVolume"})
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims(poolClaim)))
	})
}

func TestARenameOfTheVolumeThatAClaimCreatedStopsAnEmptyStart(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(byName)
		w.retag(id, volume.TagName, "prod-data")
		w.newHostRefuses(byName, string(id), "--untag "+volume.TagCreatedAs+" --untag "+volume.TagMountedBy)
		w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, []string{volume.TagCreatedAs, volume.TagMountedBy}))
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims(byName)))
	})
}

func TestAHostThatWaitedForAnotherShardByMistakeGetsItsOwn(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {shard: %s}, dir: /mnt/data, create: {size: 1, from: snapshot-or-blank}}"
		_, other := w.rebooted(fmt.Sprintf(claim, "a"))
		w.backUp(other, "")
		n := w.node(sim.InstanceSpec{})
		n.start(w.claims(fmt.Sprintf(claim, "a"))).says("waiting for a volume")
		n.stop()
		n.restores(fmt.Sprintf(claim, "b"), "")
	})
}

func TestASnapshotFromBeforeTheFirstShardStopsNoOtherShard(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		w.backUp(id, "")
		w.retag(id, "shard", "a")
		w.node(sim.InstanceSpec{}).restores(strings.Replace(creatingClaim, "role: db", "role: db, shard: b", 1), "")
	})
}

func TestAPoolFormatsNoSpareWhileAStoppedInstanceHasAMatch(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		predecessor, id := w.rebooted(poolClaim)
		w.volume("spare", pooled)
		w.Must(w.StopInstance(string(predecessor.id)))
		n := w.node(sim.InstanceSpec{})
		w.Must(n.boot().Once(w.T.Context(), w.claims(poolClaim), 5*time.Minute))
		n.has(id)
	})
}

func TestAMembersSnapshotStopsAnEmptyStartOfEitherHalf(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"of the leader": "db", "of the follower": "log"}, func(w *fleet, role string) {
		lost := w.volume("lost", volume.Tags{"role": role, "member": "a"})
		snapshot := w.backUp(lost, "")
		w.delete(lost)
		w.newHostRefuses(fmt.Sprintf(memberClaims, ", create: {size: 1, tags: {member: a}}"), string(snapshot))

		for _, member := range []string{"a", "b"} {
			w.volume("data "+member, volume.Tags{"role": "db", "member": member})
			w.volume("log "+member, volume.Tags{"role": "log", "member": member})
		}
		first, second := w.node(sim.InstanceSpec{}), w.node(sim.InstanceSpec{})
		claims := w.claims(fmt.Sprintf(memberClaims, ""))
		testenv.Fails(w.T, errors.Join(first.once(claims), second.once(claims)), problem.Refused, string(snapshot))
		if mounts := len(first.mounts) + len(second.mounts); mounts != 2 {
			w.T.Fatalf("the mounts are %v and %v, want only those of member b", first.mounts, second.mounts)
		}
	})
}

func TestAPoolsVolumeAndItsRestoreAreTwinsWhereverTheyAre(t *testing.T) {
	stories(t, sim.Settings{}, map[string]func(*fleet, volume.ID, volume.SnapshotID){
		"in use": func(w *fleet, id volume.ID, _ volume.SnapshotID) { w.attach(id, w.node(sim.InstanceSpec{})) },
		"on a stopped instance": func(w *fleet, id volume.ID, _ volume.SnapshotID) {
			n := w.node(sim.InstanceSpec{})
			w.attach(id, n)
			w.Must(w.StopInstance(string(n.id)))
		},
		"with the snapshot expired": func(w *fleet, _ volume.ID, s volume.SnapshotID) { w.Must(w.admin.DeleteSnapshot(w.T.Context(), s)) },
	}, func(w *fleet, change func(*fleet, volume.ID, volume.SnapshotID)) {
		id := w.used(w.volume("data", pooled))
		snapshot := w.backUp(id, "")
		drill := w.restore("drill", snapshot, pooled)
		change(w, id, snapshot)
		w.newHostRefuses(poolClaim, string(id), string(drill), "memberTag")
	})
}

func TestRestoresOfOneSnapshotMakeAPool(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		seed := w.backUp(w.used(w.volume("seed", nil)), "")
		w.restore("a", seed, pooled)
		w.restore("b", seed, pooled)
		for range 2 {
			w.Must(w.node(sim.InstanceSpec{}).once(w.claims(poolClaim)))
		}
	})
}

func TestOnlyARestoreTakesThePlaceOfADeletedVolume(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"a pool": poolClaim, "with create": creatingClaim}, func(w *fleet, claim string) {
		n, id := w.rebooted(claim)
		snapshot := w.backUp(id, "")
		staging := w.used(w.volume("staging", pooled.With("env", "staging")))
		w.destroy(id, n)
		testenv.Fails(w.T, n.once(w.claims(claim)), problem.Refused, string(id), string(staging))
		w.delete(staging)
		w.restore("restored", snapshot, pooled)
		n.restores(claim, snapshot)
	})
}

func TestAVolumeFromBeforeAnEditStopsAnEmptyStartWhoeverMadeItOrHasIt(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		gained := strings.Replace(plainCreate, "role: db", "role: db, env: prod", 1)
		id := w.used(w.volume("pg", pooled))
		w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, []string{volume.TagCreatedBy}))
		w.newHostRefuses(gained, string(id))
		n := w.node(sim.InstanceSpec{})
		w.attach(id, n)
		w.newHostRefuses(gained, string(id), string(n.id))

		w.volume("unrelated", volume.Tags{"env": "test", "team": "x"})
		w.retag(id, "env", "test")
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims(gained)))
	})
}

func TestAHostThatHasSeenItsVolumeInAnotherZoneDoesNotStartEmptyWhileThatExists(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id, n := w.used(w.volume("data", pooled)), w.node(sim.InstanceSpec{Zone: sim.Region + "b"})
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.WrongZone, string(id))
		w.retag(id, "role", "retired")
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(id))
		w.delete(id)
		w.Must(n.once(w.claims(plainCreate)))
	})
}

func TestAPoolThatWaitedFormatsANewMatchOnlyWhileTheOldOneExists(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"added": false, "replaced": true}, func(w *fleet, replaced bool) {
		holder, id := w.rebooted(poolClaim)
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.InUse, string(id))
		w.volume("blank", pooled)
		if !replaced {
			w.Must(n.once(w.claims(poolClaim)))
			return
		}
		w.destroy(id, holder)
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Refused, string(id))
	})
}

func TestASecondBlankMatchHidesNoSnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.volume("data", pooled)
		snapshot := w.backUp(id, "")
		w.delete(id)
		w.volume("a", pooled)
		w.volume("b", pooled)
		w.newHostRefuses(poolClaim, string(snapshot))
	})
}

func TestTheSnapshotOfACloneForStagingIsNotRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		own := w.backUp(id, "")
		staging := w.restore("staging", own, pooled.With("env", "staging"))
		scrubbed := w.backUp(staging, "")
		w.delete(id, staging)
		w.newHostRefuses(creatingClaim, string(own), string(scrubbed))
	})
}

func TestASeedIsNotRestoredOverTheClaimsOwnLaterSnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, from: snapshot, snapshotTags: {seed: db}}}"
		seed := w.snapshot(w.used(w.volume("golden", nil)), volume.Tags{"seed": "db"})
		_, id := w.created(claim)
		own := w.backUp(id, "")
		w.delete(id)
		w.newHostRefuses(claim, string(seed), string(own))
	})
}

func TestTheSnapshotOfARootVolumeWithTheClaimsTagsIsNotRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		claim := strings.Replace(creatingClaim, "size: 1", "size: 20", 1)
		_, id := w.created(claim)
		own, root := w.backUp(id, ""), w.volume("root", nil)
		ofRoot := w.snapshot(root, pooled)
		w.delete(id, root)
		w.newHostRefuses(claim, string(own), string(ofRoot))
	})
}

func TestABlankVolumeThatCameWithTheInstanceIsNotFormattedWhileAnOlderMatchIsFree(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id, n := w.used(w.volume("data", pooled)), w.node(sim.InstanceSpec{})
		time.Sleep(2 * time.Hour)
		w.attach(w.volume("from the launch template", pooled), n)
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Refused, string(id))
	})
}

func TestAClaimIgnoresWhatASelftestMade(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		tags := pooled.With(volume.TagSelftest, "run")
		id := w.used(w.volume("selftest", tags))
		n := w.node(sim.InstanceSpec{})
		if n.restores(creatingClaim, ""); n.mounts["/mnt/data"] == id {
			w.T.Fatalf("the claim took %s", id)
		}
	})
}

func TestAStagingCopyIsRefreshedAndOutlivesItsSource(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {volume: staging, dir: /mnt/data, create: {size: 1, from: snapshot, snapshotTags: {backup: prod}}}"
		prod := w.used(w.volume("prod", volume.Tags{"backup": "prod"}))
		w.backUp(prod, "")
		n, id := w.created(claim)
		second := w.backUp(prod, "")
		w.delete(id)
		n.restores(claim, second)
		w.detach(n.mounts["/mnt/data"], n)
		w.backUp(prod, "")
		w.delete(prod)
		w.node(sim.InstanceSpec{}).restores(claim, second)
	})
}

func TestWhatOnlySharesATagStopsNoNewClaim(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.volume("uploads", volume.Tags{"team": "x"})
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims("data: {tags: {team: x, role: db, shard: a}, dir: /mnt/data, create: {size: 1}}")))
		for _, name := range []string{"db-1", "db-2"} {
			_, id := w.created("data: {volume: " + name + ", tags: {env: prod}, dir: /mnt/data, create: {size: 1}}")
			w.backUp(id, "")
		}
		w.hasVolumes(4)
	})
}

func TestAClaimWhoseKeyWasRenamedDoesNotStartEmptyBesideItsPredecessor(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {%s: db, shard: a}, dir: /mnt/data, create: {size: 1}}"
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims(fmt.Sprintf(claim, "role"))))
		w.newHostRefuses(fmt.Sprintf(claim, "service"), string(n.mounts["/mnt/data"]))
	})
}

func TestTwoRestoresOfAPoolsBackupAreTwins(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("data", pooled))
		backup := w.backUp(id, "")
		w.delete(id)
		live, drill := w.restore("live", backup, pooled), w.restore("drill", backup, pooled)
		w.newHostRefuses(poolClaim, string(live), string(drill))
	})
}

func TestAStandbyFollowsTheRestoreOfTheVolumeThatItWasToldToTake(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		standby, old := w.created(creatingClaim)
		good := w.backUp(old, "")
		w.delete(old)
		restored, primary := w.restore("restored", good, pooled), w.node(sim.InstanceSpec{})
		w.Must(primary.once(w.claims(creatingClaim)))
		testenv.Value(standby.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: restored}))
		testenv.Fails(w.T, standby.once(w.claims(creatingClaim)), problem.InUse, string(restored))
		latest := w.backUp(restored, "")
		w.destroy(restored, primary)
		standby.restores(creatingClaim, latest)
	})
}

func TestABlankVolumeThatWasRefusedDoesNotBecomeTheClaims(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"it stays a match": true, "it is retagged": false}, func(w *fleet, stays bool) {
		id := w.used(w.volume("old", pooled))
		w.backUp(id, "")
		w.retag(id, "role", "other")
		blank, n := w.volume("new", pooled), w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(blank))
		w.retag(id, "role", "db")
		if stays {
			testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(id), string(blank))
			return
		}
		w.retag(blank, "role", "none")
		if w.Must(n.once(w.claims(plainCreate))); n.mounts["/mnt/data"] != id {
			w.T.Fatalf("the mounts are %v", n.mounts)
		}
	})
}

func TestAClaimDoesNotFallBackOnTheVolumeThatItLeft(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, left := w.created(creatingClaim)
		restored := w.restore("restored", w.backUp(left, ""), pooled)
		testenv.Value(n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: restored}))
		w.Must(n.once(w.claims(creatingClaim)))
		w.destroy(restored, n)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(left), "no restore")
	})
}

func TestNothingIsRestoredWhileARestoreThatLostItsTagExists(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, old := w.created(creatingClaim)
		restored := w.restore("restored", w.backUp(old, ""), pooled)
		w.delete(old)
		w.backUp(restored, "")
		w.Must(w.admin.ChangeTags(w.T.Context(), restored, nil, []string{"role"}))
		w.newHostRefuses(creatingClaim, string(restored))
	})
}

func TestAClaimByIDFormatsNoReplacementOfAVolumeThatHasASnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old := w.volume("data", nil)
		snapshot := w.backUp(old, "")
		w.delete(old)
		w.newHostRefuses("data: {volume: "+string(w.volume("data", nil))+", dir: /mnt/data}", string(snapshot))
	})
}

func TestAPairWhoseLeaderStartsFromASeedGetsItsFirstFollower(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.snapshot(w.used(w.volume("golden", nil)), volume.Tags{"seed": "gold"})
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims(`data: {tags: {role: db, member: a}, memberTag: member, dir: /mnt/data, create: {size: 1, from: snapshot, snapshotTags: {seed: gold}}}, ` +
			`log: {tags: {role: log, member: a}, memberTag: member, pairWith: data, dir: /mnt/log, create: {size: 1}}`)))
	})
}

func TestAChangeOfSpeedKeepsNoNewHostFromItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.used(w.volume("data", pooled, func(s *volume.Spec) { s.IOPS = 4000 }))
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims("data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, iops: 3000}}")))
		n.says("not 3000 IOPS")
	})
}

func TestAPoolFormatsNoSpareWhileItCannotReachAnUnusedMatch(t *testing.T) {
	stories(t, sim.Settings{}, map[string]func(*fleet, volume.ID){
		"that has a twin": func(w *fleet, id volume.ID) { w.restore("drill", w.backUp(id, ""), pooled) },
		"that it may not attach": func(w *fleet, id volume.ID) {
			w.created("data: {volume: data, dir: /mnt/data}")
			w.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(id)})
		},
		"that is detaching": func(w *fleet, id volume.ID) {
			holder := w.node(sim.InstanceSpec{})
			w.attach(id, holder)
			time.Sleep(2 * time.Hour)
			w.Set(func(s *sim.Settings) { s.Detach = time.Hour })
			testenv.Fails(w.T, w.admin.Detach(testenv.Within(w.T, time.Second), ebs.DetachRequest{Volume: id, Instance: holder.id}), problem.Unavailable)
		},
	}, func(w *fleet, hinder func(*fleet, volume.ID)) {
		id, spare := w.used(w.volume("data", pooled)), w.volume("spare", pooled)
		hinder(w, id)
		if err := w.node(sim.InstanceSpec{}).once(w.claims(poolClaim)); err == nil || w.formats[spare] > 0 {
			w.T.Fatalf("got %v, and the formats %v", err, w.formats)
		}
	})
}
