package sim

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

// term is a filter's name with one plain value.
type term struct{ name, value string }

func tagTerms(tags Tags) []term {
	terms := make([]term, 0, 2*len(tags)+4)
	for key, value := range tags {
		terms = append(terms, term{"tag-key", key}, term{"tag:" + key, value})
	}
	return terms
}

// idSet keeps IDs in order, so that a page costs what it holds.
type idSet = btree.Set[string]

func setOf(ids iter.Seq[string]) *idSet {
	set := new(idSet)
	for id := range ids {
		set.Insert(id)
	}
	return set
}

// index holds IDs under their terms. The zero term has them all.
type index map[term]*idSet

func (x index) under(t term) *idSet {
	if set, ok := x[t]; ok {
		return set
	}
	return new(idSet)
}

func (x index) move(id string, before, now map[term]bool) {
	for t := range before {
		if now[t] {
			continue
		}
		if x[t].Delete(id); x[t].Len() == 0 {
			delete(x, t)
		}
	}
	for t := range now {
		if !before[t] {
			x[t] = x.under(t)
			x[t].Insert(id)
		}
	}
}

// union is the IDs that are in any of its sets.
type union []*idSet

// most is how many IDs there are if no two sets share one.
func (u union) most() (n int) {
	for _, set := range u {
		n += set.Len()
	}
	return n
}

// from yields each ID once, in order, leaving out those before first.
func (u union) from(first string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var heads []*btree.SetIter[string]
		for _, set := range u {
			if head := set.Iter(); head.Seek(first) {
				heads = append(heads, &head)
			}
		}
		for len(heads) > 0 {
			least := heads[0].Key()
			for _, head := range heads[1:] {
				least = min(least, head.Key())
			}
			if !yield(least) {
				return
			}
			heads = slices.DeleteFunc(heads, func(head *btree.SetIter[string]) bool { return head.Key() == least && !head.Next() })
		}
	}
}
