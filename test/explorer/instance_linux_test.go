package explorer

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/berth-ebs/berth/internal/agent"
	"github.com/berth-ebs/berth/internal/agent/config"
	claims "github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/csi/node"
	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
	"github.com/berth-ebs/berth/internal/wiring"
)

const agentsVolume = "database"

// An instance runs commands and, if it has disks, a node plugin and an agent.
type instance struct {
	w        *world
	name, id string
	dir      string // holds its mount points
	config   host.Config

	shell    *program[*process]
	node     *program[*node.Service]
	agent    *program[*agent.Agent]
	programs []crashable
	hadData  atomic.Bool // its agent has been seen with the volume mounted
}

func (w *world) newInstance(name string) *instance {
	on, err := w.cloud.Access(name)
	w.must(err)
	i := &instance{w: w, name: name, id: on.InstanceID}
	i.config = host.Config{Sysfs: on.Sysfs, Devfs: on.Devfs, StateDir: on.StateDir, Wait: 4 * time.Second}
	if !w.hasDisks() {
		i.config.StateDir = w.t.TempDir()
	}
	i.shell = launch(w, "cli@"+name, name, func(p *process) *process { return p.keepStateIn(i.config.StateDir) })
	i.programs = []crashable{i.shell}
	if w.hasDisks() {
		i.dir = filepath.Join(w.root, name)
		w.must(os.Mkdir(i.dir, 0o755))
		i.node = launch(w, "node@"+name, name, i.bootNode)
		i.agent = launch(w, "agent@"+name, name, i.bootAgent)
		i.programs = append(i.programs, i.node, i.agent)
	}
	return i
}

func (i *instance) identify(context.Context) (volume.Identity, error) {
	return volume.Identity{Instance: volume.InstanceID(i.id), Zone: sim.Zone, Region: sim.Region}, nil
}

func (i *instance) dial(p *process) (*ebs.Client, *host.Host) {
	h := host.New(i.config)
	if !i.w.hasDisks() {
		return p.dial(nil), h
	}
	return p.dial(h.Released), h
}

func (i *instance) join(p *process) *machine.Machine {
	client, h := i.dial(p)
	return testenv.Value(machine.New(client, h, i.identify).Here(p.ctx))
}

// bootNode gives the plugin the use of EC2 in half of the seeds. By default it has none.
func (i *instance) bootNode(p *process) *node.Service {
	access := p.access()
	if i.w.dice("node credentials").oneIn(2) {
		access.AccessKeyID = "nobody"
		i.w.must(i.w.cloud.SetPolicy(access.AccessKeyID, []byte(`{"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "*", "Resource": "*"}]}`), nil))
	}
	return p.startCSI(daemon.CSIConfig{
		Site: wiring.Site{Access: access, Host: i.config}, MetadataSources: []string{"imds"}, Node: &daemon.NodeConfig{AttachLimit: -1, ReservedAttachments: -1},
	}).Node.(*node.Service)
}

// bootAgent starts an agent with the same claim as the other instance's.
func (i *instance) bootAgent(p *process) *agent.Agent {
	parsed, err := config.Parse("agent.yaml", []byte(i.agentsClaim()))
	i.w.must(err)
	client, h := i.dial(p.keepStateIn(i.config.StateDir))
	log := slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	a := agent.New(claims.NewManager(client, h, i.identify, log), "", log)
	go func() {
		if err := a.Run(p.ctx, agent.Fixed(parsed...), agent.Service{}); p.ctx.Err() == nil {
			i.w.breachf("stuck: %s ended: %v", p.name, err)
		}
	}()
	return a
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
		return slog.Attr{}
	}
	return a
}

func (i *instance) agentsDir() string { return filepath.Join(i.dir, agentsVolume) }

func (i *instance) await(state sim.State) {
	for i.w.sleep(100 * time.Millisecond) {
		if now, err := i.w.cloud.Instance(i.id); err != nil || now.State == state {
			return
		}
	}
}

// useAgentsVolume is the database that runs wherever an agent has mounted its
// volume. It ends once it has run undisturbed for a while in the calm.
func (w *world) useAgentsVolume() {
	const looksToSettle = 8
	for steady := 0; steady < looksToSettle && w.sleep(2*time.Second); {
		running := false
		for _, i := range w.instances {
			if id := i.volumeAt(i.agentsDir()); id != "" {
				running = true
				i.hadData.Store(true)
				i.checkMounts()
				i.checkAgentsData(id)
				i.checkSuccession(id)
				i.useData(i.agentsDir(), id)
				w.total.add("successes checked: agent's mount")
			}
		}
		if steady++; !running || !w.calm.Load() || w.admin.working.Load() {
			steady = 0
		}
	}
}
