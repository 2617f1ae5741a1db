package cli

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// parsed is a flag whose text is read by one of the vocabulary's parsers.
type parsed[T comparable] struct {
	target *T
	parse  func(string) (T, error)
	kind   string
	text   string
}

func parsedFlag[T comparable](target *T, kind string, parse func(string) (T, error)) pflag.Value {
	return &parsed[T]{target: target, parse: parse, kind: kind}
}

func (p *parsed[T]) String() string { return p.text }
func (p *parsed[T]) Type() string   { return p.kind }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	*p.target, err = p.parse(text)
	return err
}

// nonEmpty refuses the empty value that an unset shell variable gives, which
// for --kms-key would silently mean no encryption.
func nonEmpty[T ~string](text string) (T, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", problem.Invalid.Errorf("the value is empty").Remedyf("give one, or leave the flag out")
	}
	return T(text), nil
}

// single is a flag that takes no second value.
type single struct {
	pflag.Value
	given bool
}

func (s *single) Set(text string) error {
	if s.given && text != s.String() {
		return problem.Invalid.Errorf("it is already given, as %q", s.String()).Remedyf("give it once; for several claims, list them in one file")
	}
	s.given = true
	return s.Value.Set(text)
}

// refuseRepeats is for flags whose repeat asks for a further claim, and would silently drop the first.
func refuseRepeats(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		flag.Value = &single{Value: flag.Value}
	}
}

// tagsFlag collects KEY=VALUE pairs. Commas are ordinary characters.
type tagsFlag struct{ tags *volume.Tags }

func (tagsFlag) String() string { return "" }
func (tagsFlag) Type() string   { return "KEY=VALUE" }

func (f tagsFlag) Set(text string) error {
	key, value, ok := volume.CutTag(text)
	if !ok {
		return problem.Invalid.Errorf("the tag %.60q has no =", text).Remedyf("write KEY=VALUE, or KEY= for an empty value")
	}
	*f.tags = f.tags.With(key, value)
	return nil
}

var secondTag = regexp.MustCompile(`,\s*[\w.:/-]+=`)

// warnOfJoinedTags points out a tag that may have been meant as several, as other tools would read it.
func warnOfJoinedTags(cmd *cobra.Command) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		flag, ok := f.Value.(tagsFlag)
		if !ok {
			return
		}
		for _, key := range flag.tags.Keys() {
			if value := (*flag.tags)[key]; secondTag.MatchString(value) {
				progress.Notef(cmd.Context(), "the tag %q gets the whole value %q; for several tags, repeat --%s", key, value, f.Name)
			}
		}
	})
}

func parseZone(text string) (volume.Zone, error) { return nonEmpty[volume.Zone](strings.ToLower(text)) }

func sizeFlag(flags *pflag.FlagSet, size *volume.GiB, usage string) {
	flags.Var(parsedFlag(size, "size", volume.ParseSize), "size", usage+", such as 10GiB or 1.5TiB; a bare number is GiB")
}

// shapeFlags adds the flags for a volume's type and performance.
func shapeFlags(flags *pflag.FlagSet, shape *volume.Shape) {
	flags.Var(parsedFlag(&shape.Type, "type", volume.ParseType), "type", "volume type: "+strings.Join(volume.TypeNames(), ", "))
	flags.Var(parsedFlag(&shape.IOPS, "number", spelling.Count[volume.IOPS]), "iops", "provisioned I/O operations a second")
	flags.Var(parsedFlag(&shape.Throughput, "number", spelling.Throughput), "throughput", "provisioned throughput in MiB/s")
}

// specFlags returns the flags that describe a new volume.
func specFlags(spec *volume.Spec) *pflag.FlagSet {
	flags := pflag.NewFlagSet("spec", pflag.ContinueOnError)
	sizeFlag(flags, &spec.Size, "size of a new volume")
	shapeFlags(flags, &spec.Shape)
	flags.Lookup("type").Usage += " (default " + string(volume.DefaultType) + ")"
	flags.BoolVar(&spec.Encrypted, "encrypted", false, "encrypt, under the account's default key unless --kms-key names one")
	flags.Var(parsedFlag(&spec.Key, "key", nonEmpty[volume.Key]), "kms-key", "encrypt under this KMS key: an ID, ARN or alias")
	flags.Var(&sourceFlag{target: &spec.Source.Snapshot}, "snapshot", "restore the snapshot with this ID or name")
	flags.Var(parsedFlag(&spec.Zone, "zone", parseZone), "zone", "availability zone (default: this instance's)")
	flags.Var(tagsFlag{&spec.Tags}, "tag", "add a tag; repeat for more")
	return flags
}
