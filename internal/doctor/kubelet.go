package doctor

import (
	"path"
	"regexp"

	"github.com/berth-ebs/berth/internal/kube"
)

// The kubelet's paths, wherever its root directory is.
var (
	kubeletMount  = regexp.MustCompile(`^(.*/kubernetes\.io[/~]csi/.+)/(?:globalmount|mount)$`)
	kubeletDevice = regexp.MustCompile(`^(.*/kubernetes\.io/csi/volumeDevices)/(?:publish/([^/]+)|([^/]+)/dev)/[^/]+$`)
	kubeletPath   = regexp.MustCompile(`/plugins/kubernetes\.io/|/pods/[^/]+/(?:volumes/kubernetes\.io~|volume-subpaths/)`)
)

// isKubelets reports whether the kubelet decides what is mounted on a path.
func isKubelets(dir string) bool { return kubeletPath.MatchString(dir) }

// isStaging reports whether pods' directories are bound from this one.
func isStaging(dir string) bool { return isKubelets(dir) && path.Base(dir) == "globalmount" }

// kubeletFile returns where the kubelet describes the volume of one of its paths.
func kubeletFile(dir string) (string, bool) {
	if parts := kubeletMount.FindStringSubmatch(dir); parts != nil {
		return path.Join(parts[1], kube.KubeletRecord), true
	}
	if parts := kubeletDevice.FindStringSubmatch(dir); parts != nil {
		return path.Join(parts[1], parts[2]+parts[3], "data", kube.KubeletRecord), true
	}
	return "", false
}
