//go:build k8s

package k8s

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const (
	pauseImage = "registry.k8s.io/pause:3.10.1"
	// The directories of image archives.
	nodeImages, controllerImages = "node-images", "controller-images"
)

var (
	nodeSidecars       = []string{"csi-node-driver-registrar", "livenessprobe"}
	controllerSidecars = []string{"csi-provisioner", "csi-snapshotter"}
	standIns           = []string{"csi-attacher", "csi-resizer"}
	libraryPath        = regexp.MustCompile(`(/\S+) \(0x`)
)

// An image is one layer of programs and the libraries that they load.
type image struct {
	names           []string
	entrypoint, cmd []string
	programs        map[string]string // from a path in the image to the program on this machine
}

// workloadImages are those of the tests' own pods, and of every pod's sandbox.
var workloadImages = []image{{
	names:    []string{"docker.io/library/busybox:1.37", pauseImage},
	cmd:      []string{"sh", "-c", "trap exit TERM; sleep 9999999 & wait"},
	programs: map[string]string{"bin/busybox": "busybox"},
}}

// writeImages leaves an archive in dir for each image that testdata/values.yaml and the tests name.
func writeImages(dir scratch) error {
	sets := map[string][]image{nodeImages: slices.Clone(workloadImages)}
	if *peer != "" {
		sets[nodeImages] = append(sets[nodeImages], peerImage())
	}
	for _, name := range nodeSidecars {
		sets[nodeImages] = append(sets[nodeImages], programImage(name, name))
	}
	for _, name := range controllerSidecars {
		sets[controllerImages] = append(sets[controllerImages], programImage(name, name))
	}
	for _, name := range standIns {
		sets[controllerImages] = append(sets[controllerImages], programImage(name, dir.path("bin", "standin")))
	}
	var err error
	for set, images := range sets {
		err = errors.Join(err, os.Mkdir(dir.path(set), 0o755))
		for i, image := range images {
			err = errors.Join(err, image.write(dir.path(set, fmt.Sprint(i, ".tar"))))
		}
	}
	return errors.Join(err, makeBerthImage(dir))
}

// makeBerthImage builds the image that users get, around the binary under test.
func makeBerthImage(dir scratch) error {
	_, err := run("make", "--directory=../..", "image", "IMAGE=localhost/berth:test", "ROOTFS="+dir.path("rootfs"),
		"IMAGE_BINARY="+dir.path("bin", "berth"), "IMAGE_ARCHIVE="+dir.path(nodeImages, "berth.tar"))
	return err
}

func programImage(name, program string) image {
	return image{names: []string{"localhost/" + name + ":test"}, entrypoint: []string{name}, programs: map[string]string{"bin/" + name: program}}
}

// write saves the image in the form of `docker save`.
func (i image) write(file string) error {
	layer, err := i.layer()
	if err != nil {
		return err
	}
	type object = map[string]any
	config, configErr := json.Marshal(object{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": object{"Env": []string{"PATH=/bin"}, "Entrypoint": i.entrypoint, "Cmd": i.cmd},
		"rootfs": object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	manifest, manifestErr := json.Marshal([]object{{"Config": "config.json", "RepoTags": i.names, "Layers": []string{"layer.tar"}}})
	archive, err := pack(map[string][]byte{"manifest.json": manifest, "config.json": config, "layer.tar": layer})
	return errors.Join(configErr, manifestErr, err, os.WriteFile(file, archive, 0o644))
}

func (i image) layer() ([]byte, error) {
	sources := map[string]string{}
	for name, program := range i.programs {
		source, err := exec.LookPath(program)
		if err != nil {
			return nil, err
		}
		sources[name] = source
		libraries, _ := run("ldd", source) // it fails on a static program, which needs none
		for _, match := range libraryPath.FindAllStringSubmatch(libraries, -1) {
			sources[match[1][1:]] = match[1]
		}
	}
	files := map[string][]byte{}
	for name, source := range sources {
		var err error
		if files[name], err = os.ReadFile(source); err != nil {
			return nil, err
		}
	}
	others := []tar.Header{{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}}
	if busybox, included := sources["bin/busybox"]; included {
		applets, err := run(busybox, "--list")
		if err != nil {
			return nil, err
		}
		for applet := range strings.FieldsSeq(applets) {
			if sources["bin/"+applet] == "" {
				others = append(others, tar.Header{Typeflag: tar.TypeSymlink, Name: path.Join("bin", applet), Linkname: "busybox"})
			}
		}
	}
	return pack(files, others...)
}

// pack makes an archive of files, and of other entries that have no contents.
func pack(files map[string][]byte, others ...tar.Header) (_ []byte, err error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err = errors.Join(err, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, unwritten := w.Write(files[name])
		err = errors.Join(err, unwritten)
	}
	for _, header := range others {
		err = errors.Join(err, w.WriteHeader(&header))
	}
	err = errors.Join(err, w.Close())
	return archive.Bytes(), err
}
