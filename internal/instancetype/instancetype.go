// Package instancetype knows how many EBS volumes each instance type can hold.
// The figures are built in, so a node needs no AWS credentials to read them.
package instancetype

import (
	_ "embed"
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

// Lookup returns a type's limits. For a type that is not in the table, being
// newer or one of those older ones, it returns the cautious limits and false.
func Lookup(name volume.InstanceType) (Limits, bool) {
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

// corrected mends EC2's figures: it calls many sized metal types (metal-48xl)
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
