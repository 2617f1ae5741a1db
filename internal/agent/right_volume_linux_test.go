package agent

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// used gives a volume a file system.
func (w *fleet) used(id volume.ID) volume.ID {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.formats[id]++
	return id
}

func (w *fleet) snapshot(id volume.ID, tags volume.Tags) volume.SnapshotID {
	s, err := w.admin.CreateSnapshot(w.T.Context(), ebs.SnapshotRequest{Volume: id, Name: "of " + string(id), Tags: tags})
	w.Must(err)
	return s.ID
}

func (w *fleet) destroy(id volume.ID, n *node) {
	w.detach(id, n)
	w.Must(w.admin.Delete(w.T.Context(), id))
}

func (w *fleet) hasVolumes(want int) {
	w.T.Helper()
	if got := slices.DeleteFunc(w.Volumes(), func(v sim.Volume) bool { return v.State == sim.Deleting || v.State == sim.Deleted }); len(got) != want {
		w.T.Fatalf("the volumes are %+v, want %d", got, want)
	}
}

func (n *node) forget(name string) {
	n.w.T.Helper()
	_, err := n.agent.claims.Resume(n.w.T.Context(), claim.ResumeRequest{Claim: name, Forget: true})
	n.w.Must(err)
}

// restoreAlone lets a claim restore its own newest snapshot, whatever the others have.
func (n *node) restoreAlone(name string) {
	n.w.T.Helper()
	_, err := n.agent.claims.Resume(n.w.T.Context(), claim.ResumeRequest{Claim: name, Forget: true, AllowInconsistent: true})
	n.w.Must(err)
}

func (n *node) recordFiles() []string {
	return testenv.Value(filepath.Glob(filepath.Join(n.stateDir, "agent", "claims", "*.json")))
}

// stories runs one story for each named value.
func stories[T any](t *testing.T, settings sim.Settings, values map[string]T, story func(*fleet, T)) {
	for name, value := range values {
		t.Run(name, func(t *testing.T) { play(t, settings, func(w *fleet) { story(w, value) }) })
	}
}

const plainCreate = "data: {tags: {role: db}, dir: /mnt/data, create: {size: 1}}"

func TestTwinsAreRefusedUnlessTheHostHasOneAsTheClaims(t *testing.T) {
	type twinned struct {
		claim string
		zone  volume.Zone
	}
	stories(t, sim.Settings{}, map[string]twinned{
		"a name":               {"data: {volume: data, dir: /mnt/data}", sim.Zone},
		"a name among tags":    {"data: {tags: {Name: data}, dir: /mnt/data}", sim.Zone},
		"create":               {plainCreate, sim.Zone},
		"create, another zone": {plainCreate, sim.OtherZone},
	}, func(w *fleet, c twinned) {
		first, id := w.rebooted(c.claim)
		source := w.snapshot(id, nil)
		twin := w.volume("restored", pooled, func(s *volume.Spec) { s.Zone, s.Source.Snapshot = c.zone, source })
		w.Must(w.admin.ChangeTags(w.T.Context(), twin, volume.Tags{volume.TagName: "data"}, nil))
		w.detach(id, first)

		replacement := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, replacement.once(w.claims(c.claim)), problem.Refused, string(id), string(twin))
		replacement.has()

		w.attach(id, replacement)
		testenv.Fails(w.T, first.once(w.claims(c.claim)), problem.InUse, string(replacement.id))
		w.detach(id, replacement)
		w.Must(first.once(w.claims(c.claim)))
		first.has(id)
		testenv.Mentions(w.T, first.agent.Report().Claims[0].Warning, string(twin))
	})
}

func TestAnEditForgetsNothing(t *testing.T) {
	const templated = `data: {tags: {role: db}, dir: "/mnt/${volume.id}", create: {size: 1}}`
	stories(t, sim.Settings{}, map[string][2]string{
		"a tag is added":                     {plainCreate, "data: {tags: {role: db, env: prod}, dir: /mnt/data, create: {size: 1}}"},
		"it is also renamed":                 {plainCreate, "main: {tags: {role: db, env: prod}, dir: /mnt/data, create: {size: 1}}"},
		"it is also moved":                   {plainCreate, "data: {tags: {role: db, env: prod}, dir: /srv/data, create: {size: 1}}"},
		"another claim takes its name":       {plainCreate, "main: {tags: {role: db, env: prod}, dir: /mnt/data, create: {size: 1}}, data: {tags: {role: db}, dir: /mnt/data2, create: {size: 1}}"},
		"renamed, where the volume picks it": {templated, `main: {tags: {role: db, env: prod}, dir: "/mnt/${volume.id}", create: {size: 1}}`},
	}, func(w *fleet, claims [2]string) {
		n, id := w.rebooted(claims[0])
		for range 2 {
			testenv.Fails(w.T, n.once(w.claims(claims[1])), problem.Refused, string(id), "--forget")
		}
		w.hasVolumes(1)
		w.Must(n.once(w.claims(claims[0])))
		n.has(id)
	})
}

func TestAnEditedClaimIsNotMountedOnItsRecordAlone(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, _ := w.rebooted("data: {volume: data, dir: /mnt/data}")
		w.Fault(sim.Fault{Kind: sim.Fail, Code: "Unavailable"})
		if err := n.once(w.claims("data: {volume: other, dir: /mnt/data}")); err == nil || len(n.mounts) > 0 {
			w.T.Fatalf("got %v, with the mounts %v", err, n.mounts)
		}
	})
}

func TestADamagedRecordIsNoAbsence(t *testing.T) {
	const edited = "data: {tags: {role: other}, dir: /mnt/data, create: {size: 1}}"
	stories(t, sim.Settings{}, map[string]string{"empty": "", "cut short": `{"volume": "vol-`, "null": "null", "from a later release": `{"version": 3}`}, func(w *fleet, text string) {
		n, id := w.rebooted(plainCreate)
		w.Must(os.WriteFile(n.recordFiles()[0], []byte(text), 0o644))
		for _, claim := range []string{plainCreate, edited} {
			testenv.Fails(w.T, n.once(w.claims(claim)), problem.Refused, filepath.Dir(n.recordFiles()[0]), "berth resume data --forget")
		}
		w.hasVolumes(1)
		w.detach(id, n)
		n.forget("data")
		w.Must(n.once(w.claims(edited)))
		w.hasVolumes(2)
	})
}

func TestANearMissNeverCreates(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{
		"a value's case":         "tags: {role: DB}",
		"a key's case":           "tags: {Role: db}",
		"a long key's case":      "tagKeys: [costcenter]",
		"a name's case":          "volume: Production-Data",
		"a comma":                `tags: {role: "db,"}`,
		"an invisible character": `tags: {role: "d\u200bb"}`,
		"a filter's prefix":      `tags: {"tag:role": db}`,
		"a leading zero":         "tags: {CostCenter: 07}",
		"quotes in a value":      `tags: {role: "“db”"}`,
	}, func(w *fleet, selector string) {
		id := w.volume("production-data", pooled.With("CostCenter", "7"))
		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(w.claims("data: {"+selector+", dir: /mnt/data, create: {size: 1}}")), problem.Refused, string(id), "letter case")
		w.hasVolumes(1)
	})
}

func TestAClaimWhoseVolumeIsDeletedStartsEmptyOnlyWhenTold(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"by default": plainCreate, "snapshot-or-blank": creatingClaim}, func(w *fleet, claim string) {
		id, n := w.volume("data", pooled), w.node(sim.InstanceSpec{})
		n.start(w.claims(claim)).says(ready)
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(id)})
		w.destroy(id, n)
		n.says("has had data on " + string(id))
		time.Sleep(time.Hour)
		w.hasVolumes(0)
		n.forget("data")
		n.says(ready)

		// The permission was for one empty start.
		second := volume.ID(n.attached()[0].ID)
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(second)})
		w.destroy(second, n)
		n.says("has had data on " + string(second))
	})
}

func TestAScratchClaimStartsEmptyAgain(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const scratch = "data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, from: blank}}"
		n, id := w.rebooted(scratch)
		w.snapshot(id, pooled)
		w.destroy(id, n)
		w.Must(n.once(w.claims(scratch)))
	})
}

func TestASnapshotKeepsANewHostFromStartingEmpty(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, id := w.rebooted(plainCreate)
		snapshot := w.snapshot(id, pooled)
		w.destroy(id, old)
		testenv.Fails(w.T, w.node(sim.InstanceSpec{}).once(w.claims(plainCreate)), problem.Refused, string(snapshot), "from: snapshot")
		w.hasVolumes(0)

		blank, n := w.volume("made again", pooled), w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(snapshot), string(blank))
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeSnapshots"})
		w.Must(n.once(w.claims(plainCreate))) // a denial is no evidence
	})
}

func TestAHostThatLostItsVolumeWaitsAndFormatsNoSpare(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(poolClaim)
		spareHost := w.node(sim.InstanceSpec{})
		w.detach(id, n)
		w.attach(id, spareHost)
		blank := w.volume("blank", pooled)
		n.start(w.claims(poolClaim)).says("is attached to " + string(spareHost.id))
		time.Sleep(10 * time.Minute)
		if n.has(); w.formats[blank] > 0 || w.CallCount("AttachVolume") > 3 {
			w.T.Fatalf("%d formats and %d attaches", w.formats[blank], w.CallCount("AttachVolume"))
		}
		w.detach(id, spareHost)
		n.says(ready)
		n.has(id)
	})
}

func TestASnapshotThatIsHardToSeeIsRestored(t *testing.T) {
	type sighting struct {
		tags    volume.Tags
		newHost bool
	}
	for seed := range uint64(5) {
		stories(t, sim.Settings{Seed: seed, ReadLag: 10 * time.Second, Flicker: true}, map[string]sighting{"untagged": {}, "too new, on a new host": {pooled, true}}, func(w *fleet, c sighting) {
			n, id := w.rebooted(poolClaim)
			w.detach(id, n)
			time.Sleep(time.Minute)
			snapshot := w.snapshot(id, c.tags)
			w.Must(w.admin.Delete(w.T.Context(), id))
			if c.newHost {
				n = w.node(sim.InstanceSpec{})
			}
			n.start(w.claims(creatingClaim)).says(ready)
			if got := n.attached(); len(got) != 1 || got[0].SnapshotID != string(snapshot) {
				w.T.Fatalf("the host has %+v, want a restore of %s", got, snapshot)
			}
		})
	}
}

func TestCreateIsComparedWithAnExistingVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const larger = "data: {tags: {role: db}, dir: /mnt/data, create: {size: 50}}"
		id, n := w.volume("data", pooled), w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(larger)), problem.Conflict, string(id), "50 GiB")
		n.has()

		w.Must(n.once(w.claims(plainCreate)))
		w.Must(n.once(w.claims(larger)))
		testenv.Mentions(w.T, n.agent.Report().Claims[0].Warning, "50 GiB")
		testenv.Fails(w.T, n.once(w.claims("data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, encrypted: true}}")), problem.Refused, "not encrypted")
	})
}

func TestAMisspeltMemberTagIsAnError(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(`data: {tags: {role: db}, memberTag: membr, dir: /mnt/data, create: {size: 1}}`)), problem.Invalid, `"membr"`)
		w.hasVolumes(0)
		w.volume("data", pooled.With("member", "a"))
		testenv.Fails(w.T, n.once(w.claims(`data: {tags: {role: db}, memberTag: membr, dir: "/mnt/${member}"}`)), problem.Invalid, `"membr"`)
		n.has()
	})
}

func TestAClaimNeverMountsAVolumeThatAnotherToolHasJustRenamed(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			play(t, sim.Settings{Seed: seed, ReadLag: 5 * time.Second}, func(w *fleet) {
				old, restored, n := w.volume("data", nil), w.volume("restored", nil), w.node(sim.InstanceSpec{})
				time.Sleep(time.Minute)
				w.Must(w.admin.ChangeTags(w.T.Context(), old, volume.Tags{volume.TagName: "old"}, nil))
				w.Must(w.admin.ChangeTags(w.T.Context(), restored, volume.Tags{volume.TagName: "data"}, nil))
				n.start(w.claims("data: {volume: data, dir: /mnt/data}")).says(ready)
				n.has(restored)
			})
		})
	}
}

func TestAnEditedClaimRestoresNothingWhileAnotherHostHasItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(creatingClaim)
		w.snapshot(id, nil)
		w.detach(id, n)
		w.attach(id, w.node(sim.InstanceSpec{}))
		testenv.Fails(w.T, n.once(w.claims(strings.Replace(creatingClaim, "role: db", "role: db, env: prod", 1))), problem.Refused, string(id))
		w.hasVolumes(1)
	})
}

func TestAnOldCopyDoesNotReplaceTheClaimsVolume(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"elsewhere": poolClaim, "deleted": creatingClaim}, func(w *fleet, text string) {
		n, id := w.rebooted(text)
		w.detach(id, n)
		stale := w.restore("drill", w.backUp(id, ""), pooled)
		why := "--volume " + string(stale)
		if text == poolClaim {
			why = "waiting for a volume: " + string(id)
			w.attach(id, w.node(sim.InstanceSpec{}))
		} else {
			w.backUp(id, "")
			w.delete(id)
		}
		n.start(w.claims(text)).says(why)
		n.has()
		_, err := n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: stale})
		w.Must(err)
		n.has(stale)
	})
}

func TestResumeWithAVolumeNeverStartsEmpty(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(plainCreate)
		untagged := w.restore("restored", w.backUp(id, ""), nil)
		w.retag(id, "role", "retired")
		n.start(w.claims(plainCreate)).says("No other volume matches")
		_, err := n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: untagged})
		testenv.Fails(w.T, err, problem.Failed, string(untagged), "does not match")
		w.retag(untagged, "role", "db")
		n.says(ready)
		n.has(untagged)
		w.hasVolumes(2)
	})
}

func TestAnUnusedPermissionToStartEmptyLapses(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(plainCreate)
		holder := w.node(sim.InstanceSpec{})
		w.attach(id, holder)
		n.forget("data")
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.InUse)
		snapshot := w.backUp(id, "")
		w.destroy(id, holder)
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(snapshot))
	})
}

func TestARunningAgentWaitsForTheLastSnapshotOfAVolumeThatItCreated(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{})
		n.start(w.claims(creatingClaim)).says(ready)
		id := volume.ID(n.attached()[0].ID)
		w.backUp(id, "")
		w.Set(func(s *sim.Settings) { s.ReadLagFor = map[string]time.Duration{"DescribeSnapshots": 10 * time.Second} })
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(id)})
		latest := w.snapshot(id, nil)
		w.destroy(id, n)
		time.Sleep(5 * time.Minute)
		if got := n.attached(); len(got) != 1 || got[0].SnapshotID != string(latest) {
			w.T.Fatalf("the host has %+v, want a restore of %s", got, latest)
		}
	})
}

func TestAClaimTakesOverWhatBerthMountHadOnItsDirectory(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id, n := w.used(w.volume("data", nil)), w.node(sim.InstanceSpec{})
		n.last = map[string]host.LastVolume{"/mnt/data": {Volume: id}}
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(id))

		other := w.node(sim.InstanceSpec{Tags: sim.Tags{"shard": "data"}})
		other.last = map[string]host.LastVolume{"/mnt/data": {Volume: id, Unmounted: true}}
		claim := w.claims(strings.Replace(plainCreate, "/mnt/data", "'/mnt/${instance.tags.shard}'", 1))
		testenv.Fails(w.T, other.once(claim), problem.Refused, string(id))
		w.hasVolumes(1)
		w.delete(id)
		w.Must(other.once(claim))
	})
}

func TestRefusedEditsCanBeUndone(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const file = "%s: {tags: {role: a%s}, dir: /mnt/a, create: {size: 1}}, %s: {tags: {role: b%s}, dir: /mnt/b, create: {size: 1}}"
		n, original := w.node(sim.InstanceSpec{}), w.claims(fmt.Sprintf(file, "a", "", "b", ""))
		w.Must(n.once(original))
		before := maps.Clone(n.mounts)
		clear(n.mounts)
		testenv.Fails(w.T, n.once(w.claims(fmt.Sprintf(file, "b", ", env: x", "a", ""))), problem.Refused)
		clear(n.mounts)
		testenv.Fails(w.T, n.once(w.claims(fmt.Sprintf(file, "b", ", env: x", "a", ", env: x"))), problem.Refused)
		if w.Must(n.once(original)); !maps.Equal(n.mounts, before) {
			w.T.Fatalf("the mounts are %v, and were %v", n.mounts, before)
		}
	})
}

func TestASnapshotOfATwinDoesNotBeatTheClaimsOwn(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(creatingClaim)
		drill := w.restore("drill", w.backUp(id, ""), pooled)
		own, ofTwin := w.backUp(id, ""), w.backUp(drill, "")
		w.delete(id, drill)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(own), string(ofTwin))
		w.hasVolumes(0)
	})
}

func TestAClaimPrefersItsOwnFreeVolumeToOneThatIsAttached(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(poolClaim)
		w.detach(id, n)
		w.attach(w.used(w.volume("other", pooled)), n)
		if w.Must(n.once(w.claims(poolClaim))); n.mounts["/mnt/data"] != id {
			w.T.Fatalf("the mounts are %v, want %s", n.mounts, id)
		}
	})
}

func TestTwoAgentsOfOneHostTakeTwoVolumesOfAPool(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		a, b, n := w.used(w.volume("a", pooled)), w.used(w.volume("b", pooled)), w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims("one: {tags: {role: db}, dir: /mnt/1}")))
		w.Must(n.once(w.claims("two: {tags: {role: db}, dir: /mnt/2}")))
		n.has(a, b)
	})
}

func TestARefusalOutlastsEC2(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(poolClaim)
		w.retag(id, "role", "retired")
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Refused, string(id))
		w.Fault(sim.Fault{Kind: sim.Fail, Code: "Unavailable"})
		if err := n.once(w.claims(poolClaim)); err == nil || len(n.mounts) > 0 {
			w.T.Fatalf("got %v, with the mounts %v", err, n.mounts)
		}
	})
}

func TestAMountThatWasMadeWithoutEC2IsConfirmedLater(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(poolClaim)
		w.retag(id, "role", "retired")
		w.Fault(sim.Fault{Kind: sim.Fail, Code: "Unavailable", For: time.Minute})
		n.start(w.claims(poolClaim)).says("is mounted")
		n.says(string(id) + " was mounted while EC2 did not answer")
		w.retag(id, "role", "db")
		n.says("is mounted")
	})
}

func TestDataThatAClaimWentBackFromDoesNotReturn(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, old := w.created(creatingClaim)
		good, bad := w.backUp(old, ""), w.backUp(old, "")
		restored := w.restore("restored", good, pooled)
		_, err := n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: restored})
		w.Must(err)
		w.Must(n.once(w.claims(creatingClaim)))
		n.says("where one is expected")
		clear(n.mounts)
		w.delete(old)
		w.destroy(restored, n)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(good), string(bad))
	})
}

func TestAMultiAZVolumeIsMountedAfterItsZonesSwap(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(poolClaim)
		w.Must(w.FailOverVolume(string(id), sim.Region+"b"))
		w.Must(n.once(w.claims(poolClaim)))
		n.has(id)
	})
}
