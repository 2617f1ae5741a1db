package iam

import (
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/volume"
)

// KeyARN is a key's own ARN. In a policy's resources, an alias or a bare ID matches no key.
type KeyARN struct {
	Text   string
	Region volume.Region
}

var keySyntax = regexp.MustCompile(`^arn:aws[a-z-]*:kms:(` + regionPattern + `):\d{12}:key/[0-9a-z-]+$`)

// ParseKeyARN reads a key's ARN, and reports false for any other spelling of a key.
func ParseKeyARN(key volume.Key) (KeyARN, bool) {
	parts := keySyntax.FindStringSubmatch(strings.TrimSpace(string(key)))
	if parts == nil {
		return KeyARN{}, false
	}
	return KeyARN{parts[0], volume.Region(parts[1])}, true
}

// allowKeys lets EC2 use the keys for the role. The role itself can only read their state.
func (w *writer) allowKeys() {
	var keys, services []string
	for _, key := range w.Keys {
		keys, services = append(keys, key.Text), append(services, "ec2."+string(key.Region)+".amazonaws.com")
	}
	slices.Sort(keys)
	slices.Sort(services)
	keys, services = slices.Compact(keys), slices.Compact(services)
	if w.Role == Doctor && len(keys) == 0 {
		keys = []string{"*"} // it checks whichever keys it meets
	}
	if len(keys) == 0 {
		return
	}
	w.allow("CheckKeys", []string{"kms:DescribeKey"}, keys, nil)
	if w.Role == Doctor {
		return
	}
	throughEC2 := Condition{}.and("StringEquals", "kms:ViaService", services...)
	w.allow("UseKeysThroughEC2", []string{
		"kms:Decrypt",
		when(w.has(Create), "kms:GenerateDataKeyWithoutPlaintext"),
		when(w.has(Restore) || w.has(Clone), "kms:ReEncrypt*"),
	}, keys, throughEC2)
	w.allow("GrantKeysToEC2", []string{"kms:CreateGrant"}, keys, throughEC2.and("Bool", "kms:GrantIsForAWSResource", "true"))
}
