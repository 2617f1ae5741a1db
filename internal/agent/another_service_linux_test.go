package agent

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

const twoServices = "db: {tags: {role: %s}, dir: %s, create: {size: 1}}, cache: {tags: {role: %s}, dir: %s, create: {size: 1}}"

// twoServicesRan leaves both volumes attached to a host that has rebooted.
func (w *fleet) twoServicesRan() (n *node, db, cache volume.ID) {
	n = w.node(sim.InstanceSpec{})
	w.Must(n.once(w.claims(fmt.Sprintf(twoServices, "db", "/mnt/data", "cache", "/mnt/cache"))))
	db, cache = n.mounts["/mnt/data"], n.mounts["/mnt/cache"]
	clear(n.mounts)
	return n, db, cache
}

func (n *node) take(name string, id volume.ID) {
	n.w.T.Helper()
	_, err := n.agent.claims.Resume(n.w.T.Context(), claim.ResumeRequest{Claim: name, Volume: id})
	n.w.Must(err)
}

func TestANewHostGivesADirectoryNoOtherServicesVolume(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"pasted tags": false, "swapped tags on the volumes": true}, func(w *fleet, retagged bool) {
		old, db, cache := w.twoServicesRan()
		w.detach(db, old)
		w.detach(cache, old)
		claims := creating("tags: {role: cache}")
		if retagged {
			w.retag(db, "role", "cache")
			w.retag(cache, "role", "db")
			claims = creating("tags: {role: db}")
		}
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims(claims)), problem.Refused, string(db), "--volume "+string(cache))
		n.has()
		n.take("data", cache)
		w.Must(n.once(w.claims(claims)))
		n.has(cache)
	})
}

func TestSwappedDirectoriesAreRefused(t *testing.T) {
	stories(t, sim.Settings{}, map[string]bool{"by the tags": true, "by the records": false}, func(w *fleet, tagged bool) {
		n, db, cache := w.twoServicesRan()
		if !tagged {
			w.Must(w.admin.ChangeTags(w.T.Context(), db, nil, []string{volume.TagMountedBy}))
			w.Must(w.admin.ChangeTags(w.T.Context(), cache, nil, []string{volume.TagMountedBy}))
		}
		swapped := w.claims(fmt.Sprintf(twoServices, "db", "/mnt/cache", "cache", "/mnt/data"))
		testenv.Fails(w.T, n.once(swapped), problem.Refused, string(db), string(cache))
		if len(n.mounts) > 0 {
			w.T.Fatalf("the mounts are %v", n.mounts)
		}
		n.take("db", db)
		n.take("cache", cache)
		if w.Must(n.once(swapped)); n.mounts["/mnt/cache"] != db {
			w.T.Fatalf("the mounts are %v", n.mounts)
		}
	})
}

func TestARunningAgentDoesNotFallBackOnADrillFromWhileItRan(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{}).start(w.claims(plainCreate))
		n.says(ready)
		id := volume.ID(n.attached()[0].ID)
		drill := w.restore("drill", w.backUp(id, ""), pooled)
		time.Sleep(5 * time.Second)
		w.Fault(sim.Fault{Kind: sim.Deny, Action: "AttachVolume", Volume: string(id)})
		w.destroy(id, n)
		n.says(string(drill) + " is a copy that may be older")
		n.has()
	})
}

func TestANewHostTakesNoDrillThatWasUsedElsewhere(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(creatingClaim)
		snapshot := w.backUp(id, "")
		drill, n := w.restore("drill", snapshot, pooled), w.node(sim.InstanceSpec{})
		w.Must(n.once(w.claims("drill: {volume: drill, dir: /mnt/drill}")))
		w.detach(drill, n)
		w.delete(id)
		w.newHostRefuses(creatingClaim, string(drill), string(snapshot))
	})
}

func TestAnEditIsToldFromAShardByItsTemplateAndItsGroup(t *testing.T) {
	type edit struct{ before, after, group string }
	stories(t, sim.Settings{}, map[string]edit{
		"a literal becomes a variable": {"tags: {shard: orders}", `tags: {shard: "${instance.tags.shard}"}`, ""},
		"the wrong variable":           {`tags: {shard: "${instance.tags.shard}"}`, `tags: {shard: "${instance.tags.env}"}`, ""},
		"a number, in the same group":  {"volume: pg15", "volume: pg16", "db"},
	}, func(w *fleet, e edit) {
		spec := sim.InstanceSpec{Tags: map[string]string{"shard": "europe", "env": "production"}}
		if e.group != "" {
			spec.Tags[volume.TagAutoScalingGroup] = e.group
		}
		old := w.node(spec)
		w.Must(old.once(w.claims(creating(e.before))))
		id := old.mounts["/mnt/data"]
		w.detach(id, old)
		testenv.Fails(w.T, w.node(spec).once(w.claims(creating(e.after))), problem.Refused, string(id))
		w.hasVolumes(1)
	})
}

func TestASnapshotThatIsTakenJustBeforeADeletionIsWaitedFor(t *testing.T) {
	play(t, sim.Settings{ReadLagFor: map[string]time.Duration{"DescribeSnapshots": 10 * time.Second}}, func(w *fleet) {
		_, id := w.created(plainCreate)
		snapshot := w.snapshot(id, pooled)
		w.delete(id)
		w.newHostRefuses(plainCreate, string(snapshot))
	})
}

func TestAHostDoesNotReturnToAVolumeThatAClaimByIDHasLeft(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, id := w.created(plainCreate)
		restored := w.restore("restored", w.backUp(id, ""), pooled)
		w.created("data: {volume: " + string(restored) + ", dir: /mnt/data}")
		testenv.Fails(w.T, old.once(w.claims(plainCreate)), problem.Refused, "has since used "+string(restored))
	})
}

func TestAnotherServicesSnapshotIsNotRestoredForItsName(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, _, cache := w.twoServicesRan()
		snapshot := w.backUp(cache, "orders")
		w.newHostRefuses("data: {volume: orders, dir: /mnt/orders, create: {size: 1, from: snapshot-or-blank}}", string(snapshot), string(cache))
	})
}

func TestAStandbyDoesNotRestoreTheVolumeThatTheClaimWentBackFrom(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		standby, id := w.created(creatingClaim)
		good := w.backUp(id, "")
		w.Must(w.admin.ChangeTags(w.T.Context(), id, volume.Tags{"role": "retired"}, []string{volume.TagClaim, volume.TagMountedBy}))
		restored := w.restore("restored", good, pooled)
		w.created(creatingClaim)
		current := w.backUp(restored, "")
		w.backUp(id, "")
		w.delete(id, restored)
		testenv.Fails(w.T, standby.once(w.claims(creatingClaim)), problem.Refused, string(current))
	})
}

func TestANewHostFormatsNoVolumeThatHasBeenMounted(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		w.formats[id] = 0 // somebody has zeroed it
		w.newHostRefuses(plainCreate, "has had a file system mounted", "berth format "+string(id))
	})
}

func TestAClaimKeepsItsRecordByItsSelectorAlone(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.created(plainCreate)
		w.delete(id)
		testenv.Fails(w.T, n.once(w.claims("renamed: {tags: {role: db}, dir: /srv/moved, create: {size: 1}}")), problem.Refused, string(id))
	})
}

func TestANewHostRefusesADirectoryAboveOrBelowTheLast(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		w.created(plainCreate)
		for _, dir := range []string{"/mnt", "/mnt/data/main"} {
			w.newHostRefuses("data: {tags: {role: db}, dir: "+dir+"}", "was last on")
		}
	})
}

func TestAPoolWhoseVolumeIsBorrowedTakesNoOtherClaims(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		id := w.volume("db", pooled)
		n, _ := w.created(poolClaim)
		staging := w.used(w.volume("staging", pooled.With("env", "staging")))
		w.attach(id, w.node(sim.InstanceSpec{}))
		w.created("data: {volume: staging, dir: /mnt/data}")
		testenv.Fails(w.T, n.once(w.claims(poolClaim)), problem.Refused, string(staging))
		n.has()
	})
}

func TestSharedSnapshotTagsRestoreNoOtherServicesData(t *testing.T) {
	stories(t, sim.Settings{}, map[string]string{"a name": "volume: users", "tags": "tags: {role: users}"}, func(w *fleet, selector string) {
		_, id := w.created(plainCreate)
		snapshot := w.snapshot(id, volume.Tags{"backup": "nightly"})
		w.attach(id, w.node(sim.InstanceSpec{}))
		w.newHostRefuses("data: {"+selector+", dir: /mnt/data, create: {size: 1, from: snapshot-or-blank, snapshotTags: {backup: nightly}}}", string(snapshot))
	})
}

func TestAnEditCreatesNothingBesideAVolumeThatIsBeingDetached(t *testing.T) {
	play(t, sim.Settings{Detach: time.Minute}, func(w *fleet) {
		old := w.node(sim.InstanceSpec{})
		w.Must(old.once(w.claims(plainCreate)))
		id := old.mounts["/mnt/data"]
		var detaching sync.WaitGroup
		defer detaching.Wait()
		detaching.Go(func() { w.detach(id, old) })
		time.Sleep(time.Second)
		w.newHostRefuses(creating("tags: {role: postgres}"), string(id))
	})
}

func TestAStandbyTakesNoDrillThatItHasSeenBesideTheVolumeInUse(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		holder, id := w.rebooted(plainCreate)
		n := w.node(sim.InstanceSpec{}).start(w.claims(plainCreate))
		n.says("waiting for a volume")
		drill := w.restore("drill", w.backUp(id, ""), pooled)
		n.says("2 volumes match")
		w.destroy(id, holder)
		n.says(string(drill) + " is a copy that may be older")
		n.has()
	})
}

func TestAGroupIsNotGivenAnotherGroupsVolumeWhileItsOwnIsUnused(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		in := func(group string) *node {
			return w.node(sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: group}})
		}
		hosts := map[string]*node{"prod": in("prod"), "staging": in("staging")}
		for group, n := range hosts {
			w.Must(n.once(w.claims(creating("volume: " + group))))
		}
		for _, n := range hosts {
			w.detach(n.mounts["/mnt/data"], n)
		}
		testenv.Fails(w.T, in("prod").once(w.claims(creating("volume: staging"))), problem.Refused, string(hosts["prod"].mounts["/mnt/data"]))
		w.Must(in("prod-next").once(w.claims(creating("volume: prod"))))
	})
}

func TestAnAgentThatExitsRemembersUntilWhenItHadItsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n := w.node(sim.InstanceSpec{}).start(w.claims(plainCreate))
		n.says(ready)
		id := volume.ID(n.attached()[0].ID)
		drill := w.restore("drill", w.snapshot(id, nil), pooled)
		time.Sleep(5 * time.Second)
		n.stop()
		clear(n.mounts)
		w.destroy(id, n)
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(drill)+" is a copy that may be older")
	})
}

func TestAClaimThatHasLostATagTakesNoOtherClaimsVolume(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		old, _, cache := w.twoServicesRan()
		w.detach(cache, old)
		n := w.node(sim.InstanceSpec{})
		testenv.Fails(w.T, n.once(w.claims("data: {tagKeys: [role], dir: /mnt/data}")), problem.Refused, string(cache))
		n.has()
	})
}

func TestAClaimOnItsInstancesIDDoesNotStartEmptyAtEachReplacement(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		spec, claims := sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db"}}, w.claims(creating(`tags: {host: "${instance.id}"}`))
		old := w.node(spec)
		w.Must(old.once(claims))
		testenv.Fails(w.T, w.node(spec).once(claims), problem.Refused, string(old.mounts["/mnt/data"])) // launched before the old one is terminated
		w.Must(w.node(spec).once(w.claims(`data: {tags: {host: "${instance.id}"}, dir: /mnt/data, create: {size: 1GiB, from: blank}}`)))
		w.detach(old.mounts["/mnt/data"], old)
		testenv.Fails(w.T, w.node(spec).once(claims), problem.Refused, string(old.mounts["/mnt/data"]))
	})
}

func TestAVolumeThatHasLostAllItsTagsIsNotReplacedByAnEmptyOne(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		w.Must(w.admin.ChangeTags(w.T.Context(), id, nil, testenv.Value(w.admin.Volume(w.T.Context(), id)).Tags.Keys()))
		w.newHostRefuses(plainCreate, string(id), "all of Berth's tags")
	})
}

func TestASnapshotIsNotRestoredToAnotherServicesDirectoryOrAMistypedOne(t *testing.T) {
	const restoring = "data: {tags: {role: %s}, dir: %s, create: {size: 1GiB, from: snapshot-or-blank}}"
	for _, edit := range [][2]string{{"cache", "/mnt/data"}, {"db", "/mnt/data/pg"}} {
		t.Run(edit[0], func(t *testing.T) {
			play(t, sim.Settings{}, func(w *fleet) {
				n, db, cache := w.twoServicesRan()
				for _, id := range []volume.ID{db, cache} {
					w.backUp(id, "")
					w.destroy(id, n)
				}
				w.newHostRefuses(fmt.Sprintf(restoring, edit[0], edit[1]), "correct the claim")
				w.Must(w.node(sim.InstanceSpec{}).once(w.claims(fmt.Sprintf(restoring, "db", "/srv/elsewhere"))))
			})
		})
	}
}

func TestAClaimWhoseVolumeIsDeletedTakesNoIdleOneOfAnotherClaim(t *testing.T) {
	for _, own := range []string{"tags: {role: db}", "tags: {role: db, env: prod}"} {
		t.Run(own, func(t *testing.T) {
			play(t, sim.Settings{}, func(w *fleet) {
				holder := w.node(sim.InstanceSpec{})
				w.Must(holder.once(w.claims(creating(own))))
				prod, staging := holder.mounts["/mnt/data"], w.used(w.volume("staging", volume.Tags{"role": "db", "env": "staging"}))
				other := w.node(sim.InstanceSpec{})
				w.Must(other.once(w.claims("data: {tags: {role: db, env: staging}, dir: /mnt/data}")))
				w.backUp(prod, "")
				w.backUp(staging, "")
				w.detach(staging, other)
				w.destroy(prod, holder)
				w.newHostRefuses(plainCreate, string(staging)+" may lack the current data", string(prod))
			})
		})
	}
}

func TestAClaimThatWouldCreateTakesNoVolumeThatAnotherClaimHasLeft(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, orders := w.created(creating("tags: {role: db, app: orders}"))
		for _, from := range []string{"", ", from: blank"} {
			w.newHostRefuses("billing: {tags: {role: db}, dir: /mnt/billing, create: {size: 1GiB"+from+"}}", string(orders)+" matches, but another claim has had it")
		}
	})
}

func TestTagsCopiedFromTheClaimsVolumeDoNotPassForItsUse(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		n, id := w.rebooted(plainCreate)
		tags := testenv.Value(w.admin.Volume(w.T.Context(), id)).Tags
		drill := w.restore("drill", w.snapshot(id, nil), nil)
		w.Must(w.admin.ChangeTags(w.T.Context(), drill, tags, []string{volume.TagRestoredFrom}))
		time.Sleep(time.Minute)
		w.Must(n.once(w.claims(plainCreate)))
		clear(n.mounts)
		w.destroy(id, n)
		testenv.Fails(w.T, n.once(w.claims(plainCreate)), problem.Refused, string(drill)+" is a copy that may be older")
	})
}

func TestABlankVolumeWithTheTagsOfADeletedOneIsNotFormatted(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		_, id := w.created(plainCreate)
		tags := testenv.Value(w.admin.Volume(w.T.Context(), id)).Tags
		w.delete(id)
		w.Must(w.admin.ChangeTags(w.T.Context(), w.volume("blank", nil), tags, nil))
		time.Sleep(time.Minute)
		w.newHostRefuses(plainCreate, "has had data on "+string(id))
	})
}

func TestEachInstanceOfAGroupMayStartFromASeed(t *testing.T) {
	play(t, sim.Settings{}, func(w *fleet) {
		seed := w.snapshot(w.used(w.volume("golden", nil)), volume.Tags{"seed": "db"})
		time.Sleep(time.Minute)
		for range 2 {
			n := w.node(sim.InstanceSpec{Tags: map[string]string{volume.TagAutoScalingGroup: "db"}})
			n.restores(`data: {tags: {host: "${instance.id}"}, dir: /mnt/data, create: {size: 1, from: snapshot, snapshotTags: {seed: db}}}`, seed)
		}
	})
}
