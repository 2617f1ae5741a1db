package agent

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/agent/config"
	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// These tests are of what a new host learns from the tags that earlier hosts and restores have left.

func creating(selector string) string {
	return "data: {" + selector + ", dir: /mnt/data, create: {size: 1, from: snapshot-or-blank}}"
}

// foreign makes a volume as another tool would.
func (w *fleet) foreign(name string, tags volume.Tags) volume.ID {
	id := w.volume(name, tags)
	w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, []string{volume.TagCreatedBy, volume.TagCreatedAs}))
	return id
}

func TestAnEditOnANewHostDoesNotStartEmptyBesideTheVolumeThatWasOnItsDirectory(t *testing.T) {
	type edit struct {
		before, after string
		// evenInUse says that the old host may still be running.
		evenInUse bool
	}
	stories(t, sim.Settings{}, map[string]edit{
		"a gained tag":                  {"tags: {role: db}", "tags: {role: db, env: prod}", true},
		"two gained tags":               {"tags: {role: db}", "tags: {role: db, env: prod, tier: gold}", true},
		"one that it had, and one more": {"tags: {role: db}", "tags: {role: db, team: pay, tier: gold}", true},
		"a renamed key":                 {"tags: {role: db}", "tags: {service: db}", true},
		"a mistyped value":              {"tags: {role: db, team: pay}", "tags: {role: db, team: pya}", true},
		"a mistyped name":               {"volume: pg-1", "volume: pq-1", true},
		"a mistyped key":                {"tags: {role: db}, tagKeys: [team]", "tags: {role: db}, tagKeys: [taem]", true},
		"a mistyped key, alone":         {"tagKeys: [team]", "tagKeys: [taem]", true},
		"a lost hyphen":                 {"volume: pg-1", "volume: pg1", true},
		"a lost number":                 {"volume: pg-1", "volume: pg-", true},
		"another value":                 {"tags: {role: db}", "tags: {role: postgres}", false},
		"two other values":              {"tags: {role: db, team: pay}", "tags: {role: postgres, team: billing}", false},
		"another name":                  {"volume: pg-1", "volume: orders", false},
		"tags in a name's place":        {"volume: pg-1", "tags: {app: orders}", false},
	}, func(w *fleet, e edit) {
		id, old := w.foreign("pg-1", pooled.With("team", "pay")), w.node(sim.InstanceSpec{})
		w.Must(old.once(w.claims(creating(e.before))))
		if e.evenInUse {
			w.newHostRefuses(creating(e.after), string(id), string(old.id))
		}
		snapshot := w.backUp(id, "")
		w.detach(id, old)
		w.newHostRefuses(creating(e.after), string(id), "--untag "+volume.TagMountedBy)
		if w.delete(id); e.evenInUse {
			w.newHostRefuses(creating(e.after), string(snapshot))
		}
	})
}

func TestOtherShardsAndServicesOnTheSameDirectoryStopNoNewClaim(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		for _, selector := range []string{"volume: db-1", "volume: db-2", "volume: db-c"} {
			w.created(creating(selector)) // each is left free
		}
		for _, shard := range []string{"europe", "asia"} {
			n := w.node(sim.InstanceSpec{Tags: map[string]string{"shard": shard}})
			w.Must(n.once(w.claims(`data: {tags: {role: db, shard: "${instance.tags.shard}"}, dir: /srv/db, create: {size: 1}}`)))
			w.detach(n.mounts["/srv/db"], n)
		}
		for _, selector := range []string{"tags: {app: blog, env: prod}", "tags: {app: shop, env: prod}", "tags: {service: mail, env: prod}", "volume: uploads"} {
			w.Must(w.node(sim.InstanceSpec{}).once(w.claims("data: {" + selector + ", dir: /srv/app, create: {size: 1}}")))
		}
		// All that a claim has had on another directory shares only a tag.
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims("data: {volume: logs, dir: /var/log/app, create: {size: 1, tags: {env: test}}}")))
		w.detach(n.mounts["/var/log/app"], n)
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims("data: {tags: {env: test, role: queue}, dir: /srv/queue, create: {size: 1}}")))
		w.hasVolumes(11)
	})
}

func TestAnotherToolsVolumeThatIsRetaggedIsNotReplacedByAnEmptyOne(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"role": "tags: {role: db}", volume.TagName: "volume: pg"}, func(w *fleet, selector string) {
		id := w.foreign("pg", pooled)
		w.created(creating(selector))
		w.Must(w.admin.ChangeTags(w.T.Context(), id, volume.Tags{volume.TagName: "archive"}, []string{"role"}))
		w.newHostRefuses(creating(selector), string(id))

		blank := w.volume("pg", pooled)
		n := w.node(sim.InstanceSpec{})
		plain := w.claims("data: {" + selector + ", dir: /mnt/data}")
		testenv.Fails(w.T, n.once(plain), problem.Refused, string(id), "--untag "+volume.TagMountedBy)
		w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, []string{volume.TagMountedBy}))
		w.Must(n.once(plain))
		n.has(blank)
	})
}

func TestAMountNeedsNoPermissionToTag(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id, n := w.foreign("pg", pooled), w.node(sim.InstanceSpec{})
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "CreateTags"})
		w.Must(n.once(w.claims(poolClaim)))
		if n.has(id); n.agent.Report().Claims[0].Warning != "" {
			w.T.Fatalf("the report is %+v", n.agent.Report())
		}
	})
}

func TestAVolumeIsTaggedOnlyAtItsFirstMount(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.used(w.volume("other", volume.Tags{"role": "log"}))
		for range 2 {
			w.created(creatingClaim)
			w.created("data: {tags: {role: log}, dir: /mnt/data}")
		}
		if calls := w.Calls()["CreateTags"].Total; calls != 2 {
			w.T.Fatalf("CreateTags was called %d times", calls)
		}
	})
}

func TestTheSnapshotOfADrillIsNotRestoredInPlaceOfTheClaims(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"mounts are tagged": false, "tagging is denied": true}, func(w *fleet, denied bool) {
		id := w.volume("db", pooled)
		if denied {
			w.Fault(sim.Fault{Kind: sim.Deny, Action: "CreateTags", Volume: string(id)})
		}
		w.created(creatingClaim)
		first, second := w.backUp(id, ""), w.backUp(id, "")
		drill := w.restore("drill", first, pooled)
		ofDrill := w.backUp(drill, "")
		w.delete(drill, id)
		w.newHostRefuses(creatingClaim, string(second), string(ofDrill))
	})
}

func TestTheSnapshotOfARestoreThatTheClaimHasUsedIsRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		absent, first := w.created(creatingClaim)
		good := w.backUp(first, "")
		w.delete(first)
		second := w.restore("by hand", good, pooled.With("ticket", "42"))
		w.created(creatingClaim)
		want := w.backUp(second, "")
		w.delete(second)
		_, third := w.created(creatingClaim)
		if v, _ := w.Volume(string(third)); v.SnapshotID != string(want) {
			w.T.Fatalf("the claim has %+v, want a restore of %s", v, want)
		}
		want = w.backUp(third, "")
		w.delete(third)
		absent.restores(creatingClaim, want)
	})
}

func TestANewerSeedIsNotRestoredOverTheClaimsOwnSnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {role: db}, dir: /mnt/data, create: {size: 1, from: snapshot, snapshotTags: {seed: db}}}"
		golden := w.used(w.volume("golden", volume.Tags{"seed": "db"}))
		w.backUp(golden, "")
		_, id := w.created(claim)
		own, seed := w.backUp(id, ""), w.backUp(golden, "")
		w.delete(id)
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(claim)), problem.Refused, string(seed), string(own), "--forget")
		n.forget("data")
		n.restores(claim, seed)
	})
}

func TestNothingIsRestoredBesideAPersonsRestoreUnderAnotherName(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(byName)
		w.restore("last month's drill", w.backUp(id, ""), nil)
		last := w.backUp(id, "")
		w.delete(id)
		restored := w.restore("restored", last, nil)
		w.newHostRefuses(byName, string(restored))
		w.delete(restored)
		w.node(sim.InstanceSpec{}).restores(byName, last)
	})
}

func TestDataThatAClaimWentBackFromDoesNotReturnOnceTheChosenSnapshotHasExpired(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, left := w.created(creatingClaim)
		good, bad := w.backUp(left, ""), w.backUp(left, "")
		w.delete(left)
		restored := w.restore("restored", good, pooled)
		testenv.Value(n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: restored}))
		w.Must(n.once(w.claims(creatingClaim)))
		w.Must(w.admin.DeleteSnapshot(w.T.Context(), good))
		w.destroy(restored, n)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(good), string(bad))
	})
}

func TestAPoolTakesNoOldCopyOfADeletedMember(t *testing.T) {
	const named = "data: {tags: {role: db}, memberTag: member, dir: /mnt/data}"
	stories(t, sim.Settings{}, map[string]string{"with names": named, "without": poolClaim}, func(w *fleet, claim string) {
		lost := w.used(w.volume("m1", pooled.With("member", "m1")))
		w.attach(w.used(w.volume("m2", pooled.With("member", "m2"))), w.node(sim.InstanceSpec{}))
		drill := w.restore("drill", w.backUp(lost, ""), pooled.With("member", "m1"))
		later := w.backUp(lost, "")
		w.delete(lost)
		n := w.node(sim.InstanceSpec{})
		err := n.once(w.claims(claim))
		testenv.Fails(w.T, err, problem.Refused, string(drill), string(later))
	})
}

func TestACopyFromTwoRestoresBackIsATwin(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("db", pooled))
		oldest := w.backUp(id, "")
		for _, name := range []string{"second", "third"} {
			next := w.restore(name, w.backUp(id, ""), pooled)
			w.delete(id)
			id = next
		}
		w.newHostRefuses(poolClaim, string(id), string(w.restore("drill", oldest, pooled)))
	})
}

func TestARestoredMemberIsNoTwinOfAnotherOnceItsSnapshotHasExpired(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.used(w.volume("m1", pooled))
		lost := w.used(w.volume("m2", pooled))
		snapshot := w.backUp(lost, "")
		w.delete(lost)
		w.restore("m2", snapshot, pooled)
		w.Must(w.admin.DeleteSnapshot(w.T.Context(), snapshot))
		for range 2 {
			w.Must(w.node(sim.InstanceSpec{}).once(w.claims(poolClaim)))
		}
	})
}

func TestALargePoolLooksAtEveryFreeMatchBeforeItFormatsOne(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("data", pooled))
		for i := range 16 {
			w.volume(fmt.Sprint("spare ", i), pooled)
		}
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "CreateTags"})
		for range 3 {
			if _, got := w.created(poolClaim); got != id {
				w.T.Fatalf("the claim has %s, want %s", got, id)
			}
		}
	})
}

func TestAPoolGoesStraightToTheVolumeThatItHasUsed(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.volume("data", pooled)
		_, id := w.created(poolClaim)
		for i := range 10 {
			w.volume(fmt.Sprint("spare ", i), pooled)
		}
		for range 3 {
			w.created(poolClaim)
		}
		if calls := w.Calls()["AttachVolume"].Total; calls != 4 || len(w.formats) != 1 || w.formats[id] != 1 {
			w.T.Fatalf("%d attaches, and the formats %v", calls, w.formats)
		}
	})
}

func TestAPoolFormatsNoSpareWhileAMatchThatItHasUsedIsOutOfReach(t *testing.T) {
	type setting struct {
		claim  string
		zone   string
		hinder func(*fleet, *node, volume.ID)
	}
	const named = "data: {tags: {role: db}, memberTag: member, dir: /mnt/data}"
	stories(t, sim.Settings{}, map[string]setting{
		"in another zone":          {poolClaim, sim.OtherZone, func(w *fleet, old *node, id volume.ID) { w.detach(id, old) }},
		"stopped, in another zone": {poolClaim, sim.OtherZone, func(w *fleet, old *node, _ volume.ID) { w.Must(w.StopInstance(string(old.id))) }},
		"hibernated":               {poolClaim, sim.Zone, func(w *fleet, old *node, _ volume.ID) { w.Must(w.HibernateInstance(string(old.id))) }},
		"that has lost its member": {named, sim.Zone, func(w *fleet, old *node, id volume.ID) {
			w.detach(id, old)
			w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, []string{"member"}))
		}},
	}, func(w *fleet, s setting) {
		id, old := w.volume("data", pooled.With("member", "a")), w.node(sim.InstanceSpec{})
		w.Must(old.once(w.claims(s.claim)))
		s.hinder(w, old, id)
		time.Sleep(time.Minute)
		spare := w.volume("spare", pooled.With("member", "b"), func(spec *volume.Spec) { spec.Zone = volume.Zone(s.zone) })
		n := w.node(sim.InstanceSpec{Zone: s.zone})
		err := n.once(w.claims(s.claim))
		if err == nil || !strings.Contains(err.Error(), string(id)) || w.formats[spare] > 0 {
			w.T.Fatalf("got %v, and the formats %v", err, w.formats)
		}
		n.forget("data")
		w.Must(n.once(w.claims(s.claim)))
	})
}

func TestOneHostsRefusalDoesNotLetTheNextStartEmpty(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("data", pooled))
		snapshot := w.backUp(id, "")
		w.delete(id)
		w.volume("a", pooled)
		w.volume("b", pooled)
		for range 2 {
			w.newHostRefuses(poolClaim, string(snapshot))
		}
	})
}

func TestAPoolGrowsAfterAMemberWasRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.used(w.volume("first", pooled))
		for _, name := range []string{"second", "third"} {
			next := w.restore(name, w.backUp(id, ""), pooled)
			w.delete(id)
			id = next
		}
		w.volume("new member", pooled)
		for range 2 {
			w.Must(w.node(sim.InstanceSpec{}).once(w.claims(poolClaim)))
		}
	})
}

func TestSeparateRunsWithOverlappingTagsKeepTheirOwnVolumes(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const wal = "wal: {tags: {role: db, kind: wal}, dir: /mnt/wal}"
		w.volume("db", pooled)
		w.volume("wal", pooled.With("kind", "wal"))
		first := w.node(sim.InstanceSpec{})
		w.Must(first.once(w.claims(poolClaim + ", " + wal)))
		for n, left := first, 6; left > 0; left-- {
			for _, id := range n.mounts {
				w.detach(id, n)
			}
			n = w.node(sim.InstanceSpec{})
			w.Must(n.once(w.claims(poolClaim)))
			if w.Must(n.once(w.claims(wal))); !maps.Equal(n.mounts, first.mounts) {
				w.T.Fatalf("the mounts are %v, and were %v", n.mounts, first.mounts)
			}
		}
	})
}

func TestAClaimFindsARestoreThatHasJustBeenMadeThoughReadsLag(t *testing.T) {
	for seed := range 8 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			play(t, sim.Settings{ReadLag: 10 * time.Second, Flicker: true, Seed: uint64(seed)}, func(w *fleet) {
				golden := w.used(w.volume("golden", nil))
				time.Sleep(time.Minute)
				spec := volume.Spec{Name: "restored", Tags: pooled, Placement: volume.Placement{Zone: sim.Zone}, Source: volume.Source{Snapshot: w.backUp(golden, "")}}
				n := w.node(sim.InstanceSpec{})
				time.Sleep(time.Minute)
				restored := testenv.Value(provision.New(w.admin).CreateDetached(w.T.Context(), spec))
				w.Must(n.once(w.claims(plainCreate)))
				n.has(restored.ID)
			})
		})
	}
}

func TestANewHostTakesNoOldCopyOfAVolumeThatHasLostItsTag(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		drill, later := w.restore("drill", w.backUp(id, ""), pooled), w.backUp(id, "")
		w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, []string{"role"}))
		w.newHostRefuses(creatingClaim, string(drill), string(later))
	})
}

func TestATypingMistakeBesideAVariableCreatesNothing(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		shard := sim.InstanceSpec{Tags: map[string]string{"shard": "eu"}}
		n := w.node(shard)
		w.Must(n.once(w.claims(creating(`volume: "postgres-${instance.tags.shard}"`))))
		for _, start := range []string{"postgers-", "postgres"} {
			testenv.Fails(w.T, w.node(shard).once(w.claims(creating(`volume: "`+start+`${instance.tags.shard}"`))), problem.Refused, string(n.mounts["/mnt/data"]))
		}
	})
}

func TestAVolumeThatTheClaimHasLeftForARestoreIsNotMountedAgain(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, original := w.created(creatingClaim)
		restored, next := w.restore("restored", w.backUp(original, ""), pooled), w.node(sim.InstanceSpec{})
		take := func(n *node, id volume.ID) {
			testenv.Value(n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: id}))
			w.Must(n.once(w.claims(creatingClaim)))
			n.has(id)
			clear(n.mounts)
		}
		testenv.Fails(w.T, next.once(w.claims(creatingClaim)), problem.Refused)
		take(next, restored)
		testenv.Fails(w.T, old.once(w.claims(creatingClaim)), problem.Refused, string(restored))

		latest := w.backUp(restored, "")
		w.backUp(original, "") // as a job does that goes by the tag
		w.destroy(restored, next)
		w.newHostRefuses(creatingClaim, string(latest))
		testenv.Fails(w.T, old.once(w.claims(creatingClaim)), problem.Refused, string(latest))

		take(old, original)
		w.Must(old.once(w.claims(creatingClaim))) // after a reboot
		w.detach(original, old)
		w.created(creatingClaim)
	})
}

func TestTwoPoolsWithTheSameTagsKeepTheirOwnVolumes(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		claims := w.claims(poolClaim + ", wal: {tags: {role: db}, dir: /mnt/wal}")
		w.volume("a", pooled)
		w.volume("b", pooled)
		first := w.node(sim.InstanceSpec{})
		w.Must(first.once(claims))
		for n, left := first, 4; left > 0; left-- {
			w.Must(w.StopInstance(string(n.id)))
			n = w.node(sim.InstanceSpec{})
			if w.Must(n.boot().Once(w.T.Context(), claims, 5*time.Minute)); !maps.Equal(n.mounts, first.mounts) {
				w.T.Fatalf("the mounts are %v, and were %v", n.mounts, first.mounts)
			}
		}
	})
}

func TestAnOldClaimRestoresNothingBesideTheRetaggedRestoreOfItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, first := w.created(creatingClaim)
		w.backUp(first, "")
		w.delete(first)
		_, second := w.created(creatingClaim)
		w.retag(second, "role", "orders")
		w.created(creating("tags: {role: orders}"))
		w.newHostRefuses(creatingClaim, string(second))
	})
}

func TestASeedIsNotRestoredOverASnapshotFromBeforeAnEdit(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {%s}, dir: /mnt/data, create: {size: 1, from: snapshot, snapshotTags: {seed: db}}}"
		w.backUp(w.used(w.volume("golden", volume.Tags{"seed": "db"})), "")
		_, id := w.created(fmt.Sprintf(claim, "role: orders"))
		own := w.backUp(id, "")
		w.delete(id)
		for _, edited := range []string{"role: ordres", "role: orders, env: prod"} {
			w.newHostRefuses(fmt.Sprintf(claim, edited), string(own))
		}
	})
}

func TestABlankVolumeThatCameWithAnEditIsNotFormatted(t *testing.T) {
	stories(t, sim.Settings{}, map[string]volume.Tags{"role: ordres": {"role": "ordres"}, "role: orders, env: prod": {"role": "orders", "env": "prod"}}, func(w *fleet, tags volume.Tags) {
		_, id := w.created(creating("tags: {role: orders}"))
		snapshot, blank := w.backUp(id, ""), w.volume("blank", tags)
		edited := "data: {tags: {" + strings.NewReplacer("=", ": ").Replace(volume.Selector{Tags: tags}.String()) + "}, dir: /mnt/data}"
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(edited)), problem.Refused, string(id), string(blank))
		w.delete(id)
		testenv.Fails(w.T, n.once(w.claims(edited)), problem.Refused, string(snapshot))
	})
}

func TestALookAtAVolumeLeavesItsClaimsTags(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.foreign("pg", pooled)
		w.created(creatingClaim)
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims("look: {volume: pg, dir: /look}")))
		w.detach(id, n)
		w.retag(id, "role", "database")
		w.newHostRefuses(creatingClaim, string(id))
	})
}

func TestTheSnapshotOfACopyWithTheClaimsMarksAndAnotherNameIsNotRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(byName)
		own := w.backUp(id, "")
		drill := w.restore("drill", own, testenv.Value(w.admin.Volume(w.T.Context(), id)).Tags.LastMount().Tags())
		ofDrill := w.backUp(drill, "")
		w.delete(id, drill)
		w.newHostRefuses(byName, string(own), string(ofDrill))
	})
}

func TestADrillDoesNotTakeOverOnceItsOriginalIsDeleted(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"it was mounted elsewhere": true, "the host passed it over": false}, func(w *fleet, elsewhere bool) {
		n, id := w.created(creatingClaim)
		first := w.backUp(id, "")
		w.backUp(id, "")
		drill := w.restore("drill", first, pooled)
		if elsewhere {
			tester := w.node(sim.InstanceSpec{})
			w.Must(tester.once(w.claims("drill: {volume: drill, dir: /drill}")))
			w.detach(drill, tester)
			w.delete(id)
			w.newHostRefuses(creatingClaim, string(drill))
		} else {
			w.Must(n.once(w.claims(creatingClaim)))
			w.destroy(id, n)
		}
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(drill))
	})
}

func TestAStandbyRestoresNothingWhileTheVolumeThatItWaitedForExists(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, first := w.created(creatingClaim)
		w.backUp(first, "")
		w.delete(first)
		primary, standby := w.node(sim.InstanceSpec{}), w.node(sim.InstanceSpec{})
		w.Must(primary.once(w.claims(creatingClaim)))
		id := primary.mounts["/mnt/data"]
		testenv.Fails(w.T, standby.once(w.claims(creatingClaim)), problem.InUse)
		w.Must(w.admin.ChangeTags(w.T.Context(), id, volume.Tags{"role": "retired"}, []string{volume.TagClaim, volume.TagMountedBy}))
		testenv.Fails(w.T, standby.once(w.claims(creatingClaim)), problem.Refused, string(id))
	})
}

func TestANewHostRefusesAMistypedDirectoryUntilItIsTold(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		mistyped, n := w.claims(strings.Replace(creatingClaim, "/mnt/data", "/mnt/dtaa", 1)), w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(mistyped), problem.Refused, `"/mnt/data"`, "--volume "+string(id))
		testenv.Value(n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: id}))
		w.Must(n.once(mistyped))
	})
}

func TestAPoolTakesNoSpareWithAFileSystemInPlaceOfTheVolumeThatItHasUsed(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, id := w.rebooted(poolClaim)
		spare, snapshot := w.used(w.volume("spare", pooled)), w.backUp(id, "")
		w.Must(w.StopInstance(string(old.id)))
		n := w.node(sim.InstanceSpec{})
		w.Must(n.boot().Once(w.T.Context(), w.claims(strings.Replace(poolClaim, "/mnt/data", "/srv/db", 1)), 5*time.Minute))
		n.has(id)
		w.destroy(id, n)
		w.newHostRefuses(poolClaim, string(spare), string(snapshot))
	})
}

func TestARetiredVolumeThatGetsItsTagsBackIsNotMounted(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, retired := w.created(creatingClaim)
		restored := w.restore("restored", w.backUp(retired, ""), pooled)
		w.retag(retired, "role", "retired")
		w.created(creatingClaim)
		w.retag(retired, "role", "db")
		w.retag(restored, "role", "none")
		w.newHostRefuses(creatingClaim, string(retired), string(restored))
	})
}

func TestANearMissOfAMembersNameFormatsNothing(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const claim = "data: {tags: {role: db}, memberTag: member, dir: /mnt/data}"
		w.volume("b", pooled.With("member", "b"))
		_, lost := w.created(claim)
		snapshot := w.backUp(lost, "")
		w.attach(w.volume("a", pooled.With("member", "a")), w.node(sim.InstanceSpec{}))
		w.delete(lost)
		w.volume("b", pooled.With("member", "B"))
		w.newHostRefuses(claim, string(snapshot))
	})
}

func TestAnEditThatArrivesWithARollingReplacementCreatesNothing(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		inGroup := func(name string) *node {
			return w.node(sim.InstanceSpec{Tags: map[string]string{"aws:autoscaling:groupName": name}})
		}
		old := inGroup("orders")
		w.Must(old.once(w.claims(creating("tags: {role: db}"))))
		testenv.Fails(w.T, inGroup("orders").once(w.claims(creating("tags: {role: postgres}"))), problem.Refused, string(old.mounts["/mnt/data"]))
		w.Must(inGroup("wiki").once(w.claims(creating("tags: {role: postgres}"))))
	})
}

func TestARestoreOfAnotherServicesSnapshotDoesNotReplaceTheClaimsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(creatingClaim)
		own := w.backUp(id, "")
		w.delete(id)
		wrong := w.restore("db", w.backUp(w.used(w.volume("wiki", volume.Tags{"role": "wiki"})), ""), pooled)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(wrong), "no restore")
		w.newHostRefuses(creatingClaim, string(wrong), string(own))
	})
}

func TestAHostLeavesItsVolumeOnlyForATwinThatTheClaimHasReallyMounted(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, original := w.created(creatingClaim)
		copiedTags := pooled.Changed(testenv.Value(w.admin.Volume(w.T.Context(), original)).Tags.LastMount().Tags(), nil)
		twin, next := w.restore("by a backup tool", w.backUp(original, ""), copiedTags), w.node(sim.InstanceSpec{})
		w.Must(w.admin.ChangeTags(w.T.Context(), twin, nil, []string{volume.TagRestoredFrom}))
		w.Must(old.once(w.claims(creatingClaim)))
		clear(old.mounts)

		testenv.Fails(w.T, next.once(w.claims(creatingClaim)), problem.Refused)
		testenv.Value(next.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: twin}))
		w.Must(next.once(w.claims(creatingClaim)))
		testenv.Fails(w.T, old.once(w.claims(creatingClaim)), problem.Refused, string(twin))
	})
}

func TestAPoolThatHasLostItsVolumeDoesNotTakeThatOfAnotherDirectory(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		claims, first := w.claims(poolClaim+", wal: {tags: {role: db}, dir: /mnt/wal}"), w.node(sim.InstanceSpec{})
		w.volume("a", pooled)
		w.volume("b", pooled)
		w.Must(first.once(claims))
		w.destroy(first.mounts["/mnt/data"], first)
		for n, left := first, 6; left > 0; left-- {
			w.detach(first.mounts["/mnt/wal"], n)
			n = w.node(sim.InstanceSpec{})
			testenv.Fails(w.T, n.once(claims), problem.NotFound, "claim data")
		}
	})
}

func TestAVariablesValueTellsAShardFromAnEdit(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		run := func(shard, name string) error {
			n := w.node(sim.InstanceSpec{Tags: map[string]string{"shard": shard}})
			err := n.once(w.claims(creating(`volume: "` + name + `-${instance.tags.shard}"`)))
			w.Must(w.StopInstance(string(n.id)))
			return err
		}
		for _, shard := range []string{"de", "be", "orders"} {
			w.Must(run(shard, "pg-data"))
		}
		testenv.Fails(w.T, run("de", "pg"), problem.Refused, "was last on")
		testenv.Fails(w.T, run("order", "pg-data"), problem.Refused, "was last on")
	})
}

func TestAPoolTakesNoRestoreOfAServiceWithOtherKeys(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(poolClaim)
		cacheHost := w.node(sim.InstanceSpec{})
		w.Must(cacheHost.once(w.claims("cache: {tags: {app: cache}, dir: /mnt/data, create: {size: 1}}")))
		own := w.backUp(id, "")
		w.destroy(id, n)
		wrong := w.restore("db", w.backUp(cacheHost.mounts["/mnt/data"], ""), pooled)
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Refused, string(wrong), "no restore")
		w.newHostRefuses(poolClaim, string(wrong), string(own))
	})
}

func TestATypingMistakeCreatesNothingAfterALookFromAnotherDirectory(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creating("tags: {role: orders}"))
		n := w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims("look: {tags: {role: orders}, dir: /look}")))
		w.detach(id, n)
		w.newHostRefuses(creating("tags: {role: ordres}"), string(id))
	})
}

func TestABackupToolsSnapshotOfADrillIsNotRestored(t *testing.T) {
	stories(t, sim.Settings{}, map[string]func(ofDrill, ofLive volume.Tags) volume.Tags{
		"with the claim's marks":  func(_, ofLive volume.Tags) volume.Tags { return ofLive },
		"with Berth's other tags": func(ofDrill, _ volume.Tags) volume.Tags { return ofDrill.Changed(nil, []string{volume.TagName}) },
		"with none of Berth's":    func(_, _ volume.Tags) volume.Tags { return pooled },
	}, func(w *fleet, pick func(ofDrill, ofLive volume.Tags) volume.Tags) {
		tagsOf := func(id volume.ID) volume.Tags {
			time.Sleep(time.Minute)
			return testenv.Value(w.admin.Volume(w.T.Context(), id)).Tags
		}
		_, id := w.created(creatingClaim)
		own := w.snapshot(id, tagsOf(id))
		drill := w.restore("drill", own, pooled)
		ofDrill := w.snapshot(drill, pick(tagsOf(drill), tagsOf(id)))
		w.delete(id, drill)
		w.newHostRefuses(creatingClaim, string(own), string(ofDrill))
	})
}

func TestAVolumeThatTheClaimHasLeftForAFreshCopyIsNotMountedAgain(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, left := w.created(creatingClaim)
		time.Sleep(time.Minute)
		successor := w.used(w.volume("filled by hand", pooled))
		testenv.Value(n.agent.claims.Resume(w.T.Context(), claim.ResumeRequest{Claim: "data", Volume: successor}))
		w.Must(n.once(w.claims(creatingClaim)))
		snapshot := w.backUp(successor, "")
		w.retag(successor, "role", "other")
		w.newHostRefuses(creatingClaim, string(left), string(successor))
		w.destroy(successor, n)
		w.newHostRefuses(creatingClaim, string(left), string(snapshot))
	})
}

func TestAClaimByIDFormatsNoReplacementOfAVolumeThatIsStillThere(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, blank := w.volume("db", nil), w.volume("replacement", nil)
		w.created("data: {volume: " + string(old) + ", dir: /mnt/data}")
		w.retag(blank, volume.TagName, "db")
		w.newHostRefuses("data: {volume: "+string(blank)+", dir: /mnt/data}", string(old))
	})
}

func TestTwoClaimsThatExpectOneVolumeAreRefused(t *testing.T) {
	_, err := config.Parse("agent.yaml", []byte("claims: {"+creatingClaim+", cache: {tags: {role: db}, dir: /cache}}"))
	testenv.Fails(t, err, problem.Invalid, "same tags")
}

func TestAHostWithARecordTakesNoOldCopyThatANewHostWouldRefuse(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, first := w.rebooted(poolClaim)
		oldest := w.backUp(first, "")
		w.destroy(first, n)
		second := w.restore("second", oldest, pooled)
		w.Must(n.once(w.claims(poolClaim)))
		drill, latest := w.restore("drill", oldest, pooled), w.backUp(second, "")
		w.destroy(second, n)
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Refused, string(drill), string(latest))
	})
}

func TestDataThatAClaimWasToldToForgetDoesNotReturn(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, first := w.created(plainCreate)
		forgotten := w.backUp(first, "")
		w.delete(first)
		n.forget("data")
		w.Must(n.once(w.claims(plainCreate)))
		w.destroy(n.mounts["/mnt/data"], n)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(forgotten), "--forget")
	})
}

func TestAFollowerFormatsNothingOfAMemberThatItsLeaderRefuses(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		claims, first := w.claims(fmt.Sprintf(memberClaims, "")), w.node(sim.InstanceSpec{})
		pair := func(member string) (data, log volume.ID) {
			return w.volume("data "+member, pooled.With("member", member)), w.volume("log "+member, volume.Tags{"role": "log", "member": member})
		}
		data, log := pair("a")
		w.Must(first.once(claims))
		w.detach(data, first)
		w.detach(log, first)
		pair("b")
		w.retag(data, "role", "other")
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(claims), problem.Refused, string(data))
		w.retag(data, "role", "db")
		w.Must(n.once(claims))
		if n.has(data, log); len(w.formats) != 2 {
			w.T.Fatalf("the formats are %v", w.formats)
		}

		clear(n.mounts)
		w.retag(data, "member", "c")
		if testenv.Fails(w.T, n.once(claims), problem.Conflict, `"a"`, `"c"`); len(n.mounts) > 0 {
			w.T.Fatalf("the mounts are %v", n.mounts)
		}
	})
}

func TestARefusalDoesNotLapseWhenAPersonAttachesTheVolumeToLookAtIt(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		edited, n := w.claims(creating("tags: {role: postgres}")), w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(edited), problem.Refused, string(id))
		looker := w.node(sim.InstanceSpec{})
		w.Must(looker.once(w.claims("look: {tags: {role: db}, dir: /look}")))
		testenv.Fails(w.T, n.once(edited), problem.Refused, string(id))
		snapshot := w.backUp(id, "")
		w.destroy(id, looker)
		testenv.Fails(w.T, n.once(edited), problem.Refused, string(snapshot))
	})
}

func TestAnEditedStandbyCreatesNothingBesideTheVolumeThatItWaitedFor(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.rebooted(plainCreate)
		standby := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, standby.once(w.claims(plainCreate)), problem.InUse)
		testenv.Fails(w.T, standby.once(w.claims(creating("tags: {role: postgres}"))), problem.Refused, string(id))
	})
}

func TestABackupToolsSnapshotOfARenamedCopyIsNotRestored(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(byName)
		tags := testenv.Value(w.admin.Volume(w.T.Context(), id)).Tags
		backUp := func(id volume.ID, name string, tags volume.Tags) volume.SnapshotID {
			time.Sleep(time.Minute)
			return testenv.Value(w.admin.CreateSnapshot(w.T.Context(), ebs.SnapshotRequest{Volume: id, Name: name, Tags: tags.With(volume.TagName, name)})).ID
		}
		own := backUp(id, "data", tags)
		staging := w.restore("staging", own, nil)
		ofStaging := backUp(staging, "staging", tags.Changed(testenv.Value(w.admin.Volume(w.T.Context(), staging)).Tags, nil))
		w.delete(id, staging)
		w.newHostRefuses(byName, string(own), string(ofStaging))
	})
}

func TestAShardThatWasSeededFromAnotherDoesNotStopThatOnesRestore(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(creating("tags: {role: db, shard: 2}"))
		w.attach(id, n)
		last := w.backUp(id, "")
		w.restore("split", last, pooled.With("shard", "3"))
		w.created(creating("tags: {role: db, shard: 3}"))
		w.destroy(id, n)
		w.node(sim.InstanceSpec{}).restores(creating("tags: {role: db, shard: 2}"), last)
	})
}

func TestADrillWithCopiedTagsIsNotExcusedByItsOwnBackup(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		tags := pooled.Changed(testenv.Value(w.admin.Volume(w.T.Context(), id)).Tags.LastMount().Tags(), nil)
		drill := w.restore("drill", w.backUp(id, ""), tags)
		w.Must(w.admin.ChangeTags(w.T.Context(), drill, nil, []string{volume.TagRestoredFrom}))
		latest := w.backUp(id, "")
		w.backUp(drill, "")
		w.delete(id)
		w.newHostRefuses(creatingClaim, string(drill), string(latest))
	})
}

func TestANewClaimDoesNotTakeTheVolumeOfOneWhoseTagsOverlap(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		const db = "data: {volume: db, dir: /mnt/data}"
		id := w.volume("db", volume.Tags{"env": "prod"})
		w.created(db)
		for range 4 {
			n := w.node(sim.InstanceSpec{})
			testenv.Fails(w.T, n.once(w.claims("cache: {tags: {env: prod}, dir: /cache, create: {size: 1}}, "+db)), problem.Conflict, "claim cache")
			if n.mounts["/mnt/data"] != id {
				w.T.Fatalf("the mounts are %v", n.mounts)
			}
			w.detach(id, n)
		}
	})
}

func TestARunningAgentTagsItsVolumeOnceAFailureHasPassed(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.foreign("pg", pooled)
		w.Fault(sim.Fault{Kind: sim.Fail, Action: "CreateTags", Code: "InternalError", For: 20 * time.Second})
		w.node(sim.InstanceSpec{}).start(w.claims(poolClaim)).says(ready)
		time.Sleep(2 * time.Minute)
		if v, _ := w.Volume(string(id)); v.Tags[volume.TagMountedOn] != "/mnt/data" {
			w.T.Fatalf("the tags are %v", v.Tags)
		}
	})
}

func TestARestoreOfStagingDoesNotReplaceTheVolumeThatStagingWasCopiedFrom(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(creatingClaim)
		own := w.backUp(id, "")
		staging := w.restore("staging", own, volume.Tags{"role": "staging"})
		w.Must(w.node(sim.InstanceSpec{}).once(w.claims("data: {tags: {role: staging}, dir: /mnt/data}")))
		w.delete(id)
		wrong := w.restore("db", w.backUp(staging, ""), pooled)
		testenv.Fails(w.T, n.once(w.claims(creatingClaim)), problem.Refused, string(wrong), "no restore")
		w.newHostRefuses(creatingClaim, string(wrong), string(own))
	})
}

func TestAVolumeThatIsRenamedAndThenDeletedIsFoundByItsLastSnapshot(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creating("volume: data"))
		snapshot := w.backUp(id, "")
		w.retag(id, volume.TagName, "orders")
		w.created(creating("volume: orders"))
		w.delete(id)
		w.newHostRefuses("data: {volume: orders, dir: /mnt/data, create: {size: 1}}", string(snapshot))
		w.node(sim.InstanceSpec{}).restores(creating("volume: orders"), snapshot)
	})
}
