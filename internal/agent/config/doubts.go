package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-ebs/berth/internal/spelling"
)

var (
	curlyQuotes  = regexp.MustCompile(`^[“”„‘’].*[“”‘’]$`)
	gluedComment = regexp.MustCompile(`\S# `)
	// misspelt is a variable as a shell or another template language would have it.
	misspelt = regexp.MustCompile(`(?i)(\$\(?|\{\s*)((instance|volume)\.(id|zone|tags)|member)\b`)
)

// doubts finds text under a key that is taken literally, though it was probably
// not meant so. It is not refused, because a volume with data may bear that very text.
func (n node) doubts(key string) (found []error) {
	switch n.Kind {
	case yaml.SequenceNode:
		for _, item := range n.items() {
			found = append(found, item.doubts(key)...)
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			under := unalias(pair[0]).Value
			found = append(found, node{unalias(pair[1]), n.at.under(under, pair[0].Line)}.doubts(under)...)
		}
	default:
		if doubt := n.doubt(key); doubt != nil {
			found = append(found, doubt)
		}
	}
	return found
}

func (n node) doubt(key string) error {
	switch {
	case misspelt.MatchString(reference.ReplaceAllString(n.Value, "")):
		return n.invalid("this is not written as a variable, so it stands for itself", "for a variable, use one of "+spell(allVariables))
	case !n.isPlain():
	case curlyQuotes.MatchString(n.Value):
		return n.invalid("the curly quotes are part of the value", "use straight ones, or none")
	case gluedComment.MatchString(n.Value):
		return n.invalid("the # has no space before it, so it is part of the value", "add the space to begin a comment, or quote the value")
	case spelling.Fold(key) == spelling.Fold("tagKeys") && strings.ContainsAny(n.Value, "=,"):
		return n.invalid("this is one key, with its = or comma", "put KEY: VALUE under tags, list keys as in [a, b], or quote the key")
	}
	return nil
}
