package doctor

import (
	"regexp"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestLsShowsClaimAgeAndEncryption(t *testing.T) {
	sh := cloudShell(t)
	sh.createWith("Encrypted=true", "Size=1", tagged("Name", "a", volume.TagPVCNamespace, "shop", volume.TagPVCName, "data"))
	sh.createWith("Size=1", tagged("Name", "b"))
	table := sh.Berth("ls").Expect(0).Stdout
	if !regexp.MustCompile(`STATE +AGE +ENCRYPTED +CLAIM .*\na .* \d+s +yes +shop/data .*\nb .* \d+s +no +- `).MatchString(table) {
		t.Errorf("the table is\n%s", table)
	}
	listed := testenv.JSON[[]struct {
		Name, Claim string
		Encrypted   bool
		AgeSeconds  *int
	}](sh.Berth("ls", "a", "--json").Expect(0))
	if v := listed[0]; v.Name != "a" || v.Claim != "shop/data" || !v.Encrypted || v.AgeSeconds == nil {
		t.Errorf("the JSON has %+v", v)
	}
}
