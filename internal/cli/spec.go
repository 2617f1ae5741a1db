package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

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
	flags.Var(parsedFlag(&spec.Source.Snapshot, "ID", volume.ParseSnapshotID), "snapshot", "restore this snapshot")
	flags.Var(parsedFlag(&spec.Zone, "zone", parseZone), "zone", "availability zone (default: this instance's)")
	flags.Var(tagsFlag{&spec.Tags}, "tag", "add a tag; repeat for more")
	return flags
}
