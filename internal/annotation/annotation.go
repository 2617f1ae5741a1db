// Package annotation reads the settings that a PersistentVolumeClaim has for Berth's controllers.
// Each is an annotation on the claim, with a default from the same one on its StorageClass. It does no I/O.
package annotation

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// Prefix begins the key of every annotation of Berth's.
const Prefix = "berth/"

// The settings.
const (
	GrowMax            = Prefix + "grow-max"
	GrowAt             = Prefix + "grow-at"
	GrowBy             = Prefix + "grow-by"
	KeepAfterDelete    = Prefix + "keep-after-delete"
	RestartOnDeadMount = Prefix + "restart-on-dead-mount"
)

// Grown is not a setting. Berth writes it on a claim that it enlarges.
const Grown = Prefix + "grown"

// off takes a class's default away from one claim.
const off = "off"

var examples = map[string]string{GrowMax: "1Ti", GrowAt: "85%", GrowBy: "25%", KeepAfterDelete: "7d", RestartOnDeadMount: "true"}

// These begin the annotations of other tools that grow claims.
const (
	autoresizerPrefix = "resize.topolvm.io/"
	autoscalerPrefix  = "volume.autoscaler.kubernetes.io/"
)

// Relevant returns those of an object's annotations that this package reads, or nil.
func Relevant(annotations map[string]string) (relevant map[string]string) {
	for key, value := range annotations {
		if isBerths(key) || strings.HasPrefix(key, autoresizerPrefix) || strings.HasPrefix(key, autoscalerPrefix) {
			if relevant == nil {
				relevant = map[string]string{}
			}
			relevant[key] = value
		}
	}
	return relevant
}

// isBerths is also true of a prefix such as berth.io/, so that the slip is reported.
func isBerths(key string) bool {
	prefix, _, hasPrefix := strings.Cut(key, "/")
	return hasPrefix && (prefix == "berth" || strings.HasPrefix(prefix, "berth."))
}

// Settings are the annotations of one claim and of its class.
type Settings struct{ Claim, Class map[string]string }

func (s Settings) lookUp(key string) (value string, isSet bool) {
	if value, isSet = s.Claim[key]; !isSet {
		value, isSet = s.Class[key]
	}
	return strings.TrimSpace(value), isSet
}

// isOn is true of a malformed value too.
func (s Settings) isOn(key string) bool {
	value, isSet := s.lookUp(key)
	return isSet && !strings.EqualFold(value, off)
}

// read gives the zero value for a setting that is left out.
func read[Value any](s Settings, key string, parse func(string) (Value, error)) (value Value, err error) {
	text, isSet := s.lookUp(key)
	if !isSet {
		return value, nil
	} else if value, err = parse(text); err != nil {
		return value, problem.Invalid.Errorf("%s: %w", s.describe(key), err).Remedyf("write it as in %s: %q", key, examples[key])
	}
	return value, nil
}

func (s Settings) describe(key string) string {
	if _, isOwn := s.Claim[key]; isOwn {
		return "the annotation " + key
	}
	return "the StorageClass's annotation " + key
}

// Grow returns nil for a claim that is not to grow.
func (s Settings) Grow() (*volume.GrowPolicy, error) {
	if !s.isOn(GrowMax) {
		return nil, nil
	}
	var policy volume.GrowPolicy
	var errs [3]error
	policy.Max, errs[0] = read(s, GrowMax, volume.ParseSize)
	policy.At, errs[1] = read(s, GrowAt, func(text string) (at volume.Percent, err error) {
		at, err = volume.ParsePercent(text)
		return at, cmp.Or(err, (&volume.GrowPolicy{At: at, Max: 1}).Check())
	})
	if by, _ := s.lookUp(GrowBy); strings.Contains(by, "%") {
		policy.By, errs[2] = read(s, GrowBy, volume.ParsePercent)
	} else {
		policy.BySize, errs[2] = read(s, GrowBy, volume.ParseStep)
	}
	if err := cmp.Or(cmp.Or(errs[:]...), policy.Check()); err != nil {
		return nil, err
	}
	return &policy, nil
}

// OtherGrower names another tool that the annotations ask to grow the claim, if there is one.
func (s Settings) OtherGrower() string {
	if limit := s.Claim[autoresizerPrefix+"storage_limit"]; limit != "" && limit != "0" && s.Class[autoresizerPrefix+"enabled"] == "true" {
		return "pvc-autoresizer (" + autoresizerPrefix + ")"
	}
	for key := range s.Claim {
		if strings.HasPrefix(key, autoscalerPrefix) && !strings.EqualFold(s.Claim[autoscalerPrefix+"ignore"], "true") {
			return "Kubernetes-Volume-Autoscaler (" + autoscalerPrefix + ")"
		}
	}
	return ""
}

// Keep returns how long the volume is to outlast its claim, as that was written. A slip in the key or the value still keeps.
func (s Settings) Keep() (period string, keeps bool) {
	key := KeepAfterDelete
	if _, isSet := s.lookUp(key); !isSet {
		for _, unknown := range s.unknownKeys() {
			if nearest(unknown) == KeepAfterDelete {
				key = unknown
			}
		}
	}
	period, _ = s.lookUp(key)
	return period, s.isOn(key)
}

// RestartsOnDeadMount is false of a malformed value.
func (s Settings) RestartsOnDeadMount() (bool, error) {
	return read(s, RestartOnDeadMount, spelling.Bool)
}

func (s Settings) unknownKeys() (keys []string) {
	for _, annotations := range []map[string]string{s.Claim, s.Class} {
		for key := range annotations {
			if isBerths(key) && examples[key] == "" && key != Grown {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// nearest returns the setting that a key is a slip for, or "".
func nearest(key string) string {
	_, name, _ := strings.Cut(key, "/")
	if strings.HasPrefix(spelling.Fold(name), "keep") {
		return KeepAfterDelete
	}
	if meant, found := spelling.Nearest(Prefix+name, slices.Sorted(maps.Keys(examples))); found {
		return meant
	}
	return ""
}

// Controllers says which of those that read a setting are running.
type Controllers struct{ Grow, Keep, Restart bool }

// Check returns the first thing that keeps a setting from having its effect.
func (s Settings) Check(running Controllers) error {
	if unknown := s.unknownKeys(); len(unknown) > 0 {
		err := problem.Invalid.Errorf("%.100s is not one of Berth's", s.describe(unknown[0]))
		if meant := nearest(unknown[0]); meant != "" {
			return err.Remedyf("write it as in %s: %q", meant, examples[meant])
		}
		return err.Remedyf("the keys are %s", strings.Join(slices.Sorted(maps.Keys(examples)), ", "))
	}
	policy, growErr := s.Grow()
	restarts, restartErr := s.RestartsOnDeadMount()
	var keepErr error
	if s.isOn(KeepAfterDelete) {
		_, keepErr = read(s, KeepAfterDelete, volume.ParsePeriod)
	}
	_, hasMax := s.lookUp(GrowMax)
	isIdle := func(key, value string) error {
		return problem.Invalid.Errorf("%s has no effect, because its controller is off", s.describe(key)).Remedyf("set %s in Berth's chart", value)
	}
	switch err := cmp.Or(keepErr, growErr, restartErr); {
	case err != nil:
		return err
	case s.isOn(KeepAfterDelete) && !running.Keep:
		return isIdle(KeepAfterDelete, "keepAfterDelete.enabled")
	case policy != nil && !running.Grow:
		return isIdle(GrowMax, "autoGrow.enabled")
	case restarts && !running.Restart:
		return isIdle(RestartOnDeadMount, "restartOnDeadMount.enabled")
	case !hasMax && s.Claim[GrowAt]+s.Claim[GrowBy] != "":
		return problem.Invalid.Errorf("growth needs a maximum, because a volume cannot shrink again").Remedyf("add the annotation %s: %q", GrowMax, examples[GrowMax])
	}
	return nil
}
