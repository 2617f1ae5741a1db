package claim

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Template is text with variables, as in db-${instance.tags.member}. $${ is a literal ${.
type Template string

// A variable is a name between ${ and }. One that ends in a dot takes a tag's key.
type variable string

const (
	instanceID   variable = "instance.id"
	instanceZone variable = "instance.zone"
	instanceTag  variable = "instance.tags."
	volumeID     variable = "volume.id"
	volumeTag    variable = "volume.tags."
	member       variable = "member"
)

var (
	instanceVariables = []variable{instanceTag, instanceID, instanceZone}
	allVariables      = append([]variable{volumeID, volumeTag, member}, instanceVariables...)

	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
)

const escapedOpening = "$${"

// Values are what variables stand for.
type Values struct {
	Instance volume.Instance
	Volume   volume.Volume
	Member   string
}

// Literal returns the template that stands for exactly this text.
func Literal(text string) Template { return Template(strings.ReplaceAll(text, "${", escapedOpening)) }

// split reads a reference. It returns no variable for one that it does not know.
func split(ref string) (v variable, key string) {
	name, closed := strings.CutSuffix(strings.TrimPrefix(ref, "${"), "}")
	name = strings.TrimSpace(name)
	for _, v := range allVariables {
		n := len(v)
		takesKey := v[n-1] == '.'
		if closed && len(name) >= n && strings.EqualFold(name[:n], string(v)) && takesKey == (len(name) > n) {
			return v, name[n:]
		}
	}
	return "", ""
}

func parseTemplate(text string, allowed []variable) (Template, error) {
	if !volume.IsText(text) {
		return "", problem.Invalid.Errorf("%.80q has a control character or is not UTF-8", text).Remedyf("use printable text")
	}
	for _, ref := range reference.FindAllString(text, -1) {
		if v, _ := split(ref); ref != escapedOpening && !slices.Contains(allowed, v) {
			return "", problem.Invalid.Errorf("%.80q is not a variable that can be used here", ref).Remedyf("use one of %s", spell(allowed))
		}
	}
	return Template(text), nil
}

// Variables lists all that a directory may use.
func Variables() string { return spell(allVariables) }

func spell(variables []variable) string {
	var names []string
	for _, v := range variables {
		names = append(names, strings.Replace("${"+string(v)+"}", ".}", ".KEY}", 1))
	}
	return strings.Join(names, ", ")
}

func (t Template) uses(variables ...variable) bool {
	return slices.ContainsFunc(reference.FindAllString(string(t), -1), func(ref string) bool {
		v, _ := split(ref)
		return slices.Contains(variables, v)
	})
}

// WithoutVariables returns the text with an ellipsis for each variable.
func (t Template) WithoutVariables() string { return reference.ReplaceAllString(string(t), "…") }

// Expand fills in the variables. None may be missing or empty.
func (t Template) Expand(values Values) (string, error) {
	return t.expand(values, func(string, string) error { return nil })
}

func (t Template) expand(values Values, check func(ref, value string) error) (text string, err error) {
	text = reference.ReplaceAllStringFunc(string(t), func(ref string) (value string) {
		if ref == escapedOpening || err != nil {
			return "${"
		}
		if value, err = values.of(split(ref)); err == nil {
			err = check(ref, value)
		}
		return value
	})
	return text, err
}

func (values Values) of(v variable, key string) (string, error) {
	switch v {
	case instanceTag:
		return tagOf(string(values.Instance.ID), values.Instance.Tags, key)
	case volumeTag:
		return tagOf(string(values.Volume.ID), values.Volume.Tags, key)
	case instanceID:
		return string(values.Instance.ID), nil
	case instanceZone:
		return string(values.Instance.Zone), nil
	case volumeID:
		return string(values.Volume.ID), nil
	}
	return values.Member, nil
}

func tagOf(resource string, tags volume.Tags, key string) (string, error) {
	if strings.TrimSpace(tags[key]) == "" {
		return "", problem.NotFound.Errorf("%s has no value for the tag %q", resource, key).
			Remedyf("tag it, or correct the claim; letter case counts in a tag's key")
	}
	return tags[key], nil
}

// ExpandTags fills in the variables of every value.
func ExpandTags(templates map[string]Template, values Values) (tags volume.Tags, err error) {
	tags = make(volume.Tags, len(templates))
	for key, t := range templates {
		if tags[key], err = t.Expand(values); err != nil {
			return nil, err
		}
	}
	return tags, nil
}

// Dir is a template for an absolute directory.
type Dir Template

// The kernel's limits on a path and on each name in it.
const maxPathLength, maxNameLength = 4095, 255

// ParseDir reads a directory, which may use any variable.
func ParseDir(text string) (Dir, error) {
	t, err := parseTemplate(strings.TrimSpace(text), allVariables)
	if err != nil {
		return "", err
	}
	switch dir := Dir(path.Clean(string(t))); {
	case !path.IsAbs(string(t)):
		return "", problem.Invalid.Errorf("%.80q is not an absolute path", text).Remedyf("write the whole path, as in /mnt/data")
	case len(dir) > maxPathLength:
		return "", problem.Invalid.Errorf("the path %.40q… is too long", text).Remedyf("use at most %d bytes", maxPathLength)
	case slices.Contains(strings.Split(string(t), "/"), ".."):
		return "", problem.Invalid.Errorf(`%.80q has ".." in it`, text).Remedyf("write the path without it")
	case dir.Base() == "/":
		return "", problem.Invalid.Errorf("%.80q is the root directory, or leaves it to a tag to pick a directory there", text).
			Remedyf("start with a fixed directory, as in /mnt/data")
	default:
		return dir, nil
	}
}

// IsFixed reports whether the directory is the same for every host and volume.
func (d Dir) IsFixed() bool { return !Template(d).uses(allVariables...) }

// Base returns the deepest directory that no variable has a say in.
func (d Dir) Base() string {
	fixed := string(d)
	for _, span := range reference.FindAllStringIndex(fixed, -1) {
		if fixed[span[0]:span[1]] != escapedOpening {
			fixed = path.Dir(fixed[:span[0]] + "x")
			break
		}
	}
	return strings.ReplaceAll(fixed, escapedOpening, "${")
}

// Expand fills in the variables. A value can only ever be a name, or part of
// one, so the result lies inside [Dir.Base], and as deep as the template shows.
func (d Dir) Expand(values Values) (string, error) {
	const remedy = "give the tag a value that can be a directory's name, or use ${volume.id}"
	dir, err := Template(d).expand(values, func(ref, value string) error {
		if strings.Contains(value, "/") || !volume.IsText(value) {
			return problem.Refused.Errorf("%s is %.80q, which is not a plain name", ref, value).Remedyf(remedy)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	if dir != path.Clean(dir) || slices.ContainsFunc(strings.Split(dir, "/"), func(name string) bool { return len(name) > maxNameLength }) {
		return "", problem.Refused.Errorf("%s comes out as %.300q, which is not a directory inside %s", d, dir, d.Base()).Remedyf(remedy)
	}
	return dir, nil
}

func (d Dir) dependsOnVolume() bool { return Template(d).uses(volumeID, volumeTag, member) }

// couldBe reports whether some values would expand the template to dir.
func (d Dir) couldBe(dir string) bool { return Template(d).fits(dir, "[^/]+") }

// couldBe reports whether some values would expand the template to text. Punctuation at their ends is taken to be the template's.
func (t Template) couldBe(text string) bool { return t.fits(text, `[\pL\d](?:.*[\pL\d])?`) }

// fits is given the regular expression for a variable's value.
func (t Template) fits(text, anyValue string) bool {
	var literals []string
	for _, literal := range reference.Split(string(t), -1) {
		literals = append(literals, regexp.QuoteMeta(literal))
	}
	matches, _ := regexp.MatchString("^"+strings.Join(literals, anyValue)+"$", text) // quoted text compiles
	return matches
}
