package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

func load(t *testing.T, text string) (Prices, error) {
	path := filepath.Join(t.TempDir(), "prices")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadPrices(path)
}

func TestAFilesPricesGoBeforeTheBuiltInOnes(t *testing.T) {
	prices, err := load(t, "\ufeff"+`{"date": "2027-01-01",`+"\r\n"+`"regions": {"us-east-1": {"gp2": {"perGiB": 0.2}}, "eu-west-1": {"st1": {"perGiB": 0}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		region volume.Region
		shape  volume.Shape
		want   string
	}{
		{"us-east-1", volume.Shape{Type: volume.GP2, Size: 10, IOPS: 100}, "2.00"},
		{"us-east-1", volume.Shape{Type: volume.GP3, Size: 10, IOPS: 3000, Throughput: 125}, "0.80"},
		{"us-east-1", volume.Shape{Type: volume.IO2, Size: 80, IOPS: 33000}, "2135.50"},
		{"eu-west-1", volume.Shape{Type: volume.ST1, Size: 125}, "0.00"},
		{"eu-west-1", volume.Shape{Type: volume.GP2, Size: 10}, "none"},
		{"ap-south-1", volume.Shape{Type: volume.GP2, Size: 10}, "none"},
	} {
		got := "none"
		if cost := prices.monthly(c.region, c.shape); cost != nil {
			got = cost.String()
		}
		if got != c.want {
			t.Errorf("%v in %s costs %s, want %s", c.shape, c.region, got, c.want)
		}
	}
}

func TestABadPriceFileIsRefusedWithItsCause(t *testing.T) {
	in := func(types string) string { return "date: 2027-01-01\nregions:\n  eu-west-1:\n    " + types }
	tiers := func(list string) string { return in("io1: {perGiB: 1, perIOPS: " + list + "}") }
	for text, cause := range map[string]string{
		"# nothing":                                            "is empty",
		"type,price\ngp2,0.1":                                  "as a date and regions",
		"date: 01/02/2027":                                     "as in 2026-12-31",
		"date: 2027-01-01":                                     "regions is missing",
		"date: 2027-01-01\ncurrency: EUR":                      "line 2: field currency is not date or regions",
		"date: 2027-01-01\n---\nregions: {}":                   "more than one",
		"date: 2027-01-01\nregions: {eu-west-1a: {}}":          "not a region's name",
		in("gp4: {perGiB: 1}"):                                 "gp4 in eu-west-1: it is not one of the types",
		"regions:\n\tgp2: 1":                                   "such as a tab",
		in(`gp2: {perGiB: "0.1"}`):                             "the text `0.1` as a number",
		in("gp2: 0.1"):                                         "such as {perGiB: 0.10}",
		in("gp2: {perGB: 1}"):                                  "perGB is not perGiB",
		in("gp2: {perGiB: 0,11}"):                              "line 4: field 11",
		in("gp2: {perGiB: $0.11}"):                             "as a number",
		in("gp2: {perGiB: -1}"):                                "perGiB must be",
		in("gp2: {perGiB: .nan}"):                              "perGiB must be",
		in("gp2:"):                                             "perGiB must be",
		in("gp2: {perGiB: 1}\n    gp2: {perGiB: 2}"):           "already defined",
		in("gp3: {perGiB: 1}"):                                 "perIOPS is missing",
		in("gp2: {perGiB: 1, perIOPS: [{over: 0, price: 1}]}"): "does not apply",
		tiers("0.065"):                                         "as a list of tiers",
		tiers("[{over: 0}]"):                                   "needs a price",
		tiers("[{over: 9, price: 1}, {over: 9, price: 1}]"):    "tier 2 of perIOPS needs over",
	} {
		_, err := load(t, text)
		if problem.KindOf(err) != problem.Invalid || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "report.") {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}
