//go:build k8s

package k8s

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/moby/sys/mountinfo"
)

var (
	csiMount  = regexp.MustCompile(`^` + kubeletDir + `/.*kubernetes\.io[/~]csi/`)
	forbidden = regexp.MustCompile(`.*forbidden: User \\?"system:serviceaccount.*`)
)

func noMounts() error {
	var err error
	for _, machine := range runningMachines() {
		table, unread := os.ReadFile(machine.proc("mountinfo"))
		mounts, unparsed := mountinfo.GetMountsFromReader(bytes.NewReader(table), nil)
		err = errors.Join(err, unread, unparsed)
		for _, m := range mounts {
			if csiMount.MatchString(m.Mountpoint) {
				err = errors.Join(err, fmt.Errorf("%s is mounted on %s:%s", m.Source, machine.name, m.Mountpoint))
			}
		}
	}
	return err
}

// noAttachments asks both Kubernetes and EC2.
func noAttachments() error {
	volumes, err := cloud.volumes()
	for _, v := range volumes {
		for _, a := range v.Attachments {
			err = errors.Join(err, fmt.Errorf("%s is %s", *v.VolumeId, a.State))
		}
	}
	return errors.Join(err, noObjects("volumeattachments"))
}

// noVolumes asks both Kubernetes and EC2.
func noVolumes() error {
	volumes, err := cloud.volumes()
	for _, v := range volumes {
		err = errors.Join(err, fmt.Errorf("%s is %s", *v.VolumeId, v.State))
	}
	return errors.Join(err, noObjects("persistentvolumes"))
}

func noObjects(kind string) error {
	names, err := run("kubectl", "get", kind, "--output=name")
	if names != "" {
		return fmt.Errorf("found %s", names)
	}
	return err
}

// nothingForbidden finds a right that the chart's RBAC lacks, even where its user carried on.
func nothingForbidden() error {
	logs, err := filepath.Glob("/var/log/*/pods/" + driverNamespace + "_*/*/*.log")
	if len(logs) == 0 {
		return errors.New("found no logs of the chart's pods")
	}
	for _, name := range logs {
		text, _ := os.ReadFile(name) // the kubelet may have just removed it
		if line := forbidden.Find(text); line != nil {
			err = errors.Join(err, fmt.Errorf("%s: %s", name, line))
		}
	}
	return err
}
