package explorer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/csi"
	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

var errCrashed = errors.New("the process is gone")

// A program is a part of Berth that can crash, and start again with nothing in memory.
type program[T any] struct {
	w              *world
	name, instance string
	boot           func(*process) T

	mu      sync.Mutex
	process *process
	service T
}

type crashable interface {
	fmt.Stringer
	kill()
	start()
}

func launch[T any](w *world, name, instance string, boot func(*process) T) *program[T] {
	p := &program[T]{w: w, name: name, instance: instance, boot: boot}
	p.start()
	w.programs = append(w.programs, p)
	return p
}

func (p *program[T]) String() string { return p.name }

func (p *program[T]) start() {
	fresh := &process{w: p.w, name: p.name, instance: p.instance}
	fresh.ctx, fresh.kill = context.WithCancel(progress.With(p.w.ctx, fresh))
	service := p.boot(fresh)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.process, p.service = fresh, service
}

func (p *program[T]) current() (*process, T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.process, p.service
}

func (p *program[T]) kill() {
	running, _ := p.current()
	if running.stateDir != "" {
		p.w.must(os.Remove(running.stateDir))
	}
	running.kill()
}

// serve handles one request. A process that dies meanwhile gives no answer.
func (p *program[T]) serve(timeout time.Duration, handle func(context.Context, T) error) error {
	running, service := p.current()
	ctx, cancel := context.WithTimeout(running.ctx, timeout)
	defer cancel()
	if ctx.Err() != nil {
		return errCrashed
	}
	if err := handle(ctx, service); running.ctx.Err() == nil {
		return err
	}
	return errCrashed
}

// A process is one life of a program.
type process struct {
	w              *world
	name, instance string
	ctx            context.Context
	kill           context.CancelFunc
	stateDir       string // a link that goes with the kill, so that the clean-up of a dead process leaves no hint
}

func (p *process) keepStateIn(stateDir string) *process {
	shared := filepath.Join(stateDir, "hints")
	p.stateDir = shared + "-" + rand.Text()
	p.w.must(errors.Join(os.MkdirAll(shared, 0o755), os.Symlink(shared, p.stateDir)))
	return p
}

func (p *process) access() awsconfig.Access {
	on, err := p.w.cloud.Access(p.instance)
	p.w.must(err)
	return testenv.AccessOf(on, p)
}

func (p *process) dial(released func(context.Context, volume.Evidence) error) *ebs.Client {
	client := ebs.New(ebs.Config{Access: p.access(), Timing: p.w.timing, StateDir: p.stateDir, Released: released})
	context.AfterFunc(p.ctx, client.Close)
	return client
}

// startCSI sets a driver up as berth csi does, but with no socket.
func (p *process) startCSI(config daemon.CSIConfig) csi.Server {
	config.Site.Timing, config.Log = p.w.timing, slog.New(slog.DiscardHandler)
	driver := testenv.Value(daemon.NewCSI(config))
	context.AfterFunc(p.ctx, driver.Close)
	go driver.RunControllers(p.ctx)
	return driver.Server
}

// RoundTrip cuts a dead process off from AWS, and checks and records each change that a live one sends.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	if p.ctx.Err() != nil {
		return nil, errCrashed
	}
	form, err := readForm(r)
	if err != nil {
		return nil, err
	}
	action, id := form.Get("Action"), form.Get("VolumeId")
	if action == "" || strings.HasPrefix(action, "Describe") || form.Get("DryRun") == "true" {
		return p.w.cloud.Transport().RoundTrip(r)
	}
	if action == "DetachVolume" {
		p.w.checkNotMounted(p.name, id, form.Get("InstanceId"))
		p.checkTakeover(id, form.Get("InstanceId"))
	}
	response, err := p.w.sendChange(p.name, action, id, r)
	outcome := "no reply"
	if err == nil {
		outcome = response.Status
	}
	p.w.journal.notef(p.name, "  ec2:%s: %s", strings.Join(strings.Fields(action+" "+id+" "+form.Get("InstanceId")+" "+form.Get("Device")), " "), outcome)
	p.w.checkNames()
	return response, err
}

// sendChange records a change first, because others can see its effect before its answer is back.
func (w *world) sendChange(who, action, id string, r *http.Request) (*http.Response, error) {
	w.journal.record(change{time.Now().Add(w.cloud.Settings().Latency), who, action, id})
	return w.cloud.Transport().RoundTrip(r)
}

func readForm(r *http.Request) (url.Values, error) {
	if r.Body == nil || !strings.Contains(r.Header.Get("Content-Type"), "form") {
		return url.Values{}, nil
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return url.ParseQuery(string(body))
}

// Begin holds up some steps. Work on a disk takes no fake time, so no fault could otherwise fall between two steps.
func (p *process) Begin(step progress.Step, _ string) func(error) {
	if step == progress.Format || step == progress.Check || step == progress.ClearDead || step == progress.Reattach || step == progress.CancelAttach {
		p.w.total.add("steps: " + string(step))
		p.w.journal.notef(p.name, "  %s", step)
	}
	if d := p.w.dice(fmt.Sprint(p.name, step, time.Now().UnixNano())); !p.w.calm.Load() && d.oneIn(6) {
		_ = pause.For(p.ctx, d.upTo(3*time.Second))
	}
	return func(error) {}
}

func (p *process) Note(text string) { p.w.journal.notef(p.name, "  %s", text) }

// Write takes a line of the process's log.
func (p *process) Write(line []byte) (int, error) {
	p.Note(strings.TrimSpace(string(line)))
	return len(line), nil
}
