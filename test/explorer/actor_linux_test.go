package explorer

import (
	"context"
	"sync"
	"time"
)

// An actor makes requests of Berth, as Kubernetes or a person does.
type actor struct {
	*world
	dice

	name string
}

func (w *world) newActor(name string) actor { return actor{w, w.dice(name), name} }

// A request is made once, and checks the answer if that is success.
type request struct {
	verb, subject string
	send          func(timeout time.Duration) error
}

// ask makes a request of a program. The check gets the time at which it was made.
func ask[T any](p *program[T], verb, subject string, call func(context.Context, T) error, check func(began time.Time)) request {
	return request{verb, subject, func(timeout time.Duration) error {
		began := time.Now()
		err := p.serve(timeout, call)
		if err == nil {
			check(began)
		}
		return err
	}}
}

const forever = -1

// try reports whether a request succeeded within so many tries. In the storm it is often impatient.
func (a actor) try(tries int, r request) bool {
	for pause := time.Second; tries != 0 && !a.over(); tries, pause = tries-1, min(2*pause, 8*time.Second) {
		timeout := pick(a.dice, a.upTo(3*time.Second), 15*time.Second, time.Minute)
		if a.calm.Load() {
			timeout = time.Minute
		}
		if a.send(r, timeout) {
			return true
		}
		a.sleep(a.upTo(pause))
	}
	return false
}

func (a actor) send(r request, timeout time.Duration) bool {
	a.journal.notef(a.name, "%s %s", r.verb, r.subject)
	err := r.send(timeout)
	for _, i := range a.instances {
		i.checkMounts()
	}
	if err != nil {
		a.journal.notef(a.name, "%s failed: %v", r.verb, err)
		a.total.add("requests that failed")
		return false
	}
	a.journal.notef(a.name, "%s ok", r.verb)
	a.total.add("successes checked: " + r.verb)
	return true
}

// sometimesTwice overlaps a request with its repeat, as a sidecar does that has lost its place.
func (a actor) sometimesTwice(r request) request {
	once := r.send
	r.send = func(timeout time.Duration) error {
		var twin sync.WaitGroup
		defer twin.Wait()
		if delay := a.upTo(2 * time.Second); a.oneIn(6) {
			twin.Go(func() {
				a.sleep(delay)
				a.send(request{r.verb, r.subject + " again", once}, timeout)
			})
		}
		return once(timeout)
	}
	return r
}
