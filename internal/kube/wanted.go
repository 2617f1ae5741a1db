package kube

import (
	"context"
	"sync"
	"time"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/berth-ebs/berth/internal/volume"
)

// UnfinishedAttaches returns a function that tells when Kubernetes asked for an attach that it is still waiting for.
// It goes by one list, which it makes at its first call. It gives the zero time if it cannot tell.
func (c *Client) UnfinishedAttaches() func(context.Context, volume.ID, volume.InstanceID) time.Time {
	const patience = 3 * time.Second // beyond that, waiting for EC2 is about as quick
	var once sync.Once
	var unfinished []Attachment
	return func(ctx context.Context, id volume.ID, instance volume.InstanceID) time.Time {
		once.Do(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
			defer cancel()
			r := c.attachments()
			r.convert = func(object *storagev1.VolumeAttachment) (Attachment, bool) {
				a, ours := toAttachment(object)
				return a, ours && !a.Attached && !a.Deleting
			}
			unfinished, _ = r.list(ctx)
		})
		for _, a := range unfinished {
			if a.Instance == instance && a.Name == AttachmentName(id, a.Node) {
				return a.Since
			}
		}
		return time.Time{}
	}
}
