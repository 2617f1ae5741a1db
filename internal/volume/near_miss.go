package volume

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Bare returns text without the spaces and quotation marks that a slip can leave around it.
func Bare(text string) string {
	return strings.TrimFunc(text, func(c rune) bool { return unicode.IsSpace(c) || unicode.Is(unicode.Quotation_Mark, c) })
}

var (
	invisible = regexp.MustCompile(`\p{Cf}`)
	// surroundings are spaces, punctuation other than the wildcards, and the prefix of a key in EC2's filters.
	surroundings = regexp.MustCompile(`^(?:[\s\pZ]|[^\PP*?\\])*(tag:)?|(?:[\s\pZ]|[^\PP*?\\])+$`)
	separators   = strings.NewReplacer("_", "-", " ", "-")
	leadingZeros = regexp.MustCompile(`(^|[^\d.])0+(\d)`)
)

// Essence returns text without what a slip can add or drop: invisible characters,
// spaces and punctuation around it, the leading zeros of its numbers, and the choice of what joins its words.
func Essence(text string) string {
	text = surroundings.ReplaceAllString(invisible.ReplaceAllString(text, ""), "")
	return separators.Replace(leadingZeros.ReplaceAllString(text, "$1$2"))
}

// Alike reports whether two texts have the same [Essence], in any letter case.
func Alike(a, b string) bool { return strings.EqualFold(Essence(a), Essence(b)) }

// NearlyMatches reports whether the tags are [Alike] to those that the selector asks for.
func (s Selector) NearlyMatches(tags Tags) bool {
	for _, wanted := range append(s.Tags.Keys(), s.TagKeys...) {
		value, hasValue := s.Tags[wanted]
		if !slices.ContainsFunc(tags.Keys(), func(key string) bool { return Alike(key, wanted) && (!hasValue || Alike(tags[key], value)) }) {
			return false
		}
	}
	return true
}

// otherResource leaves out most short IDs, because backup-20260101 reads as one.
var otherResource = regexp.MustCompile(`(?i)^(?:(?:[a-z]+-)?[0-9a-f]{17}$|(?:snap|i|ami|eni|sg|subnet|vpc|fs)-[0-9a-f]{8}$|arn:|[a-z]+://|/dev/)`)

// NamesOtherResource reports whether text is an ARN, a URL, a device's path, the ID of something else, or an ID without its prefix.
func NamesOtherResource(text string) bool { return otherResource.MatchString(Bare(text)) }

var wordsAndNumbers = regexp.MustCompile(`\pL+|\d+`)

// IsAnotherShard reports whether a name or a tag's value differs from an earlier one only as shards
// and members do: in its numbers and single letters, as db-2 from db-1 or db. It must not have lost one.
func IsAnotherShard(earlier, text string) bool {
	split := func(text string) (words, numbers []string) {
		for _, part := range wordsAndNumbers.FindAllString(text, -1) {
			if utf8.RuneCountInString(part) == 1 || unicode.IsDigit(rune(part[0])) {
				numbers = append(numbers, part)
			} else {
				words = append(words, part)
			}
		}
		return words, numbers
	}
	earlierWords, earlierNumbers := split(earlier)
	words, numbers := split(text)
	return slices.Equal(earlierWords, words) && !slices.Equal(earlierNumbers, numbers) && len(numbers) >= len(earlierNumbers)
}
