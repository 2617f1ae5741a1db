package volume

import "regexp"

var outpostARN = regexp.MustCompile(`^arn:([^:]+):outposts:([^:]+):([^:]+):outpost/([^:/]+)$`)

// IsOutpostARN reports whether the text names an Outpost.
func IsOutpostARN(text string) bool { return outpostARN.MatchString(text) }

// OutpostParts returns the partition, the region, the account and the ID in an Outpost's ARN, or nil for any other text.
func OutpostParts(arn string) []string {
	if parts := outpostARN.FindStringSubmatch(arn); parts != nil {
		return parts[1:]
	}
	return nil
}
