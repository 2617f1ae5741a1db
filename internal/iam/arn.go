package iam

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const regionPattern = `[a-z]{2,4}(?:-[a-z]+)+-\d+`

var regionSyntax = regexp.MustCompile(`^` + regionPattern + `$`)

var partitions = map[string]string{
	"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc",
	"us-iso-": "aws-iso", "us-isob-": "aws-iso-b", "eu-isoe-": "aws-iso-e", "us-isof-": "aws-iso-f",
}

func partitionOf(region volume.Region) string {
	for prefix, partition := range partitions {
		if strings.HasPrefix(string(region), prefix) {
			return partition
		}
	}
	return "aws"
}

// findPartition checks that the regions of a request and of what it names agree.
// IAM refuses a policy with a resource in any partition but its own.
func findPartition(limit volume.Region, named map[string]volume.Region) (string, error) {
	if limit != "" && !regionSyntax.MatchString(string(limit)) {
		return "", problem.Invalid.Errorf("%.40q is not a region", limit).Remedyf("write it as in us-east-1")
	}
	first := limit
	for name, region := range named {
		switch first = cmp.Or(first, region); {
		case region == "":
		case limit != "" && region != limit:
			return "", problem.Invalid.Errorf("%s is not in %s", name, limit).Remedyf("volumes need keys and a queue of their own region")
		case partitionOf(region) != partitionOf(first):
			return "", problem.Invalid.Errorf("%s and %s are in different partitions", first, region).Remedyf("write a policy for each")
		}
	}
	return partitionOf(first), nil
}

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
	if w.onlyChecks() && len(keys) == 0 {
		keys = []string{"*"} // it checks whichever keys it meets
	}
	if len(keys) == 0 {
		return
	}
	w.allow("CheckKeys", []string{"kms:DescribeKey"}, keys, nil)
	if w.onlyChecks() {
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

var queueURL = regexp.MustCompile(`^https?://(?:(?:[^/]*\.)?(` + regionPattern + `)\.)?[^/]+/(\d{12})/([\w-]{1,80}(?:\.fifo)?)/?$`)

// queue is an SQS queue. Not every URL names its region.
type queue struct {
	region        volume.Region
	account, name string
}

// parseQueue reads a queue's URL. No URL gives the zero value.
func parseQueue(url string) (queue, error) {
	parts := queueURL.FindStringSubmatch(strings.TrimSpace(url))
	if url == "" {
		return queue{}, nil
	} else if parts == nil {
		return queue{}, problem.Invalid.Errorf("%.200q is not a queue's URL", url).Remedyf("write it as in https://sqs.us-east-1.amazonaws.com/123456789012/ebs-events")
	}
	return queue{volume.Region(parts[1]), parts[2], parts[3]}, nil
}

func (w *writer) allowQueue(q queue) {
	if q != (queue{}) {
		arn := strings.Join([]string{"arn", w.partition, "sqs", string(cmp.Or(q.region, w.Region, "*")), q.account, q.name}, ":")
		w.allow("ReadEvents", []string{"sqs:DeleteMessage", "sqs:ReceiveMessage"}, []string{arn}, nil)
	}
}
