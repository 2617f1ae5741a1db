package volume

import (
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// LabelKeys are the labels of a Kubernetes claim, and of its namespace, that are kept on its volume as tags.
type LabelKeys struct{ Claim, Namespace []string }

// IsZero reports whether no label is copied.
func (k LabelKeys) IsZero() bool { return len(k.Claim)+len(k.Namespace) == 0 }

// Validate refuses a key by which Berth, a driver, kops or an IAM policy would pick the volume.
func (k LabelKeys) Validate() error {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(k.Claim, k.Namespace))))
	for _, key := range all {
		isReserved := slices.Contains([]string{TagName, TagLegacyCluster, TagEKSAutoMode}, key) || strings.HasPrefix(key, "k8s.io/")
		if !labelKey.MatchString(key) {
			return problem.Invalid.Errorf("%.80q is not the key of a label", key).Remedyf("write keys such as team or app.kubernetes.io/name, with commas between")
		} else if isReserved || ValidateClassTag(key, "") != nil {
			return problem.Invalid.Errorf("the label %.80q cannot be a tag, because that key is reserved or too long", key).Remedyf("choose another label")
		}
	}
	if len(strings.Join(all, " ")) > MaxTagValueLength {
		return problem.Invalid.Errorf("the keys of the labels have over %d characters together", MaxTagValueLength).Remedyf("choose fewer")
	}
	return nil
}

var labelKey = regexp.MustCompile(`^([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$`)

// Tags returns the tags for the given labels, with the list of their keys. The claim's label wins.
func (k LabelKeys) Tags(claim, namespace map[string]string) Tags {
	tags := Tags{}
	add := func(keys []string, labels map[string]string) {
		for _, key := range keys {
			if value, has := labels[key]; has {
				tags[key] = value
			}
		}
	}
	add(k.Namespace, namespace)
	if add(k.Claim, claim); len(tags) > 0 {
		tags[TagFromLabels] = strings.Join(tags.Keys(), " ")
	}
	return tags
}

// FormerLabels returns the keys of the tags that came from labels, and that the wanted ones no longer have.
func (t Tags) FormerLabels(wanted Tags) []string {
	return slices.DeleteFunc(append(strings.Fields(t[TagFromLabels]), TagFromLabels), func(key string) bool {
		_, has := t[key]
		_, stays := wanted[key]
		return !has || stays || key != TagFromLabels && (LabelKeys{Claim: []string{key}}).Validate() != nil // anybody may have written the list
	})
}
