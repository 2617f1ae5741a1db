package host

import (
	"context"
	"strconv"
	"strings"
)

// WantedBy returns the units that have Wants= on a unit. A host that does not run systemd has none.
func (h *Host) WantedBy(ctx context.Context, unit Unit) (units []Unit) {
	output, err := h.systemctl(ctx, []string{"show", "--property=WantedBy"}, unit)
	names, found := strings.CutPrefix(output, "WantedBy=")
	if err != nil || !found {
		return nil
	}
	for name := range strings.FieldsSeq(names) {
		if quoted, err := strconv.Unquote(name); err == nil { // as a name with a backslash is shown
			name = quoted
		}
		units = append(units, Unit(name))
	}
	return units
}
