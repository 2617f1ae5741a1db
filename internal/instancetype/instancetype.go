// Package instancetype knows how many EBS volumes each instance type can hold.
// The figures are built in, so a node needs no AWS credentials to read them.
package instancetype

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/internal/volume"
)

//go:generate go run ./refresh limits.tsv

//go:embed limits.tsv
var builtIn string

// Hypervisor decides how a volume shows as a disk.
type Hypervisor string

// The hypervisors. Bare metal counts as Nitro.
const (
	Nitro Hypervisor = "nitro"
	Xen   Hypervisor = "xen"
)

// Sharing says what else takes up an instance's attachment slots.
type Sharing string

// The kinds of limit.
const (
	Dedicated Sharing = "dedicated" // volumes alone
	Shared    Sharing = "shared"    // network interfaces too
)

// Limits is what an instance type can hold.
type Limits struct {
	Hypervisor Hypervisor
	// Attachments includes the root volume. It already allows for the first
	// network interface, and for accelerators and instance-store disks.
	Attachments int
	Sharing     Sharing
	Cards       int
}

const xenAttachments = 39

// cautious is the limit of most older Nitro types, and less than any newer type's.
var cautious = Limits{Hypervisor: Nitro, Attachments: 27, Sharing: Shared, Cards: 1}

// retiredXenFamilies still run, though EC2 no longer lists them for the table.
var retiredXenFamilies = []string{"f1", "g2", "g3", "g3s", "p2", "p3"}

// Lookup returns a type's limits. For a type that is not in the table, being
// newer or one of those older ones, it returns the cautious limits and false.
func Lookup(name volume.InstanceType) (Limits, bool) {
	if family, _, _ := strings.Cut(string(name), "."); slices.Contains(retiredXenFamilies, family) {
		return Limits{Hypervisor: Xen, Attachments: xenAttachments, Sharing: Dedicated, Cards: 1}, true
	}
	// A search of the text costs microseconds and, unlike a map, no memory.
	at := strings.Index(builtIn, "\n"+string(name)+"\t")
	if at < 0 {
		return cautious, false
	}
	line, _, _ := strings.Cut(builtIn[at+1:], "\n")
	found, limits, err := parseRow(line)
	if err != nil || found != name {
		return cautious, false
	}
	return corrected(name, limits), true
}

// IsOfOlderFamily reports whether the table shows that the type's family shares its slots with network interfaces. No such type has several EBS cards.
func IsOfOlderFamily(name volume.InstanceType) bool {
	family, _, _ := strings.Cut(string(name), ".")
	limits, known := Lookup(volume.InstanceType(family + ".metal"))
	return known && limits.Sharing == Shared
}

// corrected fixes EC2's figures: it calls many sized metal types (metal-48xl)
// shared, though all of them have slots for volumes alone. And Linux on Xen
// may not boot with more than 40 disks, whatever EC2 would attach.
func corrected(name volume.InstanceType, limits Limits) Limits {
	if strings.Contains(string(name), ".metal-") {
		limits.Sharing = Dedicated
	}
	if limits.Hypervisor == Xen {
		limits.Attachments, limits.Sharing = min(limits.Attachments, xenAttachments), Dedicated
	}
	return limits
}

const header = "instance_type\thypervisor\tmax_ebs_attachments\tlimit_type\tebs_cards\n"

// Table holds the figures as EC2 gives them, without corrections.
type Table map[volume.InstanceType]Limits

// ParseTable reads what [Table.String] wrote.
func ParseTable(text string) (Table, error) {
	rows, ok := strings.CutPrefix(text, header)
	if !ok {
		return nil, fmt.Errorf("the first line is not %q", header)
	}
	table := Table{}
	for line := range strings.Lines(rows) {
		name, limits, err := parseRow(strings.TrimSuffix(line, "\n"))
		if err != nil {
			return nil, err
		}
		table[name] = limits
	}
	return table, nil
}

func parseRow(line string) (volume.InstanceType, Limits, error) {
	if fields := strings.Split(line, "\t"); len(fields) == 5 {
		limits := Limits{Hypervisor: Hypervisor(fields[1]), Sharing: Sharing(fields[3])}
		limits.Attachments, _ = strconv.Atoi(fields[2]) // zero is not valid
		limits.Cards, _ = strconv.Atoi(fields[4])
		if limits.Valid() {
			return volume.InstanceType(fields[0]), limits, nil
		}
	}
	return "", Limits{}, fmt.Errorf("%.80q is not a row of the table", line)
}

// Valid reports whether every figure is there.
func (l Limits) Valid() bool {
	return (l.Hypervisor == Nitro || l.Hypervisor == Xen) && (l.Sharing == Shared || l.Sharing == Dedicated) &&
		l.Attachments > 0 && l.Cards > 0
}

func (t Table) String() string {
	var text strings.Builder
	text.WriteString(header)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		l := t[name]
		fmt.Fprintf(&text, "%s\t%s\t%d\t%s\t%d\n", name, l.Hypervisor, l.Attachments, l.Sharing, l.Cards)
	}
	return text.String()
}
