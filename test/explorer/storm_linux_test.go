package explorer

import (
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
)

const outsider = "storm"

// A storm is the faults of one seed.
type storm struct {
	*world
	dice

	recoveries sync.WaitGroup
}

func newStorm(w *world) *storm { return &storm{world: w, dice: w.dice(outsider)} }

// rage returns once every fault has ended. A seed uses only some kinds of
// fault, because all of them at once would let little work get far.
func (s *storm) rage() {
	kinds := []func(){s.crash, s.crash, s.crash, s.breakCalls, s.breakCalls, s.breakTransitions, s.changeKey, s.detachFromOutside, s.reboot}
	s.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	kinds = kinds[:2+s.IntN(len(kinds)-1)]
	gap := pick(s.dice, 3*time.Second, 6*time.Second)
	for end := time.Now().Add(stormLasts); s.sleep(s.upTo(gap)) && time.Now().Before(end); {
		pick(s.dice, kinds...)()
	}
	s.recoveries.Wait()
	s.must(s.cloud.ClearFaults())
	s.must(s.cloud.SetKey(sim.Key{Alias: keyAlias}))
	s.journal.notef(outsider, "calm")
	s.calm.Store(true)
}

func (s *storm) announce(kind, detail string) {
	s.total.add("faults: " + kind)
	s.journal.notef(outsider, "%s %s", kind, detail)
}

// seize claims programs for one outage, unless another has any of them.
func (w *world) seize(programs ...crashable) bool {
	if slices.ContainsFunc(programs, func(p crashable) bool { _, down := w.down.Load(p); return down }) {
		return false
	}
	for _, p := range programs {
		w.down.Store(p, true)
		p.kill()
	}
	return true
}

func (w *world) revive(programs ...crashable) {
	for _, p := range programs {
		p.start()
		w.down.Delete(p)
	}
}

func (s *storm) crash() {
	victim, pause := pick(s.dice, pick(s.dice, s.programs...), crashable(s.controller)), s.upTo(time.Second)
	if s.seize(victim) {
		s.announce("crash", victim.String())
		s.recoveries.Go(func() {
			s.sleep(pause)
			s.revive(victim)
		})
	}
}

// reboot cuts an instance's power, for a moment or for long enough to be proven down.
func (s *storm) reboot() {
	i, pause := pick(s.dice, s.instances...), pick(s.dice, time.Second, s.upTo(40*time.Second))
	if !s.seize(i.programs...) {
		return
	}
	s.announce("reboot", i.name)
	s.must(s.cloud.StopInstance(i.id))
	s.recoveries.Go(func() {
		i.await(sim.Stopped)
		i.loseMounts()
		s.sleep(pause)
		s.must(s.cloud.StartInstance(i.id))
		i.await(sim.Running)
		s.journal.notef(outsider, "%s is back", i.name)
		s.revive(i.programs...)
	})
}

func (s *storm) breakCalls() {
	fault := sim.Fault{
		Kind:   pick(s.dice, sim.LoseReply, sim.LoseReply, sim.Fail, sim.Throttle),
		Action: pick(s.dice, "", "CreateVolume", "AttachVolume", "DetachVolume", "DeleteVolume", "ModifyVolume", "CreateSnapshot", "CreateTags", "DeleteTags", "DescribeVolumes", "DescribeInstances"),
	}
	if s.oneIn(3) {
		fault.For = time.Second + s.upTo(15*time.Second)
	} else {
		fault.Count = 1 + s.IntN(5)
	}
	s.announce(string(fault.Kind), fault.Action)
	s.must(s.cloud.Inject(fault))
}

func (s *storm) breakTransitions() {
	kind := pick(s.dice, sim.StuckAttach, sim.FailedAttach, sim.NoDisk, sim.StaleLink, sim.StuckDetach, sim.BusyDetach, sim.FailedModify)
	s.announce(string(kind), "")
	s.must(s.cloud.Inject(sim.Fault{Kind: kind, Count: 1, For: 10*time.Second + s.upTo(time.Minute)}))
}

func (s *storm) changeKey() {
	key := pick(s.dice, sim.Key{}, sim.Key{}, sim.Key{State: sim.KeyDisabled}, sim.Key{Access: sim.KeyDenied}, sim.Key{Access: sim.KeyNoGrant})
	key.Alias = keyAlias
	s.announce("key change", string(key.State)+string(key.Access))
	s.must(s.cloud.SetKey(key))
}

func (s *storm) detachFromOutside() {
	draw := s.Int()
	attached := slices.DeleteFunc(s.cloud.Volumes(), func(v sim.Volume) bool { return len(v.Attachments) == 0 })
	if len(attached) == 0 {
		return
	}
	slices.SortFunc(attached, func(a, b sim.Volume) int { return a.Created.Compare(b.Created) })
	id := attached[draw%len(attached)].ID
	s.announce("outside detach", id)
	s.forceDetach(id)
}

func (w *world) forceDetach(id string) {
	on, err := w.cloud.Access(sim.Local)
	w.must(err)
	query := url.Values{"Action": {"DetachVolume"}, "VolumeId": {id}, "Force": {"true"}}
	request, err := http.NewRequestWithContext(w.ctx, http.MethodGet, on.Endpoint+"?"+query.Encode(), nil)
	w.must(err)
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+on.AccessKeyID+"/")
	if response, err := w.sendChange(outsider, "DetachVolume", id, request); err == nil { // faults strike outsiders too
		w.journal.notef(outsider, "  ec2:DetachVolume %s, forced: %s", id, response.Status)
		w.must(response.Body.Close())
		if response.StatusCode == http.StatusUnauthorized {
			w.breachf("the outside detach was not let in, so it tests nothing")
		}
	}
}
