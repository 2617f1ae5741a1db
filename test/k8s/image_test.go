//go:build k8s

package k8s

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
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

// The examples' image. It is the pods' sandbox image too.
const busyboxImage = "docker.io/library/busybox:1.37"

var (
	realSidecars = []string{"csi-provisioner", "csi-snapshotter", "csi-node-driver-registrar", "livenessprobe"}
	standIns     = []string{"csi-attacher", "csi-resizer"}
	applets      = []string{"sh", "sleep", "cat", "date", "sync", "dd", "stat", "blockdev", "head"}
	libraryPath  = regexp.MustCompile(`(/\S+) \(0x`)
)

// An image is one layer of programs and the libraries that they load.
type image struct {
	name     string
	command  []string
	programs map[string]string // from a name in /bin to the program on this machine
}

// writeImages leaves an archive in dir for each image that testdata/values.yaml and the examples name.
func writeImages(dir scratch) error {
	busybox := image{busyboxImage, []string{"sh", "-c", "trap exit TERM; sleep 9999999 & wait"}, map[string]string{}}
	for _, applet := range applets {
		busybox.programs[applet] = "busybox"
	}
	images := []image{busybox}
	for _, name := range realSidecars {
		images = append(images, programImage(name, name))
	}
	for _, name := range standIns {
		images = append(images, programImage(name, dir.path("bin", "standin")))
	}
	err := os.Mkdir(dir.path("images"), 0o755)
	for i, image := range images {
		err = errors.Join(err, image.write(dir.path("images", fmt.Sprint(i, ".tar"))))
	}
	return errors.Join(err, makeBerthImage(dir))
}

// makeBerthImage builds the image that users get, around the binary under test.
func makeBerthImage(dir scratch) error {
	_, err := run("make", "--directory=../..", "image", "IMAGE=localhost/berth:test", "ROOTFS="+dir.path("rootfs"),
		"IMAGE_BINARY="+dir.path("bin", "berth"), "IMAGE_ARCHIVE="+dir.path("images", "berth.tar"))
	return err
}

func programImage(name, program string) image {
	return image{"localhost/" + name + ":test", []string{name}, map[string]string{name: program}}
}

// write saves the image in the form of `docker save`.
func (i image) write(file string) error {
	layer, err := i.layer()
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil,
		`{"os":"linux","architecture":%q,"config":{"Env":["PATH=/bin"],"Entrypoint":["%s"]},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
		runtime.GOARCH, strings.Join(i.command, `","`), sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, i.name)
	archive, err := pack(map[string][]byte{"manifest.json": manifest, "config.json": config, "layer.tar": layer})
	if err != nil {
		return err
	}
	return os.WriteFile(file, archive, 0o644)
}

func (i image) layer() ([]byte, error) {
	sources := map[string]string{}
	for name, program := range i.programs {
		source, err := exec.LookPath(program)
		if err != nil {
			return nil, err
		}
		sources[path.Join("bin", name)] = source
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
	return pack(files)
}

func pack(files map[string][]byte) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}
