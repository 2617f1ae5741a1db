package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/berth-ebs/berth/internal/volume"
)

// Cents are US cents a month.
type Cents int64

func (c Cents) String() string { return fmt.Sprintf("%.2f", float64(c)/100) }

// MarshalJSON writes dollars.
func (c Cents) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// Prices are tables of prices. For each region and type, the first table that has a price counts.
type Prices []PriceTable

// A PriceTable is the prices of one day.
type PriceTable struct {
	// Source is a file's path, or "built-in".
	Source string `json:"source"`
	Date   string `json:"date"`

	regions map[volume.Region]map[volume.Type]price
}

// price is in dollars a month.
type price struct {
	perGiB            float64
	perIOPS, perMiBps tiers
}

// tiers are in rising order. Each unit costs the price of the last tier that it is over.
type tiers []tier

type tier struct{ over, price float64 }

func (all tiers) cost(units float64) (dollars float64) {
	for _, t := range slices.Backward(all) {
		if units > t.over {
			dollars, units = dollars+(units-t.over)*t.price, t.over
		}
	}
	return dollars
}

// monthly is nil for a type that has no price in the region.
func (all Prices) monthly(region volume.Region, s volume.Shape) *Cents {
	for _, table := range all {
		if p, priced := table.regions[region][s.Type]; priced {
			dollars := p.perGiB*float64(s.Size) + p.perIOPS.cost(float64(s.IOPS)) + p.perMiBps.cost(float64(s.Throughput))
			return new(Cents(math.Round(100 * dollars)))
		}
	}
	return nil
}
