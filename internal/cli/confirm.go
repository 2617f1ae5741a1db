package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/cli/terminal"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// confirm shows what is at stake and asks. With no terminal and no --yes, the answer is no.
func (a *app) confirm(ctx context.Context, question string, stakes ...string) error {
	if err := printLines(a.stderr, stakes...); err != nil || a.yes {
		return err
	}
	declined := problem.Refused.Errorf("not confirmed, so nothing was changed")
	if !terminal.Is(a.stdin) {
		return declined.Remedyf("run it on a terminal, or add --yes")
	}
	fmt.Fprintf(a.stderr, "%s [y/N] ", spelling.Printable(question))
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(a.stderr)
	}
	return declined
}

// stakes says what a command that destroys or replaces a volume would affect.
func stakes(ctx context.Context, cloud *provision.Service, v volume.Volume) []string {
	lines := []string{summary(v), lastSnapshot(ctx, cloud, v)}
	for _, attachment := range v.Attachments {
		lines = append(lines, volume.HeldError{Attachment: attachment}.Error()+".")
	}
	if claim := kubernetesClaim(v.Tags); claim != "" {
		lines = append(lines, "Its tags say that it belongs to "+claim+".")
	}
	return lines
}

// kubernetesClaim names the claim that a volume was made for or, failing that, its PersistentVolume.
func kubernetesClaim(tags volume.Tags) (claim string) {
	if name := tags[volume.TagPVCName]; name != "" {
		claim = "the Kubernetes claim " + strings.TrimPrefix(tags[volume.TagPVCNamespace]+"/"+name, "/")
	} else if name := cmp.Or(tags[volume.TagPVName], tags[volume.TagCSIVolumeName]); name != "" {
		claim = "the Kubernetes PersistentVolume " + name
	}
	if clusters := tags.Clusters(); claim != "" && len(clusters) > 0 {
		claim += ", in the cluster " + clusters[0]
	}
	return claim
}

func summary(v volume.Volume) string {
	return fmt.Sprintf("%s: %s of %s in %s, created %s.", label(v), v.Size, v.Type, v.Zone, v.Created.UTC().Format(time.DateOnly))
}

// lastSnapshot says whether there is a way back.
func lastSnapshot(ctx context.Context, cloud *provision.Service, v volume.Volume) string {
	switch newest, err := cloud.LastSnapshotOf(ctx, v.ID); {
	case err != nil:
		return "Its snapshots could not be listed."
	case !newest.IsSound() && v.Replaces() != "":
		return fmt.Sprintf("It has no snapshot of its own. It was made from %s.", v.Source.Snapshot)
	case !newest.IsSound():
		return "It has no snapshot."
	default:
		return fmt.Sprintf("Its newest snapshot is %s, of %s UTC (%s).", newest.ID, newest.Started.UTC().Format(time.DateTime), newest.State)
	}
}
