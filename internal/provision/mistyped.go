package provision

import (
	"regexp"
	"strings"

	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// emptyVariable is what a template leaves between separators, or at either end, of a variable that has no value.
var emptyVariable = regexp.MustCompile(`(^|[-_.])(?:null|None|undefined)?([-_.]|$)`)

// IsMistyped reports whether a name or a tag's value is an earlier one but for a typing mistake or an empty variable, and is not another shard's.
func IsMistyped(earlier, text string) bool {
	for _, at := range emptyVariable.FindAllStringSubmatchIndex(text, -1) {
		before, after := text[:at[3]], text[at[4]:]
		if rest, found := strings.CutPrefix(earlier, before); found && strings.HasSuffix(rest, after) && earlier != text && before+after != "" {
			return true
		}
	}
	return spelling.IsTypo(earlier, text) && !volume.IsAnotherShard(earlier, text)
}

// HasMistypedWord leaves out a word that is short enough to be a code, as "eu" is.
func HasMistypedWord(earlier, text string) bool {
	const longestCode = 4
	added := spelling.AddedWords(earlier, text)
	return len(added) > 0 && len(added[0]) > longestCode && IsMistyped(earlier, text)
}
