package preflight

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// A trial makes a cluster show a difference, and names all that preflight must then find.
type trial struct {
	setup func(*cluster)
	finds []string
}

func when(setup func(*cluster), finds ...string) trial { return trial{setup, finds} }

// A row is one difference in the guide. It has trials, or else a reason why no cluster can show it.
type row struct {
	trials []trial
	hidden string
}

func shown(trials ...trial) row { return row{trials: trials} }

// The reasons.
var (
	inEveryCluster = row{hidden: "it is the same in every cluster"}
	onlyOnDisk     = row{hidden: "only the node's disks and mounts show it"}
	onlyInUse      = row{hidden: "it depends on what happens later"}
)

// rows are by their section, and then by how they begin.
var rows = map[string]map[string]row{
	"Not supported": unsupportedRows, "Classes": classRows, "The controller": controllerRows, "The node": nodeRows, "Operations": operationRows,
	"In every release": releaseRows, "With some values": valueRows, "Refused": refusedRows, "Steps": steps,
}

func read(file string) string { return string(testenv.Value(os.ReadFile(file))) }

// readGuide returns the differences of each section: a table's rows by their first cell that is
// not empty, a list's items, or the things that the first sentence under "Not supported" names.
func readGuide(t *testing.T) map[string][]string {
	guide := read("../../docs/migrating.md")
	_, text, _ := strings.Cut(guide, "\n## Differences\n")
	text, _, _ = strings.Cut(text, "\n## ")
	differences, section, inTable := map[string][]string{}, "", false
	for line := range strings.SplitSeq(text, "\n") {
		var found []string
		switch {
		case strings.HasPrefix(line, "#"):
			section = strings.TrimLeft(line, "# ")
		case strings.HasPrefix(line, "|---"):
			inTable = true
		case line == "":
			inTable = false
		case inTable:
			cell, _, _ := strings.Cut(strings.TrimLeft(line, "| "), " |")
			found = []string{cell}
		case strings.HasPrefix(line, "- "):
			found = []string{line[2:]}
		case section == "Not supported":
			sentence, _, _ := strings.Cut(line, ".")
			found = regexp.MustCompile(`, | and `).Split(sentence, -1)
		}
		if len(found) > 0 {
			differences[section] = append(differences[section], found...)
		}
	}
	for sentence := range steps {
		if strings.Contains(guide, sentence) {
			differences["Steps"] = append(differences["Steps"], sentence)
		}
	}
	if len(differences) != len(rows) {
		t.Errorf("the guide's sections are %q", slices.Sorted(maps.Keys(differences)))
	}
	return differences
}

func TestEachDifferenceInTheGuideHasOneRowHere(t *testing.T) {
	for section, differences := range readGuide(t) {
		unused := maps.Clone(rows[section])
		for _, difference := range differences {
			longest := ""
			for start := range unused {
				if strings.HasPrefix(difference, start) && len(start) > len(longest) {
					longest = start
				}
			}
			if r := unused[longest]; len(r.trials) == 0 && r.hidden == "" {
				t.Errorf("%s: preflight has no check for %q, and no reason to lack one", section, difference)
			}
			delete(unused, longest)
		}
		for start := range unused {
			t.Errorf("%s: the guide no longer lists %q", section, start)
		}
	}
}

func TestEachKindOfFindingIsForARowAndIsExplained(t *testing.T) {
	tried := map[string]bool{}
	for _, section := range rows {
		for _, r := range section {
			for _, trial := range r.trials {
				for _, want := range trial.finds {
					tried[strings.Fields(want)[1]] = true
				}
			}
		}
	}
	kinds := regexp.MustCompile(`Kind = "(.+)"`).FindAllStringSubmatch(read("../../internal/preflight/report.go"), -1)
	if len(kinds) != len(tried) {
		t.Errorf("there are %d kinds, and the rows try %d", len(kinds), len(tried))
	}
	for _, kind := range kinds {
		if explained := strings.Contains(read("../../docs/preflight.md"), "| `"+kind[1]+"` |"); !tried[kind[1]] || !explained {
			t.Errorf("%s: found for a row of the guide: %t; in docs/preflight.md: %t", kind[1], tried[kind[1]], explained)
		}
	}
}

func TestEachDifferenceThatAClusterCanShowIsFound(t *testing.T) {
	t.Parallel()
	for section, sectionRows := range rows {
		for start, r := range sectionRows {
			for i, trial := range r.trials {
				t.Run(fmt.Sprintf("%s/%.40s/%d", section, strings.ReplaceAll(start, "/", " "), i), func(t *testing.T) {
					c := newCluster(t)
					trial.setup(c)
					c.finds(trial.finds...)
				})
			}
		}
	}
}
