package parameter

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
)

type pairs = map[string]string

func TestAttributesAreWrittenUnderTheAWSDriversKeys(t *testing.T) {
	a, err := ParseAttributes(pairs{"blockSize": " 4096", "ext4BigAlloc": "True", "ext4EncryptionSupport": "false", "assume-new": "true", "format": "Never", "other": "x"})
	if diff := cmp.Diff(pairs{"blocksize": "4096", "ext4bigalloc": "true", "assumenew": "true", "format": "never"}, a.Context()); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestBadAttributesAreNamed(t *testing.T) {
	for key, value := range (pairs{"partition": "-1", "blocksize": "4096 -F", "inodesize": "-1", "format": "no", "assumeNew": "1"}) {
		if _, err := ParseAttributes(pairs{key: value}); problem.KindOf(err) != problem.Invalid || !strings.Contains(problem.Explain(err), key) {
			t.Errorf("%s: %s gave %v", key, value, err)
		}
	}
}

func TestFormatOptionsMustSuitTheFileSystem(t *testing.T) {
	for _, c := range []struct {
		options FormatOptions
		block   bool
		fs      filesystem.Type
		suits   bool
	}{
		{FormatOptions{}, true, "", true},
		{FormatOptions{BlockSize: "4096"}, true, "", false},
		{FormatOptions{InodeSize: "512"}, false, filesystem.XFS, true},
		{FormatOptions{BytesPerInode: "8192"}, false, filesystem.XFS, false},
		{FormatOptions{Ext4Encryption: true}, false, filesystem.Ext3, false},
		{FormatOptions{Ext4BigAlloc: true, Ext4ClusterSize: "16k"}, false, "", true},
	} {
		if err := c.options.ValidateFor(c.block, c.fs); (err == nil) != c.suits {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func FuzzAQuantityIsRefusedOrNotNegative(f *testing.F) {
	f.Add("16KiB")
	f.Add("4294967295g")
	f.Fuzz(func(t *testing.T, text string) {
		a, err := ParseAttributes(pairs{"numberOfInodes": text})
		if err == nil && a.Tuning().Inodes < 0 || err != nil && problem.KindOf(err) != problem.Invalid {
			t.Errorf("%q gives %+v, %v", text, a.Tuning(), err)
		}
	})
}

func TestAClassTakesTheFormatPoliciesOfTheCommandLine(t *testing.T) {
	for word, want := range map[string]filesystem.Policy{"auto": filesystem.IfBlank, "if-blank": filesystem.IfBlank, "never": filesystem.Never, "assume-new": filesystem.AssumeNew} {
		if a, err := ParseAttributes(pairs{"format": word}); err != nil || a.Policy() != want {
			t.Errorf("format: %s gives %q, %v", word, a.Policy(), err)
		}
	}
}
