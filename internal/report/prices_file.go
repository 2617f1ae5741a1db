package report

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/userfile"
	"github.com/berth-ebs/berth/internal/volume"
)

//go:embed prices.yaml
var builtInPrices []byte

const (
	priceFileLimit userfile.Limit = 1
	// maxPrice is far above any real one, and keeps every sum within range.
	maxPrice = 1000
)

// The decoder's errors name these types.
type (
	priceFile struct {
		Date    string
		Regions map[volume.Region]map[volume.Type]typePrices
	}
	typePrices struct {
		PerGiB   *float64    `yaml:"perGiB"`
		PerIOPS  []priceTier `yaml:"perIOPS"`
		PerMiBps []priceTier `yaml:"perMiBps"`
	}
	priceTier struct{ Over, Price *float64 }
)

var (
	regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)
	// inPlainWords takes Go's types and YAML's jargon out of the decoder's errors.
	inPlainWords = strings.NewReplacer(
		"yaml: unmarshal errors:\n  ", "", "yaml: ", "", "\n  ", "; ", "cannot unmarshal", "cannot read", "into float64", "as a number",
		"!!str", "the text", "that cannot start any token", "that YAML does not allow there, such as a tab or a backquote",
		"mapping values are not allowed in this context", "a key is out of place; check its indentation, and that a plain space follows each colon before it",
		"not found in type report.priceFile", "is not date or regions", "into report.priceFile", "as a date and regions",
		"not found in type report.typePrices", "is not perGiB, perIOPS or perMiBps", "into report.typePrices", "as a type's prices, such as {perGiB: 0.10}",
		"not found in type report.priceTier", "is not over or price", "into report.priceTier", "as a tier, such as {over: 3000, price: 0.005}",
		"into []report.priceTier", "as a list of tiers, such as [{over: 3000, price: 0.005}]",
		"into map[volume.Region]map[volume.Type]report.typePrices", "as regions by name", "into map[volume.Type]report.typePrices", "as types by name",
	)
)

// LoadPrices returns the built-in prices, with those of a file over them unless its path is empty.
func LoadPrices(path string) (Prices, error) {
	builtIn, err := parsePrices("built-in", builtInPrices)
	if path == "" || err != nil {
		return Prices{builtIn}, err
	}
	text, err := priceFileLimit.Read(path)
	if err != nil {
		return nil, problem.Invalid.Errorf("read the prices: %w", err).Remedyf("give %s a YAML or JSON file of prices", problem.Setting("prices"))
	}
	own, err := parsePrices(path, text)
	if err != nil {
		return nil, problem.Invalid.Errorf("the prices in %q: %w", path, err).Remedyf("correct the file; berth report --help has an example")
	}
	return Prices{own, builtIn}, nil
}

func parsePrices(source string, text []byte) (PriceTable, error) {
	var file priceFile
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); errors.Is(err, io.EOF) {
		return PriceTable{}, errors.New("the file is empty")
	} else if err != nil {
		return PriceTable{}, fmt.Errorf("%.400s", inPlainWords.Replace(err.Error()))
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return PriceTable{}, errors.New("the file has more than one YAML document")
	}
	if _, err := time.Parse(time.DateOnly, file.Date); err != nil {
		return PriceTable{}, fmt.Errorf("date is %.40q, and must be the day of the prices, as in 2026-12-31", file.Date)
	}
	if len(file.Regions) == 0 {
		return PriceTable{}, errors.New("regions is missing or empty")
	}
	table := PriceTable{Source: source, Date: file.Date, regions: map[volume.Region]map[volume.Type]price{}}
	for _, region := range slices.Sorted(maps.Keys(file.Regions)) {
		if !regionName.MatchString(string(region)) {
			return PriceTable{}, fmt.Errorf("%.40q is not a region's name, such as us-east-1", region)
		}
		table.regions[region] = map[volume.Type]price{}
		for _, t := range slices.Sorted(maps.Keys(file.Regions[region])) {
			var err error
			if table.regions[region][t], err = file.Regions[region][t].check(t); err != nil {
				return PriceTable{}, fmt.Errorf("%.40s in %s: %w", t, region, err)
			}
		}
	}
	return table, nil
}

// check wants a price for all that can be provisioned, and for nothing else, so that none is counted as 0 unawares.
func (written typePrices) check(t volume.Type) (p price, err error) {
	limits, known := t.Limits()
	if !known {
		return p, fmt.Errorf("it is not one of the types %s", strings.Join(volume.TypeNames(), ", "))
	}
	if !isPrice(written.PerGiB) {
		return p, fmt.Errorf("perGiB must be a price from 0 to %d", maxPrice)
	}
	p.perGiB = *written.PerGiB
	if p.perIOPS, err = checkTiers("perIOPS", written.PerIOPS, limits.IOPS.Max > 0); err != nil {
		return p, err
	}
	p.perMiBps, err = checkTiers("perMiBps", written.PerMiBps, limits.Throughput.Max > 0)
	return p, err
}

func checkTiers(key string, written []priceTier, provisioned bool) (checked tiers, _ error) {
	if provisioned && len(written) == 0 {
		return nil, fmt.Errorf("%s is missing; if it is free, write [{over: 0, price: 0}]", key)
	} else if !provisioned && len(written) > 0 {
		return nil, fmt.Errorf("%s does not apply to this type", key)
	}
	for i, t := range written {
		switch {
		case !isPrice(t.Price):
			return nil, fmt.Errorf("tier %d of %s needs a price from 0 to %d", i+1, key, maxPrice)
		case t.Over == nil || *t.Over < 0 || *t.Over != float64(int32(*t.Over)) || i > 0 && *t.Over <= checked[i-1].over:
			return nil, fmt.Errorf("tier %d of %s needs over: a whole number from 0 up, and above that of any tier before it", i+1, key)
		}
		checked = append(checked, tier{*t.Over, *t.Price})
	}
	return checked, nil
}

func isPrice(dollars *float64) bool { return dollars != nil && *dollars >= 0 && *dollars <= maxPrice }
