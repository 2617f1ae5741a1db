package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/internal/cli/terminal"
	reporting "github.com/berth-ebs/berth/internal/report"
)

func writeReportText(w io.Writer, r reporting.Report) error {
	var out bytes.Buffer // which cannot fail
	_ = printLines(&out, fmt.Sprintf("Estimated cost in %s, in US dollars a month (%s)", r.Region, priceSources(r)))
	field, key, _ := strings.Cut(r.By, ":")
	cost := [][]string{{strings.TrimSpace(strings.ToUpper(field) + " " + key), "VOLUMES", "SIZE", "A MONTH"}}
	for _, group := range r.Cost {
		cost = append(cost, sumCells(cmp.Or(group.Name, "(none)"), group.Sum))
	}
	_ = terminal.Table(&out, append(cost, sumCells("(total)", r.Total)))
	writeRows(&out, "Waste", r.Waste)
	writeRows(&out, "Risk", r.Risk)
	out.WriteByte('\n')
	for _, skipped := range r.Unchecked {
		_ = printLines(&out, "Not checked: "+skipped.What+": "+skipped.Why)
	}
	_, err := out.WriteTo(w)
	return err
}

func priceSources(r reporting.Report) string {
	var sources []string
	for _, table := range r.Prices {
		sources = append(sources, table.Source+" prices of "+table.Date)
	}
	return cmp.Or(strings.Join(sources, ", then "), "there are no prices for this region")
}

func sumCells(name string, sum reporting.Sum) []string {
	cost := dollarsOr(sum.Monthly, "no price")
	if sum.Monthly != nil && sum.Unpriced > 0 {
		cost += ", and " + counted(sum.Unpriced, "volume") + " with no price"
	}
	return []string{name, strconv.Itoa(sum.Volumes), sum.Size.String(), cost}
}

func dollarsOr(amount *reporting.Cents, unpriced string) string {
	if amount == nil {
		return unpriced
	}
	return amount.String()
}

// writeRows puts each command on a line of its own, so that it is copied with no name or tag beside it.
func writeRows(out *bytes.Buffer, title string, rows []reporting.Row) {
	if len(rows) == 0 {
		fmt.Fprintf(out, "\n%s: none found\n", title)
		return
	}
	cells := [][]string{{strings.ToUpper(title), "VOLUME", "CLAIM OR NAME", "SIZE", "A MONTH", "DETAIL"}}
	for _, row := range rows {
		cells = append(cells, []string{string(row.Kind), string(row.Volume), cmp.Or(row.Claim, row.Name), row.Size.String(), dollarsOr(row.Monthly, "no price"), row.Detail})
	}
	var table strings.Builder
	_ = terminal.Table(&table, cells)
	lines := strings.SplitAfter(table.String(), "\n")
	out.WriteString("\n" + lines[0])
	for i, row := range rows {
		if out.WriteString(lines[i+1]); row.Command != "" {
			_ = printLines(out, "    "+row.Command)
		}
	}
}
