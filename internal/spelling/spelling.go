// Package spelling reads words and numbers as people type them, in flags,
// variables and files alike, and writes text so that a shell or a terminal takes it as text.
package spelling

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// Fold makes readOnly, read-only and READ_ONLY one word.
func Fold(text string) string { return separators.Replace(strings.ToLower(strings.TrimSpace(text))) }

// Match returns the word that text spells, whatever its case and dashes.
func Match[Word ~string](text string, words []Word) (Word, bool) {
	text = Fold(text)
	if i := slices.IndexFunc(words, func(word Word) bool { return Fold(string(word)) == text }); i >= 0 {
		return words[i], true
	}
	return "", false
}

// Nearest returns the word that text is a slip for, if one is close enough to suggest.
func Nearest(text string, words []string) (nearest string, found bool) {
	const longestWord = 255 // bounds the work
	text = Fold(text[:min(len(text), longestWord)])
	best := maxEdits + 1
	for _, word := range words {
		if d := distance(text, Fold(word)); d < best {
			nearest, best = word, d
		}
	}
	return nearest, best <= maxEdits
}

// IsTypo reports whether one character that is added, dropped or changed, or two that are swapped, make one text the other.
func IsTypo(a, b string) bool {
	edits := levenshtein.ComputeDistance(a, b)
	return edits == 1 || edits == 2 && slices.Equal(letters(a), letters(b))
}

const maxEdits = 2

// distance counts a word that begins the other as near, as dir is to directory,
// and short words that share little as far, as rm is from ls.
func distance(a, b string) int {
	edits, shorter := levenshtein.ComputeDistance(a, b), min(len(a), len(b))
	switch {
	case shorter >= 3 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)):
		return min(edits, maxEdits)
	case IsTypo(a, b):
		return 1
	case edits > 1 && 2*edits > shorter:
		return maxEdits + 1
	}
	return edits
}

func letters(word string) []rune { return slices.Sorted(slices.Values([]rune(word))) }

// Bool reads true and false, and the words that stand for them.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, problem.Invalid.Errorf("%.40q is neither true nor false", text).Remedyf("write one of those")
}

// Count reads a decimal whole number of zero or more.
func Count[Number ~int | ~int32](text string) (Number, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || n < 0 {
		return 0, problem.Invalid.Errorf("%.40q is not a whole number of zero or more", text).Remedyf("write digits alone, with no comma or unit")
	}
	return Number(n), nil
}

var throughputUnit = regexp.MustCompile(`(?i)^\s*(\d+)\s*(MiB(/s|ps)?|MB(/s)?)\s*$`)

// Throughput reads MiB/s, with or without that unit. As in sizes, MB means MiB.
func Throughput(text string) (volume.MiBps, error) {
	return Count[volume.MiBps](throughputUnit.ReplaceAllString(text, "$1"))
}

// CamelCase turns a flag's name into a key's, as read-only into readOnly.
func CamelCase(flag string) string {
	return afterHyphen.ReplaceAllStringFunc(flag, func(match string) string { return strings.ToUpper(match[1:]) })
}

var afterHyphen = regexp.MustCompile(`-[a-z]`)

// Choices lists the words that may stand where text does, and points at one that is close.
func Choices(text, noun string, words []string) string {
	if word, found := Nearest(text, words); found {
		return fmt.Sprintf("did you mean %q? The %s are %s", word, noun, strings.Join(words, ", "))
	}
	return fmt.Sprintf("the %s are %s", noun, strings.Join(words, ", "))
}

// OneOf returns a parser that takes one of some words, whatever its case and dashes.
func OneOf[T ~string](words ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if word, ok := Match(text, words); ok {
			return word, nil
		}
		return "", problem.Invalid.Errorf("%.40q is not a choice here", text).Remedyf("use one of %q", words)
	}
}
