package selftest

import (
	"context"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/volume"
)

// These checks send one client token again and again. It has a volume of its own.

// sendToken notes any volume that it gets, since a token that EC2 ignores makes another.
func (r *run) sendToken(ctx context.Context, size volume.GiB) (ebs.TokenAnswer, error) {
	spec := r.spec(tokenVolume)
	spec.Size = size
	answer, err := r.ebs.ProbeToken(ctx, spec)
	r.made.addVolume(answer.Volume)
	return answer, err
}

func (r *run) describe(answer ebs.TokenAnswer) string {
	switch {
	case answer.Deleted:
		return "said that the token's volume is deleted"
	case answer.Mismatch:
		return "refused the token as a mismatch"
	case answer.Volume == r.tokenVolume:
		return "answered with the token's volume"
	}
	return "made another volume"
}

func (r *run) tokenReplay(ctx context.Context) (string, error) {
	answer, err := r.sendToken(ctx, firstSize)
	if r.tokenVolume = answer.Volume; r.tokenVolume != "" {
		r.measureVolumeLag(ctx, r.id.name(tokenVolume))
		answer, err = r.sendToken(ctx, firstSize)
	}
	if err == nil && (answer.Volume == "" || answer.Volume != r.tokenVolume) {
		err = refutedf("EC2 %s", r.describe(answer)).Remedyf("%s: a create that is retried could fail, or leave a second volume", reportIt)
	}
	return "EC2 " + r.describe(answer), err
}

func (r *run) tokenMismatch(ctx context.Context) (string, error) {
	answer, err := r.sendToken(ctx, grownSize)
	if err == nil && !answer.Mismatch {
		err = refutedf("asked for another size, EC2 %s", r.describe(answer)).
			Remedyf("%s: two creates that race for one name could get a volume that one of them did not ask for", reportIt)
	}
	return "EC2 " + r.describe(answer), err
}

func (r *run) tokenDeleted(ctx context.Context) (string, error) {
	if err := r.cloud.Delete(ctx, r.tokenVolume); err != nil {
		return "", err
	}
	// While the volume is being deleted, which can take minutes, EC2 may still answer with it.
	for deadline := time.Now().Add(r.timing.Timeout); ; {
		switch answer, err := r.sendToken(ctx, firstSize); {
		case err != nil || answer.Deleted:
			return "EC2 " + r.describe(answer), err
		case answer.Volume != r.tokenVolume || time.Now().After(deadline):
			return "", refutedf("after the delete, EC2 %s", r.describe(answer)).
				Remedyf("%s: Berth could not tell a volume that its KMS key made vanish from one that reads do not show yet", reportIt)
		}
		if err := pause.For(ctx, 2*time.Second); err != nil {
			return "", err
		}
	}
}
