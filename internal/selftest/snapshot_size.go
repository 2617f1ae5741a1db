package selftest

import (
	"context"
	"fmt"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/volume"
)

// Berth formats a volume of unknown history if its snapshot's FullSnapshotSizeInBytes is 0.
// So that must be 0 before the first write, and must never be 0 after it.

var errNoSize = refutedf("EC2 gave no FullSnapshotSizeInBytes").Remedyf(noProofs)

const noProofs = reportIt + ": no data is at risk, but an encrypted volume that Berth did not create is formatted only with --assume-new"

func (r *run) unwrittenSnapshot(ctx context.Context) (string, error) {
	request := ebs.SnapshotRequest{
		Volume: r.data.Volume.ID, Name: r.id.name(unwrittenSnapshot), Tags: r.snapshotTags(unwrittenSnapshot),
		Description: "Not a backup. It is part of berth selftest, and can be deleted",
	}
	s, err := r.ebs.CreateSnapshot(ctx, request)
	if err != nil {
		return "", err
	}
	r.made.addSnapshot(s.ID)
	r.lags.measure(ctx, "DescribeSnapshots", func() (bool, error) {
		found, err := r.cloud.FindSnapshots(ctx, proofsWith(volume.Named(request.Name)))
		return len(found) > 0, err
	})
	switch s, err = r.cloud.AwaitSnapshot(ctx, s.ID); {
	case err != nil:
		return "", err
	case s.Written == nil:
		return "", errNoSize
	case *s.Written != 0:
		return "", refutedf("%s", sizeOf(s)).Remedyf(noProofs)
	}
	return sizeOf(s), nil
}

func (r *run) writtenSnapshot(context.Context) (string, error) {
	switch written := volume.Bytes(len(r.files) * fileSize); {
	case r.snapshot.Written == nil:
		return "", errNoSize
	case *r.snapshot.Written < written:
		return "", refutedf("%s, though at least %d bytes were written", sizeOf(r.snapshot), written).
			Remedyf("%s, and take the feature proof out of Berth's IAM policies: Berth could take raw data that looks random for a blank volume", reportIt)
	}
	return sizeOf(r.snapshot), nil
}

func sizeOf(s volume.Snapshot) string {
	return fmt.Sprintf("FullSnapshotSizeInBytes is %d", *s.Written)
}
