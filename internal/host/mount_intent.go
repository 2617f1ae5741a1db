package host

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/volume"
)

// A MountIntent tells other processes of a mount that is under way. Each mount declares its own before it
// reads the others, so of two that run at once, at least one sees the other. Neither has to wait.
type MountIntent struct {
	Volume volume.ID `json:"volume"`
	Dir    string    `json:"directory"`
	// Claim is the key of the claim that asks for it, if one does.
	Claim string `json:"claim,omitempty"`
	// IsPlain says that neither a claim nor a boot script is known to.
	IsPlain bool `json:"isPlain,omitempty"`
	// Lock names the lock that is held while the intent lasts.
	Lock string `json:"lock"`
}

// DeclareMount records an intent, until end is called or the process dies.
func (h *Host) DeclareMount(ctx context.Context, intent MountIntent) (end func(), _ error) {
	intent.Lock = rand.Text()
	_, unlock, err := h.lock(ctx, intent.Lock)
	if err != nil {
		return nil, err
	}
	if err := h.intents.Put(intent.Lock, intent); err != nil {
		h.log.WarnContext(ctx, "other processes are not told of the mount", "path", intent.Dir, "error", err)
	}
	return func() {
		_ = h.intents.Delete(intent.Lock) // without its lock, it counts for nothing
		unlock()
	}, nil
}

// MountIntents returns those that still last. Read them before the records that their mounts leave.
func (h *Host) MountIntents() []MountIntent {
	return slices.DeleteFunc(h.intents.All(), func(intent MountIntent) bool {
		isOver := state.IsFree(h.lockFile, intent.Lock)
		if isOver {
			_ = h.intents.Delete(intent.Lock) // the next reader tries again
		}
		return isOver
	})
}
