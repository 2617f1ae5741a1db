package doctor

import (
	"slices"
	"testing"

	"github.com/berth-ebs/berth/internal/kube"
)

// No test can break the real root file system, so these facts are written out.
func TestTheRootFileSystemIsNeverUnmounted(t *testing.T) {
	readOnly := func(path, subpath string) Mount {
		return Mount{Path: path, Subpath: subpath, FS: "xfs", Disk: "nvme0n1", ReadOnly: true, WentReadOnly: true}
	}
	for name, c := range map[string]struct {
		plugin kube.Pod
		mounts []Mount
		want   string
	}{
		"dead":      {mounts: []Mount{{Path: "/", Dead: true}}, want: "sudo reboot"},
		"read-only": {mounts: []Mount{readOnly("/", "/"), readOnly("/srv", "/var/srv")}, want: "sudo reboot"},
		"on a node": {kube.Pod{Name: "p", Node: "n"}, []Mount{readOnly("/csi", "/var/csi")}, "kubectl drain n --ignore-daemonsets"},
	} {
		view := HostView{Disks: []Disk{{Name: "nvme0n1", Volume: "vol-12345678"}}, Mounts: c.mounts}
		found := new(Doctor).diagnose(&facts{hosts: []*hostFacts{{HostView: view, plugin: c.plugin}}})
		if len(found) != 1 || found[0].Fix != "" || !slices.Equal(found[0].Commands, []string{c.want}) {
			t.Errorf("%s: want one finding, with only %q: %+v", name, c.want, found)
		}
	}
}

func TestOnlyTheKubeletsDirectoriesAreLeftToIt(t *testing.T) {
	for dir, want := range map[string]bool{
		"/k/plugins/kubernetes.io/csi/ebs.csi.aws.com/12ab/globalmount":       true,
		"/k/plugins/kubernetes.io/csi/volumeDevices/publish/pv1/u":            true,
		"/k/plugins/kubernetes.io/aws-ebs/mounts/aws/us-east-1a/vol-12345678": true,
		"/k/pods/u/volumes/kubernetes.io~csi/pv1/mount":                       true,
		"/k/pods/u/volume-subpaths/pv1/app/0":                                 true,
		"/var/lib/kubelet":                                                    false,
		"/srv/pods/a/volumes/data":                                            false,
	} {
		if isKubelets(dir) != want {
			t.Errorf("%s: want %v", dir, want)
		}
	}
}
