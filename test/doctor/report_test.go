package doctor

import (
	"encoding/csv"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// The JSON of berth report is spelled out here, so that a change to it fails a test.
type costReport struct {
	Cost      []costSum `json:"cost"`
	Total     costSum   `json:"total"`
	Waste     []costRow `json:"waste"`
	Risk      []costRow `json:"risk"`
	Unchecked []struct{ What, Why string }
}

type costSum struct {
	Group    string   `json:"group"`
	Volumes  int      `json:"volumes"`
	Size     int      `json:"sizeGiB"`
	Monthly  *float64 `json:"estimatedMonthlyUSD"`
	Unpriced int      `json:"unpricedVolumes"`
}

type costRow struct {
	Kind    string   `json:"kind"`
	Volume  string   `json:"volume"`
	Claim   string   `json:"claim"`
	Monthly *float64 `json:"estimatedMonthlyUSD"`
	Detail  string   `json:"detail"`
	Command string   `json:"command"`
}

func (sh doctorShell) report(args ...string) costReport {
	sh.T.Helper()
	return testenv.JSON[costReport](sh.Berth(append([]string{"report", "--json"}, args...)...).Expect(0))
}

// has expects a volume to have rows of exactly these kinds, and returns them.
func (sh doctorShell) has(r costReport, id string, kinds ...string) (rows []costRow) {
	sh.T.Helper()
	var got []string
	for _, row := range slices.Concat(r.Waste, r.Risk) {
		if row.Volume == id {
			rows, got = append(rows, row), append(got, row.Kind)
		}
	}
	if !slices.Equal(got, kinds) {
		sh.T.Fatalf("%s has the rows %+v, want %q", id, rows, kinds)
	}
	return rows
}

func (sh doctorShell) costs(r costReport, want ...costSum) {
	sh.T.Helper()
	if diff := cmp.Diff(want, r.Cost); diff != "" {
		sh.T.Errorf("the costs differ (-want +got):\n%s", diff)
	}
}

func (sh doctorShell) mend(row costRow) {
	sh.T.Helper()
	sh.follow(finding{Commands: []string{row.Command}})
}

// createWith makes a volume as some other tool would.
func (sh doctorShell) createWith(parameters ...string) string {
	sh.T.Helper()
	before := map[string]bool{}
	for _, v := range sh.Volumes() {
		before[v.ID] = true
	}
	sh.ec2("CreateVolume", append(parameters, "AvailabilityZone="+sim.Zone)...)
	all := sh.Volumes()
	return all[slices.IndexFunc(all, func(v sim.Volume) bool { return !before[v.ID] })].ID
}

func tagged(keysAndValues ...string) string {
	parameters := url.Values{"TagSpecification.1.ResourceType": {"volume"}}
	for i := 0; i < len(keysAndValues); i += 2 {
		tag := fmt.Sprintf("TagSpecification.1.Tag.%d.", i/2+1)
		parameters.Set(tag+"Key", keysAndValues[i])
		parameters.Set(tag+"Value", keysAndValues[i+1])
	}
	return parameters.Encode()
}

func TestAReportSumsCostsAndOnlyReads(t *testing.T) {
	sh := cloudShell(t)
	sh.createWith("VolumeType=gp3", "Size=100", "Iops=4000", "Throughput=225", tagged("team", "a", volume.TagPVCNamespace, "shop"))
	sh.createWith("VolumeType=io2", "Size=100", "Iops=70000", tagged("team", "a"))
	sh.attach(sh.createWith("VolumeType=gp2", "Size=10"), sh.Self, "/dev/sdf")
	sh.limit("doctor")
	before := sh.Calls()

	r := sh.report()
	sh.costs(r, costSum{"io2", 1, 100, new(3739.6), 0}, costSum{"gp3", 1, 100, new(17.0), 0}, costSum{"gp2", 1, 10, new(1.0), 0})
	if *r.Total.Monthly != 3757.6 || strings.Contains(fmt.Sprint(r.Unchecked), "permission") {
		t.Errorf("the total is %v, with %v unchecked", *r.Total.Monthly, r.Unchecked)
	}
	sh.costs(sh.report("--by", "tag:team"), costSum{"a", 2, 200, new(3756.6), 0}, costSum{"", 1, 10, new(1.0), 0})
	sh.costs(sh.report("--by", "namespace"), costSum{"", 2, 110, new(3740.6), 0}, costSum{"shop", 1, 100, new(17.0), 0})
	sh.Berth("report").Expect(0, "Estimated cost in us-east-1", "built-in prices of 2026-12-01", "3757.60", "Not checked: the fullness of 3 of 3 volumes")
	for action, calls := range sh.Calls() {
		if calls.Total != before[action].Total && !strings.HasPrefix(action, "Describe") {
			t.Errorf("it called %s", action)
		}
	}
}

func TestEachCommandOfARegionsReportMendsItsRow(t *testing.T) {
	sh := cloudShell(t)
	old := sh.createWith("VolumeType=gp2", "Size=2000", "Encrypted=true")
	sh.attach(old, sh.Self, "/dev/sdf")
	rows := sh.has(sh.report(), old, "gp2", "no-recent-snapshot")
	if testenv.Mentions(t, rows[0].Command, "--type gp3 --iops 6000 --throughput 250"); *rows[0].Monthly != 20 {
		t.Errorf("the saving is %v", *rows[0].Monthly)
	}
	sh.mend(rows[0])
	sh.mend(rows[1])
	sh.has(sh.report(), old)

	plain := sh.create("plain")
	sh.mend(sh.has(sh.report(), plain, "unattached", "no-recent-snapshot", "unencrypted")[2])
	sh.has(sh.report(), sh.JSON("create", "plain", "--size", "1", "--zone", sim.Zone).ID, "unattached")
	retired := sh.has(sh.report(), plain, "retired", "unencrypted")[0]
	sh.Berth(strings.Fields(retired.Command)[1:]...).Expect(3, "not confirmed")
	sh.mend(retired)
	sh.has(sh.report(), plain)

	sh.Must(sh.StopInstance(sh.Self))
	sh = sh.on(sim.LocalXen).laptop()
	sh.mend(sh.has(sh.report(), old, "unused")[0])
	sh.has(sh.report(), old)
}

func TestAReportOffersNothingThatWouldHarm(t *testing.T) {
	sh := cloudShell(t)
	tiny := sh.createWith("VolumeType=gp2", "Size=2", "Encrypted=true") // matching its throughput costs more than gp3 saves
	sh.attach(tiny, sh.Self, "/dev/sdf")
	claimed, fenced := sh.provision("claimed", "prod"), sh.createWith("Size=1", tagged(volume.TagFence, "a move"))
	r := sh.report()
	sh.has(r, tiny, "no-recent-snapshot")
	for id, want := range map[string]string{claimed: "berth report --context CONTEXT", fenced: "berth doctor " + fenced} {
		if rows := sh.has(r, id, "unattached", "no-recent-snapshot", "unencrypted"); rows[0].Command != want || rows[2].Command != want {
			t.Errorf("want %q in %+v", want, rows)
		}
	}
}

func TestAReportSaysWhatItCouldNotPriceOrCheck(t *testing.T) {
	sh := cloudShell(t)
	id := sh.createWith("VolumeType=gp3a", "Size=10", "Encrypted=true")
	sh.createWith("VolumeType=gp2", "Size=10")
	sh.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeSnapshots"})
	r := sh.report()
	sh.costs(r, costSum{"gp2", 1, 10, new(1.0), 0}, costSum{"gp3a", 1, 10, nil, 1})
	if row := sh.has(r, id, "unattached")[0]; row.Monthly != nil {
		t.Errorf("it costs %v", *row.Monthly)
	}
	sh.Berth("report").Expect(0, "1.00, and 1 volume with no price", "no price for gp3a in us-east-1", "Not checked: whether volumes have recent snapshots")

	prices := sh.Path("prices.yaml")
	sh.Must(os.WriteFile(prices, []byte("date: 2027-01-01\nregions: {us-east-1: {gp2: {perGiB: 0.5}}}"), 0o600))
	sh.Berth("report", "--prices", prices).Expect(0, prices+" prices of 2027-01-01", "5.00")

	sh.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeVolumes"})
	if result := sh.Berth("report").Expect(1, "ec2:DescribeVolumes"); result.Stdout != "" {
		t.Errorf("it reported %s", result.Stdout)
	}
}

func TestAReportRefusesWrongUsage(t *testing.T) {
	sh := cloudShell(t)
	for args, cause := range map[string]string{
		"--by tag": "tag:KEY", "--by type:x": "tag:KEY", "--by class": "--kubeconfig", "--csv --json": "give one", "--cluster-id prod": "needs a cluster",
		"--prices /dev/zero": "larger than 1 MiB", "--prices absent": "no such file", "--snapshot-age 7": "7d",
	} {
		sh.Berth(append([]string{"report"}, strings.Fields(args)...)...).Expect(2, cause)
	}
}

func TestTagsStayTextInAReport(t *testing.T) {
	sh := cloudShell(t)
	for _, text := range []string{"=1+1", " @SUM(A1)", "-1", "a;+1", `x","=1`, "\u202e$(reboot)\u009b2J"} {
		sh.createWith("Size=1", tagged("Name", text, "team", text))
	}
	if text := sh.Berth("report", "--by", "tag:team").Expect(0, `\u202e$(reboot)\u009b2J`).Stdout; strings.ContainsAny(text, "\u202e\u009b") {
		t.Errorf("it printed %q", text)
	}
	records, err := csv.NewReader(strings.NewReader(sh.Berth("report", "--by", "tag:team", "--csv").Expect(0).Stdout)).ReadAll()
	sh.Must(err)
	var groups, names []string
	for _, record := range records {
		switch record[0] {
		case "cost":
			groups = append(groups, record[2])
		case "waste":
			if names = append(names, record[4]); record[11] != "berth delete "+record[3]+" --snapshot-first" {
				t.Errorf("the command is %q", record[11])
			}
		}
	}
	want := []string{"' @SUM(A1)", "'-1", "'=1+1", `\u202e$(reboot)\u009b2J`, "a;'+1", `x","=1`}
	for _, got := range [][]string{groups, names} {
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("the cells are %q, want %q", got, want)
		}
	}
}

func TestAReportMeasuresTheVolumesOfThisHost(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		id := sh.MountNew("data", "--fs", "xfs", "--encrypted").ID
		sh.has(sh.report(), id, "no-recent-snapshot")
		testenv.Output(sh.T, "fallocate", "--length", "880M", sh.Path("data/large"))
		row := sh.has(sh.report(), id, "nearly-full", "no-recent-snapshot")[0]
		testenv.Mentions(sh.T, row.Command, "sudo berth grow "+id+" --size 2GiB")
		sh.mend(row)
		sh.has(sh.report(), id, "no-recent-snapshot")
	})
}
