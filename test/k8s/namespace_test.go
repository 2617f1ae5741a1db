//go:build k8s

package k8s

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/testenv"
)

const examples = "../../examples/kubernetes/"

// A namespace is where one test works.
type namespace struct {
	testing.TB
	name string
}

// newNamespace also arranges that the test fails if it leaves anything behind.
func newNamespace(t testing.TB) namespace {
	ns := namespace{t, strings.ReplaceAll(strings.ToLower(t.Name()), "/", "-")}
	ns.kubectl("create", "namespace", ns.name)
	testenv.Must(ns, awaitCommand("the default account", "kubectl", "--namespace", ns.name, "get", "serviceaccount/default"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(describe(ns.name))
		}
		ns.stopPods()
		ns.kubectl("delete", "volumesnapshot,pvc,storageclass,volumeattributesclass", "--all", "--timeout="+waitLimit.String())
		testenv.Must(ns, await("the volumes' deletion", noVolumes))
		testenv.Must(ns, nothingForbidden())
	})
	return ns
}

func (ns namespace) kubectl(args ...string) string {
	ns.Helper()
	out, err := run("kubectl", append([]string{"--namespace=" + ns.name}, args...)...)
	testenv.Must(ns, err)
	return out
}

// apply applies a file, after replacing each old text with the new one that follows it.
func (ns namespace) apply(file string, replacements ...string) {
	ns.Helper()
	text, err := os.ReadFile(file)
	testenv.Must(ns, err)
	manifest := strings.NewReplacer(replacements...).Replace(string(text))
	_, err = feed(manifest, "kubectl", "--namespace="+ns.name, "apply", "--filename=-")
	testenv.Must(ns, err)
}

func (ns namespace) get(object, field string) string {
	ns.Helper()
	return ns.kubectl("get", object, "--output=jsonpath={"+field+"}")
}

func (ns namespace) awaitField(object, field, value string) {
	ns.Helper()
	ns.kubectl("wait", object, "--for=create", "--timeout="+waitLimit.String())
	ns.kubectl("wait", object, "--for=jsonpath={"+field+"}="+value, "--timeout="+waitLimit.String())
}

func (ns namespace) awaitPod(name string) {
	ns.Helper()
	ns.awaitField("pod/"+name, ".status.phase", "Running")
}

func (ns namespace) exec(target, script string) string {
	ns.Helper()
	return ns.kubectl("exec", target, "--", "sh", "-ec", script)
}

// awaitOutput waits until a script in a pod prints what is wanted.
func (ns namespace) awaitOutput(target, script, want string) {
	ns.Helper()
	testenv.Must(ns, await("`"+script+"`", func() error {
		got, err := run("kubectl", "--namespace="+ns.name, "exec", target, "--", "sh", "-ec", script)
		if err == nil && got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	}))
}

// eventually waits for a condition.
func (ns namespace) eventually(what string, done func() bool) {
	ns.Helper()
	testenv.Must(ns, await(what, func() error {
		if !done() {
			return errors.New("there is no sign of it")
		}
		return nil
	}))
}

// stopPods ends every pod, and waits until no mount or attachment is left.
func (ns namespace) stopPods() {
	ns.Helper()
	ns.kubectl("delete", "statefulset,deployment,pod", "--all", "--timeout="+waitLimit.String())
	testenv.Must(ns, await("the volumes' release", func() error { return errors.Join(noMounts(), noAttachments()) }))
}

// volume gives EC2's view of a claim's volume.
func (ns namespace) volume(claim string) types.Volume {
	ns.Helper()
	id := path.Base(ns.get("pv/"+ns.get("pvc/"+claim, ".spec.volumeName"), ".spec.csi.volumeHandle}{.spec.awsElasticBlockStore.volumeID"))
	volumes, err := cloud.volumes()
	testenv.Must(ns, err)
	for _, v := range volumes {
		if *v.VolumeId == id {
			return v
		}
	}
	ns.Fatalf("claim %s is bound to %s, which EC2 does not have", claim, id)
	return types.Volume{}
}

// detachFromOutside takes a claim's volume from its node, as a person at EC2's console would.
func (ns namespace) detachFromOutside(claim string) {
	ns.Helper()
	_, err := cloud.ec2.DetachVolume(ns.Context(), &ec2.DetachVolumeInput{VolumeId: ns.volume(claim).VolumeId})
	testenv.Must(ns, err)
	testenv.Must(ns, await("the detach", func() error {
		if len(ns.volume(claim).Attachments) > 0 {
			return errors.New("the volume is attached")
		}
		return nil
	}))
}

// describe tells what went on in a namespace, for a failure's message.
func describe(namespace string) string {
	out, err := run("kubectl", "--namespace="+namespace, "get", "pods,pvc,volumeattachments,events")
	if err != nil {
		return err.Error()
	}
	return out
}
