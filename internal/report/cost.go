package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Grouping says what to sum costs by.
type Grouping struct {
	field  field
	tagKey string
}

type field string

const (
	byNamespace field = "namespace"
	byClass     field = "class"
	byType      field = "type"
	byTag       field = "tag"
)

// ParseGrouping reads namespace, class, type or tag:KEY.
func ParseGrouping(text string) (Grouping, error) {
	word, key := text, ""
	if i := strings.IndexAny(text, ":="); i >= 0 {
		word, key = text[:i], strings.TrimSpace(text[i+1:])
	}
	g := Grouping{field(strings.ToLower(strings.TrimSpace(word))), key}
	if slices.Contains([]field{byNamespace, byClass, byType, byTag}, g.field) && (g.field == byTag) == (key != "") {
		return g, nil
	}
	return Grouping{}, problem.Invalid.Errorf("costs cannot be summed by %.40q", text).Remedyf("use namespace, class, type or tag:KEY, as in tag:team")
}

func (g Grouping) String() string {
	if g.field == byTag {
		return "tag:" + g.tagKey
	}
	return string(g.field)
}

func (g Grouping) resolve(inCluster bool) (Grouping, error) {
	switch {
	case g.field == byClass && !inCluster:
		return g, problem.Invalid.Errorf("only a cluster knows a volume's class").Remedyf("add %s or %s", problem.Setting("kubeconfig"), problem.Setting("context"))
	case inCluster:
		return cmp.Or(g, Grouping{field: byNamespace}), nil
	}
	return cmp.Or(g, Grouping{field: byType}), nil
}

func (g Grouping) nameOf(s subject) string {
	switch g.field {
	case byNamespace:
		return s.owner.Namespace
	case byClass:
		return s.class
	case byTag:
		return s.Tags[g.tagKey]
	}
	return string(s.Type)
}

// Sum is the cost of some volumes.
type Sum struct {
	Volumes int        `json:"volumes"`
	Size    volume.GiB `json:"sizeGiB"`
	// Monthly leaves out the Unpriced volumes, and is nil if no other is left.
	Monthly  *Cents `json:"estimatedMonthlyUSD"`
	Unpriced int    `json:"unpricedVolumes"`
}

// Group is the volumes that share a namespace, a class, a type or a tag's value. Name is empty for those that have none.
type Group struct {
	Name string `json:"group"`
	Sum
}

func sumOf(subjects []subject) Sum {
	sum := Sum{Volumes: len(subjects), Monthly: new(Cents)}
	for _, s := range subjects {
		if sum.Size += s.Size; s.monthly == nil {
			sum.Unpriced++
		} else {
			*sum.Monthly += *s.monthly
		}
	}
	if sum.Unpriced > 0 && sum.Unpriced == sum.Volumes {
		sum.Monthly = nil
	}
	return sum
}

func (g Grouping) sum(subjects []subject) (groups []Group, total Sum) {
	members := map[string][]subject{}
	for _, s := range subjects {
		members[g.nameOf(s)] = append(members[g.nameOf(s)], s)
	}
	groups = []Group{}
	for name, group := range members {
		groups = append(groups, Group{name, sumOf(group)})
	}
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Or(dearestFirst(a.Monthly, b.Monthly), cmp.Compare(a.Name, b.Name)) })
	return groups, sumOf(subjects)
}
