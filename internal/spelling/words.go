package spelling

import (
	"slices"
	"strings"
	"unicode"
)

// AddedWords returns the runs of letters and digits that a text has and an earlier one lacks.
func AddedWords(earlier, text string) []string {
	words := func(text string) []string {
		return strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
	}
	return slices.DeleteFunc(words(text), func(word string) bool { return slices.Contains(words(earlier), word) })
}
