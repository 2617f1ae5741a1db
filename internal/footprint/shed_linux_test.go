package footprint

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyPagesThatCanBeReadBackAreShed(t *testing.T) {
	const smaps = `00400000-00500000 r-xp 00000000 fd:00 12 /usr/bin/berth
Anonymous:             0 kB
VmFlags: rd ex mr mw me
00500000-00600000 r--p 00100000 fd:00 12 /usr/bin/berth
Anonymous:             8 kB
00600000-00700000 rw-p 00200000 fd:00 12 /usr/bin/berth
Anonymous:             0 kB
00700000-00800000 ---p 00000000 00:00 0
Anonymous:             0 kB
`
	if got := unchangedFileMappings(smaps); !slices.Equal(got, []mapping{{0x400000, 0x500000}}) {
		t.Fatalf("got %x, want the program's text alone", got)
	}
}

func FuzzAMappingWithChangedPagesIsNeverShed(f *testing.F) {
	f.Add("00400000-00500000 r-xp 00000000 fd:00 12 /usr/bin/berth\n", "/usr/bin/a b (deleted)")
	f.Fuzz(func(t *testing.T, before, path string) {
		before, path = before+"\n", strings.ReplaceAll(path, "\n", `\012`) // as the kernel writes it
		changed := "00500000-00600000 r--p 00100000 fd:00 12 " + path + "\nAnonymous: 8 kB\n"
		if got, want := unchangedFileMappings(before+changed), unchangedFileMappings(before); !slices.Equal(got, want) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}
