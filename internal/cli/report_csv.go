package cli

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"

	reporting "github.com/berth-ebs/berth/internal/report"
	"github.com/berth-ebs/berth/internal/spelling"
)

type csvRecord struct{ section, kind, group, volume, name, claim, volumes, size, monthly, unpriced, detail, command string }

var csvHeader = csvRecord{"section", "kind", "group", "volume", "name", "claim", "volumes", "size_gib", "estimated_monthly_usd", "unpriced_volumes", "detail", "command"}

// formulaStart also matches after a semicolon, where a spreadsheet in many locales begins a new cell.
var formulaStart = regexp.MustCompile(`(^|;)([\pZ"]*[-+=@－＋＝＠])`)

func (r csvRecord) cells() []string {
	cells := []string{r.section, r.kind, r.group, r.volume, r.name, r.claim, r.volumes, r.size, r.monthly, r.unpriced, r.detail, r.command}
	for i, cell := range cells {
		cells[i] = formulaStart.ReplaceAllString(spelling.Printable(cell), "$1'$2")
	}
	return cells
}

func writeReportCSV(w io.Writer, r reporting.Report) error {
	records := [][]string{csvHeader.cells()}
	add := func(record csvRecord) { records = append(records, record.cells()) }
	addSum := func(section, group string, sum reporting.Sum) {
		add(csvRecord{
			section: section, kind: r.By, group: group, volumes: strconv.Itoa(sum.Volumes), size: strconv.FormatInt(int64(sum.Size), 10),
			monthly: dollarsOr(sum.Monthly, ""), unpriced: strconv.Itoa(sum.Unpriced),
		})
	}
	addRows := func(section string, rows []reporting.Row) {
		for _, row := range rows {
			add(csvRecord{
				section: section, kind: string(row.Kind), volume: string(row.Volume), name: row.Name, claim: row.Claim,
				size: strconv.FormatInt(int64(row.Size), 10), monthly: dollarsOr(row.Monthly, ""), detail: row.Detail, command: row.Command,
			})
		}
	}
	for _, group := range r.Cost {
		addSum("cost", group.Name, group.Sum)
	}
	addSum("total", "", r.Total)
	addRows("waste", r.Waste)
	addRows("risk", r.Risk)
	add(csvRecord{section: "prices", group: string(r.Region), detail: priceSources(r)})
	for _, skipped := range r.Unchecked {
		add(csvRecord{section: "unchecked", detail: skipped.What + ": " + skipped.Why})
	}
	return csv.NewWriter(w).WriteAll(records)
}
