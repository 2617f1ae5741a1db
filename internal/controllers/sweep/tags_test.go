package sweep_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func (c claim) hasTags(want string) {
	c.T.Helper()
	v, _ := c.Volume(string(c.id))
	if got := v.Tags["app"] + "," + v.Tags["team"]; got != want {
		c.T.Fatalf("%s has %v, want %s", c.name, v.Tags, want)
	}
}

func TestLabelsAreKeptAsTagsAndOthersTagsAreLeft(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		db, plain := c.bind("db", nil), c.bind("plain", nil)
		c.Must(c.ec2.ChangeTags(t.Context(), plain.id, volume.Tags{"app": "from its class"}, nil))
		c.api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: pairs{"team": "a", "app": "unlisted"}}})
		db.change(func(pvc *corev1.PersistentVolumeClaim) { pvc.Labels = pairs{"app": "pg"} })
		settle()
		db.hasTags("pg,a")
		plain.hasTags("from its class,a")

		writes := c.CallCount("CreateTags")
		c.restart()
		if time.Sleep(time.Hour); c.CallCount("CreateTags") != writes {
			t.Fatal("tags that were right were written again")
		}
		c.Must(c.ec2.ChangeTags(t.Context(), db.id, volume.Tags{"team": "edited", volume.TagFromLabels: "app team Name"}, nil))
		time.Sleep(12 * time.Minute)
		db.hasTags("pg,a")

		c.stop()
		db.change(func(pvc *corev1.PersistentVolumeClaim) { pvc.Labels = nil })
		c.restart()
		settle()
		if db.hasTags(",a"); testenv.Value(c.ec2.Volume(t.Context(), db.id)).Name() != "db" {
			t.Fatal("a reserved tag was removed")
		}

		c.Fault(sim.Fault{Kind: sim.Deny, Action: "CreateTags", Volume: string(db.id)})
		c.api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: pairs{"team": "b"}}})
		settle()
		testenv.Mentions(t, db.told("TaggingFailed"), "ec2:CreateTags")
		plain.hasTags("from its class,b")
	})
}

func TestAReservedKeyCannotComeFromALabel(t *testing.T) {
	for _, key := range []string{"Name", "CSIVolumeName", "KubernetesCluster", "kubernetes.io/metadata.name", "ebs.csi.aws.com/cluster", "k8s.io/etcd", "berth:fence", "aws:x", "a=b", ""} {
		testenv.Fails(t, volume.LabelKeys{Namespace: []string{"team", key}}.Validate(), problem.Invalid)
	}
	testenv.Must(t, volume.LabelKeys{Claim: []string{"app.kubernetes.io/name", "cost_center"}}.Validate())
}
