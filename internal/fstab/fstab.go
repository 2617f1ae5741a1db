// Package fstab reads the text of /etc/fstab. It does no I/O.
package fstab

import (
	"path"
	"strings"
)

// Entry is a line that mounts something on a directory.
type Entry struct {
	Line        int // from 1
	Source, Dir string
}

var escapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`, `\\`, `\`)

// Parse skips what is not such a line, as mount does.
func Parse(text string) (entries []Entry) {
	for i, line := range strings.Split(strings.TrimPrefix(text, "\uFEFF"), "\n") {
		if words := strings.Fields(line); len(words) >= 2 && !strings.HasPrefix(words[0], "#") && path.IsAbs(words[1]) {
			entries = append(entries, Entry{i + 1, escapes.Replace(words[0]), path.Clean(escapes.Replace(words[1]))})
		}
	}
	return entries
}
