package machine

import (
	"context"
	"errors"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A volume that the CLI or a claim made is taken to be unused only while nothing but a mount has attached it.
// Failures to record that are ignored: a user who cannot write the state directory cannot mount either.

// AttachToMount attaches a volume that is about to be mounted. It first records that,
// so that the retry of a killed mount can tell this attachment from another tool's.
func (m *Machine) AttachToMount(ctx context.Context, v volume.Volume, request ebs.AttachRequest) (volume.AttachedVolume, error) {
	looksDetached := len(v.Attachments) == 0
	switch _, here := v.AttachmentTo(request.Instance); {
	case !v.MayBeUnused():
	case looksDetached:
		_ = m.host.RecordAttach(v.ID)
	case !here || !m.host.WasAttachedToMount(v.ID):
		m.NoteExposed(v)
	}
	attached, err := m.ebs.Attach(ctx, request)
	if looksDetached && attached.Found { // the read was stale
		m.NoteExposed(v)
	}
	return attached, err
}

// NoteExposed is told of a volume that something other than a mount has attached, or that a mount has given up on.
// How it was created then no longer shows that nobody has written to it.
func (m *Machine) NoteExposed(v volume.Volume) {
	if v.MayBeUnused() {
		_ = m.host.RecordRawUse(v.ID)
	}
}

// NoteNotMounted is told why an attached volume was not mounted. Unless a plain retry may
// succeed, the volume is left for a person. One that is kept blank on purpose is tagged, for other hosts to see.
func (m *Machine) NoteNotMounted(ctx context.Context, v volume.Volume, why error) {
	switch kind := problem.KindOf(why); {
	case why == nil, ctx.Err() != nil, kind == problem.Unavailable, kind == problem.NoDisk:
	case errors.As(why, new(filesystem.BlankError)):
		if _ = m.host.RecordRawUse(v.ID); v.MayBeUnused() {
			_ = m.ebs.ChangeTags(ctx, v.ID, volume.Tags{volume.TagCreatedFor: string(volume.PurposeBlock)}, nil) // not every role may tag
		}
	default:
		m.NoteExposed(v)
	}
}
