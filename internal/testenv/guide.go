package testenv

import (
	"os"
	"strings"
	"testing"
)

// Commands returns each block of shell commands under a heading of a page in docs. It is for the packages in test.
func Commands(t testing.TB, page, heading string) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut(string(Value(os.ReadFile("../../docs/"+page))), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, rest := range strings.Split(section, "```sh\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		blocks = append(blocks, block)
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no commands under %q", page, heading)
	}
	return blocks
}
