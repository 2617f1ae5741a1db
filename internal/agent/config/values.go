package config

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// maxNameLength is the kernel's limit on a file's name, and far more than any other name needs.
const maxNameLength = 255

// matching reads text that a pattern describes.
func matching[T ~string](pattern, noun, remedy string) func(string) (T, error) {
	valid := regexp.MustCompile("^(?:" + pattern + ")$")
	return func(text string) (T, error) {
		if text = strings.TrimSpace(text); !valid.MatchString(text) || len(text) > maxNameLength {
			return "", problem.Invalid.Errorf("%.80q is not %s", text, noun).Remedyf("%s", remedy)
		}
		return T(text), nil
	}
}

var (
	parseClaimName = matching[string](`[\pL\pN][\pL\pN_.-]*`, "a claim's name", "use letters, digits, dots, hyphens and underscores")
	parseUnit      = matching[host.Unit](`[\w:\\][\w:.@\\-]*`, "a systemd unit", "write one name to an item, as in [etcd.service, backup.timer]")
	parseKey       = matching[volume.Key](`[\w/:-]+`, "a KMS key", "give its ID, its ARN or alias/NAME")
	// ParseOwner checks the form alone. The host says who the names are.
	ParseOwner = matching[string](`[\w.@$-]+ *(: *[\w.@$-]*)?|: *[\w.@$-]+`, "an owner", "write USER or USER:GROUP, by name or number")
)

// ParseFormat refuses the empty text that an unset variable gives, which would allow a format.
func ParseFormat(text string) (filesystem.Policy, error) {
	if strings.TrimSpace(text) == "" {
		return "", invalid("the value is empty", "use if-blank or never")
	}
	return filesystem.ParsePolicy(text)
}

// ParseOptions checks a list of mount options, and returns it as written.
func ParseOptions(text string) (string, error) {
	_, err := mount.ParseOptions([]string{text})
	return strings.TrimSpace(text), err
}

// maxPartition is the highest number that Linux gives one.
const maxPartition = 255

// ParsePartition reads a partition's number. Zero is refused, since some tools count from it.
func ParsePartition(text string) (int, error) {
	if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && n >= 1 && n <= maxPartition {
		return n, nil
	}
	return 0, problem.Invalid.Errorf("%.40q is not a partition's number", text).Remedyf("write 1 for the first, as in nvme1n1p1; for the whole disk, leave it out")
}
